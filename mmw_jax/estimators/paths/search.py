"""The search for the paths: add them one by one, and start over where they share one beam.

Paths that share a direction at one end are told apart only by the other end's few beams. There
the best single atom is often not a path at all, and plain pursuit goes on to fit those few numbers
with more false paths: the residual falls to the noise while H is wrong where no beam looks. Two
steps prevent this: a path may split in two, and a cluster is searched again from another atom.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from mmw_jax.arrays import Dictionary, Link
from mmw_jax.estimators.paths.hypothesis import Hypothesis
from mmw_jax.estimators.paths.model import (
    DELAY,
    RX,
    TX,
    CentredPaths,
    PathModel,
    Positions,
    Subcarrier,
    Weighted,
)
from mmw_jax.fastmath import choose, power
from mmw_jax.fastmath.loops import summed
from mmw_jax.inference.grid import Grid
from mmw_jax.inference.noise_fit import NoiseFit

SPLIT_PENALTY = 0.75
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


def detection_threshold(link: Link, false_alarm: float) -> Float[Array, ""]:
    """The log-likelihood t that a path gains from noise alone with the chance `false_alarm`.

    By Rice's formula, each axis of n points multiplies that chance, e⁻ᵗ, by √(πt(n² − 1)/3).
    """
    sizes = [*link.rx.axes.values(), *link.tx.axes.values(), *link.band]
    base = sum(math.log(math.pi * (n * n - 1) / 3) for n in sizes) / 2 - jnp.log(false_alarm)
    level = jnp.maximum(base, 1)
    for _ in range(3):
        level = jnp.maximum(base + len(sizes) / 2 * jnp.log(level), 1)
    return level


class _Best(NamedTuple):
    hypothesis: Hypothesis
    uncertain: Bool[Array, " paths"]
    turn: Int[Array, ""]
    last_turn: Int[Array, ""]


class Search(NamedTuple):
    model: PathModel
    dictionary: Dictionary
    threshold: Float[Array, ""]

    def run(self, capacity: int, restarts: int) -> Hypothesis:
        """The best hypothesis of at most `capacity` paths that it finds."""

        def restart(state: _Best) -> _Best:
            best = state.hypothesis
            kept = best._replace(penalties=jnp.where(state.uncertain, 0, best.penalties))
            found = self._pursue(kept, skip=state.turn)
            best = choose(found.is_better_than(self.model, best), found, best)
            cluster = self._cluster(best)
            uncertain = jnp.where(cluster.sum() >= CLUSTER, cluster > 0, self._weakest(best))
            most = restarts * jnp.where(cluster.sum() >= DENSE_CLUSTER, DENSE_RESTARTS, 1)
            return _Best(best, uncertain, state.turn + 1, jnp.int32(most) * uncertain.any())

        empty = Hypothesis.empty(self.model, capacity)
        start = _Best(empty, empty.active, jnp.int32(0), jnp.int32(0))
        return self.model.while_loop(lambda s: s.turn <= s.last_turn, restart, start).hypothesis

    def _pursue(self, start: Hypothesis, skip: Int[Array, ""]) -> Hypothesis:
        """Adds paths to those of `start` that have a penalty, until two have been refused.

        Until the first is, it looks for them without weights: through narrow beams a strong path
        is a few large samples, which the weights would take for impulses.
        """

        def unfinished(state: tuple[Hypothesis, Array, Array]) -> Array:
            current, refusals, attempts = state
            return (refusals < 2) & (attempts < 2 * len(current.penalties)) & ~current.active.all()

        def attempt(state: tuple[Hypothesis, Array, Array]) -> tuple[Hypothesis, Array, Array]:
            current, refusals, attempts = state
            new = jnp.arange(len(start.penalties)) == lax.argmin(current.penalties, 0, jnp.int32)
            # Attempt 0 adds no path: it lets those that were kept settle without the others.
            paths = lax.cond(
                attempts > 0,
                lambda: self._propose(current, new, refusals > 0, skip * (attempts == 1)),
                lambda: current.paths,
            )
            penalties = jnp.where(new & (attempts > 0), self.threshold, current.penalties)
            trial = Hypothesis.of(self.model, paths, penalties).refined(self.model)
            # The penalty of the new path depends on where it ended up.
            near = (current.active & (self._overlaps(trial).prod(axis=-1) > NEAR)).any(axis=1)
            trial = trial._replace(penalties=penalties * jnp.where(new & near, SPLIT_PENALTY, 1))
            accept = trial.is_better_than(self.model, current) | (attempts == 0)
            return choose(accept, trial, current), refusals + ~accept, attempts + 1

        return self.model.while_loop(unfinished, attempt, (start, jnp.int32(0), jnp.int32(0)))[0]

    def _propose(
        self, current: Hypothesis, new: Bool[Array, " paths"], robust: Array, skip: Array
    ) -> CentredPaths:
        """The paths with one more in the `new` slot: the grid's peak, or a path's neighbour.

        Refinement leaves the residual orthogonal to each path and its slopes, so correlation
        alone never points at a neighbour. They are compared by what a joint fit would gain.
        """
        model, paths = self.model, current.paths
        noise = choose(robust, current.noise, NoiseFit.gaussian(current.errors(model), 0.0))
        problem = current._replace(noise=noise).linearised(model)
        around = paths.positions[:, None] + jnp.asarray(model.neighbours(), float)
        candidates = jnp.where(new[:, None, None], self._peak(problem.weighted, skip), around)
        reductions, gains = problem.reductions(candidates, current.active | new)
        penalties = jnp.where(new, 1.0, jnp.where(current.active, SPLIT_PENALTY, jnp.inf))
        scores = reductions - noise.background * self.threshold * penalties[:, None]
        best = jnp.divmod(lax.argmax(scores.ravel(), 0, jnp.int32), scores.shape[1])
        return CentredPaths(
            jnp.where(new, jnp.where(new[best[0]], gains[best], 0), paths.gains),
            jnp.where(new[:, None], candidates[best], paths.positions),
        )

    def _peak(self, weighted: Weighted, skip: Array) -> Positions:
        """The atom that best matches the residual, once the `skip` highest lobes are set aside.

        Subcarriers add their scores. That ranks the directions well enough for a short list, on
        which an FFT then tries every delay.
        """
        model, link = self.model, self.model.link
        grid = Grid.build(self.dictionary, link, model.observed)

        def score(subcarrier: Subcarrier) -> Array:
            squint = jnp.asarray(link.squint, float)[subcarrier] if link.band else None
            own = Grid.build(self.dictionary, link, model.observed, squint)
            match = own.correlate(weighted.residual[subcarrier])
            return power(match) / own.energies(weighted.precisions)

        def positions(indices: Array) -> Positions:
            return model.positions(*grid.cosines(indices))

        def set_aside(_: Array, scores: Array) -> Array:
            peak = positions(grid.best(scores)[None])
            rx, tx = (
                self._along(own, model.overlaps(model.positions(cosines, cosines), peak))
                for own, cosines in ((RX, grid.rx_cosines), (TX, grid.tx_cosines))
            )
            return jnp.where((rx * tx.T).ravel() > NEAR, 0, scores)

        scores = lax.fori_loop(jnp.int32(0), skip, set_aside, summed(score, link.subcarriers))
        if not link.band:
            return positions(grid.best(scores))
        rows = scores.reshape(max(len(grid.rx_cosines), len(grid.tx_cosines)), -1)
        first = jnp.arange(0, grid.size, rows.shape[1], dtype=jnp.int32)
        listed = first + lax.argmax(rows, 1, jnp.int32)
        return self._best_delayed(positions(listed), scores[listed] > 0, weighted)

    def _best_delayed(self, directions: Positions, allowed: Array, weighted: Weighted) -> Positions:
        """The best of the allowed directions, at the best of all delays."""
        model, points = self.model, self.dictionary.oversampling * self.model.link.subcarriers
        matches = model.on_subcarriers(
            lambda k: model.columns(directions, k).correlate(weighted.residual[k])
        )
        profiles = power(jnp.fft.ifft(matches, points))
        scores = jnp.where(allowed, profiles.max(axis=1) / model.energies(directions, weighted), 0)
        best = lax.argmax(scores, 0, jnp.int32)
        delay = jnp.asarray(2 * np.fft.fftfreq(points), float)[
            lax.argmax(profiles[best], 0, jnp.int32)
        ]
        return directions[best].at[-1].set(delay)

    def _weakest(self, current: Hypothesis) -> Bool[Array, " paths"]:
        """The weakest path, if it is weak."""
        gains, positions = current.paths
        seen = self.model.energies(positions, current.linearised(self.model).weighted)
        strengths = power(gains) * seen / current.noise.background
        strengths = jnp.where(current.active, strengths, jnp.inf)
        return (strengths == strengths.min()) & (strengths < WEAK * self.threshold)

    def _cluster(self, current: Hypothesis) -> Float[Array, " paths"]:
        """In the fullest direction of one end, each path's share of the other end's beams.

        Paths that differ in delay do not count: the subcarriers tell them apart.
        """
        link, (groups, *_, rx_beams, tx_beams) = self.model.link, self.model.observed.samples.shape
        overlaps = self._overlaps(current)
        ends = (RX, link.tx, tx_beams), (TX, link.rx, rx_beams)
        load = jnp.concatenate(
            [
                (self._along(own + DELAY, overlaps) > 0.5).astype(float)
                * ((2 + len(other.axes)) / (2 * groups * beams))
                for own, other, beams in ends
            ]
        )
        both = jnp.tile(current.active[:, None] & current.active, (2, 1))
        load = jnp.where(both, load, 0)
        return load[lax.argmax(load.sum(axis=1), 0, jnp.int32)]

    def _overlaps(self, current: Hypothesis) -> Float[Array, "paths paths axes"]:
        return self.model.overlaps(current.paths.positions, current.paths.positions)

    def _along(self, axes: tuple[int, ...], overlaps: Array) -> Array:
        """The overlap along these axes together."""
        return jnp.where(np.isin(self.model.axes, axes), overlaps, 1).prod(axis=-1)
