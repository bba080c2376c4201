"""Times an experiment on several back ends, at equal work and never from stored results."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmw_jax import config as configs
from mmw_jax.config.overrides import Overrides
from mmw_jax.engine import devices, plan
from mmw_jax.engine.simulate import Simulation
from mmw_jax.results.outcomes import Outcomes
from mmw_jax.results.statistics import decibels

AGREEMENT_DB = 0.05
"""The most by which a row's median trial may differ between two back ends."""


class Timing(NamedTuple):
    compile_seconds: float
    seconds: float
    device_bytes: int
    outcomes: list[Outcomes]


def time_simulation(simulation: Simulation, trials: int) -> Timing:
    """Compiles every program that the trials need, then runs them."""
    began = time.perf_counter()
    chunk = simulation.chunk_size(trials)
    simulation.warm_up(chunk)
    compiled = time.perf_counter()
    outcomes = [
        Outcomes.union(parts)
        for parts in zip(*simulation.run(np.arange(trials), chunk), strict=True)
    ]
    seconds = time.perf_counter() - compiled
    return Timing(compiled - began, seconds, simulation.memory(chunk), outcomes)


def benchmark(
    config: configs.Source, backends: Sequence[str] | str | None = None, set: Overrides = None
) -> pd.DataFrame:
    """A row per back end and estimator, over all sweep points.

    Where the config gives each back end its own trial count, all run the smallest. A trial is one
    estimator at one point. `difference_db` is the worst row's distance from the first back end.
    """
    devices.claim_cores()
    names = backends.split(",") if isinstance(backends, str) else backends
    chosen = [devices.select(name) for name in names] if names else [devices.select()]
    study = configs.load(config, set)
    trials = {row: min(row.trials(each.backend) for each in chosen) for row in study.rows}
    plans = [plan.make(study.with_trials(trials), each) for each in chosen]
    reference: dict[tuple[object, ...], np.ndarray] = {}
    lines = []
    for position, work in enumerate(plans):
        for batch in work.batches:
            simulation = Simulation([task.cell for task in batch], work.devices, batch[0].precision)
            timing = time_simulation(simulation, batch[0].trials)
            for task, outcomes in zip(batch, timing.outcomes, strict=True):
                row = task.rows[0]
                first = reference.setdefault((row.index, row.name), outcomes.steady)
                lines.append(
                    {
                        "position": position,
                        "backend": str(work.devices),
                        "estimator": row.label,
                        "trials": task.trials,
                        "compile_seconds": timing.compile_seconds / len(batch),
                        "seconds": timing.seconds / len(batch),
                        "device_megabytes": timing.device_bytes / 1e6,
                        "difference_db": _distance(outcomes.steady, first),
                    }
                )
    sums = dict.fromkeys(("trials", "compile_seconds", "seconds"), "sum")
    peaks = dict.fromkeys(("device_megabytes", "difference_db"), "max")
    table = (
        pd.DataFrame(lines)
        .groupby(["position", "backend", "estimator"], sort=False)
        .agg(sums | peaks)
    )
    table.insert(3, "trials_per_second", table.trials / table.seconds)
    return table.reset_index().drop(columns="position")


@np.errstate(all="ignore")
def _distance(errors: np.ndarray, reference: np.ndarray) -> float:
    """The median over trials, since rounding may send a greedy estimator's odd trial elsewhere."""
    return float(np.median(np.where(errors == reference, 0, abs(decibels(errors / reference)))))
