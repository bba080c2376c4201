"""Two-Gaussian noise (Eq. 12), fitted to residuals by expectation–maximisation."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mmw_jax.estimators.pooling import Pooled, Precisions, Samples
from mmw_jax.fastmath import choose, scaled

Powers = Float[Array, "*samples"]
Scalar = Float[Array, ""]


class NoiseFit(NamedTuple):
    """(1 − p)·CN(0, `background`) + p·CN(0, `impulse`), for measurements of size 1 or less."""

    background: Scalar
    impulse: Scalar
    probability: Scalar

    @classmethod
    def gaussian(cls, powers: Powers, leverage: Scalar) -> "NoiseFit":
        """The Gaussian that fits residuals with these squared magnitudes.

        `leverage` is the share of the background's power that the signal's fit has absorbed.
        """
        variance = jnp.maximum(powers.mean() / (1 - leverage), _rounding(powers))
        return cls(variance, variance, jnp.zeros_like(variance))

    @classmethod
    def mixture(cls, powers: Powers, leverage: Scalar) -> "NoiseFit":
        """The mixture that fits them, starting from a scale that outliers hardly move."""
        typical = jnp.exp(jnp.log(powers + _rounding(powers)).mean() + jnp.euler_gamma)
        start = cls(typical, 10 * jnp.maximum(typical, powers.mean()), jnp.full_like(typical, 0.1))
        return start.refit(powers, leverage, steps=8)

    @functools.partial(jax.jit, static_argnames="steps")
    def refit(self, powers: Powers, leverage: Scalar, steps: int) -> "NoiseFit":
        """The mixture after more steps of EM. Impulses stay the rarer and the stronger part."""
        return lax.fori_loop(0, steps, lambda _, fit: fit._step(powers, leverage), self)

    def simplest(self, powers: Powers, leverage: Scalar) -> "NoiseFit":
        """This mixture, settled, if BIC prefers it, or else a Gaussian."""
        mixture, gaussian = self.refit(powers, leverage, steps=32), self.gaussian(powers, leverage)
        evidence = (mixture.log_density(powers) - gaussian.log_density(powers)).sum()
        return choose(evidence > math.log(powers.size), mixture, gaussian)

    @jax.jit
    def _step(self, powers: Powers, leverage: Scalar) -> "NoiseFit":
        powers = powers + leverage * self.background
        flags = self._impulse_chance(powers)
        share = jnp.clip(flags.mean(), 1e-3 / powers.size, 0.5)
        background = ((1 - flags) * powers).mean() / jnp.maximum(1 - flags.mean(), 1e-6)
        background = jnp.maximum(background, _rounding(powers))
        return NoiseFit(background, jnp.maximum((flags * powers).mean() / share, background), share)

    @jax.jit
    def precisions(self, powers: Powers) -> Powers:
        """Each sample's expected inverse variance: its weight in least squares."""
        flags = self._impulse_chance(powers)
        return (1 - flags) / self.background + flags / self.impulse

    @jax.jit
    def log_density(self, powers: Powers) -> Powers:
        """Each sample's log-likelihood, up to a constant."""
        quiet, loud = self._log_parts(powers)
        # `logaddexp`, without the `log1p` that XLA does not vectorise.
        return jnp.maximum(quiet, loud) + jnp.log(1 + jnp.exp(-jnp.abs(quiet - loud)))

    def _impulse_chance(self, powers: Powers) -> Powers:
        quiet, loud = self._log_parts(powers)
        return jax.nn.sigmoid(loud - quiet)

    def _log_parts(self, powers: Powers) -> tuple[Powers, Powers]:
        quiet = jnp.log((1 - self.probability) / self.background) - powers / self.background
        # Taken apart at p = 0, where the logarithm has no derivative.
        loud = jnp.where(self.probability > 0, jnp.log(self.probability / self.impulse), -jnp.inf)
        return quiet, loud - powers / self.impulse


def pool(samples: Samples, precisions: Powers) -> tuple[Pooled, Precisions]:
    """The weighted mean of the repeats of each measurement, and that mean's precision."""
    total = precisions.sum(axis=1)
    return scaled(precisions / total[:, None], samples).sum(axis=1), total


def _rounding(powers: Powers) -> float:
    """The least variance that can be told from rounding."""
    return float(8 * jnp.finfo(powers.dtype).eps) ** 2
