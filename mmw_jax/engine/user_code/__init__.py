"""Tries a user's channel, noise and estimator before anything is computed.

It stops the slips that would otherwise end in a long traceback, or in a wrong result.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax.config import Row, catalog
from mmw_jax.config.problems import Origin, Problems, origin_of
from mmw_jax.draws import fold_in
from mmw_jax.engine.devices import numerics
from mmw_jax.engine.program import Structure, is_traced, trace
from mmw_jax.engine.trial import Model
from mmw_jax.engine.user_code import explain
from mmw_jax.estimators import Pilots
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.settings import InputError, SettingError

_CHECK = "mmw_jax.testing.check_estimator helps to find an estimator's fault."


def check(row: Row, precision: str, problems: Problems) -> None:
    """Adds the first fault of the row's code to `problems`."""
    model = Model.of(row.cell)
    scenario, label = model.scenario, f"estimators.{row.label}"
    with numerics(precision):
        for key, part, fault in (
            ("channel", scenario.channel, _channel_fault),
            ("noise", scenario.noise, _noise_fault),
        ):
            if not catalog.is_built_in(type(part)) and (message := _found(fault, model)):
                return problems.add(key, Origin(), f"{type(part).__name__} {message}")
        try:
            trace(Structure.of(model), precision)
        except SettingError as error:
            place = origin_of(row.section, error.key)
            return problems.add(f"{label}.{error.key}", place, error.message)
        except Exception as error:
            message = f"{explain.failure(error)}\n{_CHECK}".replace("\n", "\n    ")
            return problems.add(label, row.section.origin, message)
        if isinstance(model.estimator, NumpyEstimator) and (message := _found(_call_fault, model)):
            problems.add(label, row.section.origin, f"{type(model.estimator).__name__} {message}")


def _found(fault: Callable[[Model], str | None], model: Model) -> str | None:
    try:
        return fault(model)
    except InputError as error:
        return f"refuses its input: {error}"
    except Exception as error:
        return explain.failure(error).replace("\n", "\n    ")


def _traced(function: Callable[[Model, Any], Any], model: Model) -> tuple[Callable[..., Any], Any]:
    """`function` of a model whose floats are traced, as in the engine, and those floats."""
    leaves, static = eqx.partition(model, is_traced)
    return lambda leaves, trial: function(eqx.combine(leaves, static), trial), leaves


def _channel_fault(model: Model) -> str | None:
    def draw(model: Model, trial: Any) -> list[Any]:
        channel, link, key = model.scenario.channel, model.scenario.link, model.key(trial)
        first = channel.init(key, link, trial)
        return [channel.matrix(first), channel.matrix(channel.step(first, key, link))]

    function, leaves = _traced(draw, model)
    wanted = model.scenario.link.shape
    for matrix in jax.eval_shape(function, leaves, 0):
        if (shape := getattr(matrix, "shape", None)) != wanted:
            found = f"a {type(matrix).__name__}" if shape is None else f"the shape {shape}"
            return (
                f"gives {found}, and H is {wanted}, rx × tx. Take the sizes from link.shape. If "
                "the state holds more than H, define matrix(state)."
            )
    return explain.FROZEN_DRAWS if explain.has_frozen_draws(function, leaves, 0) else None


def _noise_fault(model: Model) -> str | None:
    shape = model.scenario.training.shape(model.scenario.link)

    def draw(model: Model, trial: Any) -> list[Any]:
        noise, key = model.scenario.noise, model.key(trial)
        first, state = noise.step(noise.init(key, shape), fold_in(key, 1), shape)
        return [first, noise.step(state, fold_in(key, 2), shape)[0]]

    function, leaves = _traced(draw, model)
    blocks = jax.device_get(jax.jit(function)(leaves, 0))
    if np.shape(blocks[0]) != shape:
        return f"gives the shape {np.shape(blocks[0])}. It must give the `shape` it is passed."
    if not np.iscomplexobj(blocks[0]):
        return (
            "gives real samples, and the noise must be complex, with half its power in each part. "
            "draws.complex_normal(key, shape) gives CN(0, 1). "
            "If real noise is meant, add .astype(complex)."
        )
    if explain.has_frozen_draws(function, leaves, 0):
        return explain.FROZEN_DRAWS
    if np.array_equal(*blocks) and np.any(blocks[0] != blocks[0].flat[0]):
        return (
            "gives the same samples in every block. Draw them from `key`, and from no other seed."
        )
    return None


def _call_fault(model: Model) -> str | None:
    link = model.scenario.link
    return explain.wrong_estimate(first_estimate(model), link, model.scenario.training.shape(link))


def first_estimate(model: Model) -> Any:
    """A NumPy function's result for trial 0, called where an exception keeps its traceback."""

    def arguments(model: Model, trial: Any) -> Any:
        scenario, key = model.scenario, model.key(trial)
        world = scenario.init(key, jnp.asarray(trial))

        def source(world: Any, index: Any) -> Any:
            return scenario.step(world, key, index)

        pilots = Pilots(model.blocks or 1, world.sensing, scenario.training.redrawn, source, world)
        return model.estimator.arguments(pilots, key)

    function, leaves = _traced(arguments, model)
    return model.estimator.call(*jax.jit(function)(leaves, 0))
