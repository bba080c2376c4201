"""One explanation of the pilots: some paths, and noise for the rest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from mmw_jax.arrays import Paths
from mmw_jax.estimators.lockstep import choose
from mmw_jax.estimators.noise_fit import NoiseFit, Powers, pool
from mmw_jax.estimators.nomp.newton import PathModel
from mmw_jax.estimators.pooling import Pooled, Precisions, Samples
from mmw_jax.fastmath import power

MAX_STEPS = 20
CONVERGED = 0.05
"""The change in log-likelihood at which refinement stops."""


class Hypothesis(NamedTuple):
    paths: Paths
    prices: Float[Array, " paths"]
    """The log-likelihood that each path has to earn, and 0 for an empty slot."""
    residuals: Samples
    leverage: Float[Array, ""]
    """The share of the measurements' degrees of freedom that the paths take."""
    noise: NoiseFit

    @classmethod
    def of(cls, model: PathModel, paths: Paths, prices: Float[Array, " paths"]) -> "Hypothesis":
        """The paths that have a price, with the noise fitted afresh."""
        paths = Paths(jnp.where(prices > 0, paths.gains, 0), paths.rx_cosines, paths.tx_cosines)
        residuals = model.residuals(paths)
        unknowns = model.unknowns * (prices > 0).astype(float).sum()
        leverage = jnp.minimum(unknowns / (2 * residuals.size), 0.9)
        return cls(paths, prices, residuals, leverage, NoiseFit.mixture(power(residuals), leverage))

    @property
    def active(self) -> Bool[Array, " paths"]:
        return self.prices > 0

    def pooled(self, robust: Bool[Array, ""] | bool = True) -> tuple[Pooled, Precisions]:
        """Each distinct measurement's residual, and its precision in units of the background."""
        weights = self.noise.precisions(power(self.residuals)) * self.noise.background
        return pool(self.residuals, jnp.where(robust, weights, 1))

    def gain(self, other: "Hypothesis") -> Float[Array, ""]:
        """By how much this log-likelihood exceeds the other's."""
        return (self._log_density() - other._log_density()).sum()

    def beats(self, other: "Hypothesis") -> Bool[Array, ""]:
        """Whether the gain pays for the paths. It is discounted as the freedom left to check it
        shrinks, as in an F-test."""
        freedom = 1 - jnp.maximum(self.leverage, other.leverage)
        return freedom * self.gain(other) > self.prices.sum() - other.prices.sum()

    def refined(self, model: PathModel) -> "Hypothesis":
        """Alternates steps on the paths and on the noise until the likelihood stops rising."""

        def step(state: tuple[Hypothesis, Array, Array]) -> tuple[Hypothesis, Array, Array]:
            current, damping, steps_left = state
            residual, precisions = current.pooled()
            tangent = model.linearize(current.paths, current.active, precisions)
            paths = model.move(current.paths, tangent.solve(residual, damping))
            moved = current._replace(paths=paths, residuals=model.residuals(paths))
            gain = moved.gain(current)
            damping = jnp.where(gain > 0, jnp.maximum(damping / 8, 1e-6), damping * 16)
            done = (jnp.abs(gain) < CONVERGED) | (damping > 100)
            current = choose(gain > 0, moved, current)
            noise = current.noise.refit(power(current.residuals), current.leverage, steps=2)
            return current._replace(noise=noise), damping, jnp.where(done, 0, steps_left - 1)

        start = self, jnp.asarray(1e-3, float), jnp.int32(MAX_STEPS)
        return lax.while_loop(lambda state: state[2] > 0, step, start)[0]

    def with_path(self, path: Paths, price: Float[Array, ""]) -> tuple[Paths, Array]:
        """The paths and prices with one more in the first empty slot."""
        return jax.tree.map(
            lambda old, new: old.at[self.vacancy].set(new), (self.paths, self.prices), (path, price)
        )

    @property
    def vacancy(self) -> Array:
        return lax.argmin(self.prices, 0, jnp.int32)

    def _log_density(self) -> Powers:
        return self.noise.log_density(power(self.residuals))
