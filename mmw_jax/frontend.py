"""The receiver's analogue-to-digital converters."""

from typing import Annotated, Any, Literal, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le, MultipleOf
from jax import lax
from jaxtyping import Array, Bool, Complex, Float

from mmw_jax.fastmath import larger_part, median, power
from mmw_jax.parts import Part

Samples = Complex[Array, "*samples"]

BEST_STEPS = (
    *(1.5958, 0.99569, 0.58602, 0.3352, 0.18814, 0.10406, 0.056868, 0.030762),
    *(0.016499, 0.0087855, 0.0046498, 0.0024484, 0.0012836, 6.7045e-4, 3.4906e-4, 1.8122e-4),
)
"""Δ for 1 to 16 bits: the step with the least squared error on a unit Gaussian."""
FINE_BITS = 8
"""Their rounding is 41 dB below the level. Further bits go first to samples that would clip."""
HEADROOM = 1.1


class Quantiser(eqx.Module):
    """A uniform mid-rise quantiser for the real and the imaginary part, which clips at its ends."""

    adc: "Adc"
    step: Float[Array, "..."]

    @property
    def positive_levels(self) -> Float[Array, "..."]:
        return _positive_levels(self.adc.bits)

    def __call__(self, samples: Samples) -> Samples:
        def level(part: Array) -> Array:
            cell = jnp.floor(part / self.step)
            return (cell.clip(-self.positive_levels, self.positive_levels - 1) + 0.5) * self.step

        return lax.complex(level(samples.real), level(samples.imag))

    def clips(self, samples: Samples) -> Bool[Array, "*samples"]:
        """Whether either part is beyond the range, and so is off by more than half a step."""
        return larger_part(samples) > self.positive_levels * self.step


@final
class Adc(Part):
    """Quantises signal plus noise, with the step Δ·√(P/2) for a block of the level P."""

    bits: Annotated[float, Ge(1), Le(len(BEST_STEPS)), MultipleOf(1)] | None = None
    """The resolution of the real and of the imaginary part. Default: no ADC."""
    agc: Literal["median", "rms"] = "median"
    """P: the median of |y|² over ln 2, which impulses hardly move, or the mean of |y|²."""

    @property
    def quantises(self) -> bool:
        return self.bits is not None

    def quantiser(self, block: Samples) -> Quantiser | None:
        """The one that the gain control sets for this block, if there is an ADC.

        >>> block = jnp.array([1 + 1j, -1 + 1j, 30 + 0j])
        >>> quantiser = Adc(bits=2).quantiser(block)
        >>> print(f"{quantiser.step:.2f} {quantiser(block)[2]:.2f}", quantiser.clips(block))
        1.20 1.79+0.60j [False False  True]
        """
        if self.bits is None:
            return None
        bits, powers = jnp.asarray(self.bits).astype(jnp.int32), power(block)
        level = median(powers) / np.log(2) if self.agc == "median" else powers.mean()
        unit = jnp.sqrt(jnp.maximum(level / 2, 1e-36))
        steps = unit * jnp.asarray(BEST_STEPS, float)
        holds_all = HEADROOM * larger_part(block).max() / _positive_levels(bits)
        widest = steps[jnp.minimum(bits, FINE_BITS) - 1]
        return Quantiser(self, jnp.clip(holds_all, steps[bits - 1], widest))


def _positive_levels(bits: Any) -> Float[Array, "..."]:
    return (1 << (jnp.asarray(bits).astype(jnp.int32) - 1)).astype(float)
