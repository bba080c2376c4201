"""Middleton's class A model of interference from many independent sources."""

from typing import Annotated, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import special

from mmw_jax import draws
from mmw_jax.fastmath import stored
from mmw_jax.noise.base import Mixture
from mmw_jax.noise.compound import WhiteCompoundGaussian

_MOST_SOURCES = 32
"""At the largest A, more are active with a chance of 7e-9, which a float32 draw cannot resolve."""


@final
class MiddletonClassA(WhiteCompoundGaussian):
    """Class A noise: CN(0, 1 + m/(A·Γ′)) with m ~ Poisson(A) active sources, drawn per sample.

    >>> MiddletonClassA(impulsive_index=0.1, gaussian_ratio=0.25).total_variance()
    5.0
    """

    impulsive_index: Annotated[float, Ge(1e-4), Le(10)] = 0.1
    """A, the mean number of active sources. A smaller one gives rarer, stronger impulses."""
    gaussian_ratio: Annotated[float, Ge(1e-8), Le(1e8)] = 0.1
    """Γ′, the background's power over the mean power of the impulses, not in dB."""

    def deviations(
        self, state: None, key: PRNGKeyArray, shape: draws.Shape
    ) -> tuple[Float[Array, "..."], None]:
        def deviation(level: Array, chances: Array, background: Array) -> Array:
            sources = sum((level < chance).astype(float) for chance in chances)
            return jnp.sqrt(1 + sources / background)

        level = draws.uniform(draws.stream(key, "sources"), shape)
        background = jnp.asarray(self.impulsive_index * self.gaussian_ratio, float)
        return stored(deviation, level, self._chances_of_at_least(), background), None

    def total_variance(self) -> Float[Array, ""] | float:
        return 1 + 1 / self.gaussian_ratio

    def is_uncorrelated(self) -> bool:
        return True

    def mixture(self) -> Mixture | None:
        index, sources = self.impulsive_index, np.arange(_MOST_SOURCES + 1)
        chances = np.exp(-index) * index**sources / special.factorial(sources)
        kept = chances > 1e-12
        variances = 1 + sources[kept] / (index * self.gaussian_ratio)
        return self._on_samples(Mixture(chances[kept] / chances[kept].sum(), variances))

    def _chances_of_at_least(self) -> Float[Array, " sources"]:
        """P(m ≥ 1), P(m ≥ 2) and so on, summed from the tail so that small ones stay exact."""
        index = jnp.asarray(self.impulsive_index, jnp.float32)
        ratios = index / jnp.arange(1, _MOST_SOURCES + 1, dtype=jnp.float32)
        return lax.cumsum(jnp.exp(-index) * jnp.cumprod(ratios), reverse=True)
