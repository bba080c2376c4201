"""Sparse Bayesian learning, for Gaussian and for impulsive noise."""

from typing import ClassVar, final

from jaxtyping import PRNGKeyArray

from mmw_jax.estimators.evidence import SparseBayes
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.pooling import observe, observe_mean
from mmw_jax.operators import Matrix


@final
class Sbl(SparseBayes):
    """Sparse Bayesian learning on a grid, for Gaussian noise whose variance it learns too.

    It takes any number of blocks with fixed beams, and 2¹⁴ measurements with redrawn ones.
    """

    impulsive: ClassVar[bool] = False

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        return self._channel(pilots.link, observe_mean(pilots))


@final
class RobustSbl(SparseBayes):
    """Sparse Bayesian learning on a grid, with a two-Gaussian likelihood that it learns too.

    Each measurement counts by its expected precision under that mixture. It takes 2²⁰ measurements
    with fixed beams, and 2¹⁴ with redrawn ones.
    """

    impulsive: ClassVar[bool] = True

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        return self._channel(pilots.link, observe(pilots))
