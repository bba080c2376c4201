"""The default estimate: paths, an H of no structure, or their sum, as the evidence decides.

The model is H = paths + scatter, where the scatter has independent entries of one variance.
With no scatter that is `robust_nomp`. With no paths it is least squares, shrunk by the noise.
Samples and channels are in time, as K × rx × tx, where K may be 1.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax.arrays import Link
from mmw_jax.capture import band, cleaning
from mmw_jax.capture.cleaning import Cleaning, Split
from mmw_jax.capture.modes import BeamModes
from mmw_jax.capture.running import FoundPaths
from mmw_jax.estimators import RobustNomp
from mmw_jax.estimators.paths.search import detection_threshold
from mmw_jax.inference.likelihood import Errors
from mmw_jax.inference.noise_fit import NoiseFit
from mmw_jax.readers.captures import BLOCKS, RX_BEAMS, TIME, TX_BEAMS, Capture

PathSearch = Callable[[Capture], FoundPaths]

SEARCH = RobustNomp(max_paths=16)
"""It runs many times, and to its limit on a channel without structure. Scatter stands for more."""
RULED_OUT = 4.0
"""The loss of log-evidence at which a level of scatter is ruled out."""
LIKELY = 1.0
"""The scatter is taken as the most that loses so little, to err towards least squares."""
FEW = 1 / 8
"""Paths are few if their unknowns are under this share of the entries of H."""
TRUSTED = 2
"""So many paths are too few to imitate another channel. More must predict held-out beams."""
FOLDS = 4
_RATIOS = np.append(0, np.logspace(-4, 24, 1401))


class Noise(NamedTuple):
    background_variance: float
    probability: float
    variance_ratio: float

    @classmethod
    def of(cls, split: Split, unknowns: float) -> "Noise":
        """The estimators' own noise fit, on the residual of so many complex unknowns."""
        unit = float(np.median(abs(split.residual))) or 1e-100
        leverage = min(unknowns / split.residual.size, 0.9)
        background, impulse, probability = map(float, _fitted(split.residual / unit, leverage))
        return cls(background * unit**2, probability, impulse / background)

    @classmethod
    def given(cls, background: float, split: Split) -> "Noise":
        """With no residual to fit, the impulses are the samples that were set aside."""
        powers = abs(split.residual[split.impulses]) ** 2
        ratio = powers.mean() / background if powers.size else 1
        return cls(background, float(split.impulses.mean()), float(ratio))


@jax.jit
def _fitted(residual: np.ndarray, leverage: Any) -> NoiseFit:
    errors = Errors.of(jnp.asarray(residual))
    return NoiseFit.mixture(errors, leverage).simplest(errors, leverage)


class Finding(NamedTuple):
    channel: np.ndarray
    method: str
    paths: FoundPaths | None
    noise: Noise | None
    cleaning: Cleaning


def measured_noise(modes: BeamModes, found: Cleaning) -> Noise | None:
    """The noise, if the samples show it whatever the channel."""
    return Noise.of(found.split, len(modes.gains)) if modes.redundant else None


def choose(modes: BeamModes, link: Link, search: PathSearch) -> Finding:
    capture, found = modes.capture, cleaning.clean(modes, link)
    paths, penalty = search(capture._replace(measurements=found.split.cleaned)), _penalty(link)
    if capture.redrawn and not modes.redundant:
        paths, found = _with_phases(capture, link, search, paths, found, penalty)
    cleaned = capture._replace(measurements=found.split.cleaned)
    unseen = len(modes.gains) < np.prod(link.channel_shape)
    if unseen and len(paths.gains) > TRUSTED and not _extrapolates(cleaned, link, search):
        paths = paths.take(slice(0))
    channel, unknowns = paths.matrix(link), _unknowns(paths, link)
    predicted = capture.measure(channel)
    by_paths = Split.of(found.samples, predicted, unknowns)
    split = found.split if modes.redundant else by_paths
    evidence = _Evidence(modes, split)
    curve = evidence(modes.project(split.cleaned - predicted), unknowns)
    possible = _RATIOS[curve > curve.max() - RULED_OUT]
    # Scatter that may be there must be too weak to matter. Few paths need less proof, unless
    # the residual could be all scatter: least squares would then be far ahead.
    harmless = possible[-1] * np.mean(modes.gains**2) < 1
    bounded = possible[-1] < _RATIOS[-1] or link.subcarriers >= band.MANY_SUBCARRIERS
    few = unknowns < FEW * channel.size and (modes.redundant or (bounded and _is_white(split)))
    # Scatter in a few delay taps is lost in the mean over all.
    flat = not link.band or band.is_flat_in_delay(_clipped(by_paths), link)
    if unknowns and flat and possible[0] == 0 and (harmless or few):
        noise = Noise.of(by_paths, unknowns)
        return Finding(channel, "paths", paths, noise, found._replace(split=by_paths))
    likeliest = _RATIOS[curve.argmax()]
    return _with_scatter(modes, link, paths, likeliest, found, penalty)


