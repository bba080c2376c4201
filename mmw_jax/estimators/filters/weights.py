"""The weights Θ that are functions of |e|: LMS, correntropy (Eq. 14), Huber's and the sign."""

from typing import Annotated, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.estimators.filters.filter import ErrorWeight
from mmw_jax.fastmath import inverse_magnitude, power
from mmw_jax.settings import NonNegative

_SMALLEST_POWER = 1e-36


@final
class Lms(ErrorWeight):
    """Least mean squares: Θ = 1."""

    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jnp.ones(error.shape)

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(radius), np.zeros_like(radius)

    def is_unweighted(self) -> bool:
        return True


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

    def stall_exponent(self, setting: str) -> float | None:
        return 2 if setting == "kernel_gamma" else None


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

    def stall_exponent(self, setting: str) -> float | None:
        return self.shape if setting == "kernel_gamma" else None


@final
class Huber(ErrorWeight):
    """Huber's loss: Θ = min(1, δ/|e|), which is LMS with each error clipped to a length of δ.

    A coefficient well above δ takes |h|/(μδ) blocks to arrive; see `warm_start`.

    >>> round(float(Huber(threshold=2.0).weigh(jnp.array(3 + 4j))), 4)
    0.4
    """

    threshold: Annotated[float, Ge(1e-15), Le(1e15)] = 1.0
    """δ, as an amplitude. The entries of H have an RMS size of 1."""

    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        return self.threshold * lax.rsqrt(jnp.maximum(power(error), self.threshold**2))

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.threshold / np.maximum(radius, self.threshold), np.zeros_like(radius)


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
