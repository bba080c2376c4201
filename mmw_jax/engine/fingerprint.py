"""The hash under which a cell's trials are stored: all that they depend on, and nothing else.

Built-in parts are identified by their source, and users' JAX code by the program that it traces
to, with every number and array in it. A NumPy function shows neither what it calls nor what it
reads, so it is identified by its file and by those that its `depends_on` lists.
"""

import ast
import functools
import hashlib
import inspect
import sys
from pathlib import Path
from typing import Any

import equinox as eqx

from mmw_jax import theory
from mmw_jax.engine import predictions, simulation
from mmw_jax.engine.simulation import Cell, Model
from mmw_jax.parts import is_built_in, plugins, tracing
from mmw_jax.parts.tracing import Structure


class Unidentified(Exception):
    """Nothing would show a change to the cell's code or data. The message says why."""


class Fingerprints:
    """Hashes the cells of one run."""

    def __init__(self) -> None:
        self._digests: dict[Any, tuple[Any, str]] = {}
        self._programs: dict[Any, tuple[str, int]] = {}

    def of(self, cell: Cell, precision: str) -> str:
        """The hash, or `Unidentified`."""
        model = cell.model
        words = [precision, str(cell.blocks), _code(simulation.__name__)]
        words += map(self._describe, tracing.nodes(model))
        if tracing.has_user_code(model):
            program, callbacks = self._program(model, precision)
            if callbacks > cell.estimator.runs_on_host():
                raise Unidentified("it calls back into Python, where no change can be seen")
            words += [program, _host_code(cell.estimator) if callbacks else ""]
        return hashlib.sha256("\0".join(words).encode()).hexdigest()[:32]

    def _describe(self, node: Any) -> str:
        if isinstance(node, eqx.Module):
            ours = next(filter(is_built_in, type(node).__mro__), None)
            return f"{ours.__qualname__} {_code(ours.__module__)}" if ours else ""
        if isinstance(node, list | tuple | dict):
            return f"{type(node).__name__} {len(node)}"
        if eqx.is_array(node) or isinstance(node, Path):
            key = node if isinstance(node, Path) else id(node)
            if key not in self._digests:  # The node is kept, so that its id stays its own.
                self._digests[key] = node, _content(node)
            return self._digests[key][1]
        return repr(node) if _is_plain(node) else ""

    def _program(self, model: Model, precision: str) -> tuple[str, int]:
        """A hash of the traced program, and the number of its calls to the host."""
        if (key := (Structure.of(model), precision)) not in self._programs:
            with tracing.numerics(precision):
                traced = tracing.trace(simulation.traced_trial, model)
            steps = [step.primitive.name for jaxpr in tracing.jaxprs(traced) for step in jaxpr.eqns]
            callbacks = sum("callback" in name and "debug" not in name for name in steps)
            self._programs[key] = tracing.program_digest(traced), callbacks
        return self._programs[key]


def of_theory(cell: Cell, fingerprint: str, trials: int) -> str | None:
    """The hash of a cell's theory. Users' parts have none: the theory calls their host code."""
    if tracing.has_user_code(cell.model._replace(metrics=())) or not fingerprint:
        return None
    words = fingerprint, str(trials), _code(theory.__name__), _code(predictions.__name__)
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:32]


def _is_plain(node: Any) -> bool:
    return isinstance(node, bool | int | float | complex | str | None)


def _content(node: Any) -> str:
    if not isinstance(node, Path):
        return tracing.array_digest(node)
    if not node.is_file():
        return str(node)
    with node.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _host_code(estimator: Any) -> str:
    if not (digest := plugins.source_of(type(estimator)).digest):
        raise Unidentified("a NumPy function must be named as ./file.py:name, with depends_on")
    if estimator.depends_on is None:
        raise Unidentified("list the files that the NumPy function reads in depends_on, or give []")
    for node in list(tracing.nodes(estimator))[1:]:
        if not (
            _is_plain(node) or eqx.is_array(node) or isinstance(node, Path | list | tuple | dict)
        ):
            raise Unidentified(f"a setting is a {type(node).__name__}, which cannot be compared")
    return digest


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