@functools.lru_cache(maxsize=32)
def _penalty(link: Link) -> float:
    """The log-evidence that a path must gain. It compiles, so every capture takes it at once."""
    return float(detection_threshold(link, SEARCH.false_alarm))


def _extrapolates(capture: Capture, link: Link, search: PathSearch) -> bool:
    """Whether paths predict beams that they were not fitted to better than least squares does.

    Enough paths match any channel where the beams look, and are then wrong everywhere else.
    """
    shape = capture.measurements.shape
    ends = {RX_BEAMS: capture.combiner, TX_BEAMS: capture.precoder}
    short = [axis for axis, x in ends.items() if np.linalg.matrix_rank(x).max() < x.shape[-2]]
    for axis in [BLOCKS] if capture.redrawn else [axis for axis in short if shape[axis] > 1]:
        errors, folds = np.zeros(2), np.arange(shape[axis]) % FOLDS
        for fold in np.unique(folds):
            rest = capture.take(np.flatnonzero(folds != fold), axis)
            held = capture.take(np.flatnonzero(folds == fold), axis)
            modes, by_paths = BeamModes.of(rest), search(rest).matrix(link)
            for index, prior in enumerate([by_paths, np.zeros_like(by_paths)]):
                left = modes.project(rest.measurements - rest.measure(prior)) / modes.gains
                missed = held.measurements - held.measure(prior + modes.synthesize(left))
                errors[index] += np.sum(abs(missed) ** 2)
            if errors[0] < errors[1] / 10 or errors[0] > 2 * errors[1]:  # A search is costly.
                break
        if errors[0] > errors[1]:
            return False
    return True


class _Evidence:
    """log p(Y) at each of `_RATIOS`, the scatter's variance over the noise's, at the best noise."""

    def __init__(self, modes: BeamModes, split: Split) -> None:
        self.freedom = max(modes.spare - split.impulses.sum(), 0)
        self.unexplained = cleaning.unexplained(modes, split.cleaned)
        levels, self.bins, self.counts = np.unique(
            np.round(np.log(modes.gains) * 50), return_inverse=True, return_counts=True
        )
        self.variances = 1 + np.outer(_RATIOS, np.exp(levels / 25))
        self.complexity = np.log(self.variances) @ self.counts

    def noise(self, residual: np.ndarray, unknowns: float) -> np.ndarray:
        """For a residual in the modes, from which a fit has taken so many complex unknowns."""
        count = len(residual)
        powers = np.bincount(self.bins, abs(residual) ** 2) * count / max(count - unknowns, 1)
        outside = self.unexplained if self.freedom else 1e-200
        return ((powers / self.variances).sum(1) + outside) / (count + self.freedom)

    def __call__(self, residual: np.ndarray, unknowns: float) -> np.ndarray:
        samples = len(residual) + self.freedom
        return -samples * np.log(self.noise(residual, unknowns)) - self.complexity


def _with_scatter(
    modes: BeamModes, link: Link, paths: FoundPaths, ratio: float, found: Cleaning, penalty: float
) -> Finding:
    """Keeps the strongest paths, as many as stand out from the scatter, and adds the scatter."""
    evidence, seen = _Evidence(modes, found.split), modes.project(found.split.cleaned)
    matrices = link.to_time(np.einsum("krp,ktp->pkrt", paths.rx, paths.tx.conj()))
    columns = (modes.analyze(matrices) * modes.gains).T
    whiten = (1 + ratio * modes.gains**2) ** -0.5
    candidates = []
    for count in range(len(paths.gains) + 1):
        gains = np.linalg.lstsq(whiten[:, None] * columns[:, :count], whiten * seen)[0]
        kept = paths.take(slice(count)).with_gains(gains)
        residual = seen - columns[:, :count] @ gains
        curve = evidence(residual, _unknowns(kept, link)) - penalty * count
        candidates.append((curve, kept, residual))
    curve, kept, residual = max(candidates, key=lambda candidate: candidate[0].max())
    noise = measured_noise(modes, found)
    if not noise and curve[-1] < curve.max() - RULED_OUT:
        variance = evidence.noise(residual, _unknowns(kept, link))[curve.argmax()]
        noise = Noise.given(float(variance), found.split)
    if link.band and noise:
        scatter = _scatter_in_band(modes, link, evidence, residual, noise.background_variance)
    else:
        scatter = _shrunk(residual, _RATIOS[curve > curve.max() - LIKELY][-1], modes.gains)
    method = "paths and scatter" if len(kept.gains) else "unstructured"
    return Finding(kept.matrix(link) + modes.synthesize(scatter), method, kept, noise, found)


