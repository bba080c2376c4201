"""Huber's weight, between LMS and the sign algorithm."""

from typing import Annotated, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.estimators.weights.base import ErrorWeight
from mmw_jax.fastmath import power


@final
class Huber(ErrorWeight):
    """Huber's loss: Θ = min(1, δ/|e|), which is LMS with each error clipped to a length of δ.

    A coefficient well above δ takes |h|/(μδ) blocks to arrive; see `warm_start`.

    >>> round(float(Huber(threshold=2.0).weigh(jnp.array(3 + 4j))), 4)
    0.4
    """

    threshold: Annotated[float, Ge(1e-15), Le(1e15)] = 1.0
    """δ, as an amplitude. The entries of H have an RMS size of 1."""

    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        return self.threshold * lax.rsqrt(jnp.maximum(power(error), self.threshold**2))

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.threshold / np.maximum(radius, self.threshold), np.zeros_like(radius)
