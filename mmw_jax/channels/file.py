"""Channels from a user's file: ray-traced, measured or made by another simulator."""

import itertools
from pathlib import Path
from typing import Any, Literal, Self, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.channels.base import Channel
from mmw_jax.operators import Matrix
from mmw_jax.parts import derived, replaced
from mmw_jax.readers import is_matlab, layout, read_setting
from mmw_jax.readers.files import MAX_ENTRIES, contents
from mmw_jax.settings import SettingError

_NORMALIZED = {
    "sample": "each scaled to a mean entry power of 1",
    "dataset": "scaled together to a mean entry power of 1",
}


@final
class File(Channel):
    """Matrices from a `.npy`, `.npz` or `.mat` file, which the trials visit in a seeded shuffle."""

    path: Path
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
    offset: float | None = None
    """A number that was added to every real and imaginary part, and is to be taken off again."""
    polarization: Literal["first_half", "second_half", "even", "odd"] | None = None
    """The elements to keep, counted from 0, at each end that has twice the link's number."""
    delays: str | None = None
    """The variable of the paths' delays in seconds, for `subcarriers`. Default: the source's."""
    matrices: Any = derived()
    description: str | None = derived()

    def prepare(self, link: Link, seed: int) -> Self:
        preset = layout.SOURCES[self.source] if self.source else None
        array, header = read_setting(self.path, self.variable, preset and preset.variable)
        if self.offset:
            array = array - float(self.offset) * (1 + 1j if np.iscomplexobj(array) else 1)
        axes = self.axes if isinstance(self.axes, str | None) else " ".join(self.axes)
        array, names = _name_axes(self.path, array, axes, preset, header.cell_axes)
        select = {name.lower(): index for name, index in (self.select or {}).items()}
        gains = layout.to_gains(
            array, names, select, bool(link.band), preset.caution if preset else ""
        )
        if delayed := bool(link.band) and "path" in names and "subcarrier" not in names:
            delays = self._delays(preset, names, array.shape, select)
            matrices = _response(self.path, gains, delays, link)
        else:
            _check_subcarriers(self.path, gains.shape[1], link, names, array.shape, select)
            matrices = gains.sum(axis=-1, dtype=np.complex128)
        if self.polarization:
            if matrices.shape[2:] == link.shape:
                problem = f"neither end in {self.path.name} has twice the link's antennas"
                raise SettingError("polarization", f"{problem}. Count one polarisation in `array`")
            matrices = layout.one_polarization(matrices, self.polarization, link.shape)
        if matrices.shape[2:] != link.shape:
            raise SettingError("path", _wrong_size(self.path, names, array.shape, link, preset))
        real = not np.iscomplexobj(array) and layout.PARTS not in names
        notes = [f"read as ({layout.labelled(names, array.shape)})"]
        notes += [f"{name} {index} selected" for name, index in select.items()]
        summed = "paths summed with their delays" if delayed else "paths summed"
        notes += [summed] * ("path" in names and "path" not in select)
        notes += ["real-valued"] * real
        notes += [f"offset {self.offset} removed"] * bool(self.offset)
        notes += [f"one polarisation kept ({self.polarization})"] * bool(self.polarization)
        if preset and preset.azimuth_fastest:
            ends = ((end.azimuth, end.elevation) for end in (link.rx, link.tx))
            matrices = layout.elevation_fastest(matrices, *ends)
            notes.append("elements renumbered from horizontal-first")
        kept = _normalized(self.path, matrices, self.normalize)
        if self.offset != 0:
            _check_offset(self.path, kept, real, array, float(self.offset or 0))
        notes.append(f"{_NORMALIZED[self.normalize]} (normalize: {self.normalize})")
        if dropped := len(matrices) - len(kept):
            notes.append(f"{dropped} dropped as all zero")
        # Unlike a Generator's, a RandomState's draws are the same in every version of NumPy.
        shuffled = kept[np.random.RandomState(seed).permutation(len(kept))].reshape(
            -1, *link.channel_shape
        )
        count = f"{len(kept)} channel{'s' * (len(kept) > 1)}"
        description = f"{count} from {self.path.name}, {', '.join(notes)}"
        return replaced(self, matrices=shuffled, description=description)

    def _delays(
        self, preset: layout.Source | None, names: list[str], shape: tuple[int, ...], select: Any
    ) -> np.ndarray:
        """The paths' delays, laid out as their gains are."""
        held = [variable.name for variable in contents(self.path)]
        if (variable := self.delays or (preset and preset.delays)) not in held or not variable:
            raise SettingError(
                "delays",
                f"{self.path.name} holds path gains, and several `subcarriers` need their delays. "
                f"It has {f'no {variable}' if variable else 'no variable named for them'}: save "
                "them in the same .npz or .mat file, in seconds, and write `delays: NAME`",
            )
        delays = read_setting(self.path, variable)[0]
        if np.iscomplexobj(delays):
            raise SettingError("delays", f"must be real, and {variable} is complex")
        sizes = tuple(n for name, n in zip(names, shape, strict=True) if name != layout.PARTS)
        names = [name for name in names if name != layout.PARTS]
        return layout.to_gains(layout.like_gains(delays, names, sizes), names, select, True, "")

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Matrix:
        matrices = self.prepare(link, 0).matrices if self.matrices is None else self.matrices
        return jnp.asarray(matrices, complex)[trial % len(matrices)]

    def distinct_channels(self) -> int:
        return len(self.matrices)

    def describe(self) -> str | None:
        return self.description


