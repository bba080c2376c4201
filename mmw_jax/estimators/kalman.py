"""A Kalman filter for each coefficient, in two-Gaussian noise.

A coefficient of power S follows x ← √(1 − d)·x + CN(0, d·S). With fixed beams the coefficients are
the noiseless measurements, which under `dft` are the virtual channel, and Ĥ is solved from them.
With redrawn beams they are the virtual channel. The filter then keeps no covariance between them,
and a line search makes up for that. With several subcarriers, all are time samples.
"""

from typing import Any, ClassVar, NamedTuple, final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import AdaptiveEstimator
from mmw_jax.estimators.inverse import Inverse
from mmw_jax.estimators.noise_fit import NoiseFit
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.fastmath import hermitian, inverse_magnitude, power, product, scaled, total
from mmw_jax.operators import Block, Matrix, Sensing, to_virtual
from mmw_jax.scenario import Scenario
from mmw_jax.settings import SettingError

Values = Complex[Array, "*band rows columns"]
Variances = Float[Array, "*band rows columns"]
Scalar = Float[Array, ""]

SMALLEST = 1e-30
"""The least variance, whose inverse still leaves room in float32."""
LARGEST_EXPONENT = 60.0
TAIL = 6.0
"""An impulse's variance counts as at least its own power over this, so that none moves x far."""
TREND_RATE, TREND_LIMIT = 0.1, 0.65
"""A coefficient is lost once some 16 steps in a row agree, which noise of no law brings about."""


class Belief(NamedTuple):
    """Each coefficient's estimate x and variance P, and the model behind them."""

    mean: Values
    variance: Variances
    trend: Values
    """The recent mean of the directions of its steps."""
    power: Variances
    """S."""
    speed: Scalar
    """d, which is 1 − a² for a correlation a between blocks."""
    noise: NoiseFit
    inverse: Inverse | None
    """From x to the virtual channel, if x is not that itself."""

    @classmethod
    def start(
        cls, powers: Variances, speed: Any, noise: NoiseFit, inverse: Inverse | None
    ) -> "Belief":
        zeros, powers = jnp.zeros(powers.shape, complex), jnp.maximum(powers, SMALLEST)
        noise = NoiseFit(*(jnp.asarray(value, float) for value in noise))
        return cls(zeros, powers, zeros, powers, jnp.asarray(speed, float), noise, inverse)

    @property
    def lost(self) -> Array:
        return power(self.trend) > TREND_LIMIT

    def predicted(self) -> "Belief":
        """One block later."""
        lost = self.speed / (1 + jnp.sqrt(1 - self.speed))
        variance = self.variance + self.speed * (self.power - self.variance)
        return self._replace(mean=self.mean - scaled(lost, self.mean), variance=variance)

    def corrected(self, change: "Correction") -> "Belief":
        """After a block. A coefficient that is lost gets the variance that its error implies."""
        step, gain, doubt = change
        turn = scaled(inverse_magnitude(step), step) - self.trend
        new = self._replace(mean=self.mean + step, trend=self.trend + scaled(TREND_RATE, turn))
        implied = power(scaled(1 / jnp.maximum(gain, SMALLEST), step))
        least = jnp.maximum(jnp.where(new.lost, implied, 0), SMALLEST)
        variance = jnp.maximum(self.variance * (jnp.maximum(1 - gain, 1e-6) + doubt), least)
        return new._replace(variance=variance)


class Innovation(NamedTuple):
    """Each measurement's error e, and what the filter makes of it."""

    error: Values
    impulse: Variances
    """The chance that it holds an impulse."""
    quiet: Variances
    loud: Variances
    """The inverse of its variance without an impulse, and with one."""

    @classmethod
    def of(cls, error: Values, spread: Variances, noise: NoiseFit) -> "Innovation":
        """`spread` is the part of the error's variance that comes from P."""
        size, quiet = power(error), 1 / (spread + noise.background)
        loud = 1 / jnp.maximum(spread + noise.impulse, size / TAIL)
        odds = noise.probability / (1 - noise.probability) * loud / quiet
        against = jnp.exp(-jnp.minimum(size * (quiet - loud), LARGEST_EXPONENT))
        return cls(error, odds / (odds + against), quiet, loud)

    @property
    def precision(self) -> Variances:
        return (1 - self.impulse) * self.quiet + self.impulse * self.loud


class Correction(NamedTuple):
    """What a block changes: x by `step`, and P by the factor 1 − `gain` + `doubt`."""

    step: Values
    gain: Variances
    doubt: Variances | float
    """For not knowing which samples were impulses."""


