"""The search for the paths: add them one by one, and start over where they share one beam.

Paths that share a direction at one end are told apart only by the other end's few beams. There
the best single atom is often not a path at all, and plain pursuit goes on to fit those few numbers
with more false paths: the residual falls to the noise while H is wrong where no beam looks. Two
steps prevent this: a path may split in two, and a cluster is searched again from another atom.
"""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.estimators.grid import Grid
from mmw_jax.estimators.noise_fit import NoiseFit, Powers, pool
from mmw_jax.estimators.path_model import Cosines, PathModel
from mmw_jax.estimators.pooling import Pooled, Precisions, Samples
from mmw_jax.fastmath import choose, power, product

MAX_STEPS = 20
CONVERGED = 0.05
"""The change in log-likelihood at which refinement stops."""

SPLIT_PENALTY = 0.6
"""The penalty of a path beside another, over that of a lone one: noise has fewer such places."""
NEAR = 0.15
"""The overlap above which two paths are neighbours."""
WEAK = 5.0
"""A path is weak if its measured energy, over the noise variance, is under so many thresholds."""
CLUSTER = 0.4
"""Paths in one direction are a cluster if their unknowns take this share of an end's beams."""
DENSE_CLUSTER = 0.6
"""From this share on, a cluster gets `DENSE_RESTARTS` times the restarts."""
DENSE_RESTARTS = 4


class Hypothesis(NamedTuple):
    paths: Paths
    penalties: Float[Array, " paths"]
    """The log-likelihood that each path has to gain, and 0 for an empty slot."""
    residuals: Samples
    leverage: Float[Array, ""]
    """The share of the measurements' degrees of freedom that the paths take."""
    noise: NoiseFit

    @classmethod
    def of(cls, model: PathModel, paths: Paths, penalties: Float[Array, " paths"]) -> "Hypothesis":
        """The paths that have a penalty, with the noise fitted afresh."""
        paths = Paths(jnp.where(penalties > 0, paths.gains, 0), paths.rx_cosines, paths.tx_cosines)
        residuals = model.residuals(paths)
        unknowns = model.unknowns * (penalties > 0).astype(float).sum()
        leverage = jnp.minimum(unknowns / (2 * residuals.size), 0.9)
        return cls(
            paths, penalties, residuals, leverage, NoiseFit.mixture(power(residuals), leverage)
        )

    @property
    def active(self) -> Bool[Array, " paths"]:
        return self.penalties > 0

    def pooled(self, robust: Bool[Array, ""] | bool = True) -> tuple[Pooled, Precisions]:
        """Each distinct measurement's residual, and its precision in units of the background."""
        weights = self.noise.precisions(power(self.residuals)) * self.noise.background
        return pool(self.residuals, jnp.where(robust, weights, 1))

    def gain(self, other: "Hypothesis") -> Float[Array, ""]:
        """By how much this log-likelihood exceeds the other's."""
        return (self._log_density() - other._log_density()).sum()

    def beats(self, other: "Hypothesis") -> Bool[Array, ""]:
        """Whether the gain exceeds the paths' penalties. As in an F-test, it is discounted as the
        degrees of freedom left to check it shrink."""
        freedom = 1 - jnp.maximum(self.leverage, other.leverage)
        return freedom * self.gain(other) > self.penalties.sum() - other.penalties.sum()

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

    def with_path(self, path: Paths, penalty: Float[Array, ""]) -> tuple[Paths, Array]:
        """The paths and penalties with one more in the first empty slot."""
        return jax.tree.map(
            lambda old, new: old.at[self.free_slot].set(new),
            (self.paths, self.penalties),
            (path, penalty),
        )

    @property
    def free_slot(self) -> Array:
        return lax.argmin(self.penalties, 0, jnp.int32)

    def _log_density(self) -> Powers:
        return self.noise.log_density(power(self.residuals))


def detection_threshold(link: Link, false_alarm: float) -> Float[Array, ""]:
    """The log-likelihood t that a path gains from noise alone with the chance `false_alarm`.

    By Rice's formula, each axis of n elements multiplies that chance, e⁻ᵗ, by √(πt(n² − 1)/3).
    """
    sizes = [*link.rx.axes.values(), *link.tx.axes.values()]
    base = sum(math.log(math.pi * (n * n - 1) / 3) for n in sizes) / 2 - jnp.log(false_alarm)
    level = jnp.maximum(base, 1)
    for _ in range(3):
        level = jnp.maximum(base + len(sizes) / 2 * jnp.log(level), 1)
    return level


