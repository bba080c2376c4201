"""A constant offset between the oscillators of the two ends."""

from typing import Annotated, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jaxtyping import Array, Float, PRNGKeyArray

from mmw_jax.fastmath import exact_phasor, stored
from mmw_jax.impairments.base import Impairment, Samples, Slots


@final
class FrequencyOffset(Impairment):
    """Multiplies the sample at slot s by exp(j2π·`cycles_per_slot`·s)."""

    cycles_per_slot: Annotated[float, Ge(-1e3), Le(1e3)] = 1e-4
    """The offset times a slot's length. With subcarriers, that is the offset over their spacing."""

    def init(self, key: PRNGKeyArray) -> Float[Array, ""]:
        """The phase in turns, which is kept near 0 so that it keeps its digits."""
        return jnp.zeros((), float)

    def block(
        self, state: Array, samples: Samples, slots: Slots, key: PRNGKeyArray
    ) -> tuple[Samples, Array]:
        within = stored(exact_phasor, self.cycles_per_slot * slots.within)
        following = state + self.cycles_per_slot * slots.length
        return samples * (within * stored(exact_phasor, state)), following - jnp.round(following)

    def is_transparent(self) -> bool:
        return not self.cycles_per_slot
