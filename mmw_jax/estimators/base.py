"""The two kinds of estimator. Both see only what a receiver knows, and return a complex H."""

import abc
from typing import Any, ClassVar

import equinox as eqx
from jaxtyping import PRNGKeyArray

from mmw_jax.arrays import Link, Part
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.operators import Beamspace, Block, Matrix, Sensing
from mmw_jax.settings import Count


class Estimator(Part):
    """A channel estimator."""

    uses_oracle: ClassVar[bool] = False
    """Set by a batch estimator that reads `Pilots.oracle`. The results mark it."""


class AdaptiveEstimator(Estimator):
    """An estimator that takes one block at a time, and so has a learning curve."""

    @abc.abstractmethod
    def init(self, sensing: Sensing, key: PRNGKeyArray) -> Any:
        """The state before the first block."""

    @abc.abstractmethod
    def step(self, state: Any, block: Block, key: PRNGKeyArray) -> Any:
        """The state after one more block."""

    @abc.abstractmethod
    def estimate(self, state: Any, link: Link) -> Matrix:
        """Ĥ."""

    def beamspace(self, state: Any) -> Beamspace | None:
        """X̂, if Ĥ = Λ_rx·X̂·Λ_txᴴ. With a unitary Λ the engine then scores it directly."""
        return None


class BatchEstimator(Estimator):
    """An estimator that takes all its blocks at once."""

    blocks: Count | None = eqx.field(default=None, kw_only=True)
    """The pilot blocks that it uses. Default: all `iterations`."""

    @abc.abstractmethod
    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        """Ĥ.

        The engine traces this once before it computes anything, so raise `SettingError` here
        for pilots that are beyond the estimator's limits.
        """
