"""Two-Gaussian noise (Eq. 12): what it makes of a sample, and its fit by EM, at once or online."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.fastmath import choose, power, scaled, total
from mmw_jax.inference.likelihood import Errors, Posterior, Powers, QuantisedErrors

Scalar = Float[Array, ""]
Residuals = Errors | QuantisedErrors

SMALLEST = 1e-30
"""The least variance, whose inverse still leaves room in float32."""
LARGEST_EXPONENT = 60.0
TAIL = 6.0
"""An impulse's variance counts as at least its own power over this, so that none moves x far."""


class Innovation(NamedTuple):
    """Each sample's error e from a prediction, and what the noise's law makes of it."""

    error: Complex[Array, "*samples"]
    chance: Powers
    """That it holds an impulse."""
    background: Powers
    impulse: Powers
    """The inverse of its variance without an impulse, and with one."""

    @property
    def precision(self) -> Powers:
        return (1 - self.chance) * self.background + self.chance * self.impulse


class NoiseFit(NamedTuple):
    """(1 − p)·CN(0, `background`) + p·CN(0, `impulse`), for measurements of size 1 or less."""

    background: Scalar
    impulse: Scalar
    probability: Scalar

    @classmethod
    def gaussian(cls, errors: Residuals, leverage: Scalar | float) -> "NoiseFit":
        """The Gaussian that has the errors' power.

        `leverage` is the share of the background's power that the signal's fit has absorbed.
        """
        variance = jnp.maximum(errors.powers.mean() / (1 - leverage), _rounding(errors.powers))
        return cls(variance, variance, jnp.zeros_like(variance))

    @classmethod
    def mixture(cls, errors: Residuals, leverage: Scalar) -> "NoiseFit":
        """The mixture that fits them, starting from a scale that outliers hardly move."""
        powers = errors.powers
        typical = jnp.exp(jnp.log(powers + _rounding(powers)).mean() + jnp.euler_gamma)
        start = cls(typical, 10 * jnp.maximum(typical, powers.mean()), jnp.full_like(typical, 0.1))
        return start.refit(errors, leverage, steps=8)

    @functools.partial(jax.jit, static_argnames="steps")
    def refit(self, errors: Residuals, leverage: Scalar, steps: int) -> "NoiseFit":
        """The mixture after more steps of EM. Impulses stay the rarer and the stronger part."""
        return lax.fori_loop(0, steps, lambda _, fit: fit._step(errors, leverage), self)

    def simplest(self, errors: Residuals, leverage: Scalar) -> "NoiseFit":
        """This mixture, settled, if BIC prefers it, or else a Gaussian."""
        mixture, gaussian = self.refit(errors, leverage, steps=32), self.gaussian(errors, leverage)
        evidence = (mixture.log_density(errors) - gaussian.log_density(errors)).sum()
        return choose(evidence > math.log(errors.powers.size), mixture, gaussian)

    @jax.jit
    def _step(self, errors: Residuals, leverage: Scalar) -> "NoiseFit":
        """Each variance is a power over a share, as in MacKay's update.

        For exact samples that is EM. For quantised ones it has EM's fixed points, and is faster.
        """
        absorbed = leverage * self.background
        given_background, given_impulse, chances = self._posteriors(errors, absorbed)
        least = 1e-3 / chances.size

        def variance(one: Posterior, chance: Powers, most: float) -> Scalar:
            shares = jnp.clip((chance * one.share).mean(), least, most)
            return (chance * (one.power + absorbed)).mean() / shares

        background = jnp.maximum(variance(given_background, 1 - chances, 1), _rounding(chances))
        impulse = jnp.maximum(variance(given_impulse, chances, 0.5), background)
        return NoiseFit(background, impulse, jnp.clip(chances.mean(), least, 0.5))

    @functools.partial(jax.jit, static_argnames="evenly")
    def linearised(
        self, errors: Residuals, evenly: bool = False
    ) -> tuple[Complex[Array, "*samples"], Powers]:
        """The residuals and the weights of least squares with this likelihood's slope.

        For exact samples those are the errors, and their expected inverse variances. `evenly`
        gives all cells of an ADC one weight, so that the residuals have a mean of zero.
        """
        given_background, given_impulse, chances = self._posteriors(errors)
        first, second = (1 - chances) / self.background, chances / self.impulse
        shares = [
            jnp.mean(one.share) if evenly else one.share
            for one in (given_background, given_impulse)
        ]
        precisions = first * shares[0] + second * shares[1]
        pulls = (
            scaled(first / precisions, given_background.mean),
            scaled(second / precisions, given_impulse.mean),
        )
        return pulls[0] + pulls[1], precisions

    @jax.jit
    def log_density(self, errors: Residuals) -> Powers:
        """Each sample's log-likelihood, up to a constant."""
        background, impulse = errors.given(self.background, self.impulse)
        # Taken apart at p = 0, where the logarithm has no derivative.
        rare = jnp.where(self.probability > 0, jnp.log(self.probability), -jnp.inf)
        one = background.log_likelihood + jnp.log(1 - self.probability)
        other = impulse.log_likelihood + rare
        # `logaddexp`, without the `log1p` that XLA does not vectorise.
        return jnp.maximum(one, other) + jnp.log(1 + jnp.exp(-jnp.abs(one - other)))

    def innovation(self, error: Complex[Array, "*samples"], spread: Powers) -> Innovation:
        """What an error tells, where the clean sample is known only to a variance `spread`."""
        size, background = power(error), 1 / (spread + self.background)
        impulse = 1 / jnp.maximum(spread + self.impulse, size / TAIL)
        chance = impulse_chance(self._odds * impulse / background, size * (background - impulse))
        return Innovation(error, chance, background, impulse)

    def tracked(self, found: Innovation, rate: Scalar) -> "NoiseFit":
        """The mixture after a step of online EM, which forgets at this `rate`."""
        size, seen = power(found.error), total(found.chance) / found.chance.size
        probability = self.probability + rate * (seen - self.probability)

        def moved(variance: Scalar, chance: Powers, inverse: Powers, share: Scalar) -> Scalar:
            excess = jnp.minimum(size * inverse, LARGEST_EXPONENT) - 1
            slope = total(chance * (variance * inverse) * excess) / size.size
            return variance * (1 + rate * slope / share)

        background = moved(self.background, 1 - found.chance, found.background, 1 - probability)
        # If most samples pass for impulses, it is the background that has risen.
        background = jnp.maximum(
            background * (1 + 20 * rate * jnp.maximum(seen - 0.5, 0)), SMALLEST
        )
        impulse = jnp.maximum(
            moved(self.impulse, found.chance, found.impulse, probability), 4 * background
        )
        return NoiseFit(background, impulse, jnp.clip(probability, 1e-4, 0.4))

    @property
    def _odds(self) -> Scalar:
        return self.probability / (1 - self.probability)

    def _posteriors(
        self, errors: Residuals, absorbed: Scalar | float = 0.0
    ) -> tuple[Posterior, Posterior, Powers]:
        """Those of the background and of an impulse, and the latter's chance."""
        background, impulse = errors.given(self.background, self.impulse)
        evidence = impulse.log_likelihood - background.log_likelihood
        evidence += absorbed * (1 / self.background - 1 / self.impulse)
        return background, impulse, impulse_chance(self._odds, evidence)


def impulse_chance(odds: Array, evidence: Powers) -> Powers:
    """The posterior chance of an impulse, from its prior odds and its log-likelihood ratio."""
    return odds / (odds + jnp.exp(-jnp.clip(evidence, -LARGEST_EXPONENT, LARGEST_EXPONENT)))


def _rounding(powers: Powers) -> float:
    """The least variance that can be told from rounding."""
    return float(8 * jnp.finfo(powers.dtype).eps) ** 2
