"""Tries a cell's code before anything is computed, and says how to correct what fails.

It stops the slips that would otherwise end in a long traceback, or in a wrong result.
"""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import lax

from mmw_jax import trial as core
from mmw_jax.draws import trial_key
from mmw_jax.engine.simulation import Cell, largest_array, start_estimator, traced_trial
from mmw_jax.parts import replaced, tracing
from mmw_jax.parts.failures import check_draws, explained
from mmw_jax.scenario import PARTS, Scenario
from mmw_jax.settings import InputError

_CHECK = "mmw_jax.testing.check_estimator helps to find an estimator's fault."


def check(cell: Cell, precision: str) -> None:
    """Raises `SettingError` for the first part that fails, under a key such as `noise`.

    An estimator is traced even if it is built in, so that it can refuse its pilots.
    """
    scenario, estimator = cell.scenario, cell.estimator
    so_far = scenario.nominal_channels()
    stages = [(key, {key: getattr(scenario, key)}, getattr(scenario, key)) for key in PARTS]
    stages += [
        (f"impairments.{k}", {"impairments": {k: p}}, p) for k, p in scenario.impairments.items()
    ]
    with tracing.numerics(precision):
        for key, added, part in stages:
            so_far = replaced(so_far, **added)
            if tracing.has_user_code(part):
                with explained(key, part):
                    check_draws(_first_block, so_far)
                    if key == "training":
                        part.check_norms(scenario.link)
                    if key == "noise":
                        _check_noise_varies(so_far)
        with explained("estimator", estimator.named_part(), lambda error: _CHECK):
            model = cell.model._replace(metrics=())
            if estimator.runs_on_host():
                core.estimate(estimator, core.pilots(scenario, 0, cell.blocks)[1].subcarrier(0))
            elif tracing.has_user_code(estimator):
                check_draws(traced_trial, model)
            elif not estimator.is_adaptive():
                largest_array(model, precision)
            else:
                tracing.trace(start_estimator, model)
        for label, metric in cell.metrics.items():
            if tracing.has_user_code(metric):
                with explained(f"metrics.{label}", metric):
                    check_draws(_measure, (scenario, metric))


def _first_block(scenario: Scenario, trial: jax.Array) -> Any:
    source = scenario.source(trial)  # A loop, in which a state must keep its type.
    return lax.scan(source, scenario.init(trial), np.arange(2, dtype=np.int32))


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
    return core.measure(*model, trial, channel, channel, 1)
