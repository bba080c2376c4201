"""Damped Gauss–Newton steps on the gains and angles of all paths at once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Complex, Float

from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.estimators.pooling import Factors, Observed, Pooled, Precisions
from mmw_jax.fastmath import product


class PathModel(NamedTuple):
    """The measurements as a function of the paths."""

    link: Link
    observed: Observed

    @property
    def unknowns(self) -> int:
        """Real unknowns per path: the gain, and an angle for each axis with several elements."""
        return 2 + len(_axes(self.link.rx)) + len(_axes(self.link.tx))

    def predict(self, paths: Paths) -> Pooled:
        rx, tx = self.link.rx.steering(paths.rx_cosines), self.link.tx.steering(paths.tx_cosines)
        return self.observed.respond(rx, tx).combine(paths.gains)

    def step(
        self,
        paths: Paths,
        active: Bool[Array, " paths"],
        residual: Pooled,
        precisions: Precisions,
        damping: Float[Array, ""],
    ) -> Paths:
        """The paths after one Levenberg–Marquardt step on Σ precision·|residual|².

        Each column of the Jacobian is a receive factor times a transmit factor, so the normal
        equations come from the two ends' products and the Jacobian is never formed.
        """
        rx_axes, tx_axes = _axes(self.link.rx), _axes(self.link.tx)
        ends = self.observed.respond(
            _with_slopes(self.link.rx, paths.rx_cosines),
            _with_slopes(self.link.tx, paths.tx_cosines),
        )
        # Which factor of each end belongs to each unknown: Re gain, Im gain, then the angles.
        rx_kind = [0, 0, *range(1, 1 + len(rx_axes)), *[0] * len(tx_axes)]
        tx_kind = [0, 0, *[0] * len(rx_axes), *range(1, 1 + len(tx_axes))]
        slots = np.arange(len(active))
        rx_index, tx_index = (
            np.add.outer(np.array(kind) * len(slots), slots).ravel() for kind in (rx_kind, tx_kind)
        )
        gains = jnp.stack([active, 1j * active, *[paths.gains] * (self.unknowns - 2)]).ravel()
        jacobian = Factors(ends.rx[..., rx_index], ends.tx[..., tx_index])
        gradient = (gains.conj() * jacobian.correlate(precisions * residual)).real
        pairs = _pair_products(ends.tx, precisions)[..., tx_index, :][..., tx_index]
        rx = jacobian.rx * gains
        normal = (rx.conj()[..., None] * rx[..., None, :] * pairs).real.sum((0, 1))
        change = _solve(normal, gradient, damping).reshape(self.unknowns, -1)
        rx_cosines, rx_phase = _turn(self.link.rx, paths.rx_cosines, change[2 : 2 + len(rx_axes)])
        tx_cosines, tx_phase = _turn(self.link.tx, paths.tx_cosines, change[2 + len(rx_axes) :])
        gains = (paths.gains + change[0] + 1j * change[1]) * jnp.exp(1j * (rx_phase - tx_phase))
        return Paths(gains, rx_cosines, tx_cosines)


def _axes(geometry: Geometry) -> list[int]:
    return [axis for axis, size in enumerate((geometry.azimuth, geometry.elevation)) if size > 1]


def _with_slopes(geometry: Geometry, cosines: Float[Array, "paths 2"]) -> Complex[Array, "n k"]:
    """The steering vectors, then their slopes along each axis at a fixed phase in the centre."""
    centred = geometry.positions - geometry.positions.mean(axis=0)
    steering = geometry.steering(cosines)
    slopes = (jnp.asarray(-1j * np.pi * centred[:, [axis]], complex) for axis in _axes(geometry))
    return jnp.concatenate([steering, *(slope * steering for slope in slopes)], axis=1)


def _pair_products(tx: Array, precisions: Precisions) -> Array:
    """Σ precision·conj(tx_p)·tx_q over the transmit beams, for each receive beam."""
    pairs = (tx.conj()[..., None] * tx[..., None, :]).reshape(*tx.shape[:2], -1)
    sums = product(precisions, pairs.real) + 1j * product(precisions, pairs.imag)
    return sums.reshape(*precisions.shape[:2], tx.shape[-1], tx.shape[-1])


def _solve(normal: Array, gradient: Array, damping: Array) -> Array:
    diagonal = jnp.diag(normal)
    scale = jnp.where(diagonal > 0, diagonal**-0.5, 0)
    matrix = scale[:, None] * normal * scale + damping * jnp.eye(len(scale))
    return scale * cho_solve((jnp.linalg.cholesky(matrix), True), scale * gradient)


def _turn(geometry: Geometry, cosines: Array, change: Array) -> tuple[Array, Array]:
    """The new cosines, in [−1, 1), and the phase by which the array's centre would have moved."""
    step = jnp.zeros_like(cosines).at[:, np.array(_axes(geometry), np.int32)].set(change.T)
    moved = cosines + step
    phase = jnp.pi * (step * jnp.asarray(geometry.positions.mean(axis=0), float)).sum(axis=1)
    return moved - 2 * jnp.floor((moved + 1) / 2), phase
