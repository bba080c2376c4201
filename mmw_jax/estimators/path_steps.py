"""Weighted least squares around given paths: a step on all of them, or one more path.

Both work on real columns: the two parts of each time sample, times the root of its precision. The
weights cannot be averaged over time to spare that transform. The pilot is a chirp, so a poor fit
can leave half the samples discounted, and steps with the mean weight then never reach those.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Complex, Float, Int

from mmw_jax.estimators.path_model import CentredPaths, PathModel, Weighted
from mmw_jax.estimators.pieces import in_use, summed
from mmw_jax.estimators.pooling import Factors, Pooled, Precisions
from mmw_jax.fastmath import product

Piece = Int[Array, ""] | int

SLOTS_PER_PRODUCT = 4


class Problem(NamedTuple):
    """The paths in the `active` slots, and the residual that they leave."""

    model: PathModel
    paths: CentredPaths
    active: Bool[Array, " paths"]
    residual: Pooled
    precisions: Precisions

    @property
    def weighted(self) -> Weighted:
        return self.model.weighted(self.residual, self.precisions)

    def stepped(self, damping: Float[Array, ""]) -> CentredPaths:
        """The paths after a Levenberg–Marquardt step."""
        slopes = self._slopes()
        normal, gradient = summed(lambda i: self._normal(self._real(slopes, i), i), self._pieces)
        scale, root = _factor(normal, damping)
        step = (scale * cho_solve((root, True), scale * gradient)).reshape(-1, len(self.active))
        gains, positions = self.paths
        return CentredPaths(gains + lax.complex(step[0], step[1]), positions + step[2:].T)

    def reductions(
        self, candidates: Float[Array, "paths each axes"], wanted: Bool[Array, " paths"]
    ) -> tuple[Float[Array, "paths each"], Complex[Array, "paths each"]]:
        """By how much each candidate would lower Σ precision·|residual|² if the paths gave way to
        it, and its gain if they did not. Only the `wanted` rows are sure to be computed."""
        model, slopes, (slots, each, _) = self.model, self._slopes(), candidates.shape
        positions = candidates.reshape(slots * each, -1)
        columns = model.on_subcarriers(lambda k: model.columns(positions, k))

        def sums(piece: Piece) -> tuple[tuple[Array, Array], tuple[Array, Array, Array]]:
            jacobian, target = self._real(slopes, piece), self._target(piece)

            def row(numbers: Array) -> tuple[Array, Array, Array]:
                own = (lax.dynamic_slice_in_dim(x, numbers[0] * each, each, -1) for x in columns)
                parts = self._real(Factors(*own), piece).reshape(2, -1, each)
                both = jnp.stack([parts, jnp.stack([-parts[1], parts[0]])], axis=2)
                both = both.reshape(-1, 2, each)
                match, energy = product(target, both.reshape(-1, 2 * each)), (parts**2).sum((0, 1))
                return (
                    product(both.T, jacobian)[None],
                    match.reshape(1, 2, -1).mT,
                    energy[None, :, None],
                )

            numbers = jnp.arange(slots, dtype=jnp.int32)
            return self._normal(jacobian, piece), in_use(row, numbers, wanted)

        (normal, gradient), (overlap, match, energy) = summed(sums, self._pieces)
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

    def _slopes(self) -> Factors:
        return self.model.on_subcarriers(lambda k: self.model.jacobian(self.paths, self.active, k))

    def _normal(self, jacobian: Array, piece: Piece) -> tuple[Array, Array]:
        """One piece's share of the normal equations."""
        slots, size = len(self.active), min(SLOTS_PER_PRODUCT, len(self.active))

        def rows(numbers: Array) -> Array:
            by_slot = jacobian.reshape(len(jacobian), -1, slots)
            columns = lax.dynamic_slice_in_dim(by_slot, numbers[0], size, axis=2)
            return product(columns.T, jacobian)

        normal = in_use(rows, jnp.arange(slots, dtype=jnp.int32), self.active, size).swapaxes(0, 1)
        return normal.reshape(-1, normal.shape[-1]), product(self._target(piece), jacobian)

    @property
    def _pieces(self) -> int:
        """A wideband block is taken one receive beam at a time, to bound the memory."""
        return self.residual.shape[-2] if self.model.link.band else 1

    def _real(self, columns: Factors, piece: Piece) -> Float[Array, "parts columns"]:
        dense = self._beams(columns.rx, piece)[..., None, :] * columns.tx[..., None, :, :]
        dense = self.model.link.to_time(dense.reshape(*dense.shape[:-3], -1, dense.shape[-1]))
        return self._whitened(dense.reshape(-1, dense.shape[-1]), piece)

    def _target(self, piece: Piece) -> Float[Array, " parts"]:
        return self._whitened(self._beams(self.residual, piece).reshape(-1, 1), piece)[:, 0]

    def _whitened(self, columns: Complex[Array, "samples columns"], piece: Piece) -> Array:
        roots = jnp.sqrt(self._beams(self.precisions, piece)).reshape(-1, 1)
        return jnp.concatenate([roots * columns.real, roots * columns.imag])

    def _beams(self, values: Array, piece: Piece) -> Array:
        return lax.dynamic_slice_in_dim(values, piece, values.shape[-2] // self._pieces, axis=-2)


def _factor(normal: Array, damping: Float[Array, ""] | float) -> tuple[Array, Array]:
    """The scale that gives a unit diagonal, and the Cholesky factor after scaling and damping."""
    diagonal = normal.ravel()[:: len(normal) + 1]
    scale = jnp.where(diagonal > 0, lax.rsqrt(diagonal), 0)
    damped = scale[:, None] * normal * scale + damping * np.eye(len(scale), dtype=bool)
    return scale, lax.linalg.cholesky(damped, symmetrize_input=False)
