"""Impulses and carrier phases, found by how the samples disagree, with no model of the channel."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from mmw_jax.arrays import Dictionary, Link
from mmw_jax.capture import band
from mmw_jax.capture.modes import BeamModes
from mmw_jax.readers.captures import BLOCKS, TIME, Capture

ROUNDS = 12
CORRUPT = 1e3
"""So many times the upper quartile, an amplitude behind wide beams is no part of the channel."""
ROUNDING = 1e-24
"""The least noise variance, relative to the signal's power."""


class Split(NamedTuple):
    """Samples as a prediction plus a residual, in which impulses have weights below 1."""

    predicted: np.ndarray
    residual: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, samples: np.ndarray, predicted: np.ndarray, unknowns: float, among: int | None = None
    ) -> "Split":
        """An impulse is a residual that Gaussian noise gives in one capture of twenty.

        It must stand out `among` its like along an axis too: what most of them show is no impulse.
        """
        residual = samples - predicted
        powers = abs(residual) ** 2
        typical = np.median(powers) / np.log(2) / max(1 - unknowns / samples.size, 0.1)
        typical = max(typical, ROUNDING * np.mean(abs(predicted) ** 2), 1e-200)
        if among is not None:
            usual = np.quantile(powers, 0.5, among, method="lower", keepdims=True)
            typical = np.maximum(typical, usual)
        limit = np.log(20 * samples.size) * typical
        return cls(predicted, residual, limit / np.maximum(powers, limit))

    @property
    def impulses(self) -> np.ndarray:
        return self.weights < 1

    @property
    def cleaned(self) -> np.ndarray:
        """The samples, with each impulse drawn in to its prediction."""
        return self.predicted + self.weights * self.residual


class Cleaning(NamedTuple):
    samples: np.ndarray
    """Turned back by `phases`."""
    split: Split
    phases: np.ndarray | None
    """Each block's, in radians, if they differ by more than noise explains."""


def clean(modes: BeamModes, link: Link) -> Cleaning:
    """Robust least squares, with a phase for each block if the samples call for one."""
    samples = modes.capture.measurements
    in_time = _within_symbols(samples, link) if link.subcarriers >= band.MANY_SUBCARRIERS else None
    if not modes.redundant:
        return Cleaning(samples, in_time or _without_corrupt(modes.capture, link), None)
    if not in_time:
        return _across_blocks(modes, samples)
    _, split, phases = _across_blocks(modes, in_time.cleaned)
    aligned = samples if phases is None else turned(samples, phases)
    return Cleaning(aligned, Split.of(aligned, split.predicted, len(modes.gains)), phases)


def _within_symbols(samples: np.ndarray, link: Link) -> Split | None:
    """The impulses that the rest of their own symbol shows, unless they matter little.

    A channel fills few of the delays and an impulse fills all, so the strong ones predict it.
    """

    def strong(rows: np.ndarray) -> np.ndarray:
        powers = np.sum(abs(rows) ** 2, axis=1, keepdims=True)
        return rows * (powers > 2 * np.quantile(powers, 0.25))

    cleaned = np.where(abs(samples) > 10 * np.median(abs(samples), TIME, keepdims=True), 0, samples)
    for _ in range(4 * ROUNDS):
        predicted = band.filtered(cleaned.swapaxes(BLOCKS, TIME), link, strong)
        split = Split.of(samples, predicted.swapaxes(BLOCKS, TIME), 0, among=TIME)
        powers, change, cleaned = abs(split.residual) ** 2, split.cleaned - cleaned, split.cleaned
        if np.sum(abs(change) ** 2) <= 1e-3 * np.sum(split.weights * powers):
            break
    return split if powers[split.impulses].sum() > powers.sum() / 4 else None


def _across_blocks(modes: BeamModes, samples: np.ndarray) -> Cleaning:
    steady = found = Cleaning(samples, _reweighted(modes, samples), None)
    if not 1 < len(samples) <= modes.spare:
        return steady
    phases = np.zeros(len(samples))
    for _ in range(ROUNDS):  # Drift hides impulses, and impulses turn the phases.
        cleaned = turned(found.split.cleaned, -phases)
        previous, phases = phases, _best_phases(modes, cleaned)
        before, after = (unexplained(modes, x) for x in (cleaned, turned(cleaned, phases)))
        if not is_drift(modes.spare * np.log(before / after), len(samples), len(modes.gains)):
            return steady
        aligned = turned(samples, phases)
        found = Cleaning(aligned, _reweighted(modes, aligned), phases)
        if abs(phases - previous).max() < 1e-4:
            break
    return found


