"""A tracker with no settings: a Kalman filter that learns its own model as it goes."""

from typing import NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mmw_jax.estimators.trackers.kalman import (
    Belief,
    Correction,
    Kalman,
    Scalar,
    Values,
    Variances,
    compare,
    inverse_for,
)
from mmw_jax.fastmath import choose, power, scaled, total
from mmw_jax.inference.inverse import Inverse
from mmw_jax.inference.noise_fit import SMALLEST, NoiseFit
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Block

POWER_RATE = 1e-3
"""Each power is learned over 1,000 blocks."""
NOISE_RATE, NOISE_SAMPLES = 0.02, 1000
"""The noise is learned over 50 blocks, or over so many samples if that is longer."""
JUMP = 4.0
"""The rise of the mean P in one block that marks a new channel."""
SPEED_RATES, SPEED_SAMPLES = (1e-3, 1e-2), 25_000
"""The speed is learned over so many coefficients and blocks, but over 100 to 1,000 blocks."""


class Slopes(NamedTuple):
    """The derivatives of x and P by ln d, and the recent information on it."""

    mean: Values
    variance: Variances
    information: Scalar


class Tracking(NamedTuple):
    belief: Belief
    slopes: Slopes
    blocks: Scalar


@final
class AutoKalman(Kalman):
    """Tracks with nothing to tune: it learns the speed, each coefficient's power and the noise.

    Each power is a running mean of |x|² + P. The two-Gaussian noise follows online
    expectation–maximisation, and the speed recursive maximum likelihood.
    """

    def init_from(self, pilots: Pilots, key: PRNGKeyArray) -> Tracking:
        """The first block gives the scales."""
        block, inverse = pilots.source(pilots.cursor, jnp.int32(0))[1], inverse_for(pilots)
        sizes = power(block.measurements)
        least = jnp.maximum(1e-12 * sizes.max(), SMALLEST)
        typical = jnp.exp(jnp.log(jnp.maximum(sizes, least)).mean() + jnp.euler_gamma)
        if inverse is None:
            sizes = power(block.sensing.backproject_virtual(block.measurements))
        # A few samples can all be small by chance, and too small a power is slow to correct.
        return _start(typical * (1 + 300 / block.measurements.size) + sizes, typical, inverse)

    def step(self, state: Tracking, block: Block, key: PRNGKeyArray) -> Tracking:
        prior, count = state.belief.predicted(), state.blocks + 1
        found, change = compare(prior, block)
        new = prior.corrected(change)
        speed, slopes = _refit_speed(prior, state.slopes, change, count)
        # One block cannot tell an impulse from a strong coefficient, and so leaves P as it was.
        variance = jnp.where(count == 1, prior.variance, new.variance)
        # If several tracks are lost at once, all have jumped, and it starts afresh from x.
        several = total(new.lost_track.astype(float)) > 1
        jumped = several & (total(variance) > JUMP * total(prior.variance))
        variance = jnp.maximum(variance, jnp.where(jumped, prior.noise.background, 0))
        slopes = choose(jumped, jax.tree.map(jnp.zeros_like, slopes), slopes)
        rate = jnp.maximum(2 / (count + 2), min(NOISE_RATE, found.error.size / NOISE_SAMPLES))
        noise, count = prior.noise.tracked(found, rate), jnp.where(jumped, 2, count)
        rate = jnp.maximum(2 / (count + 1), POWER_RATE)
        powers = prior.power + rate * (power(new.mean) + variance - prior.power)
        new = new._replace(variance=variance, power=jnp.maximum(powers, variance), speed=speed)
        return Tracking(new._replace(noise=noise), slopes, count)

    def _mean(self, state: Tracking) -> Values:
        """x, shrunk where its row and its column both hold mostly noise.

        A moving channel's prior does that at each step. A still one's was that of the first block.
        """
        mean, variance = state.belief.mean, state.belief.variance
        own = variance / (variance + power(mean))
        rows, columns = own.mean(-1, keepdims=True), own.mean(-2, keepdims=True)
        pooled = rows * columns / jnp.maximum(rows.mean(-2, keepdims=True), SMALLEST)
        stillness = 1 / (1 + 4 * state.belief.speed * state.blocks)
        return scaled(1 - stillness * jnp.minimum(1.3 * jnp.minimum(pooled, 2 * own), 1), mean)


def _start(powers: Variances, noise: Scalar, inverse: Inverse | None) -> Tracking:
    belief = Belief.start(powers, 0.01, NoiseFit(noise, 30 * noise, jnp.asarray(0.1)), inverse)
    zero = jnp.zeros((), float)
    return Tracking(belief, Slopes(belief.mean, belief.mean.real, zero), zero)


def _refit_speed(
    prior: Belief, slopes: Slopes, change: Correction, count: Scalar
) -> tuple[Scalar, Slopes]:
    """A Gauss–Newton step on ln d, with the chances of impulses held fixed."""
    d, (step, gain, _) = prior.speed, change
    mean = slopes.mean - scaled(d / 2, slopes.mean + prior.mean)
    variance = slopes.variance + d * (prior.power - slopes.variance)
    precision = 1 / prior.variance
    share = variance * precision
    score = (share * power(step) + 2 * (step.conj() * mean).real) * precision - share * gain
    fisher = gain * (2 * power(mean) * precision + gain * share**2)
    rate = min(max(step.size / SPEED_SAMPLES, SPEED_RATES[0]), SPEED_RATES[1])
    information = (1 - rate) * slopes.information + total(fisher)
    move = jnp.clip(total(score) / jnp.maximum(information, SMALLEST), -0.5, 0.5)
    kept = 1 - gain
    following = Slopes(scaled(kept, mean + scaled(share, step)), kept**2 * variance, information)
    # Slopes from a larger d would drive it down far beyond where it has any effect, or a way back.
    least = jnp.maximum(1e-3 * total(prior.variance) / total(prior.power) / count, 1e-16)
    return jnp.clip(d * jnp.exp(move), least, 0.5), following
