"""A capture's axis of subcarriers: where it lies in Y, and which of it is used."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mmw_jax.settings import InputError, SettingError

_LAYOUTS = ("bkrt", "brtk", "rtkb", "kbrt", "krtb", "rtbk")
"""The orders of block, subcarrier (k), rx beam and tx beam, the likeliest first."""
_MATLAB_LAYOUTS = ("rtkb", "krtb", "rtbk", "bkrt", "brtk", "kbrt")


@dataclass(frozen=True)
class Subcarriers:
    """What the user says of that axis."""

    count: int = 1
    select: Mapping[str, int] | None = None
    fft_order: bool = False

    @property
    def present(self) -> bool:
        return self.count > 1 or bool(self.select)

    def arranged(
        self, y: np.ndarray, beams: tuple[int, int], blocks: int, is_matlab: bool
    ) -> np.ndarray:
        """Y as blocks × subcarriers × rx beams × tx beams, with the frequency rising.

        `blocks` is how many the beams have: one, if they serve all.
        """
        readings = [x for x in _readings(y, is_matlab) if x.shape[2:] == beams]
        readings.sort(key=lambda reading: blocks not in (1, len(reading)))
        if not readings:
            raise InputError(
                f"Y has the shape {y.shape}, but W has {beams[0]} beams and F has {beams[1]}. With "
                f"subcarriers, Y must be (blocks ×) subcarriers × {beams[0]} × {beams[1]}, or "
                f"{beams[0]} × {beams[1]} × subcarriers (× blocks)."
            )
        readings.sort(key=lambda reading: reading.shape[1] == 1)
        counted = [x for x in readings if x.shape[1] == self.count > 1]
        if self.select:
            return self._selected((counted or readings)[0], self.select)
        if not counted:
            raise SettingError(
                "subcarriers",
                f"is {self.count}, but Y has the shape {y.shape}, which holds "
                f"{readings[0].shape[1]}. Set subcarriers to that, or use one of them with "
                "select: {subcarrier: 0}.",
            )
        if len(empty := np.flatnonzero(~counted[0].any(axis=(0, 2, 3)))):
            raise InputError(
                f"Y is all zero on {len(empty)} of its subcarriers, first on number {empty[0]} "
                "(counted from 0). Cut off guard bands, and give a null at the centre the mean of "
                "its two neighbours."
            )
        return self.rising(counted[0], axis=1)

    def rising(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """From the capture's order to that of rising frequency."""
        return np.fft.fftshift(values, axis) if self.fft_order else values

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `rising`."""
        return np.fft.ifftshift(values, 0) if self.fft_order else values

    def _selected(self, y: np.ndarray, select: Mapping[str, int]) -> np.ndarray:
        if set(select) != {"subcarrier"}:
            raise SettingError("select", "can only pick a subcarrier, as in {subcarrier: 0}.")
        if self.count not in (1, y.shape[1]):
            message = f"is {self.count}, but Y holds {y.shape[1]}. With select, it may be left out."
            raise SettingError("subcarriers", message)
        if not 0 <= (index := select["subcarrier"]) < y.shape[1]:
            message = f"`subcarrier` must be from 0 to {y.shape[1] - 1}, not {index}."
            raise SettingError("select", message)
        return y[:, [index]]


def _readings(y: np.ndarray, is_matlab: bool) -> list[np.ndarray]:
    """Y with all four axes in order, for each layout. Any but the subcarriers' may be missing."""
    found = []
    for layout in _MATLAB_LAYOUTS if is_matlab else _LAYOUTS:
        for held in itertools.combinations(layout, y.ndim):
            if "k" in held:
                axes = [*held, *(axis for axis in layout if axis not in held)]
                whole = y.reshape(*y.shape, *[1] * (4 - y.ndim))
                found.append(whole.transpose([axes.index(axis) for axis in "bkrt"]))
    return found