def turned(samples: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """The blocks, less their phases."""
    return samples * np.exp(-1j * np.reshape(phases, (-1, 1, 1, 1)))


def phases_of(matches: np.ndarray) -> np.ndarray:
    """The angles of one number per block, about their circular mean."""
    turns = np.exp(1j * np.angle(matches))
    return np.angle(turns * np.exp(-1j * np.angle(turns.sum())))


def is_drift(gain: float, blocks: int, unknowns: float) -> bool:
    """Whether phases raised the log-likelihood by more than they can in noise alone.

    That is bounded by the largest singular value of a blocks × unknowns matrix of noise.
    """
    return gain > 2 * blocks + 2 * (blocks * unknowns) ** 0.5 + 5


def unexplained(modes: BeamModes, samples: np.ndarray) -> float:
    """The energy that least squares leaves."""
    left = samples - modes.expand(modes.project(samples))
    return float(np.sum(abs(left) ** 2) + ROUNDING * np.sum(abs(samples) ** 2)) + 1e-200


def responses(capture: Capture, link: Link) -> tuple[np.ndarray, np.ndarray]:
    """How the beams of each end see a grid of directions: (blocks ×) beams × directions."""
    rx, tx = (Dictionary(3).atoms(end) for end in (link.rx, link.tx))
    return capture.combiner.conj().mT @ rx, capture.precoder.mT @ tx.conj()


def _best_phases(modes: BeamModes, samples: np.ndarray) -> np.ndarray:
    """The phases with which the blocks' shares of the least-squares fit add up the most."""
    shares = samples.reshape(len(samples), -1)
    norms = np.linalg.norm(shares, axis=1, keepdims=True)
    if modes.capture.redrawn:
        shares = modes.analyze(modes.capture.backproject(samples)) / modes.gains
    matches = np.linalg.svd(shares / np.where(norms > 0, norms, 1), full_matrices=False)[0][:, 0]
    for _ in range(ROUNDS):
        matches = shares @ (np.exp(-1j * np.angle(matches)) @ shares).conj()
    return phases_of(matches)


def _reweighted(modes: BeamModes, samples: np.ndarray) -> Split:
    """Iteratively reweighted least squares, from a start that no outlier enters."""
    count, repeats = len(modes.gains), len(samples) > 1 and not modes.capture.redrawn
    start, among = np.zeros(1, complex), BLOCKS if repeats else None
    if repeats and len(samples) > 2:
        start = np.median(samples.real, axis=0) + 1j * np.median(samples.imag, axis=0)
    split, solution = Split.of(samples, start, 0, among), np.zeros(count, complex)
    for _ in range(ROUNDS):
        weights, weighted = split.weights, split.weights * samples
        if repeats:
            weights, weighted = weights.sum(0, keepdims=True), weighted.sum(0, keepdims=True)
        if weights.size == count:
            predicted = weighted / weights
        else:
            solution = _weighted_fit(modes, weights, weighted, solution)
            predicted = modes.expand(solution)
        before, split = split, Split.of(samples, predicted, count, among)
        if not (before.impulses.any() or split.impulses.any()):
            break
    return split


def _weighted_fit(
    modes: BeamModes, weights: np.ndarray, weighted: np.ndarray, start: np.ndarray
) -> np.ndarray:
    normal = LinearOperator(
        (len(start),) * 2, lambda x: modes.project(weights * modes.expand(x)), dtype=complex
    )
    return cg(normal, modes.project(weighted), start, rtol=1e-12, maxiter=30)[0]


def _without_corrupt(capture: Capture, link: Link) -> Split:
    """With no samples to spare, only size can mark one, and only if no path could be so narrow."""
    samples = capture.measurements
    corrupt = abs(samples) > CORRUPT * np.quantile(abs(samples), 0.75)
    if corrupt.any():
        rx, tx = (abs(end.reshape(-1, *end.shape[-2:])) ** 2 for end in responses(capture, link))
        peaks, totals = (np.einsum("br,bt->rt", x, y) for x, y in [
            (rx.max(1) ** 2, tx.max(1) ** 2), (rx.sum(1), tx.sum(1))
        ])  # fmt: skip
        corrupt &= not (peaks**0.5 > 0.8 * totals)[totals > 0.1 * totals.max()].any()
    return Split(np.where(corrupt, 0, samples), np.where(corrupt, samples, 0), 1.0 - corrupt)
