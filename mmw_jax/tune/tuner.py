"""Tunes one setting at each point of a study."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import parts, values
from mmw_jax.config import Row, Source, Study, load
from mmw_jax.config.overrides import Overrides
from mmw_jax.driver import check
from mmw_jax.engine import devices
from mmw_jax.engine.simulation import Cell
from mmw_jax.settings import InputError, suggest
from mmw_jax.trial import run_trial
from mmw_jax.tune.sampling import DRAWS, Guard, Sampler
from mmw_jax.tune.search import LEVEL, Search

DEFAULT_TRIALS = 16
_START_IF_UNSET = 0.1


@dataclass(frozen=True)
class Tuned:
    """The best value at one sweep point."""

    point: dict[str, Any]
    """The point's label on each axis."""
    value: float
    mse_db: float
    """The steady-state error on the tuning trials. Report a sweep's figure, not this one."""
    evaluations: int
    remarks: tuple[str, ...]
    """What other than a minimum decided the value, and what was simulated differently."""


class _Target(NamedTuple):
    """Where a float field lies in an estimator, and the positive values that it may take."""

    path: tuple[str, ...]
    low: float
    high: float


class Tuner:
    """Checks all its input when it is made, before anything is computed."""

    def __init__(
        self, study: Study, key: str, trials: int = DEFAULT_TRIALS, backend: str | None = None
    ) -> None:
        if not 1 <= trials <= DRAWS:
            raise InputError(f"trials must be from 1 to {DRAWS:,}, not {trials}.")
        self.study, self.trials, self.keys = study, trials, _parse(key, study)
        self.key, self.setting = ".".join(self.keys), ".".join(self.keys[2:])
        self.rows = self._rows()
        for row in self.rows:
            if self.setting not in (known := dict(_targets(row.cell.estimator))):
                advice = suggest(self.setting, known) if known else "This estimator has none."
                message = f"only a setting that takes a real number can be tuned. {advice}"
                raise InputError(f"{self.key}: {message}")
        self.sampler = Sampler(devices.select(backend))
        check(study, self.rows, self.sampler.devices)

    def tune(self, row: Row) -> Tuned:
        """The best value for one of `rows`."""
        cell, update = row.cell, row.cell.estimator.weighted_update()
        path, low, high = dict(_targets(cell.estimator))[self.setting]
        if smooth := update and update.weight.smooth_in(self.setting):
            cell = replace(cell, estimator=_put(cell.estimator, path[:1], smooth[0]))
        guard = self.sampler.guard(cell, self.setting)
        high = min(high, guard.bound) if guard else high
        search = Search(self._objective(cell, path), min(low, high), high)
        if not (guard and guard.usually_binds and search.at(high).slope < 0):
            # Far below its guard, a kernel changes the error too little to show the way.
            from_guard = update and update.weight.stall_exponent(self.setting)
            search.scan(
                high if from_guard else float(_get(cell.estimator, path) or _START_IF_UNSET)
            )
            search.descend()
        best = search.best
        if best.loss == math.inf:
            raise InputError(f"{self.key}: the estimator diverged at every value that was tried.")
        remarks = _remarks(search, guard) + (smooth[1:] if smooth else ())
        mse_db = 10 * best.loss / math.log(10)
        return Tuned(self.point(row), best.value, mse_db, len(search.tried), remarks)

    def _objective(
        self, cell: Cell, path: tuple[str, ...]
    ) -> Callable[[float], tuple[float, float]]:
        trials, weights = self.sampler.sample(cell, self.trials)

        def objective(value: float) -> tuple[float, float]:
            changed = replace(cell, estimator=_put(cell.estimator, path, value))
            found = self.sampler.map(_error_and_slope, changed, trials, path, cell.iterations)
            with np.errstate(all="ignore"):
                error, slope = weights @ found
                return float(np.log(error)), float(slope / error)

        return objective

    def _rows(self) -> list[Row]:
        """The estimator's rows, once each if the setting itself is swept."""
        rows: dict[str, Row] = {}
        for row in self.study.rows:
            if row.label == self.keys[1]:
                rows.setdefault(repr(self.point(row)), row)
        return list(rows.values())

    def point(self, row: Row) -> dict[str, Any]:
        """The row's label on each axis but the setting's own."""
        shared = zip(self.study.shared_axes, row.index, strict=True)
        point = {axis.name: axis.labels[position] for axis, position in shared} | row.own_values
        return {name: label for name, label in point.items() if name != self.key}


def tune(
    experiment: Source,
    key: str,
    *,
    set: Overrides = None,
    trials: int = DEFAULT_TRIALS,
    backend: str | None = None,
) -> list[Tuned]:
    """The best value of `key`, such as `estimators.mcc.kernel_gamma`, at each sweep point."""
    tuner = Tuner(load(experiment, set), key, trials, backend)
    return [tuner.tune(row) for row in tuner.rows]


def _parse(key: str, study: Study) -> tuple[str, ...]:
    keys, labels = study.tree.split(key), study.tree.labels("estimators")
    if keys[0] != "estimators" or len(keys) < 3:
        raise InputError(
            f"{key}: name a setting of one estimator, as in estimators.{labels[0]}.step_size."
        )
    if keys[1] not in labels:
        raise InputError(f"{key}: no estimator has that label. {suggest(keys[1], labels)}")
    return keys


def _targets(
    estimator: Any, path: tuple[str, ...] = (), prefix: str = ""
) -> Iterator[tuple[str, _Target]]:
    """Each float field by its name in the estimator's section, as a weight's fields are too."""
    part = _get(estimator, path)
    for name, setting in parts.settings(part.__class__).items():
        value = getattr(part, name)
        if isinstance(value, parts.Part):
            inner = prefix if value is estimator.named_part() else f"{prefix}{name}."
            yield from _targets(estimator, (*path, name), inner)
        for option in values.options(setting.hint):
            if [*values.members(option)] == [float] and isinstance(value, float | None):
                edge = values.bounds(option)
                low = max(1e-30, edge.get("ge", 0), 1.001 * edge.get("gt", 0))
                high = min(edge.get("le", 1e30), 0.999 * edge.get("lt", math.inf))
                yield prefix + name, _Target((*path, name), low, high)


def _get(part: Any, path: tuple[str, ...]) -> Any:
    return functools.reduce(getattr, path, part)


def _put(part: Any, path: tuple[str, ...], value: Any) -> Any:
    inner = _put(getattr(part, path[0]), path[1:], value) if path[1:] else value
    return parts.replaced(part, **{path[0]: inner})


def _error_and_slope(model: Any, trial: jax.Array) -> jax.Array:
    """A trial's `mse`, and its derivative by the logarithm of the setting, in forward mode."""
    scenario, estimator, path, iterations = model

    def error(value: jax.Array) -> jax.Array:
        return run_trial(scenario, _put(estimator, path, value), trial, iterations).mse

    value = _get(estimator, path)
    if estimator.runs_on_host():
        return jnp.stack([error(value), jnp.zeros(())])
    return jnp.stack(jax.jvp(error, (value,), (value,)))


def _remarks(search: Search, guard: Guard | None) -> tuple[str, ...]:
    best, values = search.best, sorted(search.tried)
    if len(values) > 1 and max(search.tried.values()).loss - best.loss < LEVEL:
        return ("no effect on the error",)
    if guard and best.value == search.high and search.high > 0.99 * guard.bound:
        return (f"at the {guard.name}",)
    if best.value in (search.low, search.high):
        return ("at the end of its range",)
    return ("the error levels off: no minimum",) if best.value in (values[0], values[-1]) else ()