class Search(NamedTuple):
    model: PathModel
    grid: Grid
    threshold: Float[Array, ""]

    def run(self, capacity: int, restarts: int) -> Hypothesis:
        """The best hypothesis of at most `capacity` paths that it finds."""

        def worthwhile(state: tuple[Hypothesis, Array]) -> Array:
            best, turn = state
            most = restarts * jnp.where(
                self._cluster(best).sum() >= DENSE_CLUSTER, DENSE_RESTARTS, 1
            )
            return (turn == 0) | ((turn <= most) & self._uncertain(best).any())

        def restart(state: tuple[Hypothesis, Array]) -> tuple[Hypothesis, Array]:
            best, turn = state
            penalties = jnp.where(self._uncertain(best), 0, best.penalties)
            found = self._pursue(Hypothesis.of(self.model, best.paths, penalties), skip=turn)
            return choose(found.beats(best), found, best), turn + 1

        cosines = jnp.zeros((capacity, 2), float)
        paths = Paths(jnp.zeros(capacity, complex), cosines, cosines)
        empty = Hypothesis.of(self.model, paths, jnp.zeros(capacity, float))
        return lax.while_loop(worthwhile, restart, (empty, jnp.int32(0)))[0]

    def _pursue(self, start: Hypothesis, skip: Int[Array, ""]) -> Hypothesis:
        """Adds paths until two have been refused.

        Until the first is, it looks for them without weights: through narrow beams a strong path
        is a few large samples, which the weights would take for impulses.
        """

        def unfinished(state: tuple[Hypothesis, Array, Array]) -> Array:
            current, refusals, attempts = state
            return (refusals < 2) & (attempts < 2 * len(current.penalties)) & ~current.active.all()

        def attempt(state: tuple[Hypothesis, Array, Array]) -> tuple[Hypothesis, Array, Array]:
            current, refusals, attempts = state
            path = self._propose(current, refusals > 0, jnp.where(attempts == 1, skip, 0))
            penalty = jnp.where(attempts > 0, self.threshold, 0)
            trial = Hypothesis.of(self.model, *current.with_path(path, penalty))
            trial = self._penalized(trial.refined(self.model), current.free_slot)
            accept = trial.beats(current) | (attempts == 0)
            return choose(accept, trial, current), refusals + ~accept, attempts + 1

        # Attempt 0 adds no path: it lets those that were kept settle without the others.
        first = jnp.where(start.active.any(), 0, 1).astype(jnp.int32)
        return lax.while_loop(unfinished, attempt, (start, jnp.int32(0), first))[0]

    def _propose(self, current: Hypothesis, robust: Bool[Array, ""], skip: Array) -> Paths:
        """The best of the grid's peak and the paths' neighbours.

        Refinement leaves the residual orthogonal to each path and its slopes, so correlation
        alone never points at a neighbour. They are compared by what a joint fit would gain.
        """
        residual, precisions = current.pooled(robust)
        peak = self._peak(precisions * residual, precisions, skip)
        rx, tx, parents = _neighbours(self.model.link, current.paths)
        rx, tx = jnp.concatenate([peak.rx_cosines, rx]), jnp.concatenate([peak.tx_cosines, tx])
        tangent = self.model.linearize(current.paths, current.active, precisions)
        variance = jnp.where(robust, current.noise.background, power(current.residuals).mean())
        reduction = tangent.reduction(self.model.columns(rx, tx), residual)
        penalties = jnp.append(1.0, jnp.where(current.active[parents], SPLIT_PENALTY, jnp.inf))
        best = lax.argmax(reduction - variance * self.threshold * penalties, 0, jnp.int32)
        return Paths(jnp.where(best == 0, peak.gains[0], 0), rx[best], tx[best])

    def _peak(self, weighted: Array, precisions: Array, skip: Array) -> Paths:
        """The atom that best matches the residual, once the `skip` highest lobes are set aside."""
        grid, link = self.grid, self.model.link
        match, energies = grid.correlate(weighted), grid.energies(precisions)

        def top(scores: Array) -> Paths:
            index = lax.argmax(scores, 0, jnp.int32)[None]
            return grid.paths(index, match[index] / energies[index])

        def set_aside(_: Array, scores: Array) -> Array:
            peak = top(scores)
            rx = _overlap(link.rx, grid.rx_cosines, peak.rx_cosines)
            tx = _overlap(link.tx, peak.tx_cosines, grid.tx_cosines)
            return jnp.where((rx * tx).ravel() > NEAR, 0, scores)

        return top(lax.fori_loop(jnp.int32(0), skip, set_aside, power(match) / energies))

    def _penalized(self, trial: Hypothesis, new: Int[Array, ""]) -> Hypothesis:
        """Sets the penalty of the new path by where it ended up."""
        rx, tx = self._overlaps(trial)
        near = ((rx * tx)[new] > NEAR).sum(dtype=jnp.int32) > 1
        return trial._replace(
            penalties=trial.penalties.at[new].mul(jnp.where(near, SPLIT_PENALTY, 1.0))
        )

    def _uncertain(self, current: Hypothesis) -> Bool[Array, " paths"]:
        """The paths to search for again: a cluster, or else the weakest if it is weak."""
        paths, cluster = current.paths, self._cluster(current)
        columns = self.model.columns(paths.rx_cosines, paths.tx_cosines)
        seen = product(current.pooled()[1].ravel(), power(columns.dense()))
        strengths = power(paths.gains) * seen / current.noise.background
        strengths = jnp.where(current.active, strengths, jnp.inf)
        weak = (strengths == strengths.min()) & (strengths < WEAK * self.threshold)
        return jnp.where(cluster.sum() >= CLUSTER, cluster > 0, weak)

    def _cluster(self, current: Hypothesis) -> Float[Array, " paths"]:
        """In the fullest direction of one end, each path's share of the other end's beams."""
        link, (groups, _, rx_beams, tx_beams) = self.model.link, self.model.observed.samples.shape
        rx, tx = (overlap > 0.5 for overlap in self._overlaps(current))
        loads = (
            rx.astype(float) * (2 + len(link.tx.axes)) / (2 * groups * tx_beams),
            tx.astype(float) * (2 + len(link.rx.axes)) / (2 * groups * rx_beams),
        )
        load = jnp.concatenate(loads)
        return load[lax.argmax(load.sum(axis=1), 0, jnp.int32)]

    def _overlaps(self, current: Hypothesis) -> tuple[Array, Array]:
        """The overlap of each pair of paths, at the receiver and at the transmitter."""
        link, paths = self.model.link, current.paths
        both = current.active[:, None] & current.active
        return (
            both * _overlap(link.rx, paths.rx_cosines, paths.rx_cosines),
            both * _overlap(link.tx, paths.tx_cosines, paths.tx_cosines),
        )


