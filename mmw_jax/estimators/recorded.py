"""Any estimator on blocks that are already in memory, outside the engine."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from mmw_jax.draws import fold_in, stream
from mmw_jax.estimators.base import AdaptiveEstimator, BatchEstimator, Estimator
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.operators import Matrix


def estimate_from(
    estimator: Estimator, pilots: Pilots, key: PRNGKeyArray, iterations: int
) -> Matrix:
    """Ĥ from `Pilots.recorded`. An adaptive estimator cycles through them for `iterations`."""
    if isinstance(estimator, BatchEstimator):
        return estimator.estimate(pilots, key)
    assert isinstance(estimator, AdaptiveEstimator)

    def step(index: Array, state: object) -> object:
        _, block = pilots.source(None, jnp.remainder(index, pilots.count))
        return estimator.step(state, block, fold_in(key, index))

    first = estimator.init(pilots.sensing, stream(key, "estimator state"))
    return estimator.estimate(lax.fori_loop(0, iterations, step, first), pilots.link)
