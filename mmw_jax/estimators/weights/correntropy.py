"""The Gaussian-kernel weight of Eq. 14, and LMS, its limit as the kernel widens."""

from typing import final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from mmw_jax.estimators.weights.base import ErrorWeight
from mmw_jax.fastmath import power
from mmw_jax.settings import NonNegative


@final
class Lms(ErrorWeight):
    """Least mean squares: Θ = 1."""

    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jnp.ones(error.shape)

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(radius), np.zeros_like(radius)


@final
class Mcc(ErrorWeight):
    """Maximum correntropy: Θ = exp(−γ|e|²) (Eq. 14).

    From a zero start, a coefficient with γ|h|² well above 3 barely moves; see `warm_start`.

    >>> round(float(Mcc(kernel_gamma=0.04).weigh(jnp.array(3 + 4j))), 4)
    0.3679
    """

    kernel_gamma: NonNegative = 2e-4
    """γ, the inverse of the kernel's squared width."""

    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jnp.exp(-self.kernel_gamma * power(error))

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(-self.kernel_gamma * radius**2), np.zeros_like(radius)
