"""Two-Gaussian noise (Eq. 12), fitted to residuals by expectation–maximisation."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.estimators.likelihood import Errors, Posterior, Powers, QuantisedErrors
from mmw_jax.estimators.pooling import Pooled, Precisions, Samples
from mmw_jax.fastmath import choose, scaled

Scalar = Float[Array, ""]
Residuals = Errors | QuantisedErrors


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
        quiet, loud, flags = self._posteriors(errors, absorbed)
        least = 1e-3 / flags.size

        def variance(one: Posterior, chance: Powers, most: float) -> Scalar:
            shares = jnp.clip((chance * one.share).mean(), least, most)
            return (chance * (one.power + absorbed)).mean() / shares

        background = jnp.maximum(variance(quiet, 1 - flags, 1), _rounding(flags))
        impulse = jnp.maximum(variance(loud, flags, 0.5), background)
        return NoiseFit(background, impulse, jnp.clip(flags.mean(), least, 0.5))

    @functools.partial(jax.jit, static_argnames="evenly")
    def linearised(
        self, errors: Residuals, evenly: bool = False
    ) -> tuple[Complex[Array, "*samples"], Powers]:
        """The residuals and the weights of least squares with this likelihood's slope.

        For exact samples those are the errors, and their expected inverse variances. `evenly`
        gives all cells of an ADC one weight, so that the residuals have a mean of zero.
        """
        quiet, loud, flags = self._posteriors(errors)
        first, second = (1 - flags) / self.background, flags / self.impulse
        shares = [jnp.mean(one.share) if evenly else one.share for one in (quiet, loud)]
        precisions = first * shares[0] + second * shares[1]
        pulls = scaled(first / precisions, quiet.mean), scaled(second / precisions, loud.mean)
        return pulls[0] + pulls[1], precisions

    @jax.jit
    def log_density(self, errors: Residuals) -> Powers:
        """Each sample's log-likelihood, up to a constant."""
        quiet, loud = (one.log_likelihood for one in self._posteriors(errors)[:2])
        # `logaddexp`, without the `log1p` that XLA does not vectorise.
        return jnp.maximum(quiet, loud) + jnp.log(1 + jnp.exp(-jnp.abs(quiet - loud)))

    def _posteriors(
        self, errors: Residuals, absorbed: Scalar | float = 0.0
    ) -> tuple[Posterior, Posterior, Powers]:
        """Those of the background and of an impulse, priors included, and the latter's chance."""
        variances = self.background, self.impulse
        # Taken apart at p = 0, where the logarithm has no derivative.
        rare = jnp.where(self.probability > 0, jnp.log(self.probability), -jnp.inf)
        priors = jnp.log(1 - self.probability), rare
        quiet, loud = (
            one._replace(log_likelihood=one.log_likelihood + (prior - absorbed / variance))
            for one, prior, variance in zip(
                errors.given(*variances), priors, variances, strict=True
            )
        )
        return quiet, loud, jax.nn.sigmoid(loud.log_likelihood - quiet.log_likelihood)


def pool(samples: Samples, precisions: Powers) -> tuple[Pooled, Precisions]:
    """The weighted mean of the repeats of each measurement, and that mean's precision."""
    total = precisions.sum(axis=1)
    return scaled(precisions / total[:, None], samples).sum(axis=1), total


def _rounding(powers: Powers) -> float:
    """The least variance that can be told from rounding."""
    return float(8 * jnp.finfo(powers.dtype).eps) ** 2
