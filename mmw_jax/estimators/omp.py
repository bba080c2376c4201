"""Orthogonal matching pursuit on a grid."""

import functools
from typing import Annotated, NamedTuple, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Complex, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.grid import FalseAlarm, Grid, Oversampling, dictionary_of
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.pooling import Observed, observe_mean
from mmw_jax.fastmath import in_turn_on_cpu, power, product
from mmw_jax.operators import Matrix


class _Support(NamedTuple):
    indices: Int[Array, " slots"]
    basis: Complex[Array, "slots measurements"]
    """Orthonormal rows that span the chosen columns, and zeros in the empty slots."""
    residual: Complex[Array, " measurements"]
    size: Int[Array, ""]
    """The number of filled slots."""


@final
class Omp(BatchEstimator):
    """Orthogonal matching pursuit with normalised columns, which stops at the noise.

    It adds the atom that takes the largest share of the residual's energy and refits all gains,
    until Gaussian noise alone could give an atom that share. It takes any number of blocks with
    fixed beams, and 2¹⁴ measurements with redrawn ones.
    """

    max_atoms: Annotated[int, Ge(1), Le(1024)] = 128
    """The most atoms that it picks."""
    oversampling: Oversampling | None = None
    """Grid points per element, along each axis. Default: the `dictionary`, refined to 3 or more."""
    false_alarm: FalseAlarm = 0.05
    """A bound on the chance that it takes noise for one more atom."""

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        pursue = functools.partial(self._pursue, pilots.link)
        return in_turn_on_cpu(pursue, observe_mean(pilots), jnp.asarray(self.false_alarm, float))

    def _pursue(self, link: Link, observed: Observed, false_alarm: Float[Array, ""]) -> Matrix:
        grid = Grid.build(dictionary_of(link, self.oversampling), link, observed)
        target, shape = observed.samples.ravel(), observed.samples[:, 0].shape
        energies = grid.energies(jnp.ones(shape, float))
        slots = min(self.max_atoms, grid.size, target.size)
        rounding = (32 * jnp.finfo(target.dtype).eps) ** 2 * power(target).sum()

        def extend(state: tuple[_Support, Array]) -> tuple[_Support, Bool[Array, ""]]:
            support = state[0]
            scores = power(grid.correlate(support.residual.reshape(shape))) / energies
            best = lax.argmax(scores, 0, jnp.int32)
            share = grid.noise_share(false_alarm, target.size - support.size)
            found = scores[best] > jnp.maximum(share * power(support.residual).sum(), rounding)
            column = jnp.where(found, grid.columns(best[None]).dense()[:, 0], 0)
            return _with_column(support, best, column, found), found

        empty = jnp.zeros(slots, jnp.int32), jnp.zeros((slots, target.size), complex)
        start = _Support(*empty, target, jnp.int32(0)), jnp.asarray(True)
        support = lax.while_loop(lambda s: s[1] & (s[0].size < slots), extend, start)[0]
        gains = _gains(support, grid.columns(support.indices).dense(), target)
        return grid.paths(support.indices, observed.scale * gains).matrix(link)


def _with_column(support: _Support, index: Array, column: Array, found: Array) -> _Support:
    for _ in range(2):  # The second pass of Gram–Schmidt removes what rounding left of the first.
        column = column - product(product(support.basis, column.conj()).conj(), support.basis)
    unit = column * lax.rsqrt(jnp.where(found, power(column).sum(), 1))
    return _Support(
        support.indices.at[support.size].set(index),
        support.basis.at[support.size].set(unit),
        support.residual - unit * product(unit.conj(), support.residual),
        support.size + found,
    )


def _gains(support: _Support, columns: Array, target: Array) -> Complex[Array, " slots"]:
    """Least squares on the chosen columns, whose QR factorisation the basis gives."""
    filled = jnp.arange(len(support.indices)) < support.size
    triangle = jnp.where(filled, product(support.basis.conj(), columns), jnp.eye(len(filled)))
    return solve_triangular(triangle, product(support.basis.conj(), target))
