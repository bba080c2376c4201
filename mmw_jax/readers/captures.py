"""A capture: measured pilot blocks Y = Wᴴ·H·F + noise, with the beams W and F that took them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmw_jax.readers.files import contents, is_matlab, read_array
from mmw_jax.settings import InputError

NAMES = ("Y", "W", "F")
_NEEDED = (
    "A capture needs Y (rx beams × tx beams, or several blocks), W (rx antennas × rx beams) "
    "and F (tx antennas × tx beams)"
)


class Capture(NamedTuple):
    """In complex128, with the blocks along Y's first axis."""

    measurements: np.ndarray
    combiner: np.ndarray
    precoder: np.ndarray


def read_capture(source: Path | Mapping[str, Any], antennas: tuple[int, int]) -> Capture:
    """Y, W and F from a file or a mapping, checked against the (rx, tx) antenna counts."""
    y, w, f = (_numbers(name, array) for name, array in zip(NAMES, _arrays(source), strict=True))
    # With one antenna or one beam at an end, NumPy's arrays often lack that axis.
    w, f = (
        beams.reshape(count, -1) if beams.ndim < 2 and count in (1, beams.size) else beams
        for beams, count in zip((w, f), antennas, strict=True)
    )
    _check_beams("W", w, "rx", antennas[0])
    _check_beams("F", f, "tx", antennas[1])
    blocks_last = isinstance(source, Path) and is_matlab(source)
    return Capture(_blocks_first(y, (w.shape[1], f.shape[1]), blocks_last), w, f)


def _arrays(source: Path | Mapping[str, Any]) -> list[Any]:
    if isinstance(source, Path):
        owner, held = source.name, {variable.name: str(variable) for variable in contents(source)}
    else:
        owner, held = "The capture", {name: name for name in source}
    if missing := [name for name in NAMES if name not in held]:
        raise InputError(
            f"{owner} holds {', '.join(held.values()) or 'nothing'}, and no "
            f"{' or '.join(missing)}. {_NEEDED}: np.savez('capture.npz', Y=Y, W=W, F=F), or "
            "save('capture.mat', 'Y', 'W', 'F') in MATLAB."
        )
    return [read_array(source, n) if isinstance(source, Path) else source[n] for n in NAMES]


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


def _check_beams(name: str, beams: np.ndarray, end: str, antennas: int) -> None:
    if beams.ndim != 2:
        raise InputError(
            f"{name} has the shape {beams.shape}. It must be one matrix, {end} antennas × {end} "
            "beams, that serves all blocks."
        )
    if len(beams) != antennas:
        advice = (
            f"If its rows are the beams, save its transpose, so that Y = Wᴴ·H·F; else set the {end}"
            if beams.shape[1] == antennas
            else f"Set the {end}"
        )
        raise InputError(
            f"{name} is {len(beams)}×{beams.shape[1]}, so it has {len(beams)} {end} antennas, but "
            f"the {end} array has {antennas}. {advice} array to a layout of {len(beams)} elements, "
            f"with --{end}-array ({end}_array in Python)."
        )


def _blocks_first(y: np.ndarray, beams: tuple[int, int], blocks_last: bool) -> np.ndarray:
    """Where both ends of Y could hold the blocks, the file's format decides, as for channels."""
    if y.ndim == 1 and 1 in beams and y.size == max(beams):
        y = y.reshape(beams)
    readings = [y[None]] if y.ndim == 2 else [y, np.moveaxis(y, -1, 0)] if y.ndim == 3 else []
    for reading in readings[::-1] if blocks_last else readings:
        if reading.shape[1:] == beams:
            return np.ascontiguousarray(reading)
    swapped = any(reading.shape[1:] == beams[::-1] for reading in readings)
    raise InputError(
        f"Y has the shape {y.shape}, but W has {beams[0]} beams and F has {beams[1]}. Y must be "
        f"{beams[0]}×{beams[1]}, with any blocks along a first or last axis"
        + (": swap its rx and tx axes." if swapped else ".")
    )
