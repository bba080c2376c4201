"""Random numbers that depend on the seed, trial, stream and iteration, and on nothing else.

Everything is drawn in float32 and cast up, so that a float64 run sees the same draws.
"""

import functools
import math
import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Complex, Float, PRNGKeyArray, UInt32

from mmw_jax.fastmath import phasor, polynomial, scaled, stored

Shape = tuple[int, ...]
Words = UInt32[Array, "..."]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)
_GOLDEN_RATIO = np.uint32(0x9E3779B9)
_LOGARITHM = (
    np.polynomial.Chebyshev.interpolate(lambda x: np.log1p(x) / x, 8, [0.5**0.5 - 1, 2**0.5 - 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)
"""The coefficients of ln(1 + x)/x for √½ ≤ 1 + x ≤ √2, to 1e-7."""


def threefry(key: PRNGKeyArray, counter: Words) -> tuple[Words, Words]:
    """Both words of Threefry-2x32-20 (Salmon et al., SC 2011) for the counter (0, `counter`).

    This is JAX's own generator. Written out, it fuses with its consumers and yields 64 bits a
    call; `jax.random.bits` runs it as a loop on a CPU and keeps 32.
    """
    return _rounds(key, *_first_words(key, counter), range(5))


def _first_words(key: PRNGKeyArray, counter: Words) -> tuple[Words, Words]:
    first, second = jax.random.key_data(key)
    return first, counter + second


@functools.partial(jax.jit, static_argnames="groups")
def _rounds(key: PRNGKeyArray, left: Words, right: Words, groups: range) -> tuple[Words, Words]:
    first, second = jax.random.key_data(key)
    schedule = (first, second, first ^ second ^ _PARITY)
    for group in groups:
        for bits in _ROTATIONS[group % 2]:
            left = left + right
            right = ((right << bits) | (right >> (32 - bits))) ^ left
        left = left + schedule[(group + 1) % 3]
        right = right + schedule[(group + 2) % 3] + np.uint32(group + 1)
    return left, right


@jax.jit
def fold_in(key: PRNGKeyArray, index: ArrayLike) -> PRNGKeyArray:
    """The key that `jax.random.fold_in` gives, at a fraction of its cost inside a loop."""

    def words() -> Words:
        # `stack` would put the rounds under a branch, where JAX 0.10's LLVM can hang on them.
        first, second = threefry(key, jnp.asarray(index, jnp.uint32))
        return jnp.where(np.array([True, False]), first, second)

    return jax.random.wrap_key_data(stored(words, on_accelerators=True), impl="threefry2x32")


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """An independent key for the draws that go by `name`."""
    return fold_in(key, np.uint32(zlib.crc32(name.encode())))


def trial_key(seed: ArrayLike, trial: ArrayLike) -> PRNGKeyArray:
    """The key from which all of one trial's draws derive."""
    return fold_in(jax.random.key(jnp.asarray(seed, jnp.uint32), impl="threefry2x32"), trial)


def _words(key: PRNGKeyArray, shape: Shape, at: np.ndarray | None = None) -> tuple[Words, Words]:
    """`threefry` of many counters, in two kernels on a CPU.

    Each round waits for the last, and a core overlaps more of two short chains than of a long one.
    """

    def begin() -> Array:
        counters = lax.iota(jnp.uint32, math.prod(shape)) if at is None else jnp.uint32(at.ravel())
        words = _rounds(key, *_first_words(key, counters), range(3))
        # A CPU kernel has one output, so the bits of both words are carried in a complex number.
        return lax.complex(*(lax.bitcast_convert_type(word, jnp.float32) for word in words))

    with jax.debug_nans(False):  # Some of those bits read as NaN.
        packed = stored(begin)
        words = [lax.bitcast_convert_type(part, jnp.uint32) for part in (packed.real, packed.imag)]
    return _rounds(key, *words, range(3, 5))


def _unit_interval(words: Words) -> Float[Array, "..."]:
    return ((words >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def _logarithm(values: Float[Array, "..."]) -> Float[Array, "..."]:
    """ln of normal, positive float32 numbers to rounding, at half the cost of `jnp.log`."""
    bits = lax.bitcast_convert_type(values, jnp.int32)
    exponent = (bits - np.float32(0.5**0.5).view(np.int32)) >> 23
    rest = lax.bitcast_convert_type(bits - (exponent << 23), jnp.float32) - 1
    series = polynomial(_LOGARITHM, rest)
    return exponent.astype(jnp.float32) * math.log(2) + rest * series


def uniform(key: PRNGKeyArray, shape: Shape) -> Float[Array, "..."]:
    """Uniform samples, strictly between 0 and 1."""
    return stored(lambda: _unit_interval(_words(key, shape)[0])).reshape(shape).astype(float)


def gaussian_mixture(
    key: PRNGKeyArray,
    shape: Shape,
    probability: Float[Array, ""] | float,
    variance: Float[Array, ""] | float,
    at: np.ndarray | None = None,
) -> Complex[Array, "..."]:
    """CN(0, `variance`) with the given probability and CN(0, 1) otherwise, 64 bits a sample.

    One word gives the magnitude. The other is compared whole with the probability, which is
    thus exact to 2⁻³², and is scrambled with the first word's spare bits to give the phase.
    Whatever the two settings, a key gives the same samples up to their scale. With `at`, only
    the samples at those flat indices are drawn, and `shape` is the shape of `at`.
    """

    def generate() -> Array:
        first, second = _words(key, shape, at)
        limit = jnp.minimum(
            jnp.round(jnp.asarray(probability, jnp.float32) * 2.0**32), 2**32 - 256.0
        )
        rare = (second < limit.astype(jnp.uint32)) | (probability >= 1)
        level, turns = _unit_interval(first), _unit_interval(second * _GOLDEN_RATIO + (first << 23))
        # With all three results in one output, the generator runs once.
        return lax.complex(jnp.where(rare, -level, level), turns)

    def transform(packed: Array, variance: Array) -> Array:
        gain = jnp.where(packed.real < 0, variance, 1.0)
        return scaled(jnp.sqrt(-_logarithm(jnp.abs(packed.real)) * gain), phasor(packed.imag))

    samples = stored(transform, stored(generate), jnp.asarray(variance, jnp.float32))
    return samples.reshape(shape).astype(complex)


def complex_normal(key: PRNGKeyArray, shape: Shape) -> Complex[Array, "..."]:
    """CN(0, 1) samples: E|w|² = 1 and E[w²] = 0."""
    return gaussian_mixture(key, shape, 0.0, 1.0)


def complex_normal_at(key: PRNGKeyArray, at: np.ndarray) -> Complex[Array, "..."]:
    """`complex_normal(key, shape).ravel()[at]`, without drawing the other samples."""
    return gaussian_mixture(key, at.shape, 0.0, 1.0, at)