def compare(prior: Belief, block: Block) -> tuple[Innovation, Correction]:
    if prior.inverse is None and not block.sensing.is_identity:
        return _through_beams(prior, block)
    found = Innovation.of(block.measurements - prior.mean, prior.variance, prior.noise)
    gain, gap = prior.variance * found.precision, found.quiet - found.loud
    unsure = found.impulse * (1 - found.impulse)
    doubt = (
        unsure * jnp.minimum(power(found.error) * gap, LARGEST_EXPONENT) * (prior.variance * gap)
    )
    return found, Correction(scaled(gain, found.error), gain, doubt)


def _through_beams(prior: Belief, block: Block) -> tuple[Innovation, Correction]:
    """A step for each coefficient as if the others stayed, and then the best length for all."""
    sensing, noise = block.sensing, prior.noise
    left, right = map(power, sensing.factors())
    error = block.measurements - sensing.measure_virtual(prior.mean)
    found = Innovation.of(error, product(left, prior.variance, right), noise)
    information = prior.variance * product(left.T, found.precision, right.T)
    matched = sensing.backproject_virtual(scaled(found.precision, error))
    step = scaled(prior.variance / (1 + information), matched)
    moved = sensing.measure_virtual(step)
    weights = 1 - found.impulse + found.impulse * (noise.background * found.loud)
    slope = total(weights * (moved.conj() * error).real)
    cost = total(weights * power(moved)) + total(power(step) / prior.variance) * noise.background
    length = jnp.clip(slope / jnp.maximum(cost, SMALLEST), 0, 2)
    gain = jnp.minimum(length, 1) * information / (1 + information)
    return found, Correction(scaled(length, step), gain, 0.0)


def inverse_for(pilots: Pilots) -> Inverse | None:
    return None if pilots.redrawn else Inverse.to_virtual(pilots.sensing)


class Kalman(AdaptiveEstimator):
    """A filter whose state is a tuple that starts with a `Belief`."""

    wideband: ClassVar[bool] = True

    def estimate(self, state: Any, link: Link) -> Matrix:
        return self._from_virtual(state, link)

    def virtual_estimate(self, state: Any, link: Link) -> Matrix:
        belief, mean = state[0], self._mean(state)
        if belief.inverse is None:
            return mean
        # Weak modes are damped as by a Wiener filter, for the half of P that is noise and not lag.
        # A mode of mean gain is not: x has had that already.
        share = total(belief.variance) / total(belief.power) / 2
        gain = (belief.inverse.gains**2).sum() / (mean.shape[-2] * mean.shape[-1])
        return scaled(1 + share, belief.inverse.solve(mean, share * gain))

    def _mean(self, state: Any) -> Values:
        return state[0].mean

    def keeps_time_samples(self, link: Link) -> bool:
        return True

    def _last_step(self, scenario: Scenario, iterations: int) -> float:
        return 1 / iterations


@final
class OracleKalman(Kalman):
    """The filter of `auto_kalman`, told the speed, each coefficient's power and the noise."""

    uses_oracle: ClassVar[bool] = True
    refuses_some_pilots: ClassVar[bool] = True

    def init(self, sensing: Sensing, key: PRNGKeyArray) -> Any:
        raise SettingError("type", "oracle_kalman must be told the channel's paths and the noise")

    def init_from(self, pilots: Pilots, key: PRNGKeyArray) -> tuple[Belief]:
        link, told, inverse = pilots.link, pilots.oracle, inverse_for(pilots)
        if told is None or told.paths is None or told.speed is None:
            need = "true paths, still or fading as in gauss_markov"
            raise SettingError("type", f"oracle_kalman needs {need}, which this channel lacks")
        if told.impulses is None or told.background_variance is None:
            raise SettingError("type", "oracle_kalman needs noise of one Gaussian or of two")

        def add(total: Variances, ends: tuple[Array, Array]) -> tuple[Variances, None]:
            path = ends[0] * hermitian(ends[1])
            seen = to_virtual(link, path) if inverse is None else pilots.sensing.measure(path)
            return total + power(link.to_time(seen)), None

        rx, tx = (jnp.moveaxis(end, -1, 0)[..., None] for end in told.paths.responses(link))
        empty = jnp.zeros(link.channel_shape if inverse is None else pilots.shape)
        powers = lax.scan(add, empty, (rx, tx))[0] * (link.rx.size * link.tx.size / len(rx))
        variance, (chance, ratio) = jnp.maximum(told.background_variance, 1e-14), told.impulses
        noise = NoiseFit(variance, variance * ratio, jnp.minimum(chance, 1 - 1e-6))
        return (Belief.start(powers, told.speed, noise, inverse),)

    def step(self, state: tuple[Belief], block: Block, key: PRNGKeyArray) -> tuple[Belief]:
        prior = state[0].predicted()
        return (prior.corrected(compare(prior, block)[1]),)
