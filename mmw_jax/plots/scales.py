"""The ranges and scales of a panel's axes."""

import numpy as np
from numpy.typing import ArrayLike


def span(values: ArrayLike, least: float = 1.0) -> tuple[float, float]:
    """Limits around the finite values, with a margin, at least `least` apart."""
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = max(0.06 * (high - low), (least - (high - low)) / 2)
    return low - margin, high + margin


def is_logarithmic(values: ArrayLike) -> bool:
    """Whether the values are spread more evenly on a logarithmic scale.

    >>> is_logarithmic([16, 32, 64, 128]), is_logarithmic([5, 10, 15, 20, 25, 30])
    (True, False)
    """
    points = np.unique(np.asarray(values, float))
    points = points[np.isfinite(points)]
    if len(points) < 3 or points[0] <= 0 or points[-1] < 8 * points[0]:
        return False
    linear, logarithmic = (np.diff(p).max() / np.ptp(p) for p in (points, np.log(points)))
    return bool(logarithmic < linear)


def is_short_range(values: ArrayLike) -> bool:
    """Whether the values are a few at even steps, and so make the best ticks.

    >>> is_short_range([20, 25, 30, 20]), is_short_range([0.01, 0.05, 0.1])
    (True, False)
    """
    steps = np.diff(np.unique(np.asarray(values, float)))
    return 2 <= len(steps) <= 7 and bool(np.allclose(steps, steps[0], atol=0))
