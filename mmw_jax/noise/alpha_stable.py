"""Isotropic α-stable noise, whose tails are too heavy for a variance."""

from typing import Annotated, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.fastmath import scaled
from mmw_jax.noise.base import WhiteNoise

_LARGEST_LOG_VARIANCE = 69.0
"""ln 1e30, so that |w|² fits in float32. At α = 1/2, three samples in 10⁸ are cut to it."""


@final
class AlphaStable(WhiteNoise):
    """Isotropic α-stable noise: E exp(j·Re(t*·w)) = exp(−(σ_w·|t|/2)^α), and SNR is P/σ_w².

    Below α = 2 there is no variance, and σ_w is a scale: the one that gives CN(0, σ_w²) at α = 2.
    The dispersion is (σ_w/2)^α. The mean squared error of a linear estimator is then infinite.
    """

    alpha: Annotated[float, Ge(0.5), Le(2)] = 1.5
    """α: 2 is Gaussian, 1 is Cauchy, and a smaller one is more impulsive."""

    def sample(self, key: PRNGKeyArray, shape: draws.Shape) -> Complex[Array, "..."]:
        turns, level = draws.uniform(draws.stream(key, "variance"), (2, *shape))
        log_variance = _log_positive_stable(self.alpha / 2, turns, -jnp.log(level))
        deviation = jnp.exp(jnp.minimum(log_variance, _LARGEST_LOG_VARIANCE) / 2)
        return scaled(deviation, draws.complex_normal(key, shape))

    def has_infinite_variance(self) -> bool:
        return bool(self.alpha < 2)

    def describe(self) -> str:
        return "α-stable noise has no variance below α = 2: SNR is P/σ² for the dispersion (σ/2)^α"


def _log_positive_stable(
    index: Float[Array, ""] | float,
    uniform: Float[Array, "*shape"],
    exponential: Float[Array, "*shape"],
) -> Float[Array, "*shape"]:
    """ln V, where E exp(−s·V) = exp(−s^index), by Kanter's formula."""

    def sine(half_turns: Array) -> Array:
        # Folded, because π·x rounds to the far side of π when x is near 1.
        return jnp.sin(jnp.pi * jnp.minimum(half_turns, 1 - half_turns))

    rest = jnp.maximum(sine((1 - index) * uniform), 1e-30) / exponential
    log_ratio = (1 - index) * jnp.log(rest) - jnp.log(sine(uniform))
    return jnp.log(sine(index * uniform)) + log_ratio / index
