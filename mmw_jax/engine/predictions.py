"""The theory's columns for a cell, from the same channels and beams that its trials saw."""

import dataclasses
from concurrent.futures import Future
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmw_jax import theory
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.overlap import Background
from mmw_jax.engine.program import Program
from mmw_jax.engine.simulation import Cell
from mmw_jax.host import one_blas_thread
from mmw_jax.parts.tracing import numerics
from mmw_jax.results.outcomes import CURVE_TRIALS
from mmw_jax.results.statistics import decibels
from mmw_jax.scenario import Scenario
from mmw_jax.trial import recorded_iterations

MAX_ENTRIES = 2**24
_LEAST_SIDE = 16


def draw(scenario: Scenario, trials: int, devices: Devices) -> theory.Draws:
    """The channels and beams of trials 0 to `trials` − 1, on the host."""
    found = theory.Draws(*_program(scenario, devices).map(_drawn, np.arange(trials)))
    paths = jax.tree.map(lambda x: x.astype(np.result_type(x, float)), found.paths)
    return dataclasses.replace(found, paths=paths)


def _program(scenario: Scenario, devices: Devices) -> Program:
    models = [scenario.channels_and_beams()]
    return Program(models, _entries(scenario), devices.local(), one_block=True)


def _drawn(scenario: Scenario, trial: jax.Array) -> tuple[Any, ...]:
    state = scenario.init(trial)
    paths = scenario.true_paths(state)
    return scenario.truth(state), state.sensing.combiner, state.sensing.precoder, paths


def _entries(scenario: Scenario) -> int:
    """Those of a trial's draws. A small array counts as larger, for the work on each subcarrier."""
    link = scenario.link
    side = max(*link.shape, *scenario.block_shape[-2:], _LEAST_SIDE * len(link.band))
    return link.subcarriers * side**2


def _count(scenario: Scenario, trials: int) -> int:
    return min(trials, CURVE_TRIALS, max(1, MAX_ENTRIES // _entries(scenario)))


class Predictor:
    """Keeps the latest draws, which neighbouring cells mostly share."""

    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self._latest: tuple[Any, theory.Draws] | None = None

    def prepare(self, cell: Cell, trials: int, background: Background) -> Future[Any]:
        """Begins to compile what `columns` will call."""
        count = _count(cell.scenario, trials)
        return _program(cell.scenario, self.devices).prepare_map(_drawn, count, background)

    @numerics("float32")  # It may run in the midst of a batch in float64.
    @one_blas_thread()
    def columns(self, cell: Cell, trials: int) -> dict[str, Any]:
        scenario, blocks = cell.scenario, cell.blocks
        wanted = scenario.channels_and_beams(), _count(scenario, trials)
        if self._latest is None or not eqx.tree_equal(self._latest[0], wanted):
            self._latest = wanted, draw(*wanted, self.devices)
        draws = self._latest[1]
        found = theory.predict(scenario, cell.estimator, draws, recorded_iterations(blocks), blocks)
        values = *found, theory.cramer_rao_bound(scenario, draws, blocks)
        names = "curve_theory_db", "theory_db", "paper_eq30_db", "crb_db"
        return {n: decibels(v) for n, v in zip(names, values, strict=True) if v is not None}
