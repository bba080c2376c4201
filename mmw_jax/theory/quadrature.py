"""Expectations as short weighted sums, so that a curve costs the same for any run."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

_REACH = 6.0
"""In standard deviations: the density beyond is below exp(−36)."""
_NODES = 96
_BINS_PER_E_FOLD = 256
_SMALLEST = 1e-100
_legendre = functools.cache(special.roots_legendre)


class Rice(NamedTuple):
    """Nodes for e ~ CN(mean, variance) with a real mean, along the last axis."""

    radius: np.ndarray
    """|e|."""
    probability: np.ndarray
    alignment: np.ndarray
    """The mean of cos(arg e), given |e|."""


def rice(mean: np.ndarray | float, variance: np.ndarray | float) -> Rice:
    """Gauss–Legendre nodes that crowd towards |e| = 0, where a narrow kernel has its weight."""
    roots, weights = _legendre(_NODES)
    place = (roots + 1) / 2
    spread = np.sqrt(np.asarray(variance)[..., None])
    centre = np.asarray(mean)[..., None] / spread
    below = np.minimum(centre, _REACH)
    above_start = (below + _REACH) * place**3
    radius = centre - below + above_start
    bessel = special.i0e(2 * radius * centre)
    mass = weights * place**2 * radius * bessel * np.exp(-((above_start - below) ** 2))
    alignment = special.i1e(2 * radius * centre) / bessel
    return Rice(radius * spread, mass / mass.sum(-1, keepdims=True), alignment)


def gamma(mean: float, variance: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and probabilities for a Gamma variable; one node if it hardly varies."""
    if variance <= 1e-2 * mean**2:
        return np.array([mean]), np.ones(1)
    nodes, weights = special.roots_genlaguerre(5, max(mean**2 / variance, 1e-12) - 1)
    return nodes * variance / mean, weights / weights.sum()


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
