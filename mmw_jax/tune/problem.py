"""The error of one row as a function of its tuned settings, and the search for its least."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax.config import Row
from mmw_jax.engine.simulation import Cell
from mmw_jax.settings import InputError
from mmw_jax.trial import run_trial
from mmw_jax.tune.sampling import Sampler
from mmw_jax.tune.search import TOLERANCE, Minimum, Search, simplex
from mmw_jax.tune.targets import get, prepared, put, targets, written

MAX_ROUNDS = 5

Values = dict[str, float]
"""By each setting's name in the estimator's section. One that is absent is as in the config."""


class Objective:
    """Every value is simulated on the same trials."""

    def __init__(self, row: Row, settings: list[str], sampler: Sampler, trials: int) -> None:
        self.row, self.settings, self.sampler = row, settings, sampler
        self.trials, self.weights = sampler.sample(row.cell, trials)
        self.substitutions: list[str] = []
        """What is simulated otherwise than the config says."""
        self.found: dict[str, Minimum] = {}
        """Each setting's last search, in the order of `settings`."""
        self.tried: dict[Any, tuple[float, float]] = {}

    def solve(self) -> Values:
        """The best values.

        A round searches along each setting in turn. Between rounds, those that have a minimum of
        their own move together.
        """
        values, found, loss = Values(), self.found, math.inf
        for _ in range(MAX_ROUNDS if len(self.settings) > 1 else 1):
            if len(free := {name: one for name, one in found.items() if not one.remark}) > 1:
                values = self._together(values, free)
                loss = self._loss(values, self.settings[-1])[0]
            for name in self.settings:
                found[name] = last = self._along(values, name)
                values = self._guarded(values | {name: last.value}, name)
            if not loss - (loss := last.loss) >= TOLERANCE:
                break
        return values

    def _along(self, values: Values, name: str) -> Minimum:
        """The best value of one setting. It changes sign if its own side holds no minimum."""
        target, cell = dict(targets(written(self.row, values)))[name], self._cell(values)
        guard, update = self.sampler.guard(cell, name), cell.estimator.weighted_update()
        start = target.value or 0.0
        if guard and update and update.weight.stall_exponent(name):
            start = guard.limit  # Far below it, a kernel changes the error too little to lead.

        def objective(value: float) -> tuple[float, float]:
            return self._loss(self._guarded(values | {name: value}, name), name)

        own, *others = target.scales[:: 1 if start < 0 else -1]
        found = Search(objective, own, guard).minimum(start)
        for scale in others if found.remark else ():
            other = Search(objective, scale, guard).minimum(-start)
            found = other if other.loss < found.loss else found
        return found._replace(remark="at zero") if others and found.value == 0 else found

    def _together(self, values: Values, free: dict[str, Minimum]) -> Values:
        def changed(new: list[float]) -> Values:
            return self._guarded(values | dict(zip(free, new, strict=True)))

        start = [one._replace(value=values[name]) for name, one in free.items()]
        return changed(simplex(lambda new: self._loss(changed(new), self.settings[-1])[0], start))

    def _guarded(self, values: Values, spared: str = "") -> Values:
        """The values within their guards. A guard may move with another setting.

        A setting that was found at its guard follows it upwards too.
        """
        guarded = dict(values)
        with contextlib.suppress(InputError):  # `_loss` refuses such values.
            for name in (name for name in values if name != spared):
                if guard := self.sampler.guard(self._cell(values), name):
                    held = self.found[name].remark == guard.remark
                    guarded[name] = guard.limit if held else min(values[name], guard.limit)
        return guarded

    def _cell(self, values: Values) -> Cell:
        estimator = prepared(self.row, values)
        for name in self.settings:
            update = estimator.weighted_update()
            if smooth := update and update.weight.smooth_in(name):
                estimator = put(estimator, ("weight",), smooth[0])
                self.substitutions += {smooth[1]} - {*self.substitutions}
        return replace(self.row.cell, estimator=estimator)

    def _loss(self, values: Values, name: str) -> tuple[float, float]:
        """The logarithm of the error, and its slope by one setting."""
        if (key := (name, *sorted(values.items()))) not in self.tried:
            try:
                cell = self._cell(values)
            except InputError:  # The values contradict each other, or another setting.
                return math.inf, math.nan
            # `prepare` may have turned the setting into data, which leaves it no derivative.
            target = (
                None if cell.estimator.runs_on_host() else dict(targets(cell.estimator)).get(name)
            )
            path = target and target.value is not None and target.path
            found = self.sampler.map(_error_and_slope, cell, self.trials, path, cell.iterations)
            with np.errstate(all="ignore"):
                error, slope = self.weights @ found
                self.tried[key] = float(np.log(error)), float(slope / error)
        return self.tried[key]


def _error_and_slope(model: Any, trial: jax.Array) -> jax.Array:
    """A trial's `mse`, and its derivative by the setting times the setting's size."""
    scenario, estimator, path, iterations = model
    if not path:
        return jnp.stack([run_trial(scenario, estimator, trial, iterations).mse, jnp.zeros(())])

    def error(value: jax.Array) -> jax.Array:
        return run_trial(scenario, put(estimator, path, value), trial, iterations).mse

    value = get(estimator, path)
    return jnp.stack(jax.jvp(error, (value,), (jnp.abs(value),)))
