"""What a channel model provides."""

import abc
from typing import Any

from jaxtyping import Array, Int, PRNGKeyArray

from mmw_jax.arrays import Link, Paths
from mmw_jax.operators import Matrix
from mmw_jax.parts import Part, for_theory


class Channel(Part):
    """A source of channel matrices H, with a mean entry power near 1.

    The simplest model defines `init` alone and returns H as its state, of the shape
    `link.channel_shape`. An H of the shape `link.shape` is the same on all subcarriers.
    """

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Any:
        """The state at the start of a trial."""

    def step(self, state: Any, key: PRNGKeyArray, link: Link) -> Any:
        """The state one block later. A model that defines this moves."""
        return state

    def matrix(self, state: Any) -> Matrix:
        """H."""
        return state

    def virtual_samples(self, state: Any) -> Matrix | None:
        """`link.to_time(to_virtual(link, H))`, if a model that moves has a faster way to it."""
        return None

    @for_theory
    def true_paths(self, state: Any) -> Paths | None:
        """The paths whose sum is exactly H, for bounds and oracles, if there are such."""
        return None

    @for_theory
    def speed(self) -> Any:
        """1 − a², if nothing moves but the paths' gains, with the correlation a between blocks."""
        return None if self.moves else 0.0

    @property
    def moves(self) -> bool:
        return type(self).step is not Channel.step

    def distinct_channels(self) -> int | None:
        """The number of trials after which the same channels come again, if they do."""
        return None
