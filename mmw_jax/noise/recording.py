"""Replay of noise that a user has recorded."""

import functools
import math
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray
from scipy import fft

from mmw_jax import draws
from mmw_jax.arrays import Link
from mmw_jax.draws import Shape
from mmw_jax.noise.background import find_background, find_dropouts
from mmw_jax.noise.base import Noise
from mmw_jax.parts import derived, replaced
from mmw_jax.readers import read_setting
from mmw_jax.settings import Positive, SettingError

FEWEST_SAMPLES = 1000
"""The median of this many finds the background to 0.2 dB."""
LARGEST_AMPLITUDE = 1e15
"""Over the background's RMS, so that |w|² fits in float32."""
THEORY_TOLERANCE = 10**0.04
"""0.4 dB: the most by which the recording may move the error of LMS from that in white noise."""


class Cursor(NamedTuple):
    """The place within one pass round the recording."""

    start: Int[Array, ""]
    played: Int[Array, ""]
    turns: Float[Array, ""]


@final
class Recording(Noise):
    """Complex baseband samples from a NumPy, MATLAB, raw IQ or SigMF file, one per measurement.

    Dropouts and the DC offset are removed, and the background is the Gaussian noise beneath any
    impulses and carriers. Samples fill Y column by column.

    A trial plays the file as a ring, from a random place and turned by a random phase. Once it
    has been round, it draws both again: laps are uncorrelated, but hold the same impulses.
    """

    path: Path
    """The file, relative to the config. It holds one vector, at any scale."""
    variable: str | None = None
    """The array to read, if the file holds several."""
    background: Positive | None = None
    """The background's variance E|w|², in the file's units. Default: measured from the samples."""
    part: Literal["all", "first_half", "second_half"] = "all"
    """The samples to replay. `tune` and `train` take the half that a sweep leaves."""
    marks: Any = derived()
    """The first samples of the file, and those on both sides of its middle."""
    samples: Any = derived()
    """With a background variance of 1."""
    mean_power: Any = derived()
    white: bool | None = derived()
    description: str | None = derived()

    def prepare(self, link: Link | None, seed: int) -> Self:
        recorded = _vector(self.path, self.variable)
        places = np.flatnonzero(~find_dropouts(self.path, recorded))
        dropped = len(recorded) - len(places)
        gaps = f" (and {dropped:,} zeros, left out as dropouts)" if dropped else ""
        if len(places) < FEWEST_SAMPLES:
            held = f"{self.path.name} holds {len(places)} samples{gaps}"
            raise SettingError("path", f"{held}; at least {FEWEST_SAMPLES:,} are needed")
        samples = recorded[places]
        offset, rms, method = find_background(self.path, samples, self.background)
        samples -= offset
        peak = np.abs(samples).argmax()
        strongest = f"sample {places[peak]} (counted from 0)"
        if abs(samples[peak]) / LARGEST_AMPLITUDE > rms:
            raise SettingError(
                "path",
                f"{strongest} of {self.path.name} is {recorded[places[peak]]:.3g}, and the "
                f"background's RMS is {rms:.3g}. If it is corrupt, set it to zero, which drops it",
            )
        samples /= rms
        middle = len(samples) // 2
        marks = {
            "all": samples,
            "first_half": samples[middle - 1 :: -1],
            "second_half": samples[middle:],
        }
        marks = {name: marks[name][:FEWEST_SAMPLES].astype(np.complex64) for name in marks}
        kept = {"first_half": slice(middle), "second_half": slice(middle, None)}.get(self.part)
        if kept:
            samples, places = samples[kept], places[kept]
            strongest = f"sample {places[np.abs(samples).argmax()]} (counted from 0)"
            gaps += f" (its {self.part.replace('_', ' ')})"
        power, stored = float(np.mean(np.abs(samples) ** 2)), samples.astype(np.complex64)
        objection = _why_not_white(stored, strongest)
        description = (
            f"{len(samples):,} noise samples from {self.path.name}{gaps}, with a mean power "
            f"{10 * np.log10(power):.1f} dB above the background of RMS {rms:.3g} ({method}). "
            + (f"The theory of LMS does not apply, as {objection}. " if objection else "")
            + "All trials share them, and a trial with more measurements replays them from a new "
            "place and phase: this is not independent noise, and the intervals hold for this "
            "recording only"
        )
        return replaced(
            self,
            marks=marks,
            samples=stored,
            mean_power=power,
            white=not objection,
            description=description,
        )

    def _read(self) -> Self:
        return self.prepare(None, 0) if self.samples is None else self

    def check_block(self, shape: Shape) -> None:
        length, block = len(self._read().samples), math.prod(shape)
        if length < block:
            raise SettingError(
                "path", f"the recording's {length:,} samples do not fill a block of {block:,}"
            )

    def init(self, key: PRNGKeyArray, shape: Shape) -> Cursor:
        self.check_block(shape)
        length = len(self._read().samples)
        word, _ = draws.threefry(draws.stream(key, "start"), jnp.uint32(0))
        return Cursor((word % length).astype(jnp.int32), jnp.int32(0), draws.uniform(key, ()))

    def step(
        self, state: Cursor, key: PRNGKeyArray, shape: Shape
    ) -> tuple[Complex[Array, "..."], Cursor]:
        self = self._read()
        length, block = len(self.samples), math.prod(shape)
        # Plain looping would give each measurement the same few samples for ever, and a false
        # floor, whenever the two lengths have a large common factor.
        spent = state.played + block > length
        cursor = jax.tree.map(functools.partial(jnp.where, spent), self.init(key, shape), state)
        places = (cursor.start + cursor.played + lax.iota(jnp.int32, block)) % length
        phase = jnp.exp(2j * jnp.pi * cursor.turns)
        samples = jnp.asarray(self.samples)[places].astype(complex) * phase
        return samples.reshape(shape[::-1]).T, cursor._replace(played=cursor.played + block)

    def recorded(self) -> list[np.ndarray]:
        marks = self._read().marks
        return [marks[self.part], *(marks[k] for k in marks if "all" in (k, self.part))]

    def split(self) -> tuple[dict[str, Any], dict[str, Any]]:
        other = "first_half" if self.part == "second_half" else "second_half"
        return {"part": "first_half"} if self.part == "all" else {}, {"part": other}

    def total_variance(self) -> Float[Array, ""] | float:
        return self._read().mean_power

    def is_uncorrelated(self) -> bool:
        return bool(self._read().white)

    def averages_as_white(self, shape: Shape, poles: np.ndarray) -> bool:
        # A filter adds up the same measurement of many blocks, and with it correlations too weak
        # for `is_uncorrelated`: those of a faint carrier, or of chance in a short recording.
        samples, block = self._read().samples, math.prod(shape)
        lap = len(samples) // block
        lags = np.arange(1, lap)
        within_lap = _autocorrelation(samples)[lags * block].real * (1 - lags / lap)
        typical = set(np.quantile(np.clip(poles, -1, 1), np.linspace(0, 1, 9)).round(6))
        gains = [1 + 2 * pole**lags @ within_lap for pole in typical]
        return 1 / THEORY_TOLERANCE < min(gains) <= max(gains) < THEORY_TOLERANCE

    def describe(self) -> str | None:
        return self.description


