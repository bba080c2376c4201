"""Any narrowband estimator on a wideband link: one copy of it for each subcarrier."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import AdaptiveEstimator, BatchEstimator
from mmw_jax.inference.pilots import Pilots, checked_estimate, narrowband
from mmw_jax.operators import Block, Matrix, Sensing


def for_link(estimator: Any, link: Link) -> Any:
    """The estimator that takes this link's blocks: the given one, or its copies.

    Each copy gets its subcarrier with the pilot divided out, and all get the same key.
    """
    if not link.band or estimator.wideband:
        return estimator
    return (_Adaptive if estimator.is_adaptive() else _Batch)(estimator)


class _Batch(BatchEstimator):
    wideband: ClassVar[bool] = True

    each: Any

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        def one(index: Array) -> Matrix:
            own = pilots.subcarrier(index)
            return checked_estimate(self.each.estimate(own, key), own.first_beams)

        return jax.vmap(one)(jnp.arange(pilots.link.subcarriers))


class _Adaptive(AdaptiveEstimator):
    wideband: ClassVar[bool] = True

    each: Any

    def init(self, sensing: Sensing, key: PRNGKeyArray) -> Any:
        return sensing.link.over_band(lambda: self.each.init(narrowband(sensing), key))()

    def init_from(self, pilots: Pilots, key: PRNGKeyArray) -> Any:
        start = jax.vmap(lambda index: self.each.init_from(pilots.subcarrier(index), key))
        return start(jnp.arange(pilots.link.subcarriers))

    def step(self, state: Any, block: Block, key: PRNGKeyArray) -> Any:
        link, sensing = block.sensing.link, narrowband(block.sensing)
        step = link.over_band(lambda state, own: self.each.step(state, Block(own, sensing), key))
        return step(state, link.to_subcarriers(block.measurements))

    def estimate(self, state: Any, link: Link) -> Matrix:
        return link.over_band(lambda state: self.each.estimate(state, link.narrowband))(state)
