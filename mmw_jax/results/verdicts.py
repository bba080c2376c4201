"""Whether a row's error is what it seems: a floor, which every trial reached, with a sound mean.

Each verdict compares errors with one another or with the noise, and never with a fixed level.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mmw_jax.results import statistics
from mmw_jax.results.outcomes import WINDOWS, Outcomes
from mmw_jax.results.statistics import decibels

DIVERGED_RATIO = 1e6
STALLED_RATIO = 10.0
JUMP_RATIO = 2.0
"""An error that rises by this between two recorded iterations is moved by noise."""
FROZEN_SHARE = 0.01
SETTLED_DB = 0.2
SETTLED_SHARE = 0.1
"""Of the distance from the start. A curve that falls in a straight line drifts by twice this."""
FALSE_ALARMS = 1e-4
SETTLING_DB = 3.0


class Conditions(NamedTuple):
    """What the model says of a row, and its errors cannot show."""

    noise_power: float = 0.0
    """The noise's total variance, or the background's where that is infinite or unknown."""
    fresh_noise: bool = True
    """Whether each block has its own. If not, each trial has a floor of its own."""
    unsampled_impulses: bool = False
    """Whether the mean error lies in impulses that are too rare for the trials to sample."""


@np.errstate(all="ignore")
def judge(
    outcomes: Outcomes, iterations: np.ndarray | None, period: int | None, given: Conditions
) -> dict[str, Any]:
    """A row's verdicts. `iterations` is None for an estimator with no curve."""
    lost, unit = diverged(outcomes, given), statistics.units(outcomes.trial, period)
    values: dict[str, Any] = {
        "diverged": lost.sum(),
        "stalled": 0,
        "frozen": unchanged(outcomes.normalized) | unchanged(outcomes.steady / outcomes.initial),
        "heavy_tailed": statistics.heavy_tailed(outcomes.steady, unit) | given.unsampled_impulses,
    }
    if iterations is None:
        return values
    if given.fresh_noise:
        values["stalled"] = np.sum(stalled(outcomes) & ~lost)
    values["settled"] = not (lost.any() or values["frozen"]) and settled(outcomes)
    if len(curves := outcomes.curves):
        unit = statistics.units(outcomes.trial[: len(curves)], period)
        unsampled = given.unsampled_impulses & (iterations > 0)
        values["curve_heavy_tailed"] = statistics.heavy_tailed(curves, unit) | unsampled
        values["settled"] &= not rises_late(iterations, curves)
        if values["settled"] and not values["stalled"]:
            values["settling_iterations"] = settling_iterations(iterations, curves)
    return values


def diverged(outcomes: Outcomes, given: Conditions) -> np.ndarray:
    """The trials that overflow, or end 60 dB above both their start and the noise.

    One impulse can lift an error that far too, but not through every window in turn.
    """
    far = outcomes.final > DIVERGED_RATIO * np.maximum(outcomes.initial, given.noise_power)
    if given.unsampled_impulses:
        far &= (np.diff(outcomes.windows) > 0).all(axis=1)
    return np.isinf(outcomes.steady) | far


def stalled(outcomes: Outcomes) -> np.ndarray:
    """The trials that never come within 10 dB of the median trial's steady state.

    Two causes of that are no stall: a strong channel, and an impulse that set the trial back.
    """
    above = [
        outcomes.lowest / scale > STALLED_RATIO * np.median(outcomes.steady / scale)
        for scale in (1, outcomes.initial)
    ]
    return np.all(above, axis=0) & (outcomes.jump < JUMP_RATIO)


def unchanged(ratios: np.ndarray, axis: int = -1) -> np.ndarray:
    """Whether there are trials, and each one has a ratio of 1. NaN stands for no trial."""
    return np.fmax.reduce(abs(ratios - 1), axis, initial=np.nan) < FROZEN_SHARE


def settled(outcomes: Outcomes) -> bool:
    """Whether the error has stopped moving between the last two fifths of the run.

    Trials are averaged in decibels here, so that an impulse in one of them is no drift of all.
    """
    if not np.isfinite(outcomes.windows).all():
        return False
    levels = decibels(np.maximum(outcomes.windows, np.finfo(float).tiny))
    drift, steps = np.diff(_halves(levels), axis=0)[0], np.diff(levels)
    if abs(drift.mean()) > max(SETTLED_DB, _sampling_error(drift, steps)):
        return False

    # Any slope is gentle if the run is short enough, so judge it by how far the curve has come.
    # A floor can lie at the start too: its drift is then no more than the steps between windows.
    visited = np.c_[levels, decibels(outcomes.lowest)] - decibels(outcomes.initial)[:, None]
    distance = np.median(abs(visited).max(axis=1))
    allowed = SETTLED_SHARE * distance
    if allowed < SETTLED_DB and np.median(abs(drift)) > max(allowed, np.median(abs(steps))):
        return False

    # A few late trials hardly move a mean of decibels, and can still rule the mean error.
    late = (steps < 0).all(axis=1) & (outcomes.jump < JUMP_RATIO)
    earlier, last = _halves(outcomes.windows)
    return not decibels(1 + (earlier - last)[late].sum() / last.sum()) > SETTLED_DB


def rises_late(iterations: np.ndarray, curves: np.ndarray) -> bool:
    """Whether the mean and the median stay under half their steady states for the first fifth.

    An error that gathers noise rises too gently to show a drift in a few trials. But from halfway
    it needs 4.5 times as long to come within 0.2 dB of its floor.
    """
    early, last = ~_after(iterations, 1), _after(iterations, 4)
    centres = curves.mean(axis=0), np.median(curves, axis=0)
    return all(curve[early].max() < np.median(curve[last]) / 2 for curve in centres)


def _after(iterations: np.ndarray, fifths: int) -> np.ndarray:
    return 5 * iterations > fifths * iterations[-1]


def _halves(windows: np.ndarray) -> np.ndarray:
    return windows.reshape(len(windows), 2, -1).mean(axis=2).T


def _sampling_error(drift: np.ndarray, steps: np.ndarray) -> float:
    """The mean drift that noise explains, by the spread among the trials and within them.

    The second serves where trials are few. No steady error wanders further than a random walk
    with the same steps, whose drift has the variance of `WINDOWS`/2 of them.
    """
    errors = [
        special.stdtrit(sample.size - 1, 1 - FALSE_ALARMS / 2) * np.sqrt(share * sample.var(ddof=1))
        for sample, share in ((drift, 1), (steps, WINDOWS / 2))
        if sample.size > 1
    ]
    return min(errors) / np.sqrt(len(drift))


def settling_iterations(iterations: np.ndarray, curves: np.ndarray) -> float:
    """The recorded iteration at which the transient ends, in the mean and in the median trial.

    The mean has then come down to 3 dB above its steady state, whatever impulses do to it later.
    The median is from then on mostly within 3 dB of its own, or within its steady scatter: passing
    through that band on the way elsewhere does not count.
    """
    last, mean = _after(iterations, 4), curves.mean(axis=0)
    arrival = np.argmax(mean <= 10 ** (SETTLING_DB / 10) * mean[last].mean())
    median, late = decibels(np.median(curves, axis=0)), _after(iterations, 3)
    distance = abs(median - np.median(median[late]))
    outside = distance > max(SETTLING_DB, np.quantile(distance[late], 0.9))
    excess = np.cumsum(np.where(outside[:-1], 1, -1) * np.diff(iterations))
    return float(iterations[max(arrival, np.argmax(np.append(0, excess)))])