def _vector(path: Path, variable: str | None) -> np.ndarray:
    array, _ = read_setting(path, variable)
    if not array.any():
        raise SettingError("path", f"all {array.size:,} samples in {path.name} are zero")
    if array.size not in array.shape or not np.any(array.imag):
        kind = "complex" if np.any(array.imag) else "real"
        raise SettingError(
            "path",
            f"{path.name} holds a {kind} array of shape {array.shape}, and a recording is one "
            "vector of complex baseband samples. Save I + jQ of one antenna, in time order",
        )
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        raise SettingError(
            "path",
            f"{path.name} has NaN or infinity in {len(bad):,} of its samples, first in sample "
            f"{bad[0]} (counted from 0). Set those to zero, which drops them",
        )
    return array.ravel().astype(complex)


def _autocorrelation(samples: np.ndarray) -> np.ndarray:
    """Of the samples as a ring, at every lag, and 1 at lag 0."""
    products = fft.ifft(np.abs(fft.fft(samples / np.abs(samples).max())) ** 2)
    return products / products[0].real


def _why_not_white(samples: np.ndarray, strongest: str) -> str | None:
    powers = np.abs(samples / np.abs(samples).max()) ** 2
    # A run may well miss that sample, or meet it more often than its due.
    if (share := 1 / powers.sum()) > 1 - 1 / THEORY_TOLERANCE:
        return f"{strongest} holds {share:.0%} of their power"
    correlation = np.abs(_autocorrelation(samples)[1:]).max()
    # 0.05 at one lag ripples the spectrum by 0.4 dB. The other bound is beyond chance.
    if correlation > max(0.05, 5 / math.sqrt(len(samples))):
        return f"their correlation reaches {correlation:.2f}"
    return None
