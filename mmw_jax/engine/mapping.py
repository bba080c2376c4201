"""A user's own function of one trial, over many trials, as a sweep would run it."""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import numpy as np
from annotated_types import Ge, Lt

from mmw_jax.engine import devices
from mmw_jax.engine.cache import programs_kept
from mmw_jax.engine.program import Program
from mmw_jax.parts import tracing, values
from mmw_jax.settings import Faults, InputError

_BYTES_PER_COEFFICIENT = 32
"""A trial's largest array is mostly a real product that is four times the size of its H."""


@programs_kept()
def map_trials(function: Callable[[Any], Any], trials: int, *, backend: str | None = None) -> Any:
    """What `jax.jit(jax.vmap(function))(jnp.arange(trials))` gives, as NumPy arrays.

    It runs as a sweep does: on all devices, with the engine's compiler options and its cache, and
    in chunks. So only the results take more memory as `trials` grows.

    Args:
        function: Takes a trial's number, and returns an array or any pytree of arrays.
        trials: How many. They are numbered from 0.
        backend: `cpu`, `gpu` or `tpu`. Default: the best present.

    >>> map_trials(lambda trial: {"square": trial**2}, 4)
    {'square': array([0, 1, 4, 9], dtype=int32)}
    """
    faults = Faults()
    with faults.under("function"):
        if not callable(function):
            raise InputError(f"must be a function of the trial's number, not {function!r}.")
    with faults.under("trials"):
        if values.is_tracer(trials := values.check(trials, Annotated[int, Ge(1), Lt(2**31)])):
            raise InputError("cannot be traced.")
    faults.check()
    return TrialMap(function, devices.select(backend)).run(trials)


class TrialMap(Program):
    """The program of `map_trials`, whose chunks are sized from the function's trace."""

    def __init__(self, function: Callable[[Any], Any], on: devices.Devices) -> None:
        precision = "float64" if jax.config.values["jax_enable_x64"] else "float32"
        # A new function, as JAX would else reuse its trace after a change to what it reads.
        shared = jax.jit(lambda trial: function(trial.astype(int)))
        with tracing.numerics(precision):
            traced = tracing.trace(_apply, shared)
        if any(map(values.is_tracer, traced.consts)):
            raise InputError(
                "map_trials cannot run under jit, vmap or grad. Transform the function of one "
                "trial, and map that: map_trials(lambda trial: jax.grad(error)(x, trial), trials)."
            )
        size = max(1, tracing.largest_array(traced) // _BYTES_PER_COEFFICIENT)
        super().__init__([shared], size, on, precision)

    def run(self, trials: int, chunk: int | None = None) -> Any:
        return self.map(_apply, np.arange(trials), chunk)

    def calls(self, chunk: int) -> list[tuple[Any, ...]]:
        return [(self.jitted(_apply), *self.inputs(chunk))]


def _apply(function: Callable[[Any], Any], trial: jax.Array) -> Any:
    return function(trial)
