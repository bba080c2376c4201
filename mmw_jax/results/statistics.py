"""Means and intervals over trials, in float64. No trial is ever left out of a mean."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mmw_jax.results import schema
from mmw_jax.results.outcomes import Outcomes

_DB_PER_NEPER = 10 / np.log(10)


class Estimate(NamedTuple):
    """A value in dB, with its 95% interval."""

    db: np.ndarray
    low_db: np.ndarray
    high_db: np.ndarray


def decibels(power: np.ndarray | float) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return 10 * np.log10(power)


def units(trial: np.ndarray, period: int | None) -> np.ndarray:
    """Numbers the independent units: trials that repeat one stored channel are a single unit."""
    return np.unique(trial % period if period else trial, return_inverse=True)[1]


def _totals(values: np.ndarray, unit: np.ndarray) -> np.ndarray:
    totals = np.zeros((unit.max() + 1, *values.shape[1:]))
    np.add.at(totals, unit, values)
    return totals


def _half_width(influence: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Half of Student's 95% interval for a mean, from each trial's influence on it."""
    totals = _totals(influence, unit)
    count = len(totals)
    error = np.sqrt((totals**2).sum(axis=0) * count / np.float64(count - 1)) / len(influence)
    return special.stdtrit(count - 1, 0.975) * error


def _interval(centre_db: np.ndarray, influence: np.ndarray, unit: np.ndarray) -> Estimate:
    """The interval on the logarithm, from relative influences."""
    half = _DB_PER_NEPER * _half_width(influence, unit)
    return Estimate(centre_db, centre_db - half, centre_db + half)


@np.errstate(all="ignore")
def mean(values: np.ndarray, unit: np.ndarray) -> Estimate:
    """The mean along the first axis, taken in linear units."""
    centre = values.mean(axis=0)
    return _interval(decibels(centre), values / centre - 1, unit)


@np.errstate(all="ignore")
def ratio(values: np.ndarray, reference: np.ndarray, unit: np.ndarray) -> Estimate:
    """The ratio of two means over the same trials. What the trials share cancels."""
    top, bottom = values.mean(), reference.mean()
    return _interval(decibels(top / bottom), values / top - reference / bottom, unit)


def rate_interval(rates: np.ndarray, unit: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a mean error rate.

    Where the errors lie in few trials or none, it allows for failed trials that are too rare to
    show in 95% of runs. Errors cluster, so the number of bits in a trial cannot lower that bound.

    >>> [round(end, 4) for end in rate_interval(np.zeros(100), np.arange(100))]
    [0.0, 0.0295]
    """
    unseen = 1 - 0.05 ** (1 / int(unit.max() + 1))
    if not rates.any():
        return 0.0, unseen
    low, high = 10 ** (np.array(mean(rates, unit)[1:]) / 10)
    high = np.maximum(high, rates.mean() + unseen * heavy_tailed(rates, unit))
    return float(low), float(np.minimum(high, 1))


@np.errstate(all="ignore")
def heavy_tailed(values: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Whether rare trials dominate the mean, so that its interval covers too seldom.

    That is so when the trials are too few for their skewness g. Where they spread by more than
    their mean, it takes 28 + 25·g², as in Cochran's rule; where by more than half of it and one
    trial stands out, 5·g². It stands out if an exponential tail explains it less than once in 100.
    """
    relative = _totals(values / values.mean(axis=0) - 1, unit) * ((unit.max() + 1) / len(unit))
    spread = np.sqrt((relative**2).mean(axis=0))
    skewness = (relative**3).mean(axis=0) / spread**3
    excess, others = relative - relative.min(axis=0), len(relative) - 1
    chance = others * (1 - excess.max(axis=0) / excess.sum(axis=0)) ** (others - 1)
    cases = [spread > 1, (spread > 0.5) & (chance < 0.01)]
    needed = np.select(cases, [28 + 25 * skewness**2, 5 * skewness**2])
    return (len(relative) < needed) | np.isinf(values).any(axis=0)


@np.errstate(all="ignore")
def summarize(
    outcomes: Outcomes,
    iterations: np.ndarray | None,
    period: int | None,
    metrics: Mapping[str, bool] | None = None,
) -> dict:
    """A row's measured variables. `iterations` is None for an estimator with no curve.

    `metrics` says of each metric's column whether it is an error rate.
    """
    unit = units(outcomes.trial, period)
    steady = mean(outcomes.steady, unit)
    values: dict[str, Any] = {
        "mse_db": steady.db,
        "mse_low_db": steady.low_db,
        "mse_high_db": steady.high_db,
        "median_db": decibels(np.median(outcomes.steady)),
        "final_mse_db": decibels(outcomes.final.mean()),
        "nmse_db": decibels(outcomes.normalized.mean()),
    }
    errors = outcomes.steady, outcomes.normalized, outcomes.final
    for name, column in zip(schema.TRIAL_VARIABLES, errors, strict=True):
        values[name] = _by_trial(outcomes.trial, column)
    for (name, is_rate), column in zip((metrics or {}).items(), outcomes.metrics.T, strict=True):
        centre, half = column.mean(), _half_width(column - column.mean(), unit)
        ends = rate_interval(column, unit) if is_rate else (centre - half, centre + half)
        found = centre, *ends, _by_trial(outcomes.trial, column)
        values |= dict(zip(schema.metric_variables(name), found, strict=True))
    if kept := len(outcomes.matrices):
        matrices = _by_trial(outcomes.trial[:kept], outcomes.matrices)
        matrices = matrices.reshape(len(matrices), 2, -1, *matrices.shape[-2:])
        values |= dict(zip(schema.MATRICES, matrices.swapaxes(0, 1), strict=True))
    if iterations is not None and len(outcomes.curves):
        unit = units(outcomes.trial[: len(outcomes.curves)], period)
        curve = mean(outcomes.curves, unit)
        values["curve_db"], values["curve_low_db"], values["curve_high_db"] = curve
        values["curve_median_db"] = decibels(np.median(outcomes.curves, axis=0))
    return values


def _by_trial(trial: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows at their trials' places. A run that was stopped can have gaps."""
    placed = np.full((trial[-1] + 1, *rows.shape[1:]), np.nan, rows.dtype)
    placed[trial] = rows
    return placed
