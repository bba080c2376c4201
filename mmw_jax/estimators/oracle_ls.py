"""Least squares on the true support."""

from typing import ClassVar, final

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mmw_jax.arrays import Paths
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.pooling import observe_mean
from mmw_jax.operators import Matrix
from mmw_jax.settings import SettingError

MAX_PATHS = 512


@final
class OracleLs(BatchEstimator):
    """Least squares for the gains of the paths, told their true angles.

    On the grid, its squared error in Gaussian noise is σ²·tr((Q_SᴴQ_S)⁻¹) for the support S.
    It takes any number of blocks with fixed beams, and 16,384 measurements with redrawn ones.
    """

    uses_oracle: ClassVar[bool] = True

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        if pilots.oracle is None or (paths := pilots.oracle.paths) is None:
            raise SettingError(
                "type", "oracle_ls needs true paths, which a file or a correlated channel lacks"
            )
        if len(paths.gains) > MAX_PATHS:
            raise SettingError(
                "type", f"oracle_ls fits at most {MAX_PATHS} paths, not {len(paths.gains)}"
            )
        link, observed = pilots.link, observe_mean(pilots)
        steering = link.rx.steering(paths.rx_cosines), link.tx.steering(paths.tx_cosines)
        design = observed.respond(*steering).dense()
        rounding = 16 * jnp.finfo(design.dtype).eps
        gains = jnp.linalg.lstsq(design, observed.samples.ravel(), rcond=rounding)[0]
        return Paths(observed.scale * gains, paths.rx_cosines, paths.tx_cosines).matrix(link)
