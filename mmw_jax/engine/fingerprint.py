"""The hash under which a cell's trials are stored: all that they depend on, and nothing else."""

import ast
import dataclasses
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmw_jax.config import catalog, plugins
from mmw_jax.engine import trial, user_code
from mmw_jax.engine.devices import numerics
from mmw_jax.engine.program import Structure, trace
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.experiment import Cell
from mmw_jax.results import outcomes


def _nodes(value: Any) -> Iterator[Any]:
    """Every module, container and leaf, static ones too."""
    yield value
    if isinstance(value, eqx.Module):
        children = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, dict):
        children = list(value.items())
    else:
        children = list(value) if isinstance(value, list | tuple) else []
    for child in children:
        yield from _nodes(child)


def has_user_code(cell: Cell) -> bool:
    nodes = _nodes((cell.scenario, cell.estimator))
    return any(
        not catalog.is_built_in(type(node)) if isinstance(node, eqx.Module) else callable(node)
        for node in nodes
    )


class Fingerprints:
    """Hashes the cells of one run."""

    def __init__(self) -> None:
        self._arrays: dict[int, tuple[Any, str]] = {}
        self._traces: dict[Any, str] = {}

    def of(self, cell: Cell, precision: str) -> str | None:
        """None if the cell holds code whose source is not known, such as a notebook's."""
        model = trial.Model.of(cell)
        words = [precision, str(cell.blocks), _code(trial.__name__), _code(outcomes.__name__)]
        parts = [self._describe(node) for node in _nodes(model)]
        if None in parts:
            return None
        if has_user_code(cell):
            words.append(self._trace(Structure.of(model), precision))
        if isinstance(cell.estimator, NumpyEstimator):
            # No trace shows what such a function reads from files, but its answer does.
            with numerics(precision):
                words.append(_digest(user_code.first_estimate(model)))
        return hashlib.sha256("\0".join([*words, *map(str, parts)]).encode()).hexdigest()[:32]

    def _describe(self, node: Any) -> str | None:
        if isinstance(node, eqx.Module):
            cls = type(node)
            code = _code(cls.__module__) if catalog.is_built_in(cls) else plugins.source_digest(cls)
            return code and f"{cls.__qualname__} {code}"
        if isinstance(node, list | tuple | dict):
            return f"{type(node).__name__} {len(node)}"
        if eqx.is_array(node):
            if id(node) not in self._arrays:
                self._arrays[id(node)] = node, _digest(node)
            return self._arrays[id(node)][1]
        if isinstance(node, Path):
            return hashlib.sha256(node.read_bytes()).hexdigest() if node.is_file() else None
        return repr(node) if isinstance(node, bool | int | float | complex | str | None) else None

    def _trace(self, structure: Structure, precision: str) -> str:
        """A hash of the arrays and numbers that a user's code holds, wherever it read them."""
        if (structure, precision) not in self._traces:
            traced = trace(structure, precision)
            self._traces[structure, precision] = " ".join(map(_digest, _constants(traced)))
        return self._traces[structure, precision]


def _constants(traced: Any) -> Iterator[Any]:
    yield from getattr(traced, "consts", ())
    for equation in traced.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from _constants(inner)


def _digest(array: Any) -> str:
    if jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    array = np.ascontiguousarray(array)
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.data).hexdigest()}"


@functools.cache
def _code(name: str) -> str:
    """The version of the numerics: a hash of a module of ours and of all of ours that it uses.

    It is taken from the code, so that an edit to a checkout counts as an upgrade does.
    """
    found, pending = set(), [name]
    while pending:
        module = pending.pop()
        if module.startswith("mmw_jax.") and module not in found:
            found.add(module)
            for value in vars(sys.modules[module]).values():
                if inspect.ismodule(value):
                    pending += [] if hasattr(value, "__path__") else [value.__name__]
                elif callable(value):
                    pending.append(str(getattr(value, "__module__", "")))
    return hashlib.sha256("".join(map(_syntax, sorted(found))).encode()).hexdigest()


@functools.cache
def _syntax(name: str) -> str:
    """A module's code, without its comments, docstrings and layout."""
    tree = ast.parse(Path(inspect.getfile(sys.modules[name])).read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(tree)
