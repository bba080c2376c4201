"""Channels from a user's file: ray-traced, measured or made by another simulator."""

import functools
import itertools
from pathlib import Path
from typing import Any, Literal, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.channels.base import Channel
from mmw_jax.operators import Matrix
from mmw_jax.readers import VariableError, contents, is_matlab, read_array
from mmw_jax.readers.layout import (
    PARTS,
    SOURCES,
    Source,
    elevation_fastest,
    labelled,
    parse_axes,
    to_matrices,
)
from mmw_jax.settings import InputError, SettingError

_NORMALIZED = {
    "sample": "each scaled to a mean entry power of 1",
    "dataset": "scaled together to a mean entry power of 1",
}


@final
class File(Channel):
    """Matrices from a `.npy`, `.npz` or `.mat` file, which the trials visit in a seeded shuffle."""

    path: Path = eqx.field(converter=Path)
    """The file, relative to the config."""
    variable: str | None = None
    """The array to read, if the file holds several."""
    axes: str | tuple[str, ...] | None = None
    """The name of each axis. Default: `sample rx tx`, or `rx tx sample` for a `.mat` file."""
    select: dict[str, int] | None = None
    """The index, from 0, to take along an axis, as in `{subcarrier: 0}`."""
    source: Literal["sionna_cir", "deepmimo", "quadriga", "matlab_cdl"] | None = None
    """The simulator that made the file. It sets the element order, `axes` and `variable`."""
    normalize: Literal["sample", "dataset"] = "sample"
    """Scale each matrix to a mean entry power of 1, or the whole file, keeping users' ratios."""

    def prepare(self, link: Link, seed: int) -> Channel:
        status = self.path.stat() if self.path.is_file() else None
        version = status and (self.path.resolve(), status.st_size, status.st_mtime_ns)
        select = tuple((name.lower(), index) for name, index in (self.select or {}).items())
        axes = self.axes if isinstance(self.axes, str | None) else " ".join(self.axes)
        settings = self.path, self.variable, axes, select, self.source, self.normalize
        return _samples(version, link, seed, *settings)

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Matrix:
        raise TypeError("A file is read on the host: simulate what `prepare(link, seed)` returns.")


class _Samples(Channel):
    """Stored matrices, one for each trial in turn."""

    matrices: Any
    description: str = eqx.field(static=True)

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Matrix:
        return jnp.asarray(self.matrices, complex)[trial % self.period]

    @property
    def period(self) -> int:
        return len(self.matrices)

    def describe(self) -> str:
        return self.description


@functools.lru_cache(maxsize=4)
def _samples(
    version: object,
    link: Link,
    seed: int,
    path: Path,
    variable: str | None,
    axes: str | None,
    select: tuple[tuple[str, int], ...],
    source: str | None,
    normalize: str,
) -> _Samples:
    """Reads a file once for all the points of a sweep. A new `version` of it is read again."""
    preset = SOURCES[source] if source else None
    array = _read(path, variable, preset)
    array, names = _name_axes(path, array, axes, preset)
    matrices = to_matrices(array, names, dict(select), preset.caution if preset else "")
    if matrices.shape[1:] != link.shape:
        raise SettingError("path", _wrong_size(path, names, array.shape, link))
    notes = [f"read as ({labelled(names, array.shape)})"]
    notes += [f"{name} {index} selected" for name, index in select]
    notes += ["paths summed"] * ("path" in names and "path" not in dict(select))
    notes += ["real-valued"] * (not np.iscomplexobj(array) and PARTS not in names)
    if preset and preset.azimuth_fastest:
        ends = ((end.azimuth, end.elevation) for end in (link.rx, link.tx))
        matrices = elevation_fastest(matrices, *ends)
        notes.append("elements renumbered from horizontal-first")
    kept = _normalized(path, matrices, normalize)
    notes.append(f"{_NORMALIZED[normalize]} (normalize: {normalize})")
    if dropped := len(matrices) - len(kept):
        notes.append(f"{dropped} dropped as all zero")
    # Unlike a Generator's, a RandomState's draws are the same in every version of NumPy.
    shuffled = kept[np.random.RandomState(seed).permutation(len(kept))]
    shuffled.flags.writeable = False
    count = f"{len(kept)} channel{'s' * (len(kept) > 1)}"
    return _Samples(shuffled, f"{count} from {path.name}, {', '.join(notes)}")


