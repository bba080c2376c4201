"""The sign algorithm, which minimises the mean absolute error."""

from typing import final

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.estimators.weights.base import ErrorWeight
from mmw_jax.fastmath import power


@final
class Sign(ErrorWeight):
    """The sign algorithm: Θ = 1/|e|, so that each step has length μ whatever the error.

    A coefficient takes |h|/μ blocks to arrive, and the floor falls as σ_w, not as σ_w².

    >>> round(float(Sign().weigh(jnp.array(3 + 4j))), 4)
    0.2
    """

    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        return inverse_magnitude(error)

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 1 / np.where(radius > 0, radius, np.inf), np.zeros_like(radius)


def inverse_magnitude(values: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1/|values|, and 0 at 0: the factor that turns a complex number into its sign."""
    squared = power(values)
    return jnp.where(squared > 0, lax.rsqrt(jnp.where(squared > 0, squared, 1)), 0)
