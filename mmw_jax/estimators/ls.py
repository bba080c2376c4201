"""Plain least squares."""

from typing import final

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.ridge import ridge
from mmw_jax.operators import Matrix


@final
class Ls(BatchEstimator):
    """Least squares: the smallest H that minimises Σ‖Y − Wᴴ·H·F‖², over any number of blocks.

    With fixed beams this is (Wᴴ)⁺·Ȳ·F⁺, where Ȳ is the mean block.
    """

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        rx, tx = (jnp.eye(size, dtype=complex) for size in pilots.link.shape)
        return ridge(pilots, 0.0, (rx, tx))
