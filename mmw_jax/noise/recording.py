"""Replay of noise that a user has recorded."""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple, Self, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link
from mmw_jax.draws import Shape
from mmw_jax.noise.base import Noise
from mmw_jax.parts import derived, replaced
from mmw_jax.readers import read_setting
from mmw_jax.settings import SettingError

FEWEST_SAMPLES = 1000
"""The median of this many finds the background to 0.2 dB."""
LARGEST_AMPLITUDE = 1e15
"""Over the background's RMS, so that |w|² fits in float32."""


class Cursor(NamedTuple):
    """The place within one pass round the recording."""

    start: Int[Array, ""]
    played: Int[Array, ""]
    turns: Float[Array, ""]


@final
class Recording(Noise):
    """Complex baseband samples from a `.npy`, `.npz` or `.mat` file, one per measurement.

    The DC offset (the median of each part) is removed. The background variance is the median of
    |w|² over ln 2, which is exact for Gaussian noise. Samples fill Y column by column.

    A trial plays the file as a ring, from a random place and turned by a random phase. Once it
    has been round, it draws both again: laps are uncorrelated, but hold the same impulses.
    """

    path: Path
    """The file, relative to the config. It holds one vector, at any scale."""
    variable: str | None = None
    """The array to read, if the file holds several."""
    samples: Any = derived()
    """With a background variance of 1."""
    mean_power: Any = derived()
    description: str | None = derived()

    def prepare(self, link: Link | None, seed: int) -> Self:
        samples = _normalized(self.path, _vector(self.path, self.variable))
        power = float(np.mean(np.abs(samples) ** 2))
        description = (
            f"{len(samples):,} noise samples from {self.path.name}, with a mean power "
            f"{10 * np.log10(power):.1f} dB above the background (the median of |w|² over ln 2). "
            "All trials share them, and a trial with more measurements replays them from a new "
            "place and phase: this is not independent noise, and the intervals hold for this "
            "recording only"
        )
        stored = samples.astype(np.complex64)
        return replaced(self, samples=stored, mean_power=power, description=description)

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

    def total_variance(self) -> Float[Array, ""] | float:
        return self._read().mean_power

    def is_uncorrelated(self) -> bool:
        return True  # As far as the theory goes, which takes it for white noise of the same power.

    def describe(self) -> str | None:
        return self.description


def _vector(path: Path, variable: str | None) -> np.ndarray:
    array = read_setting(path, variable)
    if array.size not in array.shape or not np.any(array.imag):
        kind = "complex" if np.any(array.imag) else "real"
        raise SettingError(
            "path",
            f"{path.name} holds a {kind} array of shape {array.shape}, and a recording is one "
            "vector of complex baseband samples. Save I + jQ of one antenna, in time order",
        )
    if array.size < FEWEST_SAMPLES:
        raise SettingError(
            "path",
            f"{path.name} holds {array.size} samples; at least {FEWEST_SAMPLES:,} are needed",
        )
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        raise SettingError(
            "path",
            f"{path.name} has NaN or infinity in {len(bad):,} of its samples, first in sample "
            f"{bad[0]} (counted from 0)",
        )
    return array.ravel().astype(complex)


def _normalized(path: Path, samples: np.ndarray) -> np.ndarray:
    samples = samples - complex(np.median(samples.real), np.median(samples.imag))
    amplitudes = np.abs(samples)
    background = np.median(amplitudes) / np.sqrt(np.log(2))
    if background <= amplitudes.max() / LARGEST_AMPLITUDE:
        raise SettingError(
            "path",
            f"at least half of {path.name} is silent, so it has no background to set the SNR by. "
            "Cut out any padding, or record with more gain",
        )
    return samples / background
