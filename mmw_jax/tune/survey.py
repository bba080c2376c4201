"""A look at many channels, so that a value tuned on a few holds for the rest."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from mmw_jax.estimators import AdaptiveFilter, Estimator, Mcc
from mmw_jax.estimators.weights.generalized_mcc import GeneralizedMcc
from mmw_jax.experiment import Cell
from mmw_jax.noise import Gaussian
from mmw_jax.scenario import Scenario
from mmw_jax.tune import measures
from mmw_jax.tune.bench import Bench
from mmw_jax.tune.target import Target

FIRST_TRIAL = 10**9
"""Far beyond the trials of any run, so that no reported trial is tuned on."""
DRAWS = 10_000
STALL_EXPONENT = 3.0
"""The largest γ|e|² at which a coefficient still moves."""
STABLE_STEP = 1.8
"""The largest μ·λ_max: 2, less a margin for beams worse than any of the survey's."""
WARMED_TRIALS = 32


class Guard(NamedTuple):
    """An upper bound on the setting."""

    name: str
    bound: float
    usually_binds: bool = False


class Survey:
    """Keeps what it measures, which points that differ only in noise or estimator share."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self._known: list[tuple[Any, np.ndarray]] = []

    def sample(self, cell: Cell, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` trials, and the weights with which they stand for all of the survey's.

        A filter's mean error turns on its few slowest channels, those with the largest
        coefficient. So its sample is stratified by that size, most finely at the top.
        """
        if not isinstance(cell.estimator, AdaptiveFilter):
            return FIRST_TRIAL + np.arange(count), np.full(count, 1 / count)
        steps = np.arange(count + 1)
        edges = np.maximum(np.round(DRAWS * (steps / count) ** 4), steps).astype(int)
        ranks = (edges[:-1] + edges[1:]) // 2
        return self._hardest_first(cell, cell.estimator)[ranks], np.diff(edges) / DRAWS

    def guard(self, cell: Cell, target: Target) -> Guard | None:
        """The bound beyond which rare trials would stall or diverge, if the setting has one."""
        estimator, training = cell.estimator, cell.scenario.training
        if not isinstance(estimator, AdaptiveFilter):
            return None
        if target.path == ("step_size",) and not training.redrawn:
            largest = self._measure(measures.largest_eigenvalue, cell).max()
            return Guard("stability guard", STABLE_STEP / largest)
        weight = estimator.weight
        if target.path == ("weight", "kernel_gamma") and isinstance(weight, Mcc | GeneralizedMcc):
            shape = weight.shape if isinstance(weight, GeneralizedMcc) else 2
            bound = STALL_EXPONENT / self._peak(cell, estimator) ** (shape / 2)
            return Guard("stall guard", bound, usually_binds=not estimator.warm_start)
        return None

    def _peak(self, cell: Cell, estimator: AdaptiveFilter) -> float:
        """The largest |e|² that the weight meets when it takes over."""
        if not estimator.warm_start:
            return self._measure(measures.first_peak, cell, domain=estimator.domain).max()
        hardest = self._hardest_first(cell, estimator)[:WARMED_TRIALS]
        stops = np.array([0, min(estimator.warm_start, cell.iterations)], np.int32)
        return self.bench.measure(measures.warmed_peak, cell, hardest, stops).max()

    def _hardest_first(self, cell: Cell, estimator: AdaptiveFilter) -> np.ndarray:
        peaks = self._measure(measures.first_peak, cell, domain=estimator.domain)
        return FIRST_TRIAL + np.argsort(-peaks, kind="stable")

    def _measure(self, function: Callable[..., Any], cell: Cell, **static: Any) -> np.ndarray:
        scenario = Scenario(
            cell.scenario.link, cell.scenario.channel, cell.scenario.training, Gaussian()
        )
        question = (function, static, scenario, cell.seed)
        for asked, answer in self._known:
            if eqx.tree_equal(asked, question):
                return answer
        bare = Cell(scenario, Estimator(), 1, cell.seed)
        answer = self.bench.measure(function, bare, FIRST_TRIAL + np.arange(DRAWS), **static)
        self._known.append((question, answer))
        return answer
