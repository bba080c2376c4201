"""Times an experiment on several back ends, at equal work and never from stored results."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mmw_jax import config as configs
from mmw_jax.config.overrides import Overrides
from mmw_jax.driver import Run
from mmw_jax.engine import devices
from mmw_jax.engine.cache import no_programs_kept
from mmw_jax.results.outcomes import Outcomes
from mmw_jax.results.statistics import decibels

AGREEMENT_DB = 0.05
"""The most by which a row's median trial may differ between two back ends."""


@no_programs_kept()
def benchmark(
    config: configs.Source, backends: Sequence[str] | str | None = None, set: Overrides = None
) -> pd.DataFrame:
    """A row per back end and estimator, over all sweep points.

    Where the config gives each back end its own trial count, all run the smallest. A trial is one
    estimator at one point. `difference_db` is the worst row's distance from the first back end.
    """
    names = backends.split(",") if isinstance(backends, str) else backends
    chosen = [devices.select(name) for name in names] if names else [devices.select()]
    study = configs.load(config, set)
    rows = [replace(r, trial_counts=min(r.trials(on.backend) for on in chosen)) for r in study.rows]
    runs = [Run(replace(study, rows=rows), on) for on in chosen]
    reference: dict[configs.Row, np.ndarray] = {}
    lines = [{"position": n} | line for n, run in enumerate(runs) for line in _time(run, reference)]
    sums = dict.fromkeys(("trials", "compile_seconds", "seconds"), "sum")
    peaks = dict.fromkeys(("device_megabytes", "difference_db"), "max")
    groups = pd.DataFrame(lines).groupby(["position", "backend", "estimator"], sort=False)
    table = groups.agg(sums | peaks)
    table.insert(3, "trials_per_second", table.trials / table.seconds)
    return table.reset_index().drop(columns="position")


def _time(run: Run, reference: dict[configs.Row, np.ndarray]) -> Iterator[dict[str, Any]]:
    """A line for each task. Every program is compiled before its trials are timed."""
    for batch in run.plan.batches:
        began, simulation, trials = time.perf_counter(), run.plan.simulation(batch), batch[0].trials
        simulation.warm_up(chunk := simulation.chunk_size(trials))
        compiled = time.perf_counter()
        chunks = list(simulation.run(np.arange(trials), chunk))
        seconds = time.perf_counter() - compiled
        for task, parts in zip(batch, zip(*chunks, strict=True), strict=True):
            errors = Outcomes.union(parts).steady
            yield {
                "backend": str(run.devices),
                "estimator": task.rows[0].label,
                "trials": trials,
                "compile_seconds": (compiled - began) / len(batch),
                "seconds": seconds / len(batch),
                "device_megabytes": simulation.memory(chunk) / 1e6,
                "difference_db": _distance(errors, reference.setdefault(task.rows[0], errors)),
            }


@np.errstate(all="ignore")
def _distance(errors: np.ndarray, reference: np.ndarray) -> float:
    """The median over trials, since rounding may send a greedy estimator's odd trial elsewhere."""
    return float(np.median(np.where(errors == reference, 0, abs(decibels(errors / reference)))))
