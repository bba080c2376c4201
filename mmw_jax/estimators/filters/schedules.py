"""How the adaptive filter's step size changes from block to block."""

import abc
from typing import Annotated, final

import jax.numpy as jnp
import optax
from annotated_types import Ge, Le
from jaxtyping import Array, Float

from mmw_jax.parts import Part, for_theory
from mmw_jax.settings import Fraction

Blocks = Annotated[float, Ge(0), Le(1e9)]
HalfLife = Annotated[float, Ge(0.01), Le(1e9)]


class Schedule(Part):
    """A step size as a function of the number of blocks already seen."""

    @abc.abstractmethod
    def build(self, step_size: Float[Array, ""] | float) -> optax.Schedule:
        """The Optax schedule that starts at `step_size`."""

    @for_theory
    def is_constant(self) -> bool:
        return False


@final
class Constant(Schedule):
    """μ at every block."""

    def build(self, step_size: Float[Array, ""] | float) -> optax.Schedule:
        return optax.constant_schedule(step_size)

    def is_constant(self) -> bool:
        return True


@final
class Harmonic(Schedule):
    """μ/(1 + n/T), with which the error of a still channel keeps falling as 1/n.

    That needs μ·λ·T > 1/2 for each eigenvalue λ of QᴴQ. With Q = I and μ = T = 1, LMS is the
    running mean of the blocks, which is least squares.

    >>> float(Harmonic(half_life=100.0, hold=50.0).build(1.0)(350))
    0.25
    """

    half_life: HalfLife = 1000.0
    """T, the blocks in which μ first halves."""
    hold: Blocks = 0.0
    """The blocks at full μ, after which n starts to count."""

    def build(self, step_size: Float[Array, ""] | float) -> optax.Schedule:
        return lambda count: step_size / (1 + jnp.maximum(count - self.hold, 0) / self.half_life)


@final
class Exponential(Schedule):
    """μ·2^(−n/T) down to a last value: fast acquisition, then tracking with a small step.

    >>> float(Exponential(half_life=100.0, hold=50.0).build(1.0)(350))
    0.125
    """

    half_life: HalfLife = 1000.0
    """T, the blocks in which μ halves."""
    hold: Blocks = 0.0
    """The blocks at full μ, after which n starts to count."""
    final_fraction: Fraction = 0.01
    """The share of μ at which the decay ends."""

    def build(self, step_size: Float[Array, ""] | float) -> optax.Schedule:
        # optax.exponential_decay branches on its settings, which are traced here.
        def schedule(count: Array) -> Array:
            halvings = jnp.maximum(count - self.hold, 0) / self.half_life
            return step_size * jnp.maximum(jnp.exp2(-halvings), self.final_fraction)

        return schedule
