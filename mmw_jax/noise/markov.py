"""Impulses that come in bursts."""

from typing import Annotated, Any, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le, Lt
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.fastmath import stored
from mmw_jax.noise.base import as_matrix
from mmw_jax.noise.compound import CompoundGaussian, rare_events
from mmw_jax.parts.values import is_tracer
from mmw_jax.settings import SettingError


@final
class MarkovBursts(CompoundGaussian):
    """Bernoulli–Gaussian noise whose impulses follow a two-state Markov chain.

    The chain takes one step per measurement: down each column of Y, which is one transmit beam,
    then to the next column, and on into the next block. With several subcarriers it runs along the
    time samples of each pair of beams. It starts in its stationary law.
    """

    probability: Annotated[float, Ge(0), Lt(1)] = 0.01
    """p, the share of samples that lie in a burst."""
    variance_ratio: Annotated[float, Ge(1), Le(1e12)] = 100.0
    """Γ, the variance in a burst over the background's, as a ratio and not in dB."""
    burst_length: Annotated[float, Ge(1), Le(1e6)] = 32.0
    """The mean length of a burst, in measurements. Independent impulses have 1/(1 − p)."""

    def _check_together(self) -> None:
        shortest = 1 / (1 - self.probability)
        too_short = self.burst_length < shortest * (1 - 1e-9)
        if not is_tracer(too_short) and too_short:
            raise SettingError(
                "burst_length",
                f"must be at least 1/(1 − probability) = {shortest:.10g}, the mean run of "
                "independent impulses. For those, use `bernoulli_gaussian`",
            )

    def init(self, key: PRNGKeyArray, shape: draws.Shape) -> Bool[Array, ""]:
        return draws.uniform(key, ()) < self.probability

    def deviations(
        self, state: Bool[Array, ""], key: PRNGKeyArray, shape: draws.Shape
    ) -> tuple[Float[Array, "..."], Bool[Array, ""]]:
        stop = 1 / self.burst_length
        start = stop * self.probability / (1 - self.probability)
        switches = rare_events(draws.stream(key, "bursts"), as_matrix(shape), start, stop)
        bursting = _states(state, *switches)
        return jnp.where(bursting.reshape(shape), self.variance_ratio**0.5, 1.0), bursting[-1, -1]

    def total_variance(self) -> Float[Array, ""] | float:
        return 1 - self.probability + self.probability * self.variance_ratio

    def impulses(self) -> tuple[Any, Any]:
        return self.probability, self.variance_ratio

    def is_uncorrelated(self) -> bool:
        return True


def _states(
    before: Bool[Array, ""], starts: Bool[Array, "rows columns"], stops: Bool[Array, "rows columns"]
) -> Bool[Array, "rows columns"]:
    """The chain down the columns, without a loop: each state is set by the latest switch.

    With the switches of 32 steps as the bits of two words, the larger word holds the latest.
    """
    rows, columns = starts.shape
    width = min(rows, 32)
    bits = np.uint32(1) << np.arange(width, dtype=np.uint32)[:, None]

    def packed(flags: Array) -> Array:
        padded = jnp.pad(flags, ((0, -rows % width), (0, 0))).reshape(-1, width, columns)
        return jnp.where(padded, bits, 0).sum(1, jnp.uint32)

    on, off = packed(starts), packed(stops & ~starts)
    stamps = 2 * lax.iota(jnp.int32, on.size) + 2 + (on > off).T.ravel()
    latest = lax.cummax(jnp.where((on != off).T.ravel(), stamps, before.astype(jnp.int32)))
    entering = jnp.append(before, latest[:-1] & 1 == 1).reshape(columns, 1, -1).T
    on, off = (word[:, None] & (2 * bits - 1) for word in (on, off))
    return stored(lambda: jnp.where(on == off, entering, on > off)).reshape(-1, columns)[:rows]
