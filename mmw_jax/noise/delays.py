"""Impulses that fall between two time samples, and so leak into the others."""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float
from scipy import special

from mmw_jax.fastmath import by_platform, polynomial, scaled, short_product, stored

TERMS = 6
"""So many terms give a delay's phase factor to 6e-4 at the edge of the band, and better within."""
_LARGEST_RADIX = 8

Signal = Complex[Array, "time beams"]


def delayed(
    impulses: Complex[Array, "time rx tx"], delays: Float[Array, "time rx tx"]
) -> Complex[Array, "time rx tx"]:
    """The samples of impulses that each come up to half a sample late or early.

    A delay δ is exp(−j2π·ν·δ) on the band, and that is Σ ε_m·(−j)^m·J_m(πν)·T_m(2δ) by the
    Jacobi–Anger expansion. Each term separates ν from δ, and so takes one DFT.
    """

    def term(order: int) -> Callable[[Array, Array], Array]:
        chebyshev = np.polynomial.chebyshev.cheb2poly([0] * order + [1]).tolist()
        return lambda values, delays: scaled(polynomial(chebyshev, 2 * delays), values)

    flat = [stored(lambda x: x.reshape(len(x), -1), x) for x in (impulses, delays)]
    terms = [flat[0], *(stored(term(order), *flat) for order in range(1, TERMS))]
    on_cpu = _by_stages if math.prod(_radices(len(impulses))) == len(impulses) else _by_fft
    return by_platform(terms, cpu=on_cpu, default=_by_fft).reshape(impulses.shape)


def _gain(order: int, frequencies: np.ndarray) -> np.ndarray:
    return (2 if order else 1) * (-1j) ** order * special.jv(order, np.pi * frequencies)


def _by_fft(terms: list[Signal]) -> Signal:
    """The sum of the terms, each filtered by its gain."""
    band = np.fft.fftfreq(len(terms[0]))
    spectra = (_gain(order, band) * jnp.fft.fft(term.T) for order, term in enumerate(terms))
    return jnp.fft.ifft(sum(spectra)).T


def _by_stages(terms: list[Signal]) -> Signal:
    """The same by an FFT that is written out, and vectorises over the beams with no transpose.

    Each stage splits every band so far into as many as its radix. The spectrum stays in that order.
    """
    stages, turns = [], np.zeros(1)
    for radix in _radices(len(terms[0])):
        split = (turns[:, None] + np.arange(radix)) / radix
        stages.append(np.exp(-2j * np.pi * split[..., None] * np.arange(radix)))
        turns = split.ravel()
    band = np.fft.fftfreq(len(turns))[np.rint(turns * len(turns)).astype(int)]

    def through(matrices: list[np.ndarray], values: Array) -> Array:
        for matrix in matrices:
            parts = values.reshape(*matrix.shape[:2], -1)
            values = short_product(jnp.asarray(matrix, values.dtype), parts)
        return values

    *early, last = stages
    spectra = [
        through([*early, _gain(order, band).reshape(len(last), -1, 1) * last], term)
        for order, term in enumerate(terms)
    ]
    inverse = [matrix.conj().mT / matrix.shape[-1] for matrix in reversed(stages)]
    spectrum = stored(functools.partial(functools.reduce, jnp.add), spectra)
    return through(inverse, spectrum).reshape(terms[0].shape)


def _radices(count: int) -> list[int]:
    """Small factors of `count`, largest first. Any larger prime factor is left out.

    >>> _radices(64), _radices(600), _radices(22)
    ([8, 8], [8, 5, 5, 3], [2])
    """
    radix = max(n for n in range(1, _LARGEST_RADIX + 1) if count % n == 0)
    return [radix, *_radices(count // radix)] if radix > 1 else []
