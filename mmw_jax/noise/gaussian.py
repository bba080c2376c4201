"""The paper's noise, with and without impulses."""

from typing import Annotated, Any, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.noise.base import Mixture, WhiteNoise
from mmw_jax.noise.compound import WhiteCompoundGaussian, rare_events
from mmw_jax.settings import Fraction


@final
class Gaussian(WhiteNoise):
    """Circular Gaussian noise."""

    def sample(self, key: PRNGKeyArray, shape: draws.Shape) -> Complex[Array, "..."]:
        return draws.complex_normal(key, shape)

    def total_variance(self) -> float:
        return 1.0

    def impulses(self) -> tuple[float, float]:
        return 0.0, 1.0

    def mixture(self) -> Mixture:
        return Mixture(np.ones(1), np.ones(1))


@final
class BernoulliGaussian(WhiteCompoundGaussian):
    """Gaussian noise with impulses: (1 − p)·CN(0, 1) + p·CN(0, Γ) (Eq. 12).

    >>> BernoulliGaussian(probability=0.1, variance_ratio=10.0).total_variance()
    1.9
    """

    probability: Fraction = 0.01
    """p, the chance that a sample is an impulse."""
    variance_ratio: Annotated[float, Ge(1), Le(1e12)] = 100.0
    """Γ, the variance of an impulse over the background's, as a ratio and not in dB."""

    def sample(self, key: PRNGKeyArray, shape: draws.Shape) -> Complex[Array, "..."]:
        return draws.gaussian_mixture(key, shape, self.probability, self.variance_ratio)

    def deviations(
        self, state: None, key: PRNGKeyArray, shape: draws.Shape
    ) -> tuple[Float[Array, "..."], None]:
        hit, _ = rare_events(draws.stream(key, "variance"), shape, self.probability, 0.0)
        return jnp.where(hit, self.variance_ratio**0.5, 1.0), None

    def total_variance(self) -> Float[Array, ""] | float:
        return 1 - self.probability + self.probability * self.variance_ratio

    def impulses(self) -> tuple[Any, Any]:
        return self.probability, self.variance_ratio

    def is_uncorrelated(self) -> bool:
        return True

    def mixture(self) -> Mixture | None:
        chances = np.array([1 - self.probability, self.probability])
        return self._on_samples(Mixture(chances, np.array([1, self.variance_ratio])))
