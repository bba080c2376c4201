"""The path model, linearised: Gauss–Newton steps on all gains and angles at once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Complex, Float

from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.estimators.pooling import Factors, Observed, Pooled, Precisions, Samples
from mmw_jax.fastmath import power, product

Cosines = Float[Array, "paths 2"]


class Tangent(NamedTuple):
    """The Jacobian J and the normal equations Re(JᴴPJ), for precisions P, at unit diagonal."""

    jacobian: Factors
    """A column per unknown and path: all Re gain, all Im gain, then the angles axis by axis."""
    scale: Float[Array, " unknowns"]
    """What each column was multiplied by."""
    normal: Float[Array, "unknowns unknowns"]
    precisions: Precisions

    def solve(self, residual: Pooled, damping: Float[Array, ""]) -> Float[Array, " unknowns"]:
        """The Levenberg–Marquardt step."""
        gradient = self.jacobian.correlate(self.precisions * residual).real
        return self.scale * cho_solve((self._root(damping), True), gradient)

    def reduction(self, candidates: Factors, residual: Pooled) -> Float[Array, " candidates"]:
        """By how much each candidate would lower Σ P·|residual|², if the paths gave way to it."""
        dense = self.precisions.reshape(-1, 1) * self.jacobian.dense().conj()
        columns = candidates.dense()
        overlap = product(dense.T, jnp.concatenate([residual.reshape(-1, 1), columns], axis=1))
        parts = jnp.concatenate([overlap.real, overlap.imag[:, 1:]], axis=1)
        parts = solve_triangular(self._root(1e-3), parts, lower=True)
        unsettled, (real, imaginary) = parts[:, :1], jnp.split(parts[:, 1:], 2, axis=1)
        # What is left of each candidate's two real columns, q and jq, outside the Jacobian's span.
        energy = product(self.precisions.ravel(), power(columns))
        first, second = energy - (real**2).sum(0), energy - (imaginary**2).sum(0)
        cross = (real * imaginary).sum(0)
        match = candidates.correlate(self.precisions * residual)
        x, y = match.real - (real * unsettled).sum(0), match.imag + (imaginary * unsettled).sum(0)
        determinant = first * second - cross**2
        gain = (second * x**2 - 2 * cross * x * y + first * y**2) / determinant
        return jnp.where(determinant > 0, gain, 0)

    def _root(self, damping: Float[Array, ""] | float) -> Array:
        return jnp.linalg.cholesky(self.normal + damping * jnp.eye(len(self.normal)))


class PathModel(NamedTuple):
    """The measurements as a function of the paths."""

    link: Link
    observed: Observed

    @property
    def unknowns(self) -> int:
        """Real unknowns per path: the gain, and an angle for each axis with several elements."""
        return 2 + len(self.link.rx.axes) + len(self.link.tx.axes)

    def columns(self, rx_cosines: Cosines, tx_cosines: Cosines) -> Factors:
        """The measurements of paths with a gain of 1."""
        steering = self.link.rx.steering(rx_cosines), self.link.tx.steering(tx_cosines)
        return self.observed.respond(*steering)

    def residuals(self, paths: Paths) -> Samples:
        predicted = self.columns(paths.rx_cosines, paths.tx_cosines).combine(paths.gains)
        return self.observed.samples - predicted[:, None]

    def linearize(
        self, paths: Paths, active: Bool[Array, " paths"], precisions: Precisions
    ) -> Tangent:
        """Each column is a receive factor times a transmit factor, of which a path has three at
        most. So the normal equations come from products within each end."""
        ends = self.observed.respond(
            _with_slopes(self.link.rx, paths.rx_cosines),
            _with_slopes(self.link.tx, paths.tx_cosines),
        )
        rx_index, tx_index = self._factor_indices(len(active))
        gains = jnp.concatenate([active, 1j * active, *[paths.gains] * (self.unknowns - 2)])
        rx = ends.rx[..., rx_index] * gains
        pairs = _pair_products(ends.tx, precisions)[..., tx_index, :][..., tx_index]
        normal = (rx.conj()[..., None] * rx[..., None, :] * pairs).real.sum((0, 1))
        scale = jnp.where(jnp.diag(normal) > 0, jnp.diag(normal) ** -0.5, 0)
        jacobian = Factors(rx * scale, ends.tx[..., tx_index])
        return Tangent(jacobian, scale, scale[:, None] * normal * scale, precisions)

    def move(self, paths: Paths, step: Float[Array, " unknowns"]) -> Paths:
        change = step.reshape(self.unknowns, -1)
        rx_change, tx_change = jnp.split(change[2:], [len(self.link.rx.axes)])
        rx_cosines, rx_phase = _turn(self.link.rx, paths.rx_cosines, rx_change)
        tx_cosines, tx_phase = _turn(self.link.tx, paths.tx_cosines, tx_change)
        gains = (paths.gains + change[0] + 1j * change[1]) * jnp.exp(1j * (rx_phase - tx_phase))
        return Paths(gains, rx_cosines, tx_cosines)

    def _factor_indices(self, paths: int) -> tuple[np.ndarray, np.ndarray]:
        """For each column of the Jacobian, its column of `_with_slopes` at each end."""
        rx, tx = len(self.link.rx.axes), len(self.link.tx.axes)
        kinds = [[0, 0, *range(1, 1 + rx), *[0] * tx], [0, 0, *[0] * rx, *range(1, 1 + tx)]]
        indices = np.add.outer(paths * np.array(kinds), np.arange(paths)).astype(np.int32)
        return indices[0].ravel(), indices[1].ravel()


def _with_slopes(geometry: Geometry, cosines: Cosines) -> Complex[Array, "elements factors"]:
    """The steering vectors, then their slopes along each axis at a fixed phase in the centre."""
    centred = geometry.positions - geometry.positions.mean(axis=0)
    steering = geometry.steering(cosines)
    slopes = (jnp.asarray(-1j * np.pi * centred[:, [axis]], complex) for axis in geometry.axes)
    return jnp.concatenate([steering, *(slope * steering for slope in slopes)], axis=1)


def _pair_products(tx: Array, precisions: Precisions) -> Array:
    """Σ precision·conj(tx_p)·tx_q over the transmit beams, for each receive beam."""
    pairs = (tx.conj()[..., None] * tx[..., None, :]).reshape(*tx.shape[:2], -1)
    sums = product(precisions.astype(complex), pairs)
    return sums.reshape(*precisions.shape[:2], tx.shape[-1], tx.shape[-1])


def _turn(geometry: Geometry, cosines: Cosines, change: Array) -> tuple[Cosines, Array]:
    """The new cosines, and the phase by which the step turns the centre of the array."""
    step = product(change.T, jnp.asarray(np.eye(2)[list(geometry.axes)], float))
    phase = jnp.pi * product(step, jnp.asarray(geometry.positions.mean(axis=0), float))
    return cosines + step, phase
