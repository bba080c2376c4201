"""A dictionary as the beams see it: where the sparse estimators look for the next path."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Complex, Float, Int

from mmw_jax.arrays import Dictionary, Link, Paths
from mmw_jax.fastmath import complex_product, power, product
from mmw_jax.inference.observations import Factors, Observed, Pooled, Precisions
from mmw_jax.settings import SettingError

Oversampling = Annotated[int, Ge(1), Le(16)]
FalseAlarm = Annotated[float, Ge(1e-12), Le(1)]
Indices = Int[Array, " columns"]

MAX_ATOMS = 2**23


def dictionary_of(link: Link, oversampling: int | None) -> Dictionary:
    """By default the coarsest grid that holds the link's and has three points per element.

    With one point per element, an off-grid path leaks into more atoms than a block can determine.
    """
    own = link.dictionary.oversampling
    return Dictionary(oversampling or own * -(-3 // own), link.dictionary.spacing)


class Grid(NamedTuple):
    """All pairs of a receive and a transmit atom, numbered with the transmit atom fastest."""

    ends: Factors
    rx_cosines: Float[Array, "rx_atoms 2"]
    tx_cosines: Float[Array, "tx_atoms 2"]

    @classmethod
    def build(
        cls, dictionary: Dictionary, link: Link, observed: Observed, squint: Array | None = None
    ) -> "Grid":
        """The grid at the carrier, or on the subcarrier that has this `squint`."""
        size = dictionary.size(link.rx) * dictionary.size(link.tx)
        if size > MAX_ATOMS:
            raise SettingError(
                "oversampling", f"gives {size:,} atoms on this link; the most is {MAX_ATOMS:,}"
            )
        ends = link.rx, link.tx
        cosines = [jnp.asarray(dictionary.cosines(end), float) for end in ends]
        if squint is None:
            atoms = [jnp.asarray(dictionary.atoms(end), complex) for end in ends]
        else:
            atoms = [end.steering(squint * own) for end, own in zip(ends, cosines, strict=True)]
        return cls(observed.respond(*atoms), *cosines)

    @property
    def size(self) -> int:
        return len(self.rx_cosines) * len(self.tx_cosines)

    def noise_share(self, false_alarm: Array, freedom: Array | int) -> Float[Array, ""]:
        """The share t of white noise's energy that no atom takes, but for the chance `false_alarm`.

        With d degrees of freedom, one atom exceeds t with the chance (1 − t)^(d − 1).
        """
        return -jnp.expm1(jnp.log(false_alarm / self.size) / jnp.maximum(freedom - 1, 1))

    def correlate(self, values: Pooled) -> Complex[Array, " atoms"]:
        """qᴴ·values for each column q of Q."""
        return _project(self.ends.rx.conj(), values, self.ends.tx.conj())

    def energies(self, precisions: Precisions) -> Float[Array, " atoms"]:
        """Σ precision·|q|² for each column q, or infinity where the beams miss it."""
        energies = _project(power(self.ends.rx), precisions, power(self.ends.tx))
        rx, tx = (power(end).sum((0, 1)) for end in self.ends)
        seen = (rx > 1e-8 * rx.max())[:, None] & (tx > 1e-8 * tx.max())
        return jnp.where(seen.ravel(), energies, jnp.inf)

    def best(self, scores: Float[Array, " atoms"]) -> Int[Array, ""]:
        """The atom with the highest score. On a CPU, `max` is 50 times as fast as `argmax`."""
        rows = scores.reshape(len(self.rx_cosines), -1)
        row = lax.argmax(rows.max(axis=1), 0, jnp.int32)
        return row * rows.shape[1] + lax.argmax(rows[row], 0, jnp.int32)

    def top(self, scores: Float[Array, " atoms"], count: int) -> tuple[Array, Indices]:
        """`lax.top_k`, on only those receive atoms that can hold one of the highest scores."""
        rows = scores.reshape(len(self.rx_cosines), -1)
        chosen = lax.top_k(rows.max(axis=1), min(count, len(rows)))[1]
        values, places = lax.top_k(rows[chosen].ravel(), count)
        row, column = jnp.divmod(places, rows.shape[1])
        return values, chosen[row] * rows.shape[1] + column

    def columns(self, indices: Indices) -> Factors:
        rx, tx = jnp.divmod(indices, len(self.tx_cosines))
        return Factors(self.ends.rx[..., rx], self.ends.tx[..., tx])

    def cosines(self, indices: Indices) -> tuple[Array, Array]:
        rx, tx = jnp.divmod(indices, len(self.tx_cosines))
        return self.rx_cosines[rx], self.tx_cosines[tx]

    def paths(self, indices: Indices, gains: Complex[Array, " columns"]) -> Paths:
        return Paths(gains, *self.cosines(indices))


def _project(rx: Array, values: Array, tx: Array) -> Array:
    """Σ rxᵀ·values·tx over the groups, as one product."""
    left, right = rx.reshape(-1, rx.shape[-1]).T, product(values, tx).reshape(-1, tx.shape[-1])
    return (complex_product if jnp.iscomplexobj(left) else product)(left, right).ravel()


def ranking_energies(energies: Float[Array, " atoms"]) -> Float[Array, " atoms"]:
    """What to divide the atoms' matches by, so that a tie goes to the strongest column.

    Through one beam, all atoms match equally. Rounding would then pick one that the beam hardly
    sees, whose gain is huge.
    """
    return energies ** (1 - 1e-4)
