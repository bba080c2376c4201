"""The paper's hyperparameter-free weight: a kernel made of random Fourier features."""

import functools
import math
from typing import Annotated, Literal, Self, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import special

from mmw_jax import draws
from mmw_jax.estimators.filters.filter import Fit, Weight
from mmw_jax.fastmath import (
    COSINE_GAIN,
    COSINE_OFFSET,
    by_platform,
    multiply_add,
    power,
    raised_cosine,
    stored,
)
from mmw_jax.parts import replaced
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Positive

LARGEST_PHASE = 2.0**15

Features = Float[Array, "features 3"]
"""Per feature and in turns: the frequencies h·ξ of the real and imaginary parts, and the phase."""


@final
class RffMcc(Weight):
    """Correntropy with sampled kernel widths: Θ = Φ(b)ᵀΦ(l), unclipped (Eq. 15–18).

    Φ(x) = √(2/n_G)·cos(h·ξᵀ[Re x, Im x] + φ), with ξ ~ N(0, I₂), φ ~ U[0, 2π) and
    h ~ Gamma(shape ½, scale β). One set of features serves all coefficients.
    """

    features: Annotated[int, Ge(1), Le(65536)] | Literal["exact"] = 64
    """n_G, or `exact` for the limit of infinitely many."""
    kernel_scale: Positive = 1.0
    """β of Eq. 17, taken as a scale. A larger one rejects more and converges more slowly."""
    redraw_features: bool = True
    """Draw new features at every iteration. With one fixed set, large coefficients can stall."""

    def init(self, key: PRNGKeyArray, shape: draws.Shape) -> Features | None:
        return None if self.redraw_features or self.features == "exact" else self.draw(key)

    def step(
        self, state: Features | None, fit: Fit, key: PRNGKeyArray
    ) -> tuple[Float[Array, "..."], Features | None]:
        if self.features == "exact":
            # The floor under the root keeps the derivative finite at e = 0.
            return fitted_kernel(self.kernel_scale * jnp.sqrt(power(fit.error) + 1e-36)), state
        features = self.draw(key) if state is None else state
        return feature_sum(features, fit), state

    def draw(self, key: PRNGKeyArray) -> Features:
        """One set of features."""
        direction, extra = draws.complex_normal(key, (2, int(self.features)))
        # For a CN(0, 1) sample w, (Re w)² is Gamma(½, 1); the phase needs a draw of its own.
        frequency = self.kernel_scale * extra.real**2 * 2**0.5 / (2 * jnp.pi)
        phase = draws.uniform(draws.stream(key, "phase"), direction.shape)
        return jnp.stack([frequency * direction.real, frequency * direction.imag, phase], axis=-1)

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        mean = kernel(self.kernel_scale * radius)
        if self.features == "exact":
            return mean, np.zeros_like(mean)
        if not self.redraw_features:
            return None
        return mean, (1 + kernel(2 * self.kernel_scale * radius) / 2 - mean**2) / self.features

    def smooth_in(self, setting: str) -> tuple[Self, str] | None:
        sampled = setting == "kernel_scale" and self.features != "exact"
        return (replaced(self, features="exact"), "with features: exact") if sampled else None

    def relative_cost(self, iterations: int) -> float:
        return iterations * (1 if self.features == "exact" else 1 + self.features / 8)

    def float64_reason(self, scenario: Scenario, iterations: int) -> str | None:
        phase = self.kernel_scale * math.sqrt(math.prod(scenario.link.shape))
        if self.features != "exact" and phase > LARGEST_PHASE:
            return "float32 cannot hold the phases of features at this kernel_scale"
        return None


def feature_sum(features: Features, fit: Fit) -> Float[Array, "rows columns"]:
    """Φ(b)ᵀΦ(l) from b − l and b + l, by 2·cos x·cos y = cos(x − y) + cos(x + y)."""
    planes = [part for z in (fit.error, fit.observed + fit.predicted) for part in (z.real, z.imag)]
    doubled = stored(lambda rows: rows * jnp.array([1.0, 1.0, 2.0]), features, on_accelerators=True)
    summed = by_platform(doubled, planes, cpu=_sum_for_cpu, default=_sum_for_accelerator)
    return summed * (COSINE_GAIN / len(features)) + 2 * COSINE_OFFSET


def _add_cosines(partial: Array, feature: Array, planes: list[Array]) -> Array:
    x, y, twice_phase = feature
    partial = raised_cosine(multiply_add(x, planes[0], y * planes[1]), partial)
    phase = multiply_add(x, planes[2], multiply_add(y, planes[3], twice_phase))
    return raised_cosine(phase, partial)


def _sum_for_cpu(features: Features, planes: list[Array]) -> Array:
    """Four features a pass over the cache, which is what the vector registers hold."""
    flat = [plane.ravel() for plane in planes]

    def add(partial: Array, feature: Array) -> tuple[Array, None]:
        return _add_cosines(partial, feature, flat), None

    return lax.scan(add, jnp.zeros_like(flat[0]), features, unroll=4)[0].reshape(planes[0].shape)


def _sum_for_accelerator(features: Features, planes: list[Array]) -> Array:
    """Up to 75 features a pass over memory, as five at a time in a reduction of up to 15.

    A GPU runs a short reduction of odd length as a loop in each thread. Unrolled, the sum would
    need more operands than XLA gives a kernel.
    """
    each = math.ceil(len(features) / math.ceil(len(features) / 75))
    width = math.ceil(each / 15)
    length = math.ceil(each / width) | 1
    spare = -len(features) % (width * length)
    filler = jnp.tile(jnp.array([0.0, 0.0, 0.5]), (spare, 1))  # Its cosines are 1 and −1.
    groups = jnp.concatenate([features, filler]).reshape(-1, width, length, 3).swapaxes(2, 3)

    def add(partial: Array, group: Array) -> tuple[Array, None]:
        terms = jnp.zeros(())
        for column in group.reshape(group.shape + (1,) * planes[0].ndim):
            terms = _add_cosines(terms, column, planes)
        return partial + terms.sum(axis=0), None

    start = jnp.full_like(planes[0], spare * 2 * COSINE_OFFSET / COSINE_GAIN)
    return lax.scan(add, start, groups)[0]


def kernel(distance: np.ndarray) -> np.ndarray:
    """The mean of Θ at `distance` = β|e|, on the host.

    It is z·exp(z²/4)·K_{1/4}(z²/4)/√(2π), with z = 1/distance.

    >>> kernel(np.array([0, 1, 100])).round(6).tolist()
    [1.0, 0.838561, 0.12105]
    """
    z = 1 / np.maximum(distance, 1e-4)
    return np.where(distance > 1e-4, z * special.kve(0.25, z**2 / 4) / np.sqrt(2 * np.pi), 1.0)


@functools.cache
def _kernel_series() -> list[float]:
    def smooth(t: np.ndarray) -> np.ndarray:
        distance = 2 / (t + 1) - 1
        return kernel(distance) * np.sqrt(1 + distance)

    return np.polynomial.Chebyshev.interpolate(smooth, 14).coef.real.tolist()


def fitted_kernel(distance: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """`kernel` on the device, to 1e-5: a Chebyshev series in 1/(1 + distance), by Clenshaw."""
    root = lax.rsqrt(1 + distance)
    t = 2 * root * root - 1
    first, *rest = _kernel_series()
    near, far = jnp.zeros_like(t), jnp.zeros_like(t)
    for coefficient in reversed(rest):
        near, far = 2 * t * near + (coefficient - far), near
    return root * (t * near + (first - far))
