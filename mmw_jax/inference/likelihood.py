"""What a sample tells of its Gaussian noise: the value itself, or a cell that holds it."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float
from scipy import special

from mmw_jax.adc import Quantiser
from mmw_jax.fastmath import polynomial, power

Powers = Float[Array, "*samples"]
Parts = Float[Array, "2 *samples"]
"""Of the real and of the imaginary parts."""

_OPEN = 1e9
"""The width of a cell that has no outer end, for samples of size 1 or less."""
_NARROW = 0.2
_LEAST_SHARE = 1e-4
_MILLS = (
    np.polynomial.Chebyshev.interpolate(
        lambda u: 6 / (1 - u) * special.erfcx(3 * (1 + u) / (1 - u) / 2**0.5), 14
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)
"""The coefficients of (z + 3)·erfcx(z/√2) in u = (z − 3)/(z + 3), to 1e-10 for all z ≥ 0."""


class Posterior(NamedTuple):
    """Of each sample's noise, if that is CN(0, v)."""

    log_likelihood: Powers
    """Up to a constant."""
    mean: Complex[Array, "*samples"]
    power: Powers
    """Of that mean."""
    share: Powers | float
    """The share of v that the sample removes from the noise's variance."""


class Errors(NamedTuple):
    """Exact samples, less their predicted values."""

    values: Complex[Array, "*samples"]
    powers: Powers

    @property
    def refits(self) -> tuple[int, float]:
        """Steps on the noise for each on the signal, and the change at which they may stop."""
        return 2, math.inf

    @classmethod
    def of(cls, values: Complex[Array, "*samples"]) -> "Errors":
        return cls(values, power(values))

    def given(self, *variances: Float[Array, ""]) -> list[Posterior]:
        values, powers = self
        return [Posterior(-jnp.log(v) - powers / v, values, powers, 1.0) for v in variances]


class QuantisedErrors(NamedTuple):
    """Each part of the noise lies in a cell: `signs` times `near` to `near` + `widths`."""

    values: Complex[Array, "*samples"]
    """The ADC's levels, less the predicted values."""
    powers: Powers
    signs: Parts
    near: Parts
    widths: Parts

    @property
    def refits(self) -> tuple[int, float]:
        """Coarse cells hardly tell the background from weak impulses, so their fit is slow."""
        return 4, 0.05

    @classmethod
    def of(
        cls, errors: Errors, levels: Complex[Array, "*samples"], quantiser: Quantiser
    ) -> "QuantisedErrors":
        centres, own = (jnp.stack([z.real, z.imag]) for z in (errors.values, levels))
        outer = jnp.abs(own) > (quantiser.positive_levels - 1) * quantiser.step
        signs = jnp.where(jnp.where(outer, own, centres) < 0, -1.0, 1.0)
        widths = jnp.where(outer, _OPEN, quantiser.step)
        return cls(*errors, signs, signs * centres - quantiser.step / 2, widths)

    def given(self, *variances: Float[Array, ""]) -> list[Posterior]:
        deviations = jnp.sqrt(jnp.stack(variances) / 2).reshape(-1, *[1] * self.near.ndim)
        logs, means, shares = truncated_normal(self.near / deviations, self.widths / deviations)
        means = means * self.signs * deviations
        means = [lax.complex(*parts) for parts in means]
        return [
            Posterior(log[0] + log[1], mean, power(mean), (share[0] + share[1]) / 2)
            for log, mean, share in zip(logs, means, shares, strict=True)
        ]


@jax.jit
def truncated_normal(near: Array, width: Array) -> tuple[Array, Array, Array]:
    """For a unit normal in [near, near + width]: ln of its chance, its mean, and 1 − its variance.

    The cell's centre must not be negative. Densities are taken relative to the cell's highest, so
    that no tail underflows. A narrow cell, where the tails would cancel, acts as more variance.

    >>> print(*(f"{x:.3f}" for x in truncated_normal(0.0, 1e9)))
    -0.693 0.798 0.637
    """
    centre, spread = near + width / 2, 1 + jnp.minimum(width, 1) ** 2 / 12
    narrow = width * (1 + centre) < _NARROW
    wide, centre = jnp.where(narrow, 1, width), jnp.where(narrow, centre, 0)
    inner = jnp.exp(-(jnp.minimum(near, 0) ** 2) / 2)
    outer = jnp.exp(-jnp.where(near < 0, (near + wide) ** 2, wide * (2 * near + wide)) / 2)
    tail = inner * _scaled_tail(jnp.abs(near))
    mass = jnp.where(near < 0, 1 - tail, tail) - outer * _scaled_tail(near + wide)
    inner, outer = (density / (math.sqrt(2 * math.pi) * mass) for density in (inner, outer))
    mean = inner - outer
    share = mean * (mean - near) + wide * outer
    height = jnp.where(narrow, width * lax.rsqrt(2 * math.pi * spread), mass)
    exponent = jnp.where(narrow, centre**2 / spread, jnp.maximum(near, 0) ** 2)
    return (
        jnp.log(height) - exponent / 2,
        jnp.where(narrow, centre / spread, mean),
        jnp.where(narrow, 1 / spread, share).clip(_LEAST_SHARE, 1),
    )


def _scaled_tail(z: Array) -> Array:
    """Φ(−z)·exp(z²/2), for z ≥ 0."""
    inverse = 1 / (z + 3)
    return polynomial(_MILLS, 1 - 6 * inverse) * inverse / 2
