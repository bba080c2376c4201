"""The limits, scale and ticks of an axis."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mmw_jax.plots import names
from mmw_jax.plots.chart import Axis
from mmw_jax.plots.options import Limits, Options
from mmw_jax.settings import InputError

SHORT_TRANSIENT = 1 / 40
"""The share of a run below which a linear axis hides the transient."""


def horizontal(rows: pd.DataFrame, x: str, options: Options) -> Axis:
    """The axis of `iteration` or of a numeric column, for all panels of a figure."""
    low, high = options.xlim or (None, None)
    if x == "iteration":
        values = rows.iteration.iloc[0][~np.isnan(np.stack(list(rows.curve_db))).all(axis=0)]
        first, last = values[values > 0].min(initial=values[-1]), high or values[-1]
        spreads = 8 * first <= rows.settling_iterations.max() < SHORT_TRANSIENT * last
    else:
        values = np.unique(rows[x][np.isfinite(rows[x])].astype(float))
        spreads = is_logarithmic(values) and not x.endswith("_db")
    positive = all(end is None or end > 0 for end in (low, high))
    is_log = bool(options.xscale == "log" if options.xscale else spreads and positive)
    if is_log and x == "iteration":
        values = values[values > 0]
    if is_log and not (positive and (values > 0).all()):
        raise InputError(f"A log scale needs values of {x}, and limits, above zero.")
    if x == "iteration" and len(values) > 1:
        fitted = tuple(values[[0, -1]])
    else:
        fitted = tuple(np.exp(span(np.log(values)))) if is_log else span(values)
    limits = chosen(fitted, options.xlim, "xlim")
    label = names.title(x) if options.xlabel is None else options.xlabel
    return Axis(label, limits, is_log, _ticks(values, limits, is_log))


def _ticks(values: np.ndarray, limits: tuple[float, float], is_log: bool) -> tuple[float, ...]:
    """The values themselves, if they are a few at even steps. None leaves the choice open."""
    inside = values[(limits[0] <= values) & (values <= limits[1])]
    steps = np.diff(np.log(inside) if is_log else inside)
    if 2 <= len(steps) <= 7 and np.allclose(steps, steps[0], atol=0):
        return tuple(inside)
    if is_log and limits[1] < 300 * limits[0]:  # Powers of ten alone would be too few.
        round_ones = np.outer(10 ** (np.floor(np.log10(limits[0])) + np.arange(4)), [1, 2, 5])
        return tuple(tick for tick in round_ones.flat if limits[0] <= tick <= limits[1])
    return ()


def chosen(fitted: tuple[float, ...], given: Limits | None, name: str) -> tuple[float, float]:
    """The user's limits, and the fitted ones for an end that is left open."""
    pairs = zip(fitted, given or (None, None), strict=True)
    low, high = (float(own if end is None else end) for own, end in pairs)
    if low >= high:
        raise InputError(f"{name} runs from low to high, not from {low:g} to {high:g}.")
    return low, high


def span(values: ArrayLike, least: float = 0.0) -> tuple[float, float]:
    """Limits around the finite values, with a margin, at least `least` apart.

    >>> span([0.0, 100.0, np.inf]), span([2.0]), span([2.0], least=1)
    ((-6.0, 106.0), (1.88, 2.12), (1.5, 2.5))
    """
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    margin = max(0.06 * (high - low), (least - (high - low)) / 2) or 0.06 * (abs(high) or 1)
    return low - margin, high + margin


def decades(rates: np.ndarray) -> tuple[float, float]:
    """The powers of ten around the positive rates.

    >>> decades(np.array([0.3, 2e-4, 0, np.nan])), decades(np.array([0.01]))
    ((0.0001, 1.0), (0.001, 0.1))
    """
    exponents = np.log10(rates[rates > 0]).tolist() or [-1.0]
    return 10.0 ** math.floor(min(exponents) - 0.05), 10.0 ** math.ceil(max(exponents) + 0.05)


def is_logarithmic(values: ArrayLike) -> bool:
    """Whether the values are spread more evenly on a logarithmic scale.

    >>> is_logarithmic([16, 32, 64, 128]), is_logarithmic([5, 10, 15, 20, 25, 30])
    (True, False)
    """
    points = np.unique(np.asarray(values, float))
    if len(points) < 3 or points[0] <= 0 or points[-1] < 8 * points[0]:
        return False
    linear, logarithmic = (np.diff(p).max() / np.ptp(p) for p in (points, np.log(points)))
    return bool(logarithmic < linear)
