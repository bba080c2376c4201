"""A capture: measured pilot blocks Y = Wᴴ·H·F + noise, with the beams W and F that took them."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmw_jax.readers.files import contents, is_matlab, read_array
from mmw_jax.readers.subcarriers import Subcarriers
from mmw_jax.settings import InputError, SettingError

Source = Path | Mapping[str, Any]

NAMES = ("Y", "W", "F")
BLOCKS, TIME, RX_BEAMS, TX_BEAMS = range(4)
AXES = {BLOCKS: "blocks", RX_BEAMS: "rx beams", TX_BEAMS: "tx beams"}
_NEEDED = (
    "A capture needs Y (rx beams × tx beams, or several blocks), W (rx antennas × rx beams) "
    "and F (tx antennas × tx beams)"
)


class Capture(NamedTuple):
    """In complex128. Y is blocks × K × rx beams × tx beams, where K may be 1.

    W and F have a first axis of blocks if the beams change.
    """

    measurements: np.ndarray
    combiner: np.ndarray
    precoder: np.ndarray

    @property
    def redrawn(self) -> bool:
        return self.combiner.ndim == 3

    def measure(self, channel: np.ndarray) -> np.ndarray:
        """Wᴴ·H·F, for an H of K × rx × tx."""
        w, f = (beams[..., None, :, :] for beams in (self.combiner, self.precoder))
        return w.conj().mT @ channel @ f

    def backproject(self, samples: np.ndarray) -> np.ndarray:
        """W·Y·Fᴴ for each block."""
        w, f = (beams[..., None, :, :] for beams in (self.combiner, self.precoder))
        return w @ samples @ f.conj().mT

    def take(self, indices: np.ndarray, axis: int = BLOCKS) -> "Capture":
        """Those blocks, receive beams or transmit beams."""
        y, w, f = self
        if axis == BLOCKS:
            return Capture(y[indices], *(x[indices] if self.redrawn else x for x in (w, f)))
        w, f = (w[..., indices], f) if axis == RX_BEAMS else (w, f[..., indices])
        return Capture(y.take(indices, axis), w, f)


def read_capture(source: Source, antennas: tuple[int, int], subcarriers: Subcarriers) -> Capture:
    """Y, W and F from a file or a mapping, checked against the (rx, tx) antenna counts."""
    y, w, f = (_numbers(name, array) for name, array in zip(NAMES, _arrays(source), strict=True))
    # With one antenna or one beam at an end, NumPy's arrays often lack that axis.
    w, f = (
        beams.reshape(count, -1) if beams.ndim < 2 and count in (1, beams.size) else beams
        for beams, count in zip((w, f), antennas, strict=True)
    )
    for name, beams, end in ("W", w, "rx"), ("F", f, "tx"):
        if beams.ndim not in (2, 3):
            raise InputError(
                f"{name} has the shape {beams.shape}. It must be {end} antennas × {end} beams, "
                "with any blocks along a first or last axis."
            )
    blocks_last = isinstance(source, Path) and is_matlab(source)
    faults = []
    # Where both ends of an array could hold the blocks, the file's format decides, as for channels.
    for ends in itertools.product(_readings(w, blocks_last), _readings(f, blocks_last)):
        try:
            return _assemble(y, *ends, antennas, blocks_last, subcarriers)
        except InputError as fault:
            faults.append((tuple(end.shape[1] for end in ends) != antennas, fault))
    raise min(faults, key=lambda entry: entry[0])[1]


def read_pilot(source: Source, subcarriers: Subcarriers) -> np.ndarray | None:
    """The symbols that were divided out of Y, by rising frequency, if the capture holds them."""
    if "pilot" not in _held(source):
        return None
    pilot = _numbers("pilot", _read(source, "pilot"))
    if not pilot.size == max(pilot.shape, default=1) == subcarriers.count:
        raise InputError(
            f"pilot has the shape {pilot.shape}. It must be one vector, with a symbol for each of "
            f"the {subcarriers.count} subcarriers. If the symbols change, leave it out."
        )
    return subcarriers.rising(pilot.ravel())


def _readings(array: np.ndarray, blocks_last: bool) -> list[np.ndarray]:
    """The ways to put an axis of blocks first, the likeliest first."""
    if array.ndim != 3:
        return [array[None]] if array.ndim == 2 else []
    return [array, np.moveaxis(array, -1, 0)][:: -1 if blocks_last else 1]


def _assemble(
    y: np.ndarray,
    w: np.ndarray,
    f: np.ndarray,
    antennas: tuple[int, int],
    blocks_last: bool,
    subcarriers: Subcarriers,
) -> Capture:
    _check_antennas("W", w.shape[1:], "rx", antennas[0])
    _check_antennas("F", f.shape[1:], "tx", antennas[1])
    arranged = subcarriers.arranged if subcarriers.present else _blocks_first
    y = np.ascontiguousarray(
        arranged(y, (w.shape[2], f.shape[2]), max(len(w), len(f)), blocks_last)
    )
    for name, beams in ("W", w), ("F", f):
        if len(beams) not in (1, len(y)):
            raise InputError(
                f"{name} has beams for {len(beams)} blocks, and Y has {len(y)}. Give one matrix "
                "for each block, or one for all."
            )
    if (w == w[0]).all() and (f == f[0]).all():
        return Capture(y, w[0], f[0])
    return Capture(y, *(np.broadcast_to(x, (len(y), *x.shape[1:])) for x in (w, f)))


def _held(source: Source) -> dict[str, str]:
    if isinstance(source, Path):
        return {variable.name: str(variable) for variable in contents(source)}
    return {name: name for name in source}


def _read(source: Source, name: str) -> Any:
    return read_array(source, name) if isinstance(source, Path) else source[name]


def _arrays(source: Source) -> list[Any]:
    owner, held = source.name if isinstance(source, Path) else "The capture", _held(source)
    if missing := [name for name in NAMES if name not in held]:
        raise InputError(
            f"{owner} holds {', '.join(held.values()) or 'nothing'}, and no "
            f"{' or '.join(missing)}. {_NEEDED}: np.savez('capture.npz', Y=Y, W=W, F=F), or "
            "save('capture.mat', 'Y', 'W', 'F') in MATLAB."
        )
    return [_read(source, name) for name in NAMES]


def _numbers(name: str, values: Any) -> np.ndarray:
    array = np.array(values, np.complex128, order="C")
    if bad := np.count_nonzero(~np.isfinite(array)):
        raise InputError(
            f"{name} has NaN or infinity in {bad} of its {array.size} entries. Leave out the "
            "blocks or beams that were not measured."
        )
    if not array.any():
        raise InputError(f"{name} is all zero.")
    return array


def _check_antennas(name: str, shape: tuple[int, ...], end: str, antennas: int) -> None:
    rows, columns = shape
    if rows != antennas:
        advice = (
            f"If its rows are the beams, save its transpose, so that Y = Wᴴ·H·F; else set the {end}"
            if columns == antennas
            else f"Set the {end}"
        )
        raise InputError(
            f"{name} is {rows}×{columns}, so it has {rows} {end} antennas, but "
            f"the {end} array has {antennas}. {advice} array to a layout of {rows} elements, "
            f"with --{end}-array ({end}_array in Python)."
        )


def _blocks_first(
    y: np.ndarray, beams: tuple[int, int], blocks: int, blocks_last: bool
) -> np.ndarray:
    """`blocks` is how many the beams have: one, if they serve all."""
    if y.ndim == 4:
        raise SettingError(
            "subcarriers",
            f"is 1, but Y has the shape {y.shape}. If one of its axes holds subcarriers, set "
            "subcarriers to its length, or use one of them with select: {subcarrier: 0}.",
        )
    if y.ndim == 1 and 1 in beams and y.size == blocks * max(beams) and 1 in (blocks, max(beams)):
        y = y.reshape(blocks, *beams)
    readings = _readings(y, blocks_last)
    for reading in readings:
        if reading.shape[1:] == beams:
            return reading[:, None]
    swapped = any(reading.shape[1:] == beams[::-1] for reading in readings)
    raise InputError(
        f"Y has the shape {y.shape}, but W has {beams[0]} beams and F has {beams[1]}. Y must be "
        f"{beams[0]}×{beams[1]}, with any blocks along a first or last axis"
        + (": swap its rx and tx axes." if swapped else ".")
    )
