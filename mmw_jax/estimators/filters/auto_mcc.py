"""A correntropy weight that finds its own kernel width."""

from typing import ClassVar, NamedTuple, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mmw_jax.draws import Shape
from mmw_jax.estimators.filters.filter import Fit, Weight
from mmw_jax.fastmath import power

WIDTH = 10.0
"""The kernel's squared width over the scale s. Narrower costs in Gaussian noise; wider lets in
impulses of 10 to 30 times the background."""
GAIN = 1.104
"""1/E[x·exp(−(x/WIDTH)^1.5)] for exponential x, so that in Gaussian noise it moves as LMS does."""

_FAST_RATE = 0.03
_FAST_HANDICAP = 0.5  # Three standard deviations of the fast mean in steady noise.
_SLOW_MEMORY = 3.0
_SLOWEST_RATE = 1e-4


class Levels(NamedTuple):
    """Two running means of each entry's ln|e|², and the number of blocks in them."""

    slow: Float[Array, "rows columns"]
    fast: Float[Array, "rows columns"]
    blocks: Float[Array, ""]


@final
class AutoMcc(Weight):
    """Correntropy with nothing to tune: each measurement's kernel width follows its own errors.

    Θ = 1.104·exp(−(|e|²/10s)^1.5), where ln s is a running mean of ln|e|² plus Euler's constant:
    s is the variance of Gaussian errors, and impulses barely move it.

    The mean weights block k by about k², so at any μ it lags a falling error and the kernel stays
    wide until the filter has converged. A second mean, over the last 33 blocks or so, takes over
    when the error rises, so that a channel that jumps is not mistaken for impulses for long.
    """

    default_domain: ClassVar[str] = "measurement"

    def init(self, key: PRNGKeyArray, shape: Shape) -> Levels:
        return Levels(jnp.zeros(shape), jnp.zeros(shape), jnp.zeros(()))

    def step(
        self, state: Levels, fit: Fit, key: PRNGKeyArray
    ) -> tuple[Float[Array, "..."], Levels]:
        slow, fast, blocks = state
        level = jnp.log(jnp.maximum(power(fit.error), jnp.finfo(slow.dtype).tiny))
        usual = jnp.where(blocks == 0, level, jnp.maximum(slow, fast - _FAST_HANDICAP))
        excess = level - usual - float(np.euler_gamma + np.log(WIDTH))
        # Θ is 1e-39 at the cap, which keeps the inner exponential and its derivative finite.
        theta = GAIN * jnp.exp(-jnp.exp(1.5 * jnp.minimum(excess, 3.0)))
        slow += jnp.maximum(_SLOW_MEMORY / (blocks + _SLOW_MEMORY), _SLOWEST_RATE) * (level - slow)
        fast += jnp.maximum(1 / (blocks + 1), _FAST_RATE) * (level - fast)
        return theta, Levels(slow, fast, blocks + 1)
