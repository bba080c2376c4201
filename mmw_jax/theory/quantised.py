"""The Fisher information of a complex sample that passes an ADC in a mixture of Gaussians."""

import math
from typing import Any

import jax
import numpy as np
from scipy import special

from mmw_jax.adc import Adc
from mmw_jax.noise import Mixture
from mmw_jax.theory.draws import slices

_SPACING = 0.25
_REACH = 5.5
"""Fine cells are visited at even steps of asinh(distance/σ), out to so many of the widest σ."""


def steps(adc: Adc, clean: np.ndarray, noise: Mixture) -> np.ndarray:
    """The ADC's step for each noiseless block, once it has a stratified sample of this noise."""
    random, ranks = np.random.RandomState(0), np.arange(clean.size) + 0.5
    component = np.searchsorted(np.cumsum(noise.probabilities)[:-1], ranks / clean.size)
    powers = -noise.variances[component] * np.log(ranks * (5**0.5 - 1) / 2 % 1)
    samples = np.sqrt(random.permutation(powers)) * np.exp(2j * np.pi * random.rand(clean.size))
    return np.asarray(_steps(adc, clean + samples.reshape(clean.shape), clean), float)


@jax.jit
def _steps(adc: Adc, blocks: Any, signals: Any) -> jax.Array:
    return jax.vmap(adc.quantiser)(blocks, signals).step  # type: ignore[union-attr]


def cells(bits: float, noise: Mixture) -> float:
    """How many pairs of cells `information` visits for each sample."""
    return min(2**bits, len(_offsets(noise))) ** 2


def information(clean: np.ndarray, step: np.ndarray, bits: float, noise: Mixture) -> np.ndarray:
    """Σ ∇P·∇Pᵀ/P over the cells, by the real and the imaginary part: 2 × 2 × blocks × samples.

    The two parts share the mixture's component. Without an ADC it is 2·J times the identity.

    >>> one_bit = information(np.zeros((1, 1)), np.ones(1), 1, Mixture(np.ones(1), np.ones(1)))
    >>> abs(one_bit[..., 0, 0] * np.pi).round(6).tolist()
    [[4.0, 0.0], [0.0, 4.0]]
    """
    values, widths = clean.ravel(), np.repeat(step, clean.shape[1])
    found = np.empty((2, 2, len(values)))
    for run in slices(len(values), 4 * int(cells(bits, noise))):
        real, imaginary = (
            _part(x[run], widths[run, None], bits, noise) for x in (values.real, values.imag)
        )
        chances, slopes = (noise.probabilities * x.mT for x in real)
        joint = (chances @ imaginary[0]).reshape(len(chances), 1, -1)
        both = np.stack([slopes @ imaginary[0], chances @ imaginary[1]], 1).reshape(
            len(joint), 2, -1
        )
        sums = (both / np.maximum(joint, 1e-100)) @ both.mT / joint.sum(axis=-1, keepdims=True)
        found[..., run] = sums.T
    return found.reshape(2, 2, *clean.shape)


def _part(x: np.ndarray, step: np.ndarray, bits: float, noise: Mixture) -> list[np.ndarray]:
    """Each cell's chance and its slope by x, as samples × components × cells.

    Where many cells lie between two of `_offsets`, the middle one stands for them all.
    """
    last, offsets = 2 ** (bits - 1) - 1, _offsets(noise)
    edges = np.arange(-last, last + 1)[None]
    if edges.size >= len(offsets):
        places = (x[:, None] + offsets) / step
        edges = np.where(offsets < 0, np.floor(places), np.ceil(places)).clip(-last, last)
    centres, counts = (edges[:, 1:] + edges[:, :-1]) / 2, np.diff(edges)

    def with_outer(inner: np.ndarray, *outer: float) -> np.ndarray:
        return np.pad(inner, ((0, 0), (1, 1)), constant_values=outer)[:, None]

    deviations = np.sqrt(noise.variances / 2)[:, None]
    low, high = (
        (ends * step[:, None] - x[:, None, None]) / deviations
        for ends in (
            with_outer(centres - 0.5, -np.inf, last),
            with_outer(centres + 0.5, -last, np.inf),
        )
    )
    side = np.where(low > 0, -1, 1)  # The upper tail is taken as a lower one, where Φ is exact.
    chances = side * (special.ndtr(side * high) - special.ndtr(side * low))
    slopes = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / (
        math.sqrt(2 * math.pi) * deviations
    )
    return [with_outer(counts, 1, 1) * values for values in (chances, slopes)]


def _offsets(noise: Mixture) -> np.ndarray:
    deviations = np.sqrt(noise.variances[noise.probabilities > 0] / 2)
    count = math.ceil(math.asinh(_REACH * deviations.max() / deviations.min()) / _SPACING)
    return deviations.min() * np.sinh(_SPACING * (np.arange(-count, count) + 0.5))
