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
from mmw_jax.estimators.virtual import VirtualEstimator
from mmw_jax.fastmath import hermitian, inverse_magnitude, power, product, scaled, total
from mmw_jax.inference.inverse import Inverse
from mmw_jax.inference.noise_fit import LARGEST_EXPONENT, SMALLEST, Innovation, NoiseFit
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Block, Matrix, to_virtual
from mmw_jax.scenario import Scenario
from mmw_jax.settings import SettingError

Values = Complex[Array, "*band rows columns"]
Variances = Float[Array, "*band rows columns"]
Scalar = Float[Array, ""]

TREND_RATE, TREND_LIMIT = 0.1, 0.65
"""A track is lost once some 16 steps in a row agree, which noise of no law brings about."""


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
    def lost_track(self) -> Array:
        return power(self.trend) > TREND_LIMIT

    def predicted(self) -> "Belief":
        """One block later."""
        decay = self.speed / (1 + jnp.sqrt(1 - self.speed))
        variance = self.variance + self.speed * (self.power - self.variance)
        return self._replace(mean=self.mean - scaled(decay, self.mean), variance=variance)

    def corrected(self, change: "Correction") -> "Belief":
        """After a block. A lost track gets the variance that its error implies."""
        step, gain, spread = change
        turn = scaled(inverse_magnitude(step), step) - self.trend
        new = self._replace(mean=self.mean + step, trend=self.trend + scaled(TREND_RATE, turn))
        implied = power(scaled(1 / jnp.maximum(gain, SMALLEST), step))
        least = jnp.maximum(jnp.where(new.lost_track, implied, 0), SMALLEST)
        variance = jnp.maximum(self.variance * (jnp.maximum(1 - gain, 1e-6) + spread), least)
        return new._replace(variance=variance)


class Correction(NamedTuple):
    """What a block changes: x by `step`, and P by the factor 1 − `gain` + `spread`."""

    step: Values
    gain: Variances
    spread: Variances | float
    """The spread of the means: the cost of not knowing which samples were impulses."""


def compare(prior: Belief, block: Block) -> tuple[Innovation, Correction]:
    if prior.inverse is None and not block.sensing.is_identity:
        return _through_beams(prior, block)
    found = prior.noise.innovation(block.measurements - prior.mean, prior.variance)
    gain, gap = prior.variance * found.precision, found.background - found.impulse
    unsure = found.chance * (1 - found.chance)
    spread = (
        unsure * jnp.minimum(power(found.error) * gap, LARGEST_EXPONENT) * (prior.variance * gap)
    )
    return found, Correction(scaled(gain, found.error), gain, spread)


def _through_beams(prior: Belief, block: Block) -> tuple[Innovation, Correction]:
    """A step for each coefficient as if the others stayed, and then the best length for all."""
    sensing, noise = block.sensing, prior.noise
    left, right = map(power, sensing.factors())
    error = block.measurements - sensing.measure_virtual(prior.mean)
    found = noise.innovation(error, product(left, prior.variance, right))
    information = prior.variance * product(left.T, found.precision, right.T)
    matched = sensing.backproject_virtual(scaled(found.precision, error))
    step = scaled(prior.variance / (1 + information), matched)
    moved = sensing.measure_virtual(step)
    weights = 1 - found.chance + found.chance * (noise.background * found.impulse)
    slope = total(weights * (moved.conj() * error).real)
    cost = total(weights * power(moved)) + total(power(step) / prior.variance) * noise.background
    length = jnp.clip(slope / jnp.maximum(cost, SMALLEST), 0, 2)
    gain = jnp.minimum(length, 1) * information / (1 + information)
    return found, Correction(scaled(length, step), gain, 0.0)


def inverse_for(pilots: Pilots) -> Inverse | None:
    return None if pilots.redrawn else Inverse.to_virtual(pilots.sensing)


class Kalman(VirtualEstimator):
    """A filter whose state is a tuple that starts with a `Belief`."""

    def virtual_estimate(self, state: Any, link: Link) -> Matrix:
        belief, mean = state[0], self._mean(state)
        if belief.inverse is None:
            return mean
        # Weak modes are damped as by a Wiener filter, for the half of P that is noise and not lag.
        # A mode of mean gain is not: x has had that already.
        share = total(belief.variance) / 2 / total(belief.power)
        # Of a distortion, x has been shrunk only for the part that averaging would leave.
        lasting = self._distortion(state) * mean.size / total(belief.power)
        left = jnp.minimum(belief.variance.mean() / belief.noise.background, 1)
        gain = (belief.inverse.gains**2).sum() / (mean.shape[-2] * mean.shape[-1])
        return scaled(
            1 + share + left * lasting, belief.inverse.solve(mean, (share + lasting) * gain)
        )

    def _distortion(self, state: Any) -> Scalar | float:
        """The power of an error in x that no number of blocks removes, if it is told of one."""
        return 0.0

    def _mean(self, state: Any) -> Values:
        return state[0].mean

    def _last_step(self, scenario: Scenario, iterations: int) -> float:
        return 1 / iterations


class _Told(NamedTuple):
    belief: Belief
    inverse_gain: Scalar
    distortion: Scalar


@final
class OracleKalman(Kalman):
    """The filter of `auto_kalman`, told the speed, each coefficient's power and the noise."""

    uses_oracle: ClassVar[bool] = True

    def init_from(self, pilots: Pilots, key: PRNGKeyArray) -> _Told:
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
        noise = NoiseFit(
            variance + told.distortion,
            variance * ratio + told.distortion,
            jnp.minimum(chance, 1 - 1e-6),
        )
        known = (jnp.asarray(x, float) for x in (1 / told.gain, told.distortion))
        return _Told(Belief.start(powers, told.speed, noise, inverse), *known)

    def step(self, state: _Told, block: Block, key: PRNGKeyArray) -> _Told:
        prior = state.belief.predicted()
        block = Block(scaled(state.inverse_gain, block.measurements), block.sensing)
        return state._replace(belief=prior.corrected(compare(prior, block)[1]))

    def _distortion(self, state: _Told) -> Scalar:
        return state.distortion
