"""The search for the paths: add them one by one, and start over where they crowd into one beam.

Paths that share a direction at one end are told apart only by the other end's few beams. There
the best single atom is often not a path at all, and plain pursuit goes on to fit those few numbers
with more false paths: the residual falls to the noise while H is wrong where no beam looks. Two
moves prevent this. A path may split in two, and a crowd is searched again from another first atom.
"""

import itertools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.estimators.grid import Grid
from mmw_jax.estimators.lockstep import choose
from mmw_jax.estimators.nomp.hypothesis import Hypothesis
from mmw_jax.estimators.nomp.newton import Cosines, PathModel, axes
from mmw_jax.fastmath import power, product

SPLIT_PRICE = 0.6
"""The price of a path beside another, over that of a lone one: noise has fewer such places."""
NEAR = 0.15
"""The overlap above which two paths are neighbours."""
FAINT = 5.0
"""A path is faint if its measured energy, over the noise variance, is under so many thresholds."""
CROWD = 0.4
"""Paths in one direction are a crowd if their unknowns take this share of an end's beams."""
THRONG = 0.6
"""The share at which a crowd gets `PERSISTENCE` times the restarts. False paths swell a crowd."""
PERSISTENCE = 4


def detection_threshold(link: Link, false_alarm: float) -> Float[Array, ""]:
    """The log-likelihood t that a path gains from noise alone with the chance `false_alarm`.

    By Rice's formula, each axis of n elements multiplies that chance, e⁻ᵗ, by √(πt(n² − 1)/3).
    """
    sizes = [*axes(link.rx).values(), *axes(link.tx).values()]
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
            most = restarts * jnp.where(self._crowd(best).sum() >= THRONG, PERSISTENCE, 1)
            return (turn == 0) | ((turn <= most) & self._doubtful(best).any())

        def restart(state: tuple[Hypothesis, Array]) -> tuple[Hypothesis, Array]:
            best, turn = state
            prices = jnp.where(self._doubtful(best), 0, best.prices)
            found = self._pursue(Hypothesis.of(self.model, best.paths, prices), skip=turn)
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
            return (refusals < 2) & (attempts < 2 * len(current.prices)) & ~current.active.all()

        def attempt(state: tuple[Hypothesis, Array, Array]) -> tuple[Hypothesis, Array, Array]:
            current, refusals, attempts = state
            path = self._propose(current, refusals > 0, jnp.where(attempts == 1, skip, 0))
            price = jnp.where(attempts > 0, self.threshold, 0)
            trial = Hypothesis.of(self.model, *current.with_path(path, price))
            trial = self._priced(trial.refined(self.model), current.vacancy)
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
        promise = tangent.promise(self.model.columns(rx, tx), residual)
        prices = jnp.append(1.0, jnp.where(current.active[parents], SPLIT_PRICE, jnp.inf))
        best = lax.argmax(promise - variance * self.threshold * prices, 0, jnp.int32)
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

    def _priced(self, trial: Hypothesis, new: Int[Array, ""]) -> Hypothesis:
        """Prices the new path by where it ended up."""
        rx, tx = self._overlaps(trial)
        near = ((rx * tx)[new] > NEAR).sum(dtype=jnp.int32) > 1
        return trial._replace(prices=trial.prices.at[new].mul(jnp.where(near, SPLIT_PRICE, 1.0)))

    def _doubtful(self, current: Hypothesis) -> Bool[Array, " paths"]:
        """The paths to search for again: a crowd, or else the weakest if it is faint."""
        paths, crowd = current.paths, self._crowd(current)
        columns = self.model.columns(paths.rx_cosines, paths.tx_cosines)
        seen = product(current.pooled()[1].ravel(), power(columns.dense()))
        strengths = power(paths.gains) * seen / current.noise.background
        strengths = jnp.where(current.active, strengths, jnp.inf)
        faint = (strengths == strengths.min()) & (strengths < FAINT * self.threshold)
        return jnp.where(crowd.sum() >= CROWD, crowd > 0, faint)

    def _crowd(self, current: Hypothesis) -> Float[Array, " paths"]:
        """In the most crowded direction of one end, each path's share of the other end's beams."""
        link, (groups, _, rx_beams, tx_beams) = self.model.link, self.model.observed.samples.shape
        rx, tx = (overlap > 0.5 for overlap in self._overlaps(current))
        loads = (
            rx.astype(float) * (2 + len(axes(link.tx))) / (2 * groups * tx_beams),
            tx.astype(float) * (2 + len(axes(link.rx))) / (2 * groups * rx_beams),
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
