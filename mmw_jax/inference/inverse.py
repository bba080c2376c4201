"""Least squares behind one set of beams, which the singular vectors of the two ends decouple."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from mmw_jax.fastmath import hermitian, product
from mmw_jax.fastmath.svd import Svd, svd
from mmw_jax.operators import Matrix, Measurements, Sensing


def modes(matrix: Complex[Array, "rows columns"], roundings: int | None = None) -> Svd:
    """The SVD, with 0 for values within so many roundings of it. Default: the longer side."""
    left, values, right = svd(matrix)
    rounding = (roundings or max(matrix.shape)) * jnp.finfo(values.dtype).eps * values[0]
    return Svd(left, jnp.where(values > rounding, values, 0), right)


class Inverse(NamedTuple):
    """The way back from Y = left·X·right."""

    rx: Svd
    tx: Svd

    @classmethod
    def of(
        cls, left: Complex[Array, "rx_beams rx"], right: Complex[Array, "tx tx_beams"]
    ) -> "Inverse":
        return cls(modes(hermitian(left)), modes(right))

    @classmethod
    def to_virtual(cls, sensing: Sensing) -> "Inverse | None":
        """The way from Y to the virtual channel, or None if they are the same."""
        return None if sensing.is_identity else cls.of(*sensing.factors())

    @property
    def gains(self) -> Float[Array, "rx_modes tx_modes"]:
        return self.rx[1][:, None] * self.tx[1]

    def solve(self, measurements: Measurements, penalty: Float[Array, ""] | float = 0.0) -> Matrix:
        """The smallest X that minimises ‖Y − left·X·right‖² + `penalty`·‖X‖²."""
        inverse = self.gains / jnp.where(self.gains > 0, self.gains**2 + penalty, 1)
        return product(self.rx[0], inverse * self.project(measurements), hermitian(self.tx[0]))

    def project(self, measurements: Measurements) -> Complex[Array, "rx_modes tx_modes"]:
        """The part of Y in each mode."""
        return product(self.rx[2], measurements, hermitian(self.tx[2]))

    def restore(self, parts: Complex[Array, "rx_modes tx_modes"]) -> Measurements:
        """The adjoint of `project`."""
        return product(hermitian(self.rx[2]), parts, self.tx[2])
