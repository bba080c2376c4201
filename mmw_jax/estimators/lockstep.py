"""Loops whose length depends on the data, under vmap."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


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