def _read(path: Path, variable: str | None, preset: Source | None) -> np.ndarray:
    try:
        if preset and not variable and preset.variable in [held.name for held in contents(path)]:
            variable = preset.variable
        return read_array(path, variable)
    except InputError as error:
        key = "variable" if isinstance(error, VariableError) else "path"
        raise SettingError(key, str(error)) from error


def _name_axes(
    path: Path, array: np.ndarray, axes: str | None, preset: Source | None
) -> tuple[np.ndarray, list[str]]:
    default = "rx tx" if array.ndim == 2 else "rx tx sample" if is_matlab(path) else "sample rx tx"
    names = parse_axes(axes or (preset.axes if preset else default))
    if array.ndim < len(names) and (is_matlab(path) or preset):
        # MATLAB drops trailing axes of length 1.
        array = array.reshape(array.shape + (1,) * (len(names) - array.ndim))
    if array.ndim != len(names):
        raise SettingError(
            "axes",
            f"{path.name} holds an array of shape {array.shape}, which `{' '.join(names)}` does "
            f"not fit. Give `axes` one name for each axis, from `sample`, `rx`, `tx`, `path`, "
            f"`{PARTS}` (real and imaginary parts) and names of your own such as `subcarrier`, or "
            f"set `source` to one of {', '.join(SOURCES)}",
        )
    return array, names


def _wrong_size(path: Path, names: list[str], shape: tuple[int, ...], link: Link) -> str:
    problem = (
        f"{path.name} was read as ({labelled(names, shape)}), but the link has "
        f"{link.rx.size} rx and {link.tx.size} tx antennas."
    )
    others = [name for name in names if name not in ("rx", "tx")]
    for rx, tx in itertools.permutations(range(len(shape)), 2):
        if (shape[rx], shape[tx]) == link.shape and len(others) == len(shape) - 2:
            rest = iter(others)
            order = [{rx: "rx", tx: "tx"}.get(axis) or next(rest) for axis in range(len(shape))]
            return f"{problem} If its axes are in another order, write `axes: {' '.join(order)}`"
    if len(shape) == 2 and link.rx.size * link.tx.size in shape:
        return f"{problem} If it holds each matrix as a vector, reshape it to rx × tx and save that"
    rx, tx = (dict(zip(names, shape, strict=True)).get(end, 1) for end in ("rx", "tx"))
    return (
        f"{problem} Correct `axes`, or write `rx_array: {rx}` and `tx_array: {tx}` "
        "([azimuth, elevation] for a planar array)"
    )


def _normalized(path: Path, matrices: np.ndarray, normalize: str) -> np.ndarray:
    """The matrices that are not all zero, with a mean entry power of 1."""
    peaks = np.abs(matrices).max(axis=(1, 2))
    if len(bad := np.flatnonzero(~np.isfinite(peaks))):
        raise SettingError(
            "path",
            f"{path.name} has NaN or infinity in {len(bad)} of its {len(peaks)} matrices, first "
            f"in sample {bad[0]} (counted from 0). Remove those, or set them to zero, which "
            "drops them",
        )
    if not peaks.any():
        raise SettingError("path", f"all {len(peaks)} matrices in {path.name} are zero")
    kept = matrices[peaks > 0]
    # Dividing by the peak first keeps the squares in range at any physical scale.
    kept /= peaks[peaks > 0, None, None] if normalize == "sample" else peaks.max()
    power = np.mean(np.abs(kept) ** 2, axis=(1, 2), keepdims=True)
    kept /= np.sqrt(power if normalize == "sample" else power.mean())
    return kept
