"""What in a recording is no noise at all, and the level of the Gaussian noise beneath the rest."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft

from mmw_jax.settings import SettingError

_CUTOFF = 4.0
"""Samples above this many times the background's variance are left out of its fit."""
_KEPT = 1 - math.exp(-_CUTOFF)
_MEAN_KEPT = 1 - _CUTOFF * (1 - _KEPT) / _KEPT
"""The share of a unit Gaussian's samples below the cutoff, and their mean power."""
_HALF_DB = 10**0.05
_BANDS = 32


class Background(NamedTuple):
    """The DC offset and the RMS about it, in the file's units, and how the RMS was found."""

    offset: complex
    rms: float
    method: str


def find_dropouts(path: Path, samples: np.ndarray) -> np.ndarray:
    """Marks the runs of zeros that are ten times as many as quantisation would give."""
    zero = samples == 0
    rest = samples[~zero]
    repeats = np.count_nonzero(rest[1:] == rest[:-1]) / len(rest)
    if repeats > 0.15:
        raise SettingError(
            "path",
            f"{repeats:.0%} of the samples in {path.name} repeat the one before. If they are "
            "quantised that coarsely, record with more gain; if they fill gaps, set them to zero, "
            "which drops them",
        )
    starts, ends = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2).T
    lengths = ends - starts
    # Quantised Gaussian noise takes its likeliest value twice as often as it repeats any value.
    by_chance = len(samples) * (2 * repeats) ** lengths
    zero[zero] = np.repeat(np.bincount(lengths)[lengths] > 10 * by_chance, lengths)
    return zero


def find_background(path: Path, samples: np.ndarray, variance: float | None) -> Background:
    """The background of the stated `variance`, or else the measured one."""
    offset = complex(np.median(samples.real), np.median(samples.imag))
    if variance is not None:
        return Background(offset, math.sqrt(variance), "from `background`")
    centred = samples - offset
    amplitudes = np.abs(centred)
    unit = float(np.median(amplitudes[amplitudes > 0])) / math.sqrt(math.log(2))
    # With the median's variance as the unit and impulses clipped, squares are in range.
    centred = _clipped(centred, 30 * unit) / unit
    powers = np.abs(centred) ** 2
    fitted = _quietest_level(powers)
    level, method = 1.0, "from the median of |w|² over ln 2"
    quantised = np.mean(np.isclose(powers, math.log(2))) > 0.02
    if not 1 / _HALF_DB < fitted < _HALF_DB and (quantised or _stands_apart(powers, fitted)):
        level, method = fitted, "fitted to the samples that are no impulses"
    rest, carriers = _split_carriers(centred)
    if carriers > (_HALF_DB - 1) * fitted and (lower := _quietest_level(rest)) * _HALF_DB < fitted:
        powers, fitted, level, method = rest, lower, lower, "fitted beneath the carriers"
        offset += unit * centred.mean()  # A carrier's parts are rarely near their medians.
    if doubt := _doubt(powers, fitted, level, unit * unit):
        raise SettingError(
            "background",
            f"the background of {path.name} is not clear: {doubt}. Set `background` to the "
            "variance that the SNR should refer to, in the file's units",
        )
    return Background(offset, unit * math.sqrt(level), method)


def _quietest_level(powers: np.ndarray) -> float:
    """The variance that fits the powers below its cutoff, sought from their 2nd percentile."""
    ordered = np.sort(powers)
    sums, count = np.cumsum(ordered), 0
    level = np.quantile(ordered[ordered > 0], 0.02, method="lower")
    # Each step moves the same way as the one before, so this ends.
    while count != (count := np.searchsorted(ordered, _CUTOFF * level, "right")):
        level = sums[count - 1] / count / _MEAN_KEPT
    return float(level)


def _stands_apart(powers: np.ndarray, level: float) -> bool:
    """Whether the impulses are far above `level`. A heavy tail has no level that it ends at."""
    above, far = (np.mean(powers > times * _CUTOFF * level) for times in (1, 4))
    return bool(above - far - (1 - _KEPT) < far / 2 + 0.01)


def _split_carriers(samples: np.ndarray) -> tuple[np.ndarray, float]:
    """The powers of the middle samples without the carriers, and the carriers' mean power."""
    edge = len(samples) // 5
    taper = np.ones(len(samples))
    taper[:edge], taper[-edge:] = np.split(np.hanning(2 * edge), 2)
    tapered = taper * samples
    carriers = _lines(tapered)
    # Impulses leak into the lines, so find those again with the impulses clipped.
    rest = tapered - carriers
    carriers = _lines(carriers + _clipped(rest, 5 * np.median(np.abs(rest))))[edge:-edge]
    return np.abs(samples[edge:-edge] - carriers) ** 2, float(np.mean(np.abs(carriers) ** 2))


def _lines(samples: np.ndarray) -> np.ndarray:
    """The part of the samples whose spectrum stands 13 dB above the median nearby."""
    spectrum = fft.fft(samples)
    powers = np.abs(spectrum) ** 2
    bands = np.array_split(powers, _BANDS)
    medians = np.array([np.median(band) for band in bands])
    # A neighbour's median keeps the edge of a passband from counting as a line.
    floors = np.max([np.roll(medians, shift) for shift in (-1, 0, 1)], axis=0)
    return fft.ifft(spectrum * (powers > 20 * np.repeat(floors, list(map(len, bands)))))


def _clipped(samples: np.ndarray, amplitude: float) -> np.ndarray:
    return samples * (amplitude / np.maximum(np.abs(samples), amplitude))


def _doubt(powers: np.ndarray, fitted: float, level: float, unit: float) -> str | None:
    """Why `level` may not be the background. Variances are worded in multiples of `unit`."""
    kept = powers[powers <= _CUTOFF * fitted]
    if (share := len(kept) / len(powers) / _KEPT) < 0.5:
        return (
            f"{share:.0%} of its samples have the variance {fitted * unit:.3g} and the rest are "
            "stronger, so either the weak ones are gaps or the strong ones are pulses"
        )
    # The level of measured noise wanders, so 3 dB beyond chance is allowed.
    quiet = _quiet_stretches(powers)
    calm = np.median(quiet) / math.log(2)
    if 2 * calm * (1 + 4 / math.sqrt(quiet.size)) < level:
        return f"its variance is {level * unit:.3g} mostly, and {calm * unit:.3g} at times"
    # Gaussian noise of variance v has E exp(−4|w|²/fitted) = 1/(1 + 4v/fitted).
    nearness = np.exp(-4 * kept / fitted).mean() * _KEPT
    if not 10**-0.15 < (1 / nearness - 1) / 4 < 10**0.15:
        return f"its weaker samples, of variance {fitted * unit:.3g}, are far from Gaussian"
    return None


def _quiet_stretches(powers: np.ndarray) -> np.ndarray:
    """The quietest twentieth in time. To avoid bias, a stretch is judged by its neighbours."""
    stretches = powers[: len(powers) // 16 * 16].reshape(-1, 16)
    means = stretches.mean(axis=1)
    order = np.argsort(means[:-2] + means[2:])
    return stretches[1 + order[: max(8, len(order) // 20)]]
