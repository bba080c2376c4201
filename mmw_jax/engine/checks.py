"""Tries a cell's code before anything is computed, and says how to correct what fails.

It stops the slips that would otherwise end in a long traceback, or in a wrong result.
"""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmw_jax import plugins, tracing
from mmw_jax import trial as core
from mmw_jax.draws import trial_key
from mmw_jax.engine.simulation import Cell, largest_array, start_estimator, whole
from mmw_jax.parts import Part, replaced
from mmw_jax.scenario import PARTS, Scenario
from mmw_jax.settings import InputError, SettingError
from mmw_jax.training import Dft

_TRACED = "Trials are vmapped and float settings are traced, so neither has a value in Python."
_ADVICE: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: f"{_TRACED} Replace `if` with jnp.where or lax.cond, "
    "`while` with lax.while_loop, and max and min with jnp.maximum and jnp.minimum.",
    jax.errors.TracerArrayConversionError: f"{_TRACED} Call jax.numpy in place of numpy and scipy, "
    "and index only JAX arrays with a computed index.",
    jax.errors.TracerIntegerConversionError: f"{_TRACED} Loop with lax.fori_loop, or annotate the "
    "setting that counts the rounds as `int`.",
    jax.errors.NonConcreteBooleanIndexError: "A shape cannot depend on the data. Replace x[mask] "
    "with jnp.where(mask, x, 0).",
    jax.errors.ConcretizationTypeError: f"{_TRACED} Leave out float(), int(), .item() and `math`, "
    "and keep every shape independent of the data.",
}

_CHECK = "mmw_jax.testing.check_estimator helps to find an estimator's fault."


def check(cell: Cell, precision: str) -> None:
    """Raises `SettingError` for the first part that fails, under a key such as `noise`.

    A batch estimator is traced even if it is built in, so that it can refuse its pilots.
    """
    scenario, estimator = cell.scenario, cell.estimator
    so_far = replaced(scenario.channels_and_beams(), training=Dft())
    with tracing.numerics(precision):
        for key in PARTS:
            so_far = replaced(so_far, **{key: (part := getattr(scenario, key))})
            if tracing.has_user_code(part):
                with explained(key, part):
                    check_draws(_first_block, so_far)
                    if key == "noise":
                        _check_noise_varies(so_far)
        with explained("estimator", estimator.named_part(), lambda error: _CHECK):
            model = cell.model._replace(metrics=())
            if estimator.runs_on_host():
                core.estimate(estimator, core.pilots(scenario, 0, cell.blocks)[1].subcarrier(0))
            elif tracing.has_user_code(estimator):
                check_draws(whole, model)
            elif not estimator.is_adaptive():
                largest_array(model, precision)
            elif estimator.refuses_some_pilots:
                tracing.trace(start_estimator, model)
        for label, metric in cell.metrics.items():
            if tracing.has_user_code(metric):
                with explained(f"metrics.{label}", metric):
                    check_draws(_measure, (scenario, metric))


def _first_block(scenario: Scenario, trial: jax.Array) -> Any:
    return scenario.source(trial)(scenario.init(trial), 0)


def _check_noise_varies(scenario: Scenario) -> None:
    noise, where = scenario.noise, (scenario.block_shape, scenario.link)

    def draw(keys: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
        first, state = noise.block(noise.start(keys[0], *where), keys[1], *where)
        return first, noise.block(state, keys[2], *where)[0]

    first, second = jax.device_get(eqx.filter_jit(draw)([trial_key(0, n) for n in range(3)]))
    if np.array_equal(first, second) and np.any(first != first.flat[0]):
        raise InputError(
            f"{type(noise).__name__} gives the same samples in every block. Draw them from `key`, "
            "and from no other seed."
        )


def _measure(model: tuple[Scenario, Any], trial: jax.Array) -> Any:
    channel = model[0].truth(model[0].init(trial))
    return core.measure(*model, trial, channel, channel)


class _HostDraws(Exception):
    pass


def check_draws(function: Callable[[Any, Any], Any], model: Any) -> None:
    """Traces `function(model, trial)` twice. The two differ if it draws numbers on the host."""
    if len({tracing.program_digest(tracing.trace(function, model)) for _ in range(2)}) > 1:
        raise _HostDraws


@contextlib.contextmanager
def explained(
    key: str, part: Part, more: Callable[[Exception], str] = lambda _: ""
) -> Iterator[None]:
    """Turns a failure of a part's code into a `SettingError`. `more` may add a last line."""
    name = type(part).__name__
    try:
        yield
    except SettingError as error:
        keys = filter(None, dict.fromkeys((key, error.key)))
        raise SettingError(".".join(keys), error.message) from None
    except InputError as error:
        raise SettingError(key, str(error)) from None
    except _HostDraws:
        raise SettingError(
            key,
            f"{name} draws random numbers outside JAX, as with np.random. Those are drawn once, "
            "when the code is compiled, so every trial and block would get the same. Draw from "
            "`key`, with jax.random or mmw_jax.draws.",
        ) from None
    except Exception as error:
        if not tracing.has_user_code(part):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in reversed(frames) if f.line and plugins.is_users_file(f.filename)]
        where = next(
            (f" at line {f.lineno} of {Path(f.filename).name}: {f.line}" for f in own), ":"
        )
        cause = f"{type(error).__name__}: {''.join(str(error).strip().splitlines()[:1])}"
        lines = f"{name} failed{where}", cause, advice(error), more(error)
        raise SettingError(key, "\n".join(filter(None, lines))) from error


def advice(error: Exception) -> str | None:
    """How to correct one of JAX's usual errors."""
    for kind, text in _ADVICE.items():
        if isinstance(error, kind):
            return f"It does not vmap. {text}"
    if "immutable" in str(error):
        return "Replace x[index] = value with x = x.at[index].set(value)."
    if "carry" in str(error):
        return (
            "A loop's state must keep its shape and dtype. Start it as it will go on, as in "
            "jnp.zeros(link.shape, complex)."
        )
    return None
