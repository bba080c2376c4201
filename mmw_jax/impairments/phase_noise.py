"""The wandering phase of a free-running oscillator."""

import math
from typing import Annotated, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jaxtyping import Array, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.fastmath import exact_phasor, stored
from mmw_jax.impairments.base import Impairment, Samples, Slots


@final
class PhaseNoise(Impairment):
    """Multiplies each sample by exp(jθ), for a Wiener process θ from 0 that all RF chains share."""

    variance_per_slot: Annotated[float, Ge(0), Le(1e3)] = 1e-4
    """The variance that θ gains in each slot, in square radians."""

    def init(self, key: PRNGKeyArray) -> Float[Array, ""]:
        """θ, in turns."""
        return jnp.zeros((), float)

    def block(
        self, state: Array, samples: Samples, slots: Slots, key: PRNGKeyArray
    ) -> tuple[Samples, Array]:
        deviation = jnp.sqrt(2 * self.variance_per_slot / slots.per_slot) / (2 * math.pi)
        steps = deviation * draws.complex_normal(key, (slots.length * slots.per_slot,)).real
        turns = state + jnp.cumsum(steps)
        factors = stored(exact_phasor, turns - steps)
        return samples * factors[slots.ticks], turns[-1] - jnp.round(turns[-1])

    def is_transparent(self) -> bool:
        return not self.variance_per_slot
