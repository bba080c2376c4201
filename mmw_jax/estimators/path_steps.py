"""Weighted least squares around given paths: a step on all of them, or one more path.

Both work on real columns, a measurement's two parts times the root of its precision. They pass over
the subcarriers in turn, and over only those slots that are in use.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Complex, Float

from mmw_jax.estimators.path_model import CentredPaths, PathModel, Subcarrier, Weighted
from mmw_jax.estimators.pooling import Factors
from mmw_jax.estimators.slots import in_use
from mmw_jax.fastmath import product

SLOTS_PER_PRODUCT = 4


class Problem(NamedTuple):
    """The paths in the `active` slots, and the residual that they leave."""

    model: PathModel
    paths: CentredPaths
    active: Bool[Array, " paths"]
    weighted: Weighted

    def stepped(self, damping: Float[Array, ""]) -> CentredPaths:
        """The paths after a Levenberg–Marquardt step."""
        normal, gradient = self.model.band_sum(lambda k: self._normal(self._jacobian(k), k))
        scale, root = _factor(normal, damping)
        step = (scale * cho_solve((root, True), scale * gradient)).reshape(-1, len(self.active))
        gains, positions = self.paths
        return CentredPaths(gains + lax.complex(step[0], step[1]), positions + step[2:].T)

    def reductions(
        self, candidates: Float[Array, "paths each axes"], wanted: Bool[Array, " paths"]
    ) -> tuple[Float[Array, "paths each"], Complex[Array, "paths each"]]:
        """By how much each candidate would lower Σ precision·|residual|² if the paths gave way to
        it, and its gain if they did not. Only the `wanted` rows are sure to be computed."""

        def sums(subcarrier: Subcarrier) -> tuple[tuple[Array, Array], tuple[Array, Array, Array]]:
            jacobian = self._jacobian(subcarrier)

            def row(positions: Array) -> tuple[Array, Array, Array]:
                rx, tx = self.model.columns(positions[0], subcarrier)
                both = self._real(Factors(jnp.tile(rx, 2), jnp.concatenate([tx, 1j * tx], axis=-1)))
                match, energy = product(self._target(subcarrier), both), (both**2).sum(axis=0)
                overlap = product(both.reshape(len(both), 2, -1).T, jacobian)
                return overlap[None], match.reshape(1, 2, -1).mT, energy.reshape(1, 2, -1).mT

            return self._normal(jacobian, subcarrier), in_use(row, candidates, wanted)

        (normal, gradient), (overlap, match, energy) = self.model.band_sum(sums)
        scale, root = _factor(normal, 1e-3)
        rows = scale * jnp.concatenate([gradient[None], overlap.reshape(-1, len(scale))])
        rows = solve_triangular(root, rows.T, lower=True).T
        unsettled, inside = rows[0], rows[1:].reshape(overlap.shape)
        # What is left of each candidate's two real columns, q and jq, outside the Jacobian's span.
        first, second = jnp.unstack(energy - (inside**2).sum(axis=-1), axis=-1)
        cross = -(inside[..., 0, :] * inside[..., 1, :]).sum(axis=-1)
        x, y = jnp.unstack(match - product(inside, unsettled), axis=-1)
        determinant = first * second - cross**2
        reduction = (second * x**2 - 2 * cross * x * y + first * y**2) / determinant
        gains = lax.complex(*jnp.unstack(jnp.where(energy > 0, match / energy, 0), axis=-1))
        return jnp.where(determinant > 0, reduction, 0), gains

    def _jacobian(self, subcarrier: Subcarrier) -> Float[Array, "parts unknowns"]:
        return self._real(self.model.jacobian(self.paths, self.active, subcarrier))

    def _normal(self, jacobian: Array, subcarrier: Subcarrier) -> tuple[Array, Array]:
        """One subcarrier's share of the normal equations."""
        slots, size = len(self.active), min(SLOTS_PER_PRODUCT, len(self.active))

        def rows(numbers: Array) -> Array:
            by_slot = jacobian.reshape(len(jacobian), -1, slots)
            columns = lax.dynamic_slice_in_dim(by_slot, numbers[0], size, axis=2)
            return product(columns.T, jacobian)

        normal = in_use(rows, jnp.arange(slots, dtype=jnp.int32), self.active, size).swapaxes(0, 1)
        return normal.reshape(-1, normal.shape[-1]), product(self._target(subcarrier), jacobian)

    def _real(self, columns: Factors) -> Float[Array, "parts columns"]:
        rx, tx = columns.rx[:, :, None], columns.tx[:, None]
        parts = jnp.stack([rx.real, rx.imag]) * tx.real + jnp.stack([-rx.imag, rx.real]) * tx.imag
        return (parts * jnp.sqrt(self.weighted.precisions)[..., None]).reshape(-1, rx.shape[-1])

    def _target(self, subcarrier: Subcarrier) -> Float[Array, " parts"]:
        residual, precisions = self.weighted.residual[subcarrier], self.weighted.precisions
        return (jnp.stack([residual.real, residual.imag]) * lax.rsqrt(precisions)).ravel()


def _factor(normal: Array, damping: Float[Array, ""] | float) -> tuple[Array, Array]:
    """The scale that gives a unit diagonal, and the Cholesky factor after scaling and damping."""
    diagonal = normal.ravel()[:: len(normal) + 1]
    scale = jnp.where(diagonal > 0, lax.rsqrt(diagonal), 0)
    damped = scale[:, None] * normal * scale + damping * np.eye(len(scale), dtype=bool)
    return scale, lax.linalg.cholesky(damped, symmetrize_input=False)
