"""Arithmetic in the shapes that XLA compiles well. docs/performance.md gives the reasons."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Complex, Float, Inexact

T = TypeVar("T")

# cos(2πt) ≈ COSINE_GAIN·raised_cosine(t) + COSINE_OFFSET. The five constants are a minimax fit
# on |t| ≤ 1/2: the error is 2.2e-6 in exact arithmetic and under 1e-5 in float32.
COSINE_GAIN = 0.04087000614279088
COSINE_OFFSET = -0.9999978490608309
_SHIFTS = (-2.280316000582223, -1.4152609186640979, -7.327652902155632)


def raised_cosine(turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """cos(2π·turns) up to a gain and an offset, which a sum of many can apply once.

    Each line is one multiply-add, and mimics the doubling cos 2x = 2cos²x − 1.
    """
    value = turns - jnp.round(turns)
    for shift in _SHIFTS:
        value = value * value + shift
    return value * value


def phasor(turns: Float[Array, "*shape"]) -> Complex[Array, "*shape"]:
    """exp(2πj·turns), to 1e-5."""
    real, imaginary = (
        COSINE_GAIN * raised_cosine(t) + COSINE_OFFSET for t in (turns, turns - 0.25)
    )
    return lax.complex(real, imaginary)


def cis(angle: Float[Array, "*shape"], size: float = 1.0) -> Complex[Array, "*shape"]:
    """size·exp(j·angle), to rounding. XLA takes 0.2 s to compile each complex `exp`."""
    return lax.complex(size * jnp.cos(angle), size * jnp.sin(angle))


def power(values: Inexact[Array, "*shape"]) -> Float[Array, "*shape"]:
    """|values|², without the square root that `abs` takes."""
    return values.real**2 + values.imag**2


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


def real_product(
    left: Complex[Array, "rows inner"], right: Complex[Array, "inner columns"]
) -> Complex[Array, "rows columns"]:
    """left·right as one real product, which a CPU runs four times as fast if it is large."""
    blocks = jnp.block([[left.real, -left.imag], [left.imag, left.real]])
    return lax.complex(*jnp.split(product(blocks, jnp.concatenate([right.real, right.imag])), 2))


def sandwich(
    left: Complex[Array, "..."], middle: Complex[Array, "..."], right: Complex[Array, "..."]
) -> Complex[Array, "..."]:
    """left·middle·right. A CPU takes it as two real products, which XLA runs twice as fast."""

    def real(left: Array, middle: Array, right: Array) -> Array:
        rows, columns = left.shape[-2], right.shape[-1]
        blocks = product(
            jnp.block([[left.real, -left.imag], [left.imag, left.real]]),
            jnp.concatenate([middle.real, middle.imag], axis=-2),
            jnp.concatenate([right.real, right.imag], axis=-1),
        )
        top, bottom = blocks[..., :rows, :], blocks[..., rows:, :]
        return lax.complex(
            top[..., :columns] - bottom[..., columns:], top[..., columns:] + bottom[..., :columns]
        )

    return lax.platform_dependent(left, middle, right, cpu=real, default=product)


def orthogonal_part(
    basis: Complex[Array, "rows columns"], column: Complex[Array, " rows"]
) -> Complex[Array, " rows"]:
    """What is left of `column` outside the span of orthonormal (or zero) columns."""
    for _ in range(2):  # The second pass removes what rounding left of the first.
        column = column - product(basis, product(basis.conj().T, column))
    return column


def stored(compute: Callable[..., T], *inputs: Any, on_accelerators: bool = False) -> T:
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
    return lax.platform_dependent(*inputs, cpu=marked if inputs else on_cpu, default=elsewhere)


def in_turn_on_cpu(function: Callable[..., T], *arrays: Any) -> T:
    """`function(*arrays)`. On a CPU, vmapped trials go through it one after another.

    Side by side, each would wait for the slowest at every loop, which only an accelerator's width
    makes up for. `function` must take all that is traced as arguments.
    """
    shared = jax.jit(lambda *values: function(*values))  # Both branches reuse one trace.
    in_turn = jax.custom_batching.sequential_vmap(shared)
    return lax.platform_dependent(*arrays, cpu=in_turn, default=shared)


def choose(condition: jax.Array, first: T, second: T) -> T:
    """`first` if `condition` holds, and `second` otherwise."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)
