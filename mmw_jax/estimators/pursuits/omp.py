"""Orthogonal matching pursuit on a grid, for one subcarrier or for several at once."""

import functools
from typing import Annotated, ClassVar, NamedTuple, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Complex, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.fastmath import in_turn_on_cpu, power, product
from mmw_jax.inference.grid import FalseAlarm, Grid, Oversampling, dictionary_of, ranking_energies
from mmw_jax.inference.observations import Observed, observe_mean
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Matrix


class _Support(NamedTuple):
    indices: Int[Array, " slots"]
    basis: Complex[Array, "slots measurements"]
    """Orthonormal rows that span the chosen columns, and zeros in the empty slots."""
    residual: Complex[Array, "subcarriers measurements"]
    matches: Float[Array, " atoms"]
    """Σ|qᴴ·residual|² over the subcarriers, for each column q of Q."""
    size: Int[Array, ""]
    """The number of filled slots."""


class Pursuit(BatchEstimator):
    """Adds the atom that takes the largest share of the residual's energy, and refits all gains."""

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
        count, (groups, *_, rx_beams, tx_beams) = link.subcarriers, observed.samples.shape
        target = link.to_subcarriers(observed.samples).reshape(groups, count, -1)
        target, shape = target.swapaxes(0, 1).reshape(count, -1), (groups, rx_beams, tx_beams)
        energies = grid.energies(jnp.ones(shape, float))
        divisors = ranking_energies(energies)
        slots = min(self.max_atoms, grid.size, target.shape[1])
        rounding = (32 * jnp.finfo(target.dtype).eps) ** 2 * power(target).sum()

        def correlate(values: Array) -> Complex[Array, " atoms"]:
            return grid.correlate(values.reshape(shape))

        def extend(state: tuple[_Support, Array]) -> tuple[_Support, Bool[Array, ""]]:
            indices, basis, residual, matches, size = state[0]
            best = grid.best(matches / divisors)
            column = grid.columns(best[None]).dense()[:, 0]
            taken = power(product(residual, column.conj())).sum() / energies[best]
            share = _noise_share(grid, false_alarm, len(column) - size, count)
            found = taken > jnp.maximum(share * power(residual).sum(), rounding)
            unit = _unit_beside(basis, column, found)
            weights = product(residual, unit.conj())
            following = residual - jnp.outer(weights, unit)
            if link.band:  # The change takes two correlations, whatever the number of subcarriers.
                both = product(weights.conj(), residual + following)
                matches -= (correlate(unit).conj() * correlate(both)).real
            else:
                matches = power(correlate(following))
            chosen = indices.at[size].set(best), basis.at[size].set(unit)
            return _Support(*chosen, following, matches, size + found), found

        matches = lax.fori_loop(
            0, count, lambda k, total: total + power(correlate(target[k])), jnp.zeros(grid.size)
        )
        empty = jnp.zeros(slots, jnp.int32), jnp.zeros((slots, target.shape[1]), complex)
        start = _Support(*empty, target, matches, jnp.int32(0)), jnp.asarray(True)
        support = lax.while_loop(lambda s: s[1] & (s[0].size < slots), extend, start)[0]
        gains = _gains(support, grid.columns(support.indices).dense(), target)
        gains = (observed.scale * gains).T.reshape(*link.band, slots)
        return link.over_band(lambda own: grid.paths(support.indices, own).matrix(link))(gains)


@final
class Omp(Pursuit):
    """Orthogonal matching pursuit with normalised columns, which stops at the noise.

    It adds the atom that takes the largest share of the residual's energy and refits all gains,
    until Gaussian noise alone could give an atom that share. It takes any number of blocks with
    fixed beams, and 2¹⁴ measurements with redrawn ones.
    """


@final
class SwOmp(Pursuit):
    """Simultaneous OMP: one set of atoms for all subcarriers, and a gain for each on each.

    It is the usual wideband baseline, and knows nothing of delays, squint or impulses. The noise
    is white after combining, so no weighting is needed. With one subcarrier it is `omp`.
    """

    wideband: ClassVar[bool] = True


def _noise_share(grid: Grid, false_alarm: Array, freedom: Array, count: int) -> Float[Array, ""]:
    """`Grid.noise_share` over `count` subcarriers, by Wilson and Hilferty's gamma quantile."""
    if count == 1:
        return grid.noise_share(false_alarm, freedom)
    level = (1 - 1 / (9 * count) - ndtri(false_alarm / grid.size) / (3 * count**0.5)) ** 3
    return -jnp.expm1(-level / jnp.maximum(freedom - 1, 1))


def _unit_beside(basis: Array, column: Array, found: Array) -> Array:
    """The direction that `column` adds to the basis, or zero unless it is `found`."""
    for _ in range(2):  # The second pass of Gram–Schmidt removes what rounding left of the first.
        column = column - product(product(basis, column.conj()).conj(), basis)
    return jnp.where(found, column * lax.rsqrt(jnp.where(found, power(column).sum(), 1)), 0)


def _gains(support: _Support, columns: Array, target: Array) -> Complex[Array, "slots subcarriers"]:
    """Least squares on the chosen columns, whose QR factorisation the basis gives."""
    filled = jnp.arange(len(support.indices)) < support.size
    triangle = jnp.where(filled, product(support.basis.conj(), columns), jnp.eye(len(filled)))
    return solve_triangular(triangle, product(support.basis.conj(), target.T))
