"""This package, by the path that a sweep takes: chunks, host loop and per-trial statistics."""

import time
from typing import Any

import numpy as np

from benchmarks.workload import Inputs, Measurement, Workload, best_of
from mmw_jax import config
from mmw_jax.driver import Run
from mmw_jax.engine import devices


def measure(workload: Workload, inputs: Inputs) -> Measurement:
    return measure_config(workload.config())


def measure_config(settings: dict[str, Any]) -> Measurement:
    plan = Run(config.load(settings), devices.select()).plan
    trials = np.arange(settings["trials"])
    began = time.perf_counter()
    simulations = [plan.simulation(batch) for batch in plan.batches]
    chunks = [simulation.chunk_size(len(trials)) for simulation in simulations]
    for simulation, chunk in zip(simulations, chunks, strict=True):
        simulation.warm_up(chunk)
    compile_seconds = time.perf_counter() - began

    def run() -> list[float]:
        pairs = zip(simulations, chunks, strict=True)
        runs = [[cells[0].steady for cells in s.run(trials, chunk)] for s, chunk in pairs]
        return np.concatenate(runs[0]).tolist()

    seconds, floors = best_of(run)
    return Measurement(seconds, compile_seconds, floors)