def _overlap(geometry: Geometry, first: Cosines, second: Cosines) -> Float[Array, "first second"]:
    """|ζ₁ᴴζ₂|²."""
    return power(product(geometry.steering(first).conj().T, geometry.steering(second)))


def _neighbours(link: Link, paths: Paths) -> tuple[Cosines, Cosines, np.ndarray]:
    """The directions half a beam from each path at one end, and the path that each is from."""
    rx, tx = _ring(link.rx), _ring(link.tx)
    offsets = jnp.asarray(np.block([[rx, 0 * rx], [0 * tx, tx]]), float)
    cosines = jnp.concatenate([paths.rx_cosines, paths.tx_cosines], axis=1)
    around = (cosines[:, None] + offsets).reshape(-1, 4)
    parents = np.repeat(np.arange(len(cosines), dtype=np.int32), len(offsets))
    return around[:, :2], around[:, 2:], parents


def _ring(geometry: Geometry) -> np.ndarray:
    steps = ([0, -1 / n, 1 / n] if n > 1 else [0] for n in (geometry.azimuth, geometry.elevation))
    return np.array(list(itertools.product(*steps)), float)[1:]


def without_fitted_impulses(model: PathModel, found: Hypothesis) -> Hypothesis:
    """Drops each path that passes its penalty only by what any impulse gains from being fitted.

    Through beams as narrow as `dft`, a path on the grid is one large sample, and so is an impulse.
    Fitting that sample exactly gains log-likelihood that the search's threshold does not allow for.
    """
    noise = found.noise.simplest(power(found.residuals), found.leverage)
    # Infinite for Gaussian noise, in which no sample is taken for an impulse.
    impulse_gain = jnp.log((1 / noise.probability - 1) * noise.impulse / noise.background)
    fitted = noise.log_density(power(found.residuals))

    def is_impulse(path: tuple[Array, Array, Array, Array]) -> Bool[Array, ""]:
        gain, rx_cosines, tx_cosines, penalty = path
        signal = model.columns(rx_cosines[None], tx_cosines[None]).combine(gain[None])
        gained = fitted - noise.log_density(power(found.residuals + signal[:, None]))
        return (gained.max() > impulse_gain) & (gained.sum() - impulse_gain < penalty)

    paths = found.paths
    impulses = lax.map(
        is_impulse, (paths.gains, paths.rx_cosines, paths.tx_cosines, found.penalties)
    )
    return Hypothesis.of(model, paths, jnp.where(impulses, 0, found.penalties))
