"""Errors in the gain and phase of each antenna, which no estimator is told."""

import math
from typing import Annotated, Self, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays.link import Link
from mmw_jax.parts import Part, replaced
from mmw_jax.parts.values import is_tracer


@final
class Calibration(Part):
    """Each element of both arrays has a Gaussian error of gain and of phase, fixed for a trial."""

    gain_db: Annotated[float, Ge(0), Le(20)] | None = None
    """The standard deviation of an element's gain, in dB. Default: none."""
    phase_deg: Annotated[float, Ge(0), Le(360)] | None = None
    """The standard deviation of an element's phase, in degrees. Default: none."""

    def prepare(self, link: Link, seed: int) -> Self:
        has_errors = any(is_tracer(x) or x for x in (self.gain_db, self.phase_deg))
        return self if has_errors else replaced(self, gain_db=None, phase_deg=None)

    def factors(self, key: PRNGKeyArray, link: Link) -> Complex[Array, "rx tx"] | None:
        """The factor on each entry of H, unless the arrays are exact."""
        if self.gain_db is None and self.phase_deg is None:
            return None
        gain, phase = (0.0 if x is None else x for x in (self.gain_db, self.phase_deg))

        def errors(end: str, size: int) -> Array:
            normal = 2**0.5 * draws.complex_normal(draws.stream(key, end), (size,))
            nepers, radians = gain * (math.log(10) / 20), phase * (math.pi / 180)
            return jnp.exp(nepers * normal.real + 1j * radians * normal.imag)

        return jnp.outer(errors("rx", link.rx.size), errors("tx", link.tx.size))
