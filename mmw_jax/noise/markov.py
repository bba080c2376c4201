"""Impulses that come in bursts."""

import math
from typing import Annotated, final

import jax.numpy as jnp
from annotated_types import Ge, Le, Lt
from jax import lax
from jaxtyping import Array, Bool, Complex, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.fastmath import scaled
from mmw_jax.noise.base import Noise
from mmw_jax.settings import SettingError
from mmw_jax.values import is_tracer


@final
class MarkovBursts(Noise):
    """Bernoulli–Gaussian noise whose impulses follow a two-state Markov chain.

    The chain takes one step per measurement: down each column of Y, which is one transmit beam,
    then to the next column, and on into the next block. It starts in its stationary law.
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

    def step(
        self, state: Bool[Array, ""], key: PRNGKeyArray, shape: draws.Shape
    ) -> tuple[Complex[Array, "..."], Bool[Array, ""]]:
        bursting = self._chain(state, draws.stream(key, "bursts"), math.prod(shape))
        deviation = jnp.where(bursting.reshape(shape[::-1]).T, self.variance_ratio**0.5, 1.0)
        return scaled(deviation, draws.complex_normal(key, shape)), bursting[-1]

    def total_variance(self) -> Float[Array, ""] | float:
        return 1 - self.probability + self.probability * self.variance_ratio

    def is_uncorrelated(self) -> bool:
        return True

    def _chain(self, last: Bool[Array, ""], key: PRNGKeyArray, count: int) -> Bool[Array, " count"]:
        """The next states, without a loop: each is set by the latest switch, if there is one."""
        stop = 1 / self.burst_length
        start = stop * self.probability / (1 - self.probability)
        # Both ends of a whole word, as these chances can be below a float32 uniform's spacing.
        words, _ = draws.threefry(key, lax.iota(jnp.uint32, count))
        starts, stops = (
            side.astype(jnp.float32) < jnp.asarray(chance * 2.0**32, jnp.float32)
            for side, chance in ((words, start), (~words, stop))
        )
        stamps = 2 * lax.iota(jnp.int32, count) + 2 + starts
        return lax.cummax(jnp.where(starts | stops, stamps, last.astype(jnp.int32))) % 2 == 1
