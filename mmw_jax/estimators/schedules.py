"""How the adaptive filter's step size changes from block to block."""

import abc
from typing import final

import optax
from jaxtyping import Array, Float

from mmw_jax.arrays import Part


class Schedule(Part):
    """A step size as a function of the number of blocks already seen."""

    @abc.abstractmethod
    def build(self, step_size: Float[Array, ""] | float) -> optax.Schedule:
        """The Optax schedule that starts at `step_size`."""


@final
class Constant(Schedule):
    """μ at every block."""

    def build(self, step_size: Float[Array, ""] | float) -> optax.Schedule:
        return optax.constant_schedule(step_size)
