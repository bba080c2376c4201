"""Singular values and vectors, in forms that a GPU takes for all trials at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.fastmath import by_platform, complex_product, hermitian, power, scaled

LARGEST_BATCHED = 32
"""cuSOLVER's SVD and `eigh` take matrices with more rows or columns one after another."""
MAX_SWEEPS = 30


class Svd(NamedTuple):
    """left·diag(values)·right, strongest first. A zero value may have any unit vectors."""

    left: Complex[Array, "rows modes"]
    values: Float[Array, " modes"]
    right: Complex[Array, "modes columns"]


def svd(matrix: Complex[Array, "rows columns"]) -> Svd:
    """The thin SVD. Unlike the eigenvalues of a Gram matrix, it keeps the weak modes accurate."""
    if max(matrix.shape) <= LARGEST_BATCHED:
        return _library(matrix)
    return by_platform(matrix, cuda=jacobi, default=_library)


def largest_gain(matrix: Complex[Array, "rows columns"]) -> Float[Array, ""]:
    """The square of its largest singular value, to 1e-4, at a fraction of an SVD's cost."""
    gram = complex_product(matrix, hermitian(matrix))
    return (_high_power(gram).conj() * gram).real.sum()


def strongest_mode(matrix: Complex[Array, "rows columns"]) -> Complex[Array, " rows"]:
    """Its first left singular vector, in the same way. For a zero matrix, the first unit vector."""
    matrix = scaled(1 / jnp.maximum(jnp.abs(matrix).max(), 1e-30), matrix)
    if matrix.shape[1] > 1:
        matrix = _high_power(complex_product(matrix, hermitian(matrix)))
    column = matrix[:, lax.argmax(power(matrix).sum(axis=0), 0, jnp.int32)]
    size = power(column).sum()
    return jnp.where(size > 0, scaled(lax.rsqrt(size), column), np.arange(len(column)) == 0)


def _high_power(gram: Array) -> Array:
    """Its 4,096th power with a trace of 1, which is nearly the projector on its strongest mode."""

    def unit(values: Array) -> Array:
        return scaled(1 / jnp.maximum(jnp.trace(values).real, 1e-30), values)

    return lax.fori_loop(0, 12, lambda _, x: unit(complex_product(x, x)), unit(gram))


def _library(matrix: Array) -> Svd:
    return Svd(*jnp.linalg.svd(matrix, full_matrices=False))


@jax.custom_jvp
def jacobi(matrix: Complex[Array, "rows columns"]) -> Svd:
    """One-sided Jacobi: it turns pairs of columns until all are orthogonal."""
    rows, columns = matrix.shape
    if rows < columns:
        left, values, right = jacobi(matrix.T)
        return Svd(right.T, values, left.T)
    scale = jnp.maximum(jnp.abs(matrix).max(), jnp.finfo(matrix.dtype).tiny)
    # The identity below the matrix collects the rotations.
    stacked = jnp.concatenate([scaled(1 / scale, matrix), jnp.eye(columns, dtype=matrix.dtype)])
    turned, rotations = jnp.split(_orthogonalized(stacked, rows), [rows])
    lengths, drift = (jnp.sqrt(power(part).sum(axis=0)) for part in (turned, rotations))
    present = lengths > _negligible(matrix)
    left = jnp.where(present, scaled(1 / lengths, turned), np.eye(rows, columns, dtype=bool))
    values, order = lax.top_k(jnp.where(present, lengths / drift, 0), columns)
    return Svd(left[:, order], scale * values, scaled(1 / drift, rotations)[:, order].conj().T)


jacobi.defjvp(lambda primals, tangents: jax.jvp(_library, primals, tangents))


def _orthogonalized(stacked: Array, rows: int) -> Array:
    """Sweeps in which each column meets every other, as the players in a round robin do."""
    columns = stacked.shape[1]
    half = -(-columns // 2)
    circle = np.r_[1:half, 2 * half - 1 : half - 1 : -1]
    seats = np.arange(2 * half, dtype=np.int32)
    seats[circle] = np.roll(circle, 1)

    def meet(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        stacked, moved = _rotated(state[0][:, :half], state[0][:, half:], rows)
        return stacked[:, seats], state[1] | moved

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        stacked, moved = lax.fori_loop(0, len(circle), meet, (state[0], jnp.asarray(False)))
        return stacked, moved, state[2] + 1

    start = jnp.pad(stacked, ((0, 0), (0, columns % 2))), jnp.asarray(True), jnp.int32(0)
    return lax.while_loop(lambda s: s[1] & (s[2] < MAX_SWEEPS), sweep, start)[0][:, :columns]


def _rotated(first: Array, second: Array, rows: int) -> tuple[Array, Array]:
    """The pairs of columns, made orthogonal in their first `rows`, and whether any was not yet."""
    one, other = (jnp.sqrt(power(part[:rows]).sum(axis=0)) for part in (first, second))
    inner = (first[:rows].conj() * second[:rows]).sum(axis=0)
    size, rounding = jnp.abs(inner), 2 * jnp.finfo(first.dtype).eps
    moves = (size > rounding * one * other) & (jnp.minimum(one, other) > _negligible(first))
    gap = (other - one) * (other + one) / 2
    slope = jnp.where(moves, jnp.where(gap < 0, -1, 1) / (jnp.abs(gap) + jnp.hypot(gap, size)), 0)
    cosine = lax.rsqrt(1 + (slope * size) ** 2)
    sine = scaled(cosine * slope, inner)
    turned = scaled(cosine, first) - sine.conj() * second, sine * first + scaled(cosine, second)
    return jnp.concatenate(turned, axis=1), moves.any()


def _negligible(matrix: Array) -> float:
    """The length of a column that counts as zero, where the largest entry is 1."""
    return float(jnp.finfo(matrix.dtype).eps) ** 2
