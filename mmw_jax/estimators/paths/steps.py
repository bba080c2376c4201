"""Weighted least squares around given paths: a step on all of them, or one more path.

Both work on real columns: the two parts of each time sample, times the root of its precision. The
weights cannot be averaged over time to spare that transform. The pilot is a chirp, so a poor fit
can leave half the samples discounted, and steps with the mean weight then never reach those.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Complex, Float, Int

from mmw_jax.estimators.paths.model import CentredPaths, PathModel, Weighted
from mmw_jax.fastmath import product
from mmw_jax.fastmath.loops import map_active, summed
from mmw_jax.inference.observations import Factors, Pooled, Precisions

Batch = Int[Array, ""] | int


SLOTS_PER_PRODUCT = 4
FEW_SLOTS = 12


class Linearisation(NamedTuple):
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
        return self._on_few(lambda problem, _: problem._stepped(damping), self.paths)

    def _stepped(self, damping: Float[Array, ""]) -> CentredPaths:
        slopes = self._slopes()
        normal, gradient = summed(lambda i: self._normal(self._real(slopes, i), i), self._batches)
        scale, root = _factor(normal, damping)
        step = (scale * cho_solve((root, True), scale * gradient)).reshape(-1, len(self.active))
        gains, positions = self.paths
        return CentredPaths(gains + lax.complex(step[0], step[1]), positions + step[2:].T)

    def reductions(
        self, candidates: Float[Array, "paths each axes"], wanted: Bool[Array, " paths"]
    ) -> tuple[Float[Array, "paths each"], Complex[Array, "paths each"]]:
        """By how much each candidate would lower Σ precision·|residual|² if the paths gave way to
        it, and its gain if they did not. Only the `wanted` rows are sure to be computed."""

        def on(problem: Linearisation, kept: slice) -> tuple[Array, Array]:
            return problem._reductions(candidates[kept], wanted[kept])

        zeros = jnp.zeros(candidates.shape[:2], float)
        return self._on_few(on, (zeros, zeros.astype(complex)), wanted)

    def along(self, change: Pooled) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The real multiple of `change` that best fits the residual if the paths give way to it,
        and by how much that lowers Σ precision·|residual|²."""
        slopes, other = self._slopes(), self._replace(residual=change)

        def sums(batch: Batch) -> tuple[Array, ...]:
            jacobian, own = self._real(slopes, batch), other._target(batch)
            alone = jnp.stack([product(own, self._target(batch)), product(own, own)])
            return *self._normal(jacobian, batch), product(own, jacobian), alone

        normal, gradient, overlap, alone = summed(sums, self._batches)
        scale, root = _factor(normal, 1e-5)
        inside = solve_triangular(root, (scale * jnp.stack([gradient, overlap])).T, lower=True)
        match, energy = alone - product(inside[:, 1], inside)
        length = jnp.where(energy > 0, match / energy, 0)
        return length, length * match

    def _on_few[T](
        self, function: Callable[["Linearisation", slice], T], others: T, wanted: Any = False
    ) -> T:
        """`function` of the first slots alone, if no other is in use. `others` fills the rest."""
        if len(self.active) <= FEW_SLOTS:
            return function(self, slice(None))

        def on_few() -> T:
            kept = slice(FEW_SLOTS)
            paths = CentredPaths(*(values[kept] for values in self.paths))
            found = function(self._replace(paths=paths, active=self.active[kept]), kept)
            return jax.tree.map(lambda rest, few: rest.at[kept].set(few), others, found)

        many = (self.active | wanted)[FEW_SLOTS:].any()
        return lax.cond(many, lambda: function(self, slice(None)), on_few)

    def _reductions(self, candidates: Array, wanted: Array) -> tuple[Array, Array]:
        model, slopes, (slots, each, _) = self.model, self._slopes(), candidates.shape
        positions = candidates.reshape(slots * each, -1)
        columns = model.on_subcarriers(lambda k: model.columns(positions, k))

        def sums(batch: Batch) -> tuple[tuple[Array, Array], tuple[Array, Array, Array]]:
            jacobian, target = self._real(slopes, batch), self._target(batch)

            def row(numbers: Array) -> tuple[Array, Array, Array]:
                own = (lax.dynamic_slice_in_dim(x, numbers[0] * each, each, -1) for x in columns)
                parts = self._real(Factors(*own), batch).reshape(2, -1, each)
                both = jnp.stack([parts, jnp.stack([-parts[1], parts[0]])], axis=2)
                both = both.reshape(-1, 2, each)
                match, energy = product(target, both.reshape(-1, 2 * each)), (parts**2).sum((0, 1))
                return (
                    product(both.T, jacobian)[None],
                    match.reshape(1, 2, -1).mT,
                    energy[None, :, None],
                )

            numbers = jnp.arange(slots, dtype=jnp.int32)
            return self._normal(jacobian, batch), map_active(row, numbers, wanted)

        (normal, gradient), (overlap, match, energy) = summed(sums, self._batches)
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

    def _normal(self, jacobian: Array, batch: Batch) -> tuple[Array, Array]:
        """One batch's share of the normal equations."""
        slots, size = len(self.active), min(SLOTS_PER_PRODUCT, len(self.active))

        def rows(numbers: Array) -> Array:
            by_slot = jacobian.reshape(len(jacobian), -1, slots)
            columns = lax.dynamic_slice_in_dim(by_slot, numbers[0], size, axis=2)
            return product(columns.T, jacobian)

        normal = map_active(rows, jnp.arange(slots, dtype=jnp.int32), self.active, size).swapaxes(
            0, 1
        )
        return normal.reshape(-1, normal.shape[-1]), product(self._target(batch), jacobian)

    @property
    def _batches(self) -> int:
        """A wideband block is taken one receive beam at a time, to bound the memory."""
        return self.residual.shape[-2] if self.model.link.band else 1

    def _real(self, columns: Factors, batch: Batch) -> Float[Array, "parts columns"]:
        dense = self._beams(columns.rx, batch)[..., None, :] * columns.tx[..., None, :, :]
        dense = self.model.link.to_time(dense.reshape(*dense.shape[:-3], -1, dense.shape[-1]))
        return self._whitened(dense.reshape(-1, dense.shape[-1]), batch)

    def _target(self, batch: Batch) -> Float[Array, " parts"]:
        return self._whitened(self._beams(self.residual, batch).reshape(-1, 1), batch)[:, 0]

    def _whitened(self, columns: Complex[Array, "samples columns"], batch: Batch) -> Array:
        roots = jnp.sqrt(self._beams(self.precisions, batch)).reshape(-1, 1)
        return jnp.concatenate([roots * columns.real, roots * columns.imag])

    def _beams(self, values: Array, batch: Batch) -> Array:
        return lax.dynamic_slice_in_dim(values, batch, values.shape[-2] // self._batches, axis=-2)


def _factor(normal: Array, damping: Float[Array, ""] | float) -> tuple[Array, Array]:
    """The scale that gives a unit diagonal, and the Cholesky factor after scaling and damping."""
    diagonal = normal.ravel()[:: len(normal) + 1]
    scale = jnp.where(diagonal > 0, lax.rsqrt(diagonal), 0)
    damped = scale[:, None] * normal * scale + damping * np.eye(len(scale), dtype=bool)
    return scale, lax.linalg.cholesky(damped, symmetrize_input=False)
