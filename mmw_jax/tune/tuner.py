"""Tunes one setting at each point of a study."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from mmw_jax.config import Row, Source, Study, load
from mmw_jax.config.overrides import Overrides
from mmw_jax.config.problems import Section, suggest
from mmw_jax.config.tree import split
from mmw_jax.engine import devices
from mmw_jax.estimators import AdaptiveFilter, RffMcc
from mmw_jax.experiment import Cell
from mmw_jax.results.outcomes import recorded_iterations
from mmw_jax.settings import InputError
from mmw_jax.tune import measures
from mmw_jax.tune.bench import Bench
from mmw_jax.tune.search import LEVEL, Search
from mmw_jax.tune.survey import DRAWS, Guard, Survey
from mmw_jax.tune.target import Target, find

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


class Tuner:
    """Checks all its input when it is made, before anything is computed."""

    def __init__(
        self, study: Study, key: str, trials: int = DEFAULT_TRIALS, backend: str | None = None
    ) -> None:
        if not 1 <= trials <= DRAWS:
            raise InputError(f"trials must be from 1 to {DRAWS:,}, not {trials}.")
        self.study, self.trials, self.keys = study, trials, _parse(key, study)
        self.key = ".".join(self.keys)
        self.rows = self._rows()
        try:
            name = ".".join(self.keys[2:])
            self._targets = {row: find(row.cell.estimator, name) for row in self.rows}
        except LookupError as error:
            raise InputError(f"{self.key}: {error}") from error
        self.bench = Bench(devices.select(backend))
        self._survey = Survey(self.bench)

    def tune(self, row: Row) -> Tuned:
        """The best value for one of `rows`."""
        target = self._targets[row]
        cell = _differentiable(row.cell, target)
        guard = self._survey.guard(cell, target)
        high = min(target.high, guard.bound) if guard else target.high
        search = Search(self._objective(cell, target), min(target.low, high), high)
        if not (guard and guard.usually_binds and search.at(high).slope < 0):
            # Far below its guard, a kernel changes the error too little to show the way.
            from_guard = guard and target.path[-1] == "kernel_gamma"
            search.scan(high if from_guard else target.get(cell.estimator) or _START_IF_UNSET)
            search.descend()
        best = search.best
        if best.loss == math.inf:
            raise InputError(f"{self.key}: the estimator diverged at every value that was tried.")
        remarks = _remarks(search, guard) + ("with features: exact",) * (cell is not row.cell)
        mse_db = 10 * best.loss / math.log(10)
        return Tuned(self.point(row), best.value, mse_db, len(search.tried), remarks)

    def _objective(self, cell: Cell, target: Target) -> Callable[[float], tuple[float, float]]:
        trials, weights = self._survey.sample(cell, self.trials)
        recorded = recorded_iterations(cell.iterations)
        stops = np.append(0, recorded[5 * recorded > 4 * cell.iterations]).astype(np.int32)

        def objective(value: float) -> tuple[float, float]:
            changed = dataclasses.replace(cell, estimator=target.put(cell.estimator, value))
            found = self.bench.measure(
                measures.error_and_slope, changed, trials, stops, target=target
            )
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
    devices.claim_cores()
    tuner = Tuner(load(experiment, set), key, trials, backend)
    return [tuner.tune(row) for row in tuner.rows]


def _parse(key: str, study: Study) -> tuple[str, ...]:
    labels = list(dict.fromkeys(row.label for row in study.rows))
    keys = split(key, cast(Section, {"estimators": labels}))
    if keys[0] != "estimators" or len(keys) < 3:
        raise InputError(
            f"{key}: name a setting of one estimator, as in estimators.{labels[0]}.step_size."
        )
    if keys[1] not in labels:
        raise InputError(f"{key}: no estimator has that label. {suggest(keys[1], labels)}")
    return keys


def _differentiable(cell: Cell, target: Target) -> Cell:
    """At a large β, the derivative through random features is noise; their limit's is not."""
    estimator = cell.estimator
    if not isinstance(estimator, AdaptiveFilter) or target.path != ("weight", "kernel_scale"):
        return cell
    if not isinstance(estimator.weight, RffMcc) or estimator.weight.features == "exact":
        return cell
    weight = dataclasses.replace(estimator.weight, features="exact")
    return dataclasses.replace(cell, estimator=dataclasses.replace(estimator, weight=weight))


def _remarks(search: Search, guard: Guard | None) -> tuple[str, ...]:
    best, values = search.best, sorted(search.tried)
    if len(values) > 1 and max(search.tried.values()).loss - best.loss < LEVEL:
        return ("no effect on the error",)
    if guard and best.value == search.high and search.high > 0.99 * guard.bound:
        return (f"at the {guard.name}",)
    if best.value in (search.low, search.high):
        return ("at the end of its range",)
    return ("the error levels off: no minimum",) if best.value in (values[0], values[-1]) else ()
