"""What an impairment provides, and the times at which it meets the samples."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.parts import Part, for_theory
from mmw_jax.settings import InputError

Samples = Complex[Array, "*samples"]


class Slots(NamedTuple):
    """When a block's samples are taken. A slot sends one beam, and hears one on each RF chain."""

    first: Float[Array, ""]
    """The slots that have passed before the block."""
    length: int
    """The slots that it takes."""
    per_slot: int
    """The instants in a slot: one for each subcarrier."""
    ticks: Int[Array, "*samples"]
    """Each sample's instant, counted from 0 in the block."""

    @classmethod
    def of(cls, first: Any, shape: tuple[int, ...], link: Link) -> "Slots":
        """Time runs through the groups of receive beams, and then through the columns.

        >>> from mmw_jax.arrays import Geometry
        >>> Slots.of(0, (3, 2), Link(Geometry(4), Geometry(4), rf_chains=2)).within.tolist()
        [[0.0, 2.0], [0.0, 2.0], [1.0, 3.0]]
        """
        time, row, column = jnp.indices((link.subcarriers, *shape[-2:]), jnp.int32, sparse=True)
        groups = -(-shape[-2] // link.rx_rf_chains)
        ticks = (row // link.rx_rf_chains + groups * column) * link.subcarriers + time
        return cls(first, groups * shape[-1], link.subcarriers, ticks.reshape(shape))

    @property
    def within(self) -> Float[Array, "*samples"]:
        """Each sample's time since the start of the block, in slots."""
        return self.ticks.astype(float) / self.per_slot


class Impairment(Part):
    """A fault of the radio. One without memory defines `apply`, and one with it `init` and `step`.

    The same impairment meets the pilots and then the data, so the samples can have any shape.
    """

    def apply(self, samples: Samples, slots: Float[Array, "*samples"], key: PRNGKeyArray) -> Any:
        """The samples after the impairment. `slots` holds each one's time since the trial began."""
        raise InputError(f"{type(self).__name__} must define apply, or init and step.")

    def init(self, key: PRNGKeyArray) -> Any:
        """The state at the start of a trial. It may hold values that are drawn once per trial."""
        return None

    def step(
        self, state: Any, samples: Samples, slots: Float[Array, "*samples"], key: PRNGKeyArray
    ) -> tuple[Samples, Any]:
        """The samples of one block after the impairment, and the next state."""
        return self.apply(samples, slots, key), state

    def block(
        self, state: Any, samples: Samples, slots: Slots, key: PRNGKeyArray
    ) -> tuple[Samples, Any]:
        """`step`, checked. A part that replaces this gets times that no long run rounds."""
        found = self.step(state, samples, slots.first + slots.within, key)
        if not isinstance(found, tuple) or len(found) != 2:
            fault = "must return the pair (samples, state) from `step`."
        elif (shape := getattr(found[0], "shape", type(found[0]).__name__)) != samples.shape:
            fault = f"gives {shape} for samples of shape {samples.shape}. It must keep their shape."
        elif not jnp.iscomplexobj(found[0]):
            fault = "gives real samples. If that is meant, add .astype(complex)."
        else:
            return found
        raise InputError(f"{type(self).__name__} {fault}")

    @for_theory
    def is_transparent(self) -> bool:
        """Whether it leaves the samples as they are. Otherwise there is no theory and no bound."""
        return False
