"""Arithmetic in the shapes that XLA compiles well. docs/performance.md gives the reasons."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Complex, Float, Inexact

# cos(2πt) ≈ COSINE_GAIN·raised_cosine(t) + COSINE_OFFSET. The five constants are a minimax fit
# on |t| ≤ 1/2: the error is 2.2e-6 in exact arithmetic and under 1e-5 in float32.
COSINE_GAIN = 0.04087000614279088
COSINE_OFFSET = -0.9999978490608309
_SHIFTS = (-2.280316000582223, -1.4152609186640979, -7.327652902155632)

SHORT_SUM = 32
"""The most terms that `short_product` writes out."""


def by_platform[T](*arguments: Any, default: Callable[..., T], **others: Callable[..., T]) -> T:
    """`lax.platform_dependent`. On a mesh of CPUs it traces and vmaps their branch alone."""
    if _is_on_cpus():
        return others.get("cpu", default)(*arguments)
    return lax.platform_dependent(*arguments, default=default, **others)


def _is_on_cpus() -> bool:
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device is not None and device.device_kind == "cpu"


def multiply_add(first: Array, second: Array, addend: Array | float) -> Array:
    """first·second + addend, which a GPU fuses only if asked to.

    JAX before 0.12.1 cannot ask. There the engine sets a flag of XLA's.
    """
    if fused := getattr(lax, "fmuladd", None):
        dtype = jnp.result_type(first, second, addend)
        return fused(*(x.astype(dtype) for x in jnp.broadcast_arrays(first, second, addend)))
    return first * second + addend


def raised_cosine(
    turns: Float[Array, "*shape"], addend: Array | float = 0.0
) -> Float[Array, "*shape"]:
    """`addend` + cos(2π·turns) up to a gain and an offset, which a sum of many can apply once.

    Each line is one multiply-add, and mimics the doubling cos 2x = 2cos²x − 1.
    """
    value = turns - jnp.round(turns)
    for shift in _SHIFTS:
        value = multiply_add(value, value, shift)
    return multiply_add(value, value, addend)


def phasor(turns: Float[Array, "*shape"]) -> Complex[Array, "*shape"]:
    """exp(2πj·turns), to 1e-5."""
    real, imaginary = (
        COSINE_GAIN * raised_cosine(t) + COSINE_OFFSET for t in (turns, turns - 0.25)
    )
    return lax.complex(real, imaginary)


@jax.jit
def exact_phasor(turns: Float[Array, "*shape"]) -> Complex[Array, "*shape"]:
    """exp(2πj·turns) to rounding, and exactly at quarter turns, by the series about the nearest."""
    quarters = jnp.round(4 * turns)
    angle = (turns - quarters / 4) * (2 * math.pi)
    degree = 9 if angle.dtype == jnp.float32 else 17
    cosine, sine = (
        functools.reduce(
            lambda total, term: total * angle**2 + term,
            [(-1) ** (n // 2) / math.factorial(n) for n in range(highest, -1, -2)],
        )
        for highest in (degree - 1, degree)
    )
    quarter = quarters.astype(jnp.int32)
    odd, sign = quarter & 1 == 1, jnp.where(quarter & 2 == 2, -1, 1)
    real, imaginary = jnp.where(odd, -angle * sine, cosine), jnp.where(odd, cosine, angle * sine)
    return lax.complex(sign * real, sign * imaginary)


def power(values: Inexact[Array, "*shape"]) -> Float[Array, "*shape"]:
    """|values|², without the square root that `abs` takes."""
    return values.real**2 + values.imag**2


def larger_part(values: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The larger of |Re| and |Im|."""
    return jnp.maximum(jnp.abs(values.real), jnp.abs(values.imag))


