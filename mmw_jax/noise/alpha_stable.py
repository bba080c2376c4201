"""Isotropic α-stable noise, whose tails are too heavy for a variance."""

import math
from typing import Annotated, Any, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jaxtyping import Array, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.fastmath import stored
from mmw_jax.noise.compound import WhiteCompoundGaussian

_LARGEST_DEVIATION = 1e15
"""So that |w|² fits in float32. At α = 1/2, three samples in 10⁸ are cut to it."""
_SINE = (0.077560459370800, -0.59824216879000, 2.5500697346661, -5.1677096854131, 3.1415926369079)
"""sin(πx)/x in falling powers of x², a minimax fit with a relative error of 5e-9 up to x = 1/2."""


@final
class AlphaStable(WhiteCompoundGaussian):
    """Isotropic α-stable noise: E exp(j·Re(t*·w)) = exp(−(σ_w·|t|/2)^α), and SNR is P/σ_w².

    Below α = 2 there is no variance, and σ_w is a scale: the one that gives CN(0, σ_w²) at α = 2.
    The dispersion is (σ_w/2)^α. The mean squared error of a linear estimator is then infinite.
    """

    alpha: Annotated[float, Ge(0.5), Le(2)] = 1.5
    """α: 2 is Gaussian, 1 is Cauchy, and a smaller one is more impulsive."""

    def deviations(
        self, state: None, key: PRNGKeyArray, shape: draws.Shape
    ) -> tuple[Float[Array, "..."], None]:
        def deviation(index: Array, uniforms: Array) -> Array:
            root = _root_of_positive_stable(index, uniforms[0], -jnp.log(uniforms[1]))
            return jnp.minimum(root, _LARGEST_DEVIATION)

        uniforms = draws.uniform(draws.stream(key, "variance"), (2, math.prod(shape)))
        return stored(deviation, jnp.asarray(self.alpha / 2, float), uniforms).reshape(shape), None

    def has_infinite_variance(self) -> bool:
        return bool(self.alpha < 2)

    def describe(self) -> str:
        return "α-stable noise has no variance below α = 2: SNR is P/σ² for the dispersion (σ/2)^α"


def _root_of_positive_stable(
    index: Float[Array, ""] | float,
    uniform: Float[Array, "*shape"],
    exponential: Float[Array, "*shape"],
) -> Float[Array, "*shape"]:
    """√V, where E exp(−s·V) = exp(−s^index), by Kanter's formula."""
    whole = _sine(uniform)
    rest = jnp.maximum(_sine((1 - index) * uniform), 1e-30) / (whole * exponential)
    power = jnp.exp((1 - index) / (2 * index) * jnp.log(rest))
    return jnp.sqrt(_sine(index * uniform) / whole) * power


def _sine(half_turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """sin(πx) on [0, 1], to a relative error that stays small at both ends, where the tail lies."""
    folded = jnp.minimum(half_turns, 1 - half_turns)
    value: Any = _SINE[0]
    for term in _SINE[1:]:
        value = value * folded**2 + term
    return folded * value
