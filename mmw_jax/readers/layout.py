"""From an array with named axes to a stack of channel matrices, ordered sample, rx, tx."""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mmw_jax.settings import SettingError

_KNOWN = ("sample", "rx", "tx", "path")
_PLURALS = {"samples": "sample", "paths": "path"}
PARTS = "complex"
"""The axis along which a real array holds the real part, then the imaginary part."""


class Source(NamedTuple):
    """How another simulator saves its channels."""

    axes: str
    variable: str | None = None
    azimuth_fastest: bool = False
    caution: str = ""
    batched: bool = False
    """Whether an array with one axis more begins with a batch of samples."""
    polarization: str | None = None
    """The elements of a dual-polarised array that have the first polarisation."""


SOURCES = {
    "sionna_cir": Source(
        "sample rx transmitter tx path time",
        "a",
        caution=" If the array is a frequency response, as from cfr(), write `axes` with "
        "`time subcarrier` in place of `path time`.",
        batched=True,
        polarization="first_half",
    ),
    "deepmimo": Source("sample rx tx subcarrier", azimuth_fastest=True),
    "quadriga": Source("rx tx path time", "coeff", polarization="even"),
    "matlab_cdl": Source("time path tx rx", "pathGains", polarization="first_half"),
}


def parse_axes(text: str) -> list[str]:
    """The names in an `axes` setting.

    >>> parse_axes("Rx, Tx, samples")
    ['rx', 'tx', 'sample']
    """
    names = [_PLURALS.get(name, name) for name in re.findall(r"[^\s,\[\]()]+", text.lower())]
    if "rx" not in names and "tx" not in names:
        raise SettingError("axes", f"must name `rx` and `tx`, as in `sample rx tx`, not {text!r}")
    for name in names:
        if names.count(name) > 1 and name not in ("sample", "path"):
            raise SettingError("axes", f"names `{name}` twice; only `sample` and `path` may repeat")
    return names


def labelled(names: list[str], shape: tuple[int, ...]) -> str:
    """Each axis with its length."""
    return ", ".join(f"{name} {length}" for name, length in zip(names, shape, strict=True))


def to_matrices(
    array: np.ndarray, names: list[str], select: Mapping[str, int], caution: str = ""
) -> np.ndarray:
    """Applies `select`, sums the paths and joins the sample axes, in complex128."""
    if PARTS in names:
        array, names = _join_parts(array, names), [name for name in names if name != PARTS]
    elif not np.iscomplexobj(array) and (pairs := _possible_parts(array.shape, names)):
        caution += f" If it holds the real and imaginary parts, write `axes: {pairs}`."
    _check_select(array.shape, names, select, caution)
    array = array[tuple(select.get(name, slice(None) if name in _KNOWN else 0) for name in names)]
    names = [name for name in names if name in _KNOWN and name not in select]
    groups = [[axis for axis, name in enumerate(names) if name == known] for known in _KNOWN]
    shape = [int(np.prod([array.shape[axis] for axis in group])) for group in groups]
    ordered = array.transpose(list(itertools.chain(*groups))).reshape(shape)
    # A fixed memory order fixes the order of the sums, so every container gives the same bits.
    return np.ascontiguousarray(ordered).sum(axis=-1, dtype=np.complex128)


def one_polarization(matrices: np.ndarray, kept: str, shape: tuple[int, int]) -> np.ndarray:
    """Keeps half of the elements at each end that has twice as many as `shape`."""

    def elements(found: int, wanted: int) -> slice:
        halves = {"first_half": slice(wanted), "second_half": slice(wanted, None)}
        alternate = {"even": slice(0, None, 2), "odd": slice(1, None, 2)}
        return (halves | alternate)[kept] if found == 2 * wanted else slice(None)

    rx, tx = map(elements, matrices.shape[1:], shape)
    return matrices[:, rx, tx]


def elevation_fastest(matrices: np.ndarray, rx: tuple[int, int], tx: tuple[int, int]) -> np.ndarray:
    """Renumbers the elements of (azimuth, elevation) arrays whose azimuth index runs fastest."""
    split = matrices.reshape(-1, rx[1], rx[0], tx[1], tx[0])
    return split.transpose(0, 2, 1, 4, 3).reshape(matrices.shape)


def _join_parts(array: np.ndarray, names: list[str]) -> np.ndarray:
    parts = np.moveaxis(array, names.index(PARTS), 0)
    if len(parts) != 2 or np.iscomplexobj(array):
        raise SettingError(
            "axes",
            f"`{PARTS}` names an axis of length 2 in a real array, but this one is {array.dtype} "
            f"with the axes {labelled(names, array.shape)}",
        )
    return parts[0] + 1j * parts[1]


def _possible_parts(shape: tuple[int, ...], names: list[str]) -> str | None:
    for name, length in zip(names, shape, strict=True):
        if length == 2 and name not in _KNOWN:
            return " ".join(PARTS if other == name else other for other in names)
    return None


def _check_select(
    shape: tuple[int, ...], names: list[str], select: Mapping[str, int], caution: str
) -> None:
    axes = f"the file's axes are {labelled(names, shape)}"
    for name, index in select.items():
        if name in ("rx", "tx") or names.count(name) != 1:
            raise SettingError("select", f"cannot pick from `{name}`: {axes}")
        if not 0 <= index < (length := shape[names.index(name)]):
            raise SettingError("select", f"`{name}` must be from 0 to {length - 1}, not {index}")
    for name, length in zip(names, shape, strict=True):
        if length > 1 and name not in _KNOWN and name not in select:
            picks = ", ".join(f"{key}: {index}" for key, index in {**select, name: 0}.items())
            renamed = " ".join("sample" if other == name else other for other in names)
            raise SettingError(
                "select",
                f"{axes}. Pick one {name}, as in `select: {{{picks}}}`, or, if each is an "
                f"independent channel, write `axes: {renamed}`.{caution}",
            )
