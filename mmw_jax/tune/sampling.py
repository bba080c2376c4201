"""The trials to tune on, and bounds from many channels, so that a value holds for the rest."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmw_jax import held_out
from mmw_jax import trial as core
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.program import Program, coefficients
from mmw_jax.engine.simulation import Cell
from mmw_jax.fastmath import power
from mmw_jax.parts import Preparer
from mmw_jax.scenario import ScenarioState
from mmw_jax.tune.search import Guard

DRAWS = 10_000
STALL_EXPONENT = 3.0
"""The largest γ|e|² at which a coefficient still moves."""
STABLE_STEP = 1.8
"""The largest μ·λ_max: 2, less a margin for beams worse than any of those drawn."""
WARMED_TRIALS = 32


def least_held_out(channels: int) -> int:
    """The fewest of a file's channels on which tuning makes sense."""
    return min(16, channels // 2)


class Sampler:
    """Keeps what it measures, which points that differ only in noise or estimator share.

    `scored` is the most trials that the sweep runs at any point.
    """

    def __init__(self, devices: Devices, scored: int = 0) -> None:
        self.devices, self.scored = devices, scored
        self._prepare = Preparer()
        self._known: list[tuple[Any, np.ndarray]] = []

    def spare_channels(self, cell: Cell) -> int:
        """How many of a file's last channels to tune on, or 0 without a file.

        It takes no more than half, so that a sweep may grow that far and keep its tuned values.
        """
        count = cell.scenario.channel.distinct_channels() or 0
        return max(min(count // 2, count - self.scored), least_held_out(count), min(count, 1))

    def draws(self, cell: Cell) -> np.ndarray:
        """The numbers of the `DRAWS` trials from which all samples are taken."""
        period = cell.scenario.channel.distinct_channels()
        places = held_out.last_places(period, self.spare_channels(cell))
        return held_out.Trials.of(held_out.FIRST_TUNED - (not period), period, places).numbers(
            0, DRAWS
        )

    def map(self, function: Callable[..., Any], cell: Cell, trials: np.ndarray, *more: Any) -> Any:
        """`function((scenario, estimator, *more), trial)` for each trial."""
        scenario = held_out.scenario(cell.scenario, self._prepare)
        model, size = (scenario, cell.estimator, *more), coefficients(scenario)
        program = Program([model], size, self.devices, cell.precision_on(self.devices))
        return program.map(function, trials).astype(float)

    def sample(self, cell: Cell, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` trials, and the weights with which they stand for all that were drawn.

        A filter's mean error turns on its few slowest channels, those with the largest
        coefficient. So its sample is stratified by that size, most finely at the top.
        """
        if not cell.estimator.weighted_update():
            return self.draws(cell)[:count], np.full(count, 1 / count)
        steps = np.arange(count + 1)
        edges = np.maximum(np.round(DRAWS * (steps / count) ** 4), steps).astype(int)
        ranks = (edges[:-1] + edges[1:]) // 2
        return self._hardest_first(cell)[ranks], np.diff(edges) / DRAWS

    def guard(self, cell: Cell, setting: str) -> Guard | None:
        """The bound beyond which rare trials would stall or diverge, if the setting has one."""
        if not (update := cell.estimator.weighted_update()):
            return None
        if setting == "step_size" and update.normalized:
            return Guard("stability guard", STABLE_STEP)
        if setting == "step_size" and not cell.scenario.training.redrawn:
            return Guard("stability guard", STABLE_STEP / self._drawn(_eigenvalue, cell).max())
        if not (exponent := update.weight.stall_exponent(setting)):
            return None
        if update.warm_start:  # The largest error that the weight meets when it takes over.
            hardest = self._hardest_first(cell)[:WARMED_TRIALS]
            peaks = self.map(_warmed_peak, cell, hardest, min(update.warm_start, cell.iterations))
        else:
            peaks = self._drawn(_first_peak, cell, update.domain(cell.scenario.link))
        bound = STALL_EXPONENT / peaks.max() ** (exponent / 2)
        return Guard("stall guard", bound, usually_binds=not update.warm_start)

    def _hardest_first(self, cell: Cell) -> np.ndarray:
        domain = cell.estimator.weighted_update().domain(cell.scenario.link)
        return self.draws(cell)[np.argsort(-self._drawn(_first_peak, cell, domain), kind="stable")]

    def _drawn(self, function: Callable[..., Any], cell: Cell, *more: Any) -> np.ndarray:
        model = cell.scenario.channels_and_beams(), *more
        for asked, answer in self._known:
            if eqx.tree_equal(asked, (function, model)):
                return answer
        program = Program([model], coefficients(cell.scenario), self.devices)
        answer = program.map(function, self.draws(cell)).astype(float)
        self._known.append(((function, model), answer))
        return answer


def _eigenvalue(model: Any, trial: jax.Array) -> jax.Array:
    return model[0].init(trial).sensing.largest_eigenvalue()


def _first_peak(model: Any, trial: jax.Array) -> jax.Array:
    return _peak(model[0].init(trial), 0, model[1])


def _warmed_peak(model: Any, trial: jax.Array) -> jax.Array:
    scenario, estimator, blocks = model
    now, state = core.advance(
        scenario, estimator, trial, core.start(scenario, estimator, trial), 0, blocks
    )
    predicted = now.sensing.measure_virtual(estimator.virtual_estimate(state, scenario.link))
    return _peak(now, predicted, estimator.weighted_update().domain(scenario.link))


def _peak(now: ScenarioState, predicted: Any, domain: str) -> jax.Array:
    """The filter's largest |e|², leaving out the block's noise."""
    if domain == "measurement":
        return power(now.noiseless - predicted).max()
    error = now.sensing.link.to_subcarriers(now.noiseless) - predicted
    return power(now.sensing.adjoint(error)).max()
