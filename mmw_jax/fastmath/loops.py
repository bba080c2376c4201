"""Loops that take large arrays a few rows at a time: over only the slots in use, or into a sum."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int


def map_active[T](
    function: Callable[..., T], slots: Any, used: Bool[Array, " slots"], size: int = 1
) -> T:
    """`function(slots)`, taken `size` rows at a time up to the last used one, and 0 beyond it.

    >>> map_active(lambda rows: 2 * rows, jnp.arange(1, 6), jnp.arange(5) == 2, size=2).tolist()
    [2, 4, 6, 8, 0]
    """
    size, function = min(size, len(used)), jax.jit(function)  # So that it is traced once.

    def take(start: Int[Array, ""]) -> T:
        return function(jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, size), slots))

    def fill(index: Array, found: T) -> T:
        def write(full: Array, part: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(full, part, index * size, axis=0)

        return jax.tree.map(write, found, take(index * size))

    first, passes = jnp.int32(0), (np.arange(len(used)) // size + 1).astype(np.int32)
    like = jax.eval_shape(take, first)
    zeros = jax.tree.map(lambda x: jnp.zeros((len(used), *x.shape[1:]), x.dtype), like)
    return lax.fori_loop(first, jnp.where(used, passes, 0).max(), fill, zeros)


def summed[T](function: Callable[[Any], T], count: int) -> T:
    """The sum of `function` over 0 to `count` − 1, in the memory of one term."""
    if count == 1:
        return function(0)
    function, first = jax.jit(function), jnp.int32(0)

    def add(index: Array, total: T) -> T:
        return jax.tree.map(jnp.add, total, function(index))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first))
    return lax.fori_loop(first, jnp.int32(count), add, zeros)