def polynomial(coefficients: list[Any], x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Horner's rule, written out so that it fuses. The constant term comes first."""
    return functools.reduce(lambda total, term: total * x + term, coefficients[::-1])


def inverse_magnitude(values: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1/|values|, and 0 at 0: the factor that turns a complex number into its sign."""
    squared = power(values)
    return jnp.where(squared > 0, lax.rsqrt(jnp.where(squared > 0, squared, 1)), 0)


def scaled(
    gain: Float[Array, "..."] | float, values: Complex[Array, "..."]
) -> Complex[Array, "..."]:
    """A real gain times complex values, in two products where `*` takes four."""
    return lax.complex(gain * values.real, gain * values.imag)


def product(*matrices: Inexact[Array, "..."]) -> Inexact[Array, "..."]:
    """A chain of matrix products at full precision, which GPUs and TPUs do not default to."""
    result = matrices[0]
    for matrix in matrices[1:]:
        result = jnp.matmul(result, matrix, precision="highest")
    return result


@jax.jit
def complex_product(left: Inexact[Array, "..."], right: Inexact[Array, "..."]) -> Array:
    """left·right. A CPU takes it as one real product, which XLA runs three times as fast."""

    def real(left: Array, right: Array) -> Array:
        if 4 * left.shape[-1] > right.shape[-1]:
            return _times(_in_rows(left.real, left.imag, rows=2), right)
        # The result is the larger array, so `left` is doubled in its place.
        blocks = jnp.block([[left.real, -left.imag], [left.imag, left.real]])
        planes = product(blocks, jnp.concatenate([right.real, right.imag], -2))
        return lax.complex(*jnp.split(planes, 2, axis=-2))

    return by_platform(*_as_complex(left, right), cpu=real, default=product)


@jax.jit
def sandwich(
    left: Inexact[Array, "..."], middle: Inexact[Array, "..."], right: Inexact[Array, "..."]
) -> Complex[Array, "..."]:
    """left·middle·right. A CPU takes it as two real products, with no copy between them."""

    def real(left: Array, middle: Array, right: Array) -> Array:
        blocks = _in_rows(left.real, -left.imag, left.imag, left.real, rows=2)
        return _times(product(blocks, jnp.concatenate([middle.real, middle.imag], -2)), right)

    return by_platform(*_as_complex(left, middle, right), cpu=real, default=product)


def short_product(left: Inexact[Array, "..."], right: Inexact[Array, "..."]) -> Array:
    """left·right, written out term by term if `left` has few columns.

    A library's product is slow at that size, and on a CPU its threads contend with the devices.
    """

    def terms(left: Array, right: Array) -> Array:
        pairs = jnp.split(left, left.shape[-1], -1), jnp.split(right, right.shape[-2], -2)
        return functools.reduce(jnp.add, map(jnp.multiply, *pairs))

    return stored(terms, left, right) if left.shape[-1] <= SHORT_SUM else product(left, right)


def _as_complex(*matrices: Array) -> list[Array]:
    return [matrix.astype(jnp.result_type(*matrices, 1j)) for matrix in matrices]


def _in_rows(*parts: Array, rows: int) -> Array:
    """The parts side by side, with each row of the result cut into so many."""
    return jnp.concatenate(parts, -1).reshape(*parts[0].shape[:-2], rows * parts[0].shape[-2], -1)


def _times(left: Float[Array, "..."], right: Complex[Array, "..."]) -> Complex[Array, "..."]:
    """left·right, where the rows of `left` are real and imaginary parts in turn."""
    blocks = product(left, jnp.concatenate([right.real, right.imag], -1))
    blocks = blocks.reshape(*blocks.shape[:-2], -1, 4, right.shape[-1])
    return lax.complex(blocks[..., 0, :] - blocks[..., 3, :], blocks[..., 1, :] + blocks[..., 2, :])


def hermitian(matrices: Inexact[Array, "..."]) -> Inexact[Array, "..."]:
    """The conjugate transpose of each matrix."""
    return matrices.conj().swapaxes(-1, -2)


def orthogonal_part(
    basis: Complex[Array, "rows columns"], column: Complex[Array, " rows"]
) -> Complex[Array, " rows"]:
    """What is left of `column` outside the span of orthonormal (or zero) columns."""
    for _ in range(2):  # The second pass removes what rounding left of the first.
        column = column - product(basis, product(basis.conj().T, column))
    return column


def stored[T](compute: Callable[..., T], *inputs: Any, on_accelerators: bool = False) -> T:
    """`compute(*inputs)`, written to memory, where XLA would repeat it in each use.

    A CPU gets a call that may not be inlined. An optimization barrier will not do there: XLA drops
    it ahead of fusion, and if told to keep it, fails on one in any loop over small arrays.

    If anything that `compute` takes can have a derivative, it must take all as `inputs`.
    """
    call = jax.jit(compute)

    def on_cpu(*inputs: Any) -> T:
        return set_xla_metadata(call(*inputs), inlineable=False)

    def elsewhere(*inputs: Any) -> T:
        return lax.optimization_barrier(call(*inputs)) if on_accelerators else call(*inputs)

    marked = jax.custom_jvp(on_cpu)  # Tangents get no mark, as JAX 0.7 cannot transpose one.
    marked.defjvp(lambda at, tangents: (marked(*at), jax.jvp(call, at, tangents)[1]))
    return by_platform(*inputs, cpu=marked if inputs else on_cpu, default=elsewhere)


def in_turn_on_cpu[T](function: Callable[..., T], *arrays: Any) -> T:
    """`function(*arrays)`. On a CPU, vmapped trials go through it one after another.

    Side by side, each would wait for the slowest at every loop, which only an accelerator's width
    makes up for. `function` must take all that is traced as arguments.
    """
    leaves, tree = jax.tree.flatten(arrays)  # With a None among them, JAX has no derivative for it.
    # Both branches reuse one trace.
    shared = jax.jit(lambda *values: function(*jax.tree.unflatten(tree, values)))
    in_turn = jax.custom_batching.sequential_vmap(shared)
    return by_platform(*leaves, cpu=in_turn, default=shared)


def choose[T](condition: jax.Array, first: T, second: T) -> T:
    """`first` if `condition` holds, and `second` otherwise."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)


def total(values: Inexact[Array, "..."]) -> Inexact[Array, ""]:
    """The sum, as a product. For `sum`, a CPU would run each operation before it on its own."""
    rows = values.reshape(math.gcd(values.size, 8), -1)  # One row alone would not vectorise.
    return product(rows, jnp.ones(rows.shape[1], values.dtype)).sum()


def median(values: Float[Array, "..."]) -> Float[Array, ""]:
    """Of values that are not negative. A CPU counts, as XLA's sort is slow there."""
    return by_platform(values.ravel(), cpu=_median_by_counting, default=jnp.median)


def _median_by_counting(values: Float[Array, " count"]) -> Float[Array, ""]:
    """Bisects on the bits, which rise with the value, until half of the values lie below."""
    keys = lax.bitcast_convert_type(lax.stop_gradient(values).astype(jnp.float32), jnp.int32)
    half = (len(values) + 1) // 2

    def count(limit: Array) -> Array:
        return total((keys <= limit).astype(jnp.float32))

    def halve(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        below = count(middle := low + (high - low) // 2)
        low = jnp.where(below > half, low, middle + (below < half))
        return low, jnp.where(below < half, high, middle)

    limit = lax.while_loop(lambda ends: ends[0] < ends[1], halve, (keys.min(), keys.max()))[0]
    lower = jnp.where(keys <= limit, values, 0).max()
    upper = jnp.where(keys > limit, values, jnp.inf).min()
    return jnp.where(2 * count(limit) > len(values), lower, (lower + upper) / 2)
