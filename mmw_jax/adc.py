"""The receiver's analogue-to-digital converters."""

from typing import Annotated, Any, Literal, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le, MultipleOf
from jax import lax
from jaxtyping import Array, Bool, Complex, Float

from mmw_jax.fastmath import larger_part, median, power, total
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
CLIPPING_RATIO = 4.0
"""Clipping must cost so many times the rounding error of a wider step: it leaves the other samples
fine, which an estimator that knows the quantiser can use."""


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
    agc: Literal["auto", "median", "rms"] = "auto"
    """P is the median of |y|² over ln 2, which impulses hardly move, or with `rms` the mean of
    |y|². `auto` is `median`, but widens the step where that would clip the signal away."""

    def is_transparent(self) -> bool:
        """Whether it leaves the samples as they are."""
        return self.bits is None

    def quantiser(self, block: Samples, signal: Samples | None = None) -> Quantiser | None:
        """The one that the gain control sets for this block, if there is an ADC.

        `signal` is the block without its noise, to which a slow gain control would settle.

        >>> block = jnp.array([1 + 1j, -1 + 1j, 30 + 0j])
        >>> quantiser = Adc(bits=2).quantiser(block)
        >>> print(f"{quantiser.step:.2f} {quantiser(block)[2]:.2f}", quantiser.clips(block))
        1.20 1.79+0.60j [False False  True]
        """
        if self.bits is None:
            return None
        bits, powers = jnp.asarray(self.bits).astype(jnp.int32), power(block)
        level = powers.mean() if self.agc == "rms" else median(powers) / np.log(2)
        unit = jnp.sqrt(jnp.maximum(level / 2, 1e-36))
        steps = unit * jnp.asarray(BEST_STEPS, float)
        holds_all = HEADROOM * larger_part(block).max() / _positive_levels(bits)
        widest = steps[jnp.minimum(bits, FINE_BITS) - 1]
        step = jnp.clip(holds_all, steps[bits - 1], widest)
        if self.agc == "auto" and signal is not None:
            step = _widened(step, signal, _positive_levels(bits))
        return Quantiser(self, step)


def _widened(step: Array, signal: Samples, levels: Array) -> Array:
    """The step that holds the signal's peak, if clipping at `step` would cost far more."""
    wide = HEADROOM * larger_part(signal).max() / levels
    x, y = (jnp.maximum(jnp.abs(part) - levels * step, 0) for part in (signal.real, signal.imag))
    clipping = total(x * x + y * y) / signal.size
    return jnp.where(clipping > CLIPPING_RATIO * wide**2 / 6, jnp.maximum(wide, step), step)


def _positive_levels(bits: Any) -> Float[Array, "..."]:
    return (1 << (jnp.asarray(bits).astype(jnp.int32) - 1)).astype(float)