def _shrunk(residual: np.ndarray, ratio: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Wiener's estimate of the scatter's components."""
    return residual * ratio * gains / (1 + ratio * gains**2)


def _scatter_in_band(
    modes: BeamModes, link: Link, evidence: _Evidence, residual: np.ndarray, noise: float
) -> np.ndarray:
    """`_shrunk`, with a ratio that depends on the delay. It takes a known noise to find those."""

    def shrink(rows: np.ndarray) -> np.ndarray:
        bins, gains = (x[: rows.shape[1]] for x in (evidence.bins, modes.gains))
        powers = np.stack([np.bincount(bins, abs(row) ** 2) for row in rows]) / noise
        curves = -powers @ (1 / evidence.variances).T - evidence.complexity / link.subcarriers
        return _shrunk(rows, _RATIOS[curves.argmax(1), None], gains)

    return band.filtered(residual.reshape(link.subcarriers, -1), link, shrink).ravel()


def _clipped(split: Split) -> np.ndarray:
    return split.weights**0.5 * split.residual


def _is_white(split: Split) -> bool:
    """Whether the residual, with impulses clipped, has no larger a singular value than noise."""
    clipped = _clipped(split)
    if clipped.shape[TIME] >= band.MANY_SUBCARRIERS:  # Impulses may have been spread over a symbol.
        clipped = clipped / (np.linalg.norm(clipped, axis=TIME, keepdims=True) + 1e-200)
    clipped = clipped.reshape(-1, clipped.shape[-1])
    edge = np.sqrt(clipped.shape).sum() ** 2 * np.mean(abs(clipped) ** 2)
    return bool(np.linalg.norm(clipped, 2) ** 2 <= 1.15 * edge)


def _with_phases(
    capture: Capture,
    link: Link,
    search: PathSearch,
    paths: FoundPaths,
    found: Cleaning,
    penalty: float,
) -> tuple[FoundPaths, Cleaning]:
    """Blocks that share no measurement are tied only by the paths, so the two are fitted in turn.

    It starts from the delay and direction that have the most power in the blocks taken one by one.
    """
    samples, (rx, tx) = found.split.cleaned, cleaning.responses(capture, link)
    if samples[0].size < 4:
        return paths, found

    def fit(samples: np.ndarray, paths: FoundPaths) -> tuple[float, Split]:
        split = Split.of(samples, capture.measure(paths.matrix(link)), 0)
        energy = np.sum(split.weights * abs(split.residual) ** 2) + 1e-200
        return -samples.size * np.log(energy) - penalty * len(paths.gains), split

    steady, split = fit(samples, paths)
    taps = band.taps(samples * split.weights**0.5, link)
    matches = rx.conj().mT @ taps[:, (abs(taps) ** 2).sum((0, 2, 3)).argmax()] @ tx.conj()
    energies = (abs(rx) ** 2).sum(1)[:, :, None] * (abs(tx) ** 2).sum(1)[:, None]
    peak = (abs(matches) ** 2 / (energies + 1e-3 * energies.mean())).sum(0).argmax()
    phases, best = cleaning.phases_of(matches.reshape(len(samples), -1)[:, peak]), -np.inf
    result = paths, found
    for _ in range(2 * cleaning.ROUNDS):
        aligned = cleaning.turned(samples, phases)
        paths = search(capture._replace(measurements=aligned))
        score, split = fit(aligned, paths)
        if score < best + 0.1:
            break
        if cleaning.is_drift((best := score) - steady, len(samples), _unknowns(paths, link)):
            raw = cleaning.turned(found.samples, phases)
            result = paths, Cleaning(raw, found.split._replace(predicted=aligned), phases)
        matched = split.weights * split.predicted.conj() * samples
        phases = cleaning.phases_of(matched.sum((1, 2, 3)))
    return result


def _unknowns(paths: FoundPaths, link: Link) -> float:
    """Counted as complex numbers: a gain, and half for each angle and for the delay."""
    return len(paths.gains) * (1 + (len(link.rx.axes) + len(link.tx.axes) + len(link.band)) / 2)
