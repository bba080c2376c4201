"""A model as a pytree of parts: what in it is traced, and the program that it traces to."""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from mmw_jax.parts import is_built_in


def is_traced(leaf: Any) -> bool:
    return isinstance(leaf, float | complex) or eqx.is_array(leaf)


def traced_leaves(model: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(model) if is_traced(leaf)]


class Structure(NamedTuple):
    """What is static in a model. Models of one structure share a compiled program."""

    tree: Any
    leaves: tuple[Any, ...]
    """Each static leaf, and the shape of each traced one."""

    @classmethod
    def of(cls, model: Any) -> "Structure":
        leaves, tree = jax.tree.flatten(model)
        return cls(tree, tuple(map(_outline, leaves)))

    def fill(self, traced: Sequence[Any]) -> Any:
        rest = iter(traced)
        leaves = [next(rest) if isinstance(s, jax.ShapeDtypeStruct) else s for s in self.leaves]
        return jax.tree.unflatten(self.tree, leaves)


def _outline(leaf: Any) -> Any:
    return jax.ShapeDtypeStruct(np.shape(leaf), np.asarray(leaf).dtype) if is_traced(leaf) else leaf


def nodes(value: Any) -> Iterator[Any]:
    """Every module, container and leaf, static ones too."""
    yield value
    if isinstance(value, eqx.Module):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, dict | list | tuple):
        for child in value.items() if isinstance(value, dict) else value:
            yield from nodes(child)


def has_user_code(model: Any) -> bool:
    """Whether it holds code that could change while its class stays the same."""
    return any(
        not is_built_in(type(node)) if isinstance(node, eqx.Module) else callable(node)
        for node in nodes(model)
    )


@contextlib.contextmanager
def numerics(precision: str) -> Iterator[None]:
    """Pins every JAX setting on which the numbers depend, for users' code too, then restores it."""
    pinned: dict[str, Any] = {
        "jax_enable_x64": precision == "float64",
        "jax_default_matmul_precision": "highest",
        "jax_threefry_partitionable": True,
    }
    if precision == "float64" and jax.default_backend() == "tpu":  # It has no such type.
        pinned["jax_default_device"] = "cpu"
    # A value may be that of a `with` block of the caller's, and must not outlast it.
    before = {name: was for name in pinned if (was := jax.config.values[name]) != pinned[name]}
    try:
        for name in before:
            jax.config.update(name, pinned[name])
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def trace(function: Callable[[Any, Any], Any], model: Any) -> Any:
    """The jaxpr of `function(model, trial)` with the model's numbers traced. Nothing is run."""
    structure, leaves = Structure.of(model), list(map(np.asarray, traced_leaves(model)))
    traced = jax.make_jaxpr(lambda leaves, trial: function(structure.fill(leaves), trial))
    return traced(leaves, np.int32(0))


def jaxprs(traced: Any) -> Iterator[Any]:
    """A jaxpr, and all those within it."""
    yield traced
    for equation in traced.eqns:
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from jaxprs(inner)


def largest_array(traced: Any) -> int:
    """The bytes of the largest array that a jaxpr computes."""
    steps = (step for jaxpr in jaxprs(traced) for step in jaxpr.eqns)
    arrays = (v.aval for step in steps for v in step.outvars if hasattr(v.aval, "dtype"))
    return max((array.size * array.dtype.itemsize for array in arrays), default=0)


def program_digest(traced: Any) -> str:
    """A hash of a jaxpr's operations, and of the numbers and arrays that they hold."""
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", str(traced)).encode())
    for jaxpr in jaxprs(traced):
        literals = [v.val for e in jaxpr.eqns for v in e.invars if hasattr(v, "val")]
        for array in (*getattr(jaxpr, "consts", ()), *literals):
            digest.update(array_digest(array).encode())
    return digest.hexdigest()


def array_digest(array: Any) -> str:
    if jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    array = np.ascontiguousarray(array)
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