def _name_axes(
    path: Path,
    array: np.ndarray,
    axes: str | None,
    preset: layout.Source | None,
    cell: tuple[int, ...],
) -> tuple[np.ndarray, list[str]]:
    """The array with one axis for each name. Its last ones are those of a MATLAB `cell`, if any."""
    inner = array.shape[: array.ndim - len(cell)]
    default = "rx tx" if len(inner) == 2 else "rx tx sample" if is_matlab(path) else "sample rx tx"
    names = layout.parse_axes(axes or (preset.axes if preset else default))
    if not axes:
        if len(cell) > 1:
            raise SettingError(
                "axes",
                f"{path.name} holds a cell of shape {cell}. Name the axes of its arrays and then "
                f"its own, as in `axes: {' '.join(names)} sample subcarrier`",
            )
        batch = ["sample"] if preset and preset.batched and len(inner) == len(names) + 1 else []
        names = batch + names + ["sample"] * len(cell)
    if array.ndim < len(names) and (is_matlab(path) or preset):
        # MATLAB drops trailing axes of length 1.
        array = array.reshape(inner + (1,) * (len(names) - array.ndim) + cell)
    if array.ndim != len(names):
        raise SettingError(
            "axes",
            f"{path.name} holds an array of shape {array.shape}, which `{' '.join(names)}` does "
            f"not fit. Give `axes` one name for each axis, from `sample`, `rx`, `tx`, `path`, "
            f"`{layout.PARTS}` (real and imaginary parts) and names of your own such as "
            f"`subcarrier`, or set `source` to one of {', '.join(layout.SOURCES)}",
        )
    return array, names


def _response(path: Path, gains: np.ndarray, delays: np.ndarray, link: Link) -> np.ndarray:
    if (count := gains[..., 0].size * link.subcarriers) > MAX_ENTRIES:
        raise SettingError(
            "path",
            f"the {len(gains):,} channels in {path.name} have {count:,} entries on "
            f"{link.subcarriers:,} `subcarriers`, and the limit is {MAX_ENTRIES:,}. Save fewer",
        )
    return layout.frequency_response(gains, delays, link.frequencies * link.bandwidth_hz)


def _check_subcarriers(
    path: Path, found: int, link: Link, names: list[str], shape: tuple[int, ...], select: Any
) -> None:
    if found == link.subcarriers:
        return
    if "subcarrier" in select:
        advice = "`select` picks one: leave that out, or set `subcarriers: 1`"
    elif "subcarrier" in names:
        advice = f"Set `subcarriers: {found}`, or save the ones that you need"
    else:
        advice = "Name its axis of frequencies `subcarrier` in `axes`, or set `subcarriers: 1`"
    read = f"{path.name} was read as ({layout.labelled(names, shape)})"
    raise SettingError("path", f"{read}, but `subcarriers` is {link.subcarriers}. {advice}")


def _wrong_size(
    path: Path, names: list[str], shape: tuple[int, ...], link: Link, preset: layout.Source | None
) -> str:
    problem = (
        f"{path.name} was read as ({layout.labelled(names, shape)}), but the link has "
        f"{link.rx.size} rx and {link.tx.size} tx antennas."
    )
    ends = [dict(zip(names, shape, strict=True)).get(end, 1) for end in ("rx", "tx")]
    if {found / wanted for found, wanted in zip(ends, link.shape, strict=True)} <= {1, 2}:
        advice = (
            "`polarization: first_half` if each is numbered in turn, or `even` if they alternate"
        )
        if preset and preset.polarization:
            advice = f"`polarization: {preset.polarization}`"
        problem += (
            f" If the array is dual-polarised, keep one polarisation with {advice}; a larger "
            "array would take the second for more elements in the plane. Otherwise:"
        )
    others = [name for name in names if name not in ("rx", "tx")]
    for rx, tx in itertools.permutations(range(len(shape)), 2):
        if (shape[rx], shape[tx]) == link.shape and len(others) == len(shape) - 2:
            rest = iter(others)
            order = [{rx: "rx", tx: "tx"}.get(axis) or next(rest) for axis in range(len(shape))]
            return f"{problem} If its axes are in another order, write `axes: {' '.join(order)}`"
    if len(shape) == 2 and link.rx.size * link.tx.size in shape:
        return f"{problem} If it holds each matrix as a vector, reshape it to rx × tx and save that"
    return (
        f"{problem} Correct `axes`, or write `rx_array: {ends[0]}` and `tx_array: {ends[1]}` "
        "([azimuth, elevation] for a planar array)"
    )


def _check_offset(
    path: Path, normalized: np.ndarray, real: bool, array: np.ndarray, removed: float
) -> None:
    """Refuses matrices that are mostly one constant, the same in both parts.

    Parts that were shifted into [0, 1] give it 2/3 of the power or more. A broadside line of sight
    with a real gain gives it at most 1/2, and a few numbers can give it any share by chance.
    """
    mean = normalized.mean()
    share = (mean.real + mean.imag) ** 2 / (1 if real else 2)
    if share > 0.6 and normalized.size >= 16:
        raise SettingError(
            "offset",
            f"{share:.0%} of the power in {path.name} is one constant: its parts have the mean "
            f"{array.real.mean(dtype=float) + removed:.3g}. Set `offset` to the number that was "
            "added to them, such as 0.5 in CSI-feedback data sets, or to 0 if the constant "
            "belongs to the channel",
        )


def _normalized(path: Path, matrices: np.ndarray, normalize: str) -> np.ndarray:
    """The matrices that are not all zero, with a mean entry power of 1."""
    peaks = np.abs(matrices).max(axis=(1, 2, 3))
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
    kept /= peaks[peaks > 0, None, None, None] if normalize == "sample" else peaks.max()
    power = np.mean(np.abs(kept) ** 2, axis=(1, 2, 3), keepdims=True)
    kept /= np.sqrt(power if normalize == "sample" else power.mean())
    return kept
