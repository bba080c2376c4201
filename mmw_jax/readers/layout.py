"""From an array with named axes to a stack of channel matrices, by sample and subcarrier."""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mmw_jax.settings import SettingError

_KNOWN = ("sample", "rx", "tx", "path")
_ORDER = ("sample", "subcarrier", "rx", "tx", "path")
_PLURALS = {"samples": "sample", "paths": "path", "subcarriers": "subcarrier"}
PARTS = "complex"
"""The axis along which a real array holds the real part, then the imaginary part."""
LONGEST_DELAY = 1e-3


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
    delays: str | None = None
    """The variable that holds the paths' delays."""


SOURCES = {
    "sionna_cir": Source(
        "sample rx transmitter tx path time",
        "a",
        caution=" If the array is a frequency response, as from cfr(), write `axes` with "
        "`time subcarrier` in place of `path time`.",
        batched=True,
        polarization="first_half",
        delays="tau",
    ),
    "deepmimo": Source("sample rx tx subcarrier", azimuth_fastest=True),
    "quadriga": Source("rx tx path time", "coeff", polarization="even", delays="delay"),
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


def to_gains(
    array: np.ndarray, names: list[str], select: Mapping[str, int], whole_band: bool, caution: str
) -> np.ndarray:
    """Applies `select` and joins like axes, into sample, subcarrier, rx, tx and path."""
    if PARTS in names:
        array, names = _join_parts(array, names), [name for name in names if name != PARTS]
    elif not np.iscomplexobj(array) and (pairs := _possible_parts(array.shape, names)):
        caution += f" If it holds the real and imaginary parts, write `axes: {pairs}`."
    known = _ORDER if whole_band else _KNOWN
    _check_select(array.shape, names, select, known, caution)
    array = array[tuple(select.get(name, slice(None) if name in known else 0) for name in names)]
    names = [name for name in names if name in known and name not in select]
    groups = [[axis for axis, name in enumerate(names) if name == one] for one in _ORDER]
    shape = [int(np.prod([array.shape[axis] for axis in group])) for group in groups]
    # A fixed memory order fixes the order of the sums, so every container gives the same bits.
    return np.ascontiguousarray(array.transpose(list(itertools.chain(*groups))).reshape(shape))


def like_gains(delays: np.ndarray, names: list[str], shape: tuple[int, ...]) -> np.ndarray:
    """Delays with the axes of their gains, of which they may lack the antennas or the time."""
    for lacking in (), ("time",), ("rx", "tx"), ("rx", "tx", "time"), {*names} - {"path"}:
        sizes = [1 if name in lacking else n for name, n in zip(names, shape, strict=True)]
        if [n for n in sizes if n > 1] == [n for n in delays.shape if n > 1]:
            ends = zip(names, sizes, shape, strict=True)
            full = [own if name in ("rx", "tx") else n for name, own, n in ends]
            return np.broadcast_to(delays.reshape(sizes), full)
    raise SettingError(
        "delays",
        f"have the shape {delays.shape}, and the gains have the axes {labelled(names, shape)}. "
        "Save them with the same axes, less `rx` and `tx` if all antennas share them",
    )


def frequency_response(gains: np.ndarray, delays: np.ndarray, hertz: np.ndarray) -> np.ndarray:
    """Σ gain·exp(−j2π·f·delay) over the paths, for arrays from `to_gains` and delays in seconds."""
    delays = np.where((gains != 0).any(axis=(2, 3), keepdims=True), delays, 0).astype(float)
    if not (longest := np.abs(delays).max()) <= LONGEST_DELAY:
        problem = f"reach {longest:.3g}, and must be in seconds, up to {LONGEST_DELAY:g}"
        raise SettingError("delays", f"{problem}. Nanoseconds must be multiplied by 1e-9")
    turns = (hertz[:, None, None, None] * sample for sample in delays)
    phases = (np.exp(-2j * np.pi * sample) for sample in turns)
    return np.stack([np.einsum("...p,...p", *pair) for pair in zip(gains, phases, strict=True)])


def one_polarization(matrices: np.ndarray, kept: str, shape: tuple[int, int]) -> np.ndarray:
    """Keeps half of the elements at each end that has twice as many as `shape`."""

    def elements(found: int, wanted: int) -> slice:
        halves = {"first_half": slice(wanted), "second_half": slice(wanted, None)}
        alternate = {"even": slice(0, None, 2), "odd": slice(1, None, 2)}
        return (halves | alternate)[kept] if found == 2 * wanted else slice(None)

    rx, tx = map(elements, matrices.shape[-2:], shape)
    return matrices[..., rx, tx]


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
    shape: tuple[int, ...],
    names: list[str],
    select: Mapping[str, int],
    known: tuple[str, ...],
    caution: str,
) -> None:
    axes = f"the file's axes are {labelled(names, shape)}"
    for name, index in select.items():
        if name in ("rx", "tx") or names.count(name) != 1:
            raise SettingError("select", f"cannot pick from `{name}`: {axes}")
        if not 0 <= index < (length := shape[names.index(name)]):
            raise SettingError("select", f"`{name}` must be from 0 to {length - 1}, not {index}")
    for name, length in zip(names, shape, strict=True):
        if length > 1 and name not in known and name not in select:
            picks = ", ".join(f"{key}: {index}" for key, index in {**select, name: 0}.items())
            renamed = " ".join("sample" if other == name else other for other in names)
            if name == "subcarrier":
                caution += f" For the whole band, set `subcarriers: {length}`."
            raise SettingError(
                "select",
                f"{axes}. Pick one {name}, as in `select: {{{picks}}}`, or, if each is an "
                f"independent channel, write `axes: {renamed}`.{caution}",
            )
