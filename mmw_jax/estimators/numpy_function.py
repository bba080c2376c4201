"""A plain NumPy function as a batch estimator."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from mmw_jax.estimators.base import BatchEstimator, Estimator
from mmw_jax.inference.pilots import Pilots, checked_estimate
from mmw_jax.operators import Matrix
from mmw_jax.parts import FROM_FUNCTION
from mmw_jax.parts.values import is_tracer
from mmw_jax.settings import InputError, SettingError

_GENERATOR = "rng"
# People write `penalty=0` for a real number, and `rank=2` for a whole one.
_HINTS: dict[type, Any] = {bool: bool, int: int | float, float: float, str: str}


class NumpyEstimator(BatchEstimator):
    """Calls `function(Y, W, F, **settings)` on the host, once per trial, in complex128.

    Y is blocks × rx beams × tx beams. W and F are antennas × beams, with a leading axis of blocks
    only if the beams are redrawn. The function returns Ĥ, rx × tx. An argument named `rng` gets a
    `numpy.random.Generator` that depends on the seed and the trial alone.
    """

    function: ClassVar[Callable[..., Any]]

    depends_on: Path | tuple[Path, ...] | None = eqx.field(default=None, kw_only=True)
    """The files that the function reads, or `[]`. Without this, stored trials are not reused."""

    def _check_together(self) -> None:
        for path in jax.tree.leaves(self.depends_on):
            if not path.is_file():
                raise SettingError("depends_on", f"there is no file {path}.")

    def runs_on_host(self) -> bool:
        return True

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        block = pilots.stack()
        arrays = block.measurements, block.sensing.combiner, block.sensing.precoder
        traced, static = eqx.partition(self, eqx.is_array)
        result = jax.ShapeDtypeStruct(pilots.link.shape, jnp.result_type(complex))

        def call(traced: "NumpyEstimator", seed: Any, *arrays: Any) -> np.ndarray:
            estimate = eqx.combine(jax.tree.map(_on_host, traced), static)._call(seed, *arrays)
            return np.asarray(checked_estimate(estimate, pilots.first_beams), result.dtype)

        given = traced, jax.random.key_data(key), *arrays
        if not any(map(is_tracer, jax.tree.leaves(given))):
            return self._call(*given[1:])  # An exception keeps its traceback.
        return jax.pure_callback(call, result, *given, vmap_method="sequential")

    def _call(self, seed: Any, *arrays: Any) -> Any:
        """The function's result for one trial. It gets copies, which it may overwrite."""
        function = type(self).function
        known = vars(self) | {_GENERATOR: np.random.default_rng(np.asarray(seed))}
        settings = {name: known[name] for name in _further_arguments(function)}
        return function(*(np.array(array, complex) for array in arrays), **settings)


def _on_host(leaf: Any) -> Any:
    """A setting as it was typed: 0.1, and not float32's 0.10000000149."""
    array = np.asarray(leaf)
    return array if array.ndim else type(array.item())(str(array))


def numpy_estimator(function: Callable[..., Any]) -> type[NumpyEstimator]:
    """The estimator class for `function`. Its arguments after Y, W and F become settings."""
    try:
        inspect.signature(function).bind_partial("Y", "W", "F")
    except (TypeError, ValueError):
        raise InputError(
            "must be a class, or a function of (Y, W, F) that returns the estimate."
        ) from None
    named = function.func if isinstance(function, functools.partial) else function
    named = named if hasattr(named, "__name__") else type(named)
    hints: dict[str, Any] = {}
    namespace: dict[str, Any] = {"__module__": named.__module__, "__annotations__": hints}
    for name, parameter in _further_arguments(function).items():
        if name in ("type", "function") or hasattr(NumpyEstimator, name):
            raise InputError(
                f"{named.__name__} has an argument `{name}`, a name that every batch estimator "
                "already uses. Rename it."
            )
        if name != _GENERATOR:
            guessed = _HINTS.get(type(parameter.default), Any)
            hints[name] = (
                guessed if parameter.annotation is parameter.empty else parameter.annotation
            )
            namespace[name] = _field(parameter.default)
    namespace["function"] = staticmethod(function)
    return type(NumpyEstimator)(named.__name__, (NumpyEstimator,), namespace)  # type: ignore[misc]


FROM_FUNCTION[Estimator] = numpy_estimator


def _field(default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return eqx.field(kw_only=True)
    return eqx.field(default_factory=lambda: default, kw_only=True)  # It may be a list or an array.


def _further_arguments(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = list(inspect.signature(function).parameters.values())[3:]
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
