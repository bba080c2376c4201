"""Paths and noise that could explain the pilots: how they are refined, and how two compare."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from mmw_jax.estimators.paths.model import DELAY, CentredPaths, PathModel
from mmw_jax.estimators.paths.steps import Linearisation
from mmw_jax.fastmath import choose, power
from mmw_jax.fastmath.loops import map_active
from mmw_jax.inference.noise_fit import NoiseFit, Residuals
from mmw_jax.inference.observations import Pooled, pool

MAX_STEPS = 20
CONVERGED = 0.05
"""The change in log-likelihood at which refinement stops."""
MAX_ALIAS_ROUNDS = 3


class Hypothesis(NamedTuple):
    """It holds no residuals, which take as much memory as all blocks together."""

    paths: CentredPaths
    penalties: Float[Array, " paths"]
    """The log-likelihood that each path has to gain, and 0 for an empty slot."""
    predicted: Pooled
    leverage: Float[Array, ""]
    """The share of the measurements' degrees of freedom that the paths take."""
    noise: NoiseFit

    @classmethod
    def empty(cls, model: PathModel, slots: int) -> "Hypothesis":
        samples, zero = model.observed.samples, jnp.zeros((), float)
        paths = CentredPaths(jnp.zeros(slots, complex), jnp.zeros((slots, len(model.axes)), float))
        predicted = jnp.zeros_like(samples[:, 0])
        noise = NoiseFit.mixture(model.observed.errors(predicted), zero)
        return cls(paths, jnp.zeros(slots, float), predicted, zero, noise)

    @classmethod
    def of(
        cls, model: PathModel, paths: CentredPaths, penalties: Float[Array, " paths"]
    ) -> "Hypothesis":
        """The paths that have a penalty, with the noise fitted afresh."""
        paths = paths._replace(gains=jnp.where(penalties > 0, paths.gains, 0))
        samples, predicted = model.observed.samples, model.predict(paths)
        unknowns = model.unknowns * (penalties > 0).astype(float).sum()
        leverage = jnp.minimum(unknowns / (2 * samples.size), 0.9)
        noise = NoiseFit.mixture(model.observed.errors(predicted), leverage)
        return cls(paths, penalties, predicted, leverage, noise)

    @property
    def active(self) -> Bool[Array, " paths"]:
        return self.penalties > 0

    def errors(self, model: PathModel) -> Residuals:
        return model.observed.errors(self.predicted)

    def linearised(self, model: PathModel) -> Linearisation:
        """Least squares around these paths, with precisions in units of the background's."""
        residuals, precisions = self.noise.linearised(self.errors(model))
        pooled = pool(residuals, precisions * self.noise.background)
        return Linearisation(model, self.paths, self.active, *pooled)

    def gain(self, model: PathModel, other: "Hypothesis") -> Float[Array, ""]:
        """By how much this log-likelihood exceeds the other's."""
        mine, theirs = (one.noise.log_density(one.errors(model)) for one in (self, other))
        return (mine - theirs).sum()

    def is_better_than(self, model: PathModel, other: "Hypothesis") -> Bool[Array, ""]:
        """Whether the gain exceeds the paths' penalties. As in an F-test, it is discounted as the
        degrees of freedom left to check it shrink.

        Two fits of one peak differ by less than `CONVERGED`, and rounding must not pick the winner.
        """
        freedom = 1 - jnp.maximum(self.leverage, other.leverage)
        needed = (self.penalties - other.penalties).sum() + CONVERGED
        return freedom * self.gain(model, other) > needed

    def refined(self, model: PathModel) -> "Hypothesis":
        """The nearest peak of the likelihood. With squint, the best among its aliases."""
        if not model.link.band:
            return self._climbed(model)

        def again(state: tuple[Hypothesis, Array]) -> tuple[Hypothesis, Array]:
            current, rounds_left = state[0]._climbed(model), state[1] - 1
            paths = current._best_aliases(model)
            changed = (rounds_left > 0) & (paths.positions != current.paths.positions).any()
            moved = choose(changed, current._moved(model, paths), current)
            return moved, jnp.where(changed, rounds_left, 0)

        return model.while_loop(lambda s: s[1] > 0, again, (self, jnp.int32(MAX_ALIAS_ROUNDS)))[0]

    def without_fitted_impulses(self, model: PathModel) -> "Hypothesis":
        """Drops each path that passes its penalty only by what any impulse gains from being fitted.

        Through beams as narrow as `dft`, a path on the grid is one large sample, and so is an
        impulse. Fitting that sample exactly gains log-likelihood that the search's threshold does
        not allow for.
        """
        noise = self.noise.simplest(self.errors(model), self.leverage)
        # Infinite for Gaussian noise, in which no sample is taken for an impulse.
        impulse_gain = jnp.log((1 / noise.probability - 1) * noise.impulse / noise.background)
        fitted = noise.log_density(self.errors(model))

        def is_impulse(slot: tuple[CentredPaths, Array]) -> Bool[Array, " 1"]:
            without = self._replace(predicted=self.predicted - model.predict(slot[0]))
            gained = fitted - noise.log_density(without.errors(model))
            return (gained.max() > impulse_gain) & (gained.sum() - impulse_gain < slot[1])

        impulses = map_active(is_impulse, (self.paths, self.penalties), self.active)
        return Hypothesis.of(model, self.paths, jnp.where(impulses, 0, self.penalties))

    def _climbed(self, model: PathModel) -> "Hypothesis":
        """Alternates steps on the paths and on the noise until the likelihood stops rising."""

        def step(state: tuple[Hypothesis, Array, Array]) -> tuple[Hypothesis, Array, Array]:
            current, damping, steps_left = state
            moved = current._moved(model, current.linearised(model).stepped(damping))
            gain = moved.gain(model, current)
            damping = jnp.where(gain > 0, jnp.maximum(damping / 8, 1e-6), damping * 16)
            done = (jnp.abs(gain) < CONVERGED) | (damping > 100)
            errors = (current := choose(gain > 0, moved, current)).errors(model)
            refits, tolerance = errors.refits
            noise = current.noise.refit(errors, current.leverage, steps=refits)
            done &= jnp.abs(noise.background / current.noise.background - 1) <= tolerance
            return current._replace(noise=noise), damping, jnp.where(done, 0, steps_left - 1)

        start = self, jnp.asarray(1e-3, float), jnp.int32(MAX_STEPS) * self.active.any()
        return model.while_loop(lambda state: state[2] > 0, step, start)[0]

    def _best_aliases(self, model: PathModel) -> CentredPaths:
        """The paths, with each cosine u replaced by u ∓ 2 where that is more likely.

        At the carrier the two are one direction, and only squint tells them apart. No step leads
        from one to the other. A cosine beyond ±1 is charged what it would cost to bring it back.
        """
        gains, positions = self.paths
        aliases = positions - jnp.where(positions > 0, 2, -2)
        signs = jnp.asarray((-1.0) ** (model.sizes - 1), float)
        one_axis = np.eye(len(model.axes), dtype=bool)[:, None]

        def gained(slot: tuple[CentredPaths, Array]) -> Float[Array, "1 axes"]:
            path, alias = slot
            others = self.predicted - model.predict(path)

            def gain(replaced: CentredPaths) -> Array:
                return self._replace(predicted=others + model.predict(replaced)).gain(model, self)

            each = CentredPaths(
                signs[:, None] * path.gains, jnp.where(one_axis, alias, path.positions)
            )
            return lax.map(gain, each)[None]

        energies = power(gains) * model.energies(positions, self.linearised(model).weighted)
        curvature = jnp.asarray(np.pi**2 * (model.sizes**2 - 1) / 12, float) / self.noise.background
        now, then = (jnp.maximum(jnp.abs(u) - 1, 0) ** 2 for u in (positions, aliases))
        charge = energies[:, None] * curvature * (then - now)
        better = map_active(gained, (self.paths, aliases), self.active) > charge
        better &= self.active[:, None] & ~np.isin(model.axes, DELAY)
        return CentredPaths(
            gains * jnp.where(better, signs, 1).prod(axis=1), jnp.where(better, aliases, positions)
        )

    def _moved(self, model: PathModel, paths: CentredPaths) -> "Hypothesis":
        return self._replace(paths=paths, predicted=model.predict(paths))
