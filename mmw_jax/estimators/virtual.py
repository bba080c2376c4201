"""The base of the built-in recursions, which keep Ĥ in the DFT beams, and mostly in time."""

import abc
from dataclasses import replace
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import AdaptiveEstimator
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Matrix, Sensing, from_virtual


class VirtualEstimator(AdaptiveEstimator):
    """Both transforms are unitary, so its error is taken without them. It defines `init_from`."""

    wideband: ClassVar[bool] = True

    def init(self, sensing: Sensing, key: PRNGKeyArray) -> Any:
        """For a caller that has no pilots: the start for any beams, and for samples of size 1."""
        block = jnp.ones((1, *sensing.link.band, *sensing.shape), complex)
        return self.init_from(replace(Pilots.recorded(block, sensing), redrawn=True), key)

    @abc.abstractmethod
    def virtual_estimate(self, state: Any, link: Link) -> Matrix:
        """Ĥ in the DFT beams of both ends."""

    def keeps_time_samples(self, link: Link) -> bool:
        """Whether `virtual_estimate` gives `link.to_time` of that."""
        return True

    def estimate(self, state: Any, link: Link) -> Matrix:
        kept = self.virtual_estimate(state, link)
        return from_virtual(
            link, link.to_subcarriers(kept) if self.keeps_time_samples(link) else kept
        )

    def virtual_pair(self, state: Any, truth: Matrix, link: Link) -> tuple[Matrix, Matrix]:
        truth = truth if self.keeps_time_samples(link) else link.to_subcarriers(truth)
        return truth, self.virtual_estimate(state, link)
