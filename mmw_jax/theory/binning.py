"""Millions of coefficients as a few thousand, so that a curve costs the same for any run."""

import numpy as np

_BINS_PER_E_FOLD = 256
_SMALLEST = 1e-100


def merge(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replaces values that agree within 0.4% by their weighted mean, with the sum of the weights.

    >>> merge(np.array([1.0, 1.0, -1.0, 2.0]), np.ones(4))
    (array([-1.,  1.,  2.]), array([1., 2., 1.]))
    """
    values, weights = values.ravel(), weights.ravel()
    level = np.log(np.maximum(np.abs(values) / _SMALLEST, 1)) * _BINS_PER_E_FOLD
    bins = np.copysign(level, values).astype(np.intp)
    bins -= bins.min()
    total, moment = np.bincount(bins, weights), np.bincount(bins, weights * values)
    used = total > 0
    return moment[used] / total[used], total[used]
