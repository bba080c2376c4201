"""Correntropy with a generalised Gaussian kernel."""

from typing import Annotated, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, Float

from mmw_jax.estimators.weights.base import ErrorWeight
from mmw_jax.fastmath import power
from mmw_jax.settings import NonNegative

_SMALLEST_POWER = 1e-36


@final
class GeneralizedMcc(ErrorWeight):
    """Generalised correntropy: Θ = |e|^(α−2)·exp(−γ|e|^α), the gradient of the kernel exp(−γ|e|^α).

    α = 2 is `mcc`, and γ = 0 minimises the mean of |e|^α. From a zero start, a coefficient with
    γ|h|^α well above 3 barely moves; see `warm_start`.

    >>> weight = GeneralizedMcc(shape=3.0, kernel_gamma=0.008)
    >>> round(float(weight.weigh(jnp.array(3 + 4j))), 3)
    1.839
    """

    shape: Annotated[float, Ge(1), Le(8)] = 1.5
    """α. Below 2 suits impulses; above 2, small errors are corrected ever more slowly."""
    kernel_gamma: NonNegative = 2e-4
    """γ, the kernel's width to the power −α."""

    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        level = jnp.log(jnp.maximum(power(error), _SMALLEST_POWER))
        half = self.shape / 2
        return jnp.exp((half - 1) * level - self.kernel_gamma * jnp.exp(half * level))

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radius = np.maximum(radius, _SMALLEST_POWER**0.5)
        mean = radius ** (self.shape - 2) * np.exp(-self.kernel_gamma * radius**self.shape)
        return mean, np.zeros_like(radius)
