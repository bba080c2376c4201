"""A plain NumPy function as a batch estimator."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.operators import Matrix
from mmw_jax.settings import InputError


class NumpyEstimator(BatchEstimator):
    """Calls `function(Y, W, F, **settings)` on the host, once per trial, in complex128.

    Y is blocks × rx beams × tx beams. W and F are antennas × beams, with a leading axis of blocks
    only if the beams are redrawn. The function returns Ĥ, rx × tx.
    """

    function: ClassVar[Callable[..., Any]]

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        function, block = type(self).function, pilots.stack()
        result = jax.ShapeDtypeStruct(pilots.link.shape, jnp.result_type(complex))
        settings = {p.name: getattr(self, p.name) for p in _settings(function)}
        traced = {k: v for k, v in settings.items() if isinstance(v, jax.Array)}

        def call(arrays: list[Any], numbers: dict[str, Any]) -> np.ndarray:
            given = {k: np.asarray(v) if np.ndim(v) else float(v) for k, v in numbers.items()}
            estimate = function(*(np.array(a, complex) for a in arrays), **(settings | given))
            if np.shape(estimate) != result.shape:
                raise InputError(
                    f"{function.__name__} returned the shape {np.shape(estimate)}. "
                    f"It must return H, of shape {result.shape}."
                )
            return np.asarray(estimate, result.dtype)

        arrays = [block.measurements, block.sensing.combiner, block.sensing.precoder]
        return jax.pure_callback(call, result, arrays, traced, vmap_method="sequential")


def numpy_estimator(function: Callable[..., Any]) -> type[NumpyEstimator]:
    """The estimator class for `function`. Its arguments after Y, W and F become settings."""
    if not inspect.isfunction(function) or len(inspect.signature(function).parameters) < 3:
        raise InputError("must be a class, or a function of (Y, W, F) that returns the estimate.")
    namespace: dict[str, Any] = {"__module__": function.__module__, "__annotations__": {}}
    for parameter in sorted(_settings(function), key=lambda p: p.default is not p.empty):
        hint = parameter.annotation
        if parameter.default is not parameter.empty:
            namespace[parameter.name] = parameter.default
        if hint is parameter.empty:
            known = isinstance(parameter.default, bool | int | float | str)
            hint = type(parameter.default) if known else Any
        namespace["__annotations__"][parameter.name] = hint
    namespace["function"] = staticmethod(function)
    return type(NumpyEstimator)(function.__name__, (NumpyEstimator,), namespace)  # type: ignore[misc]


def _settings(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = list(inspect.signature(function).parameters.values())[3:]
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
