"""The baseband matrix of hybrid beams, applied block by block."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex

from mmw_jax.fastmath import hermitian, short_product, stored


class Baseband(eqx.Module):
    """B, antennas × beams, which is block-diagonal: a beam mixes the DFT beams of one group."""

    blocks: Complex[Array, "*blocks groups chains share"]
    """Zeros fill a group with fewer rows or beams than the others."""
    antennas: int = eqx.field(static=True)
    columns: tuple[int, ...] = eqx.field(static=True)
    """Each beam's place among the columns of all blocks."""

    def matrix(self) -> Complex[Array, "*blocks antennas beams"]:
        return self.times(jnp.eye(len(self.columns), dtype=self.blocks.dtype))

    def times(self, values: Array) -> Array:
        """B·values."""
        rows = _by_group(self.blocks, values, self.columns)
        return _placed(rows, range(min(rows.shape[-2], self.antennas)), self.antennas)

    def adjoint_times(self, values: Array) -> Array:
        """Bᴴ·values."""
        groups, chains, _ = self.blocks.shape[-3:]
        used = range(min(groups * chains, self.antennas))
        rows = _by_group(adjoint(self.blocks), values, used)
        return rows if rows.shape[-2] == len(self.columns) else rows[..., self.columns, :]


def _by_group(blocks: Array, values: Array, places: Sequence[int]) -> Array:
    groups, _, inner = blocks.shape[-3:]
    values = _placed(values, places, groups * inner)
    found = short_product(blocks, values.reshape(*values.shape[:-2], groups, inner, -1))
    return found.reshape(*found.shape[:-3], -1, values.shape[-1])


def _placed(values: Array, places: Sequence[int], count: int) -> Array:
    """`count` rows, with the first rows of `values` at these rising places and zeros between."""
    if len(places) == count:
        return values[..., :count, :]
    sources = np.searchsorted(places, np.arange(count)).clip(max=len(places) - 1)
    return jnp.where(np.isin(np.arange(count), places)[:, None], values[..., sources, :], 0)


def adjoint(matrices: Array) -> Array:
    """`hermitian`, written to memory so that the next product reads whole rows."""
    return stored(hermitian, matrices)
