"""The time and memory that a plan will take, from a short sample of each of its programs."""

import time
from typing import NamedTuple

import numpy as np

from mmw_jax.driver.report import weight
from mmw_jax.engine.plan import Plan, Task, result_values
from mmw_jax.engine.simulate import Simulation

SAMPLE_SECONDS = 0.3
MOST_SAMPLES = 12


class Forecast(NamedTuple):
    seconds: float
    device_bytes: int
    result_bytes: int


class _Enough(Exception):
    pass


def forecast(plan: Plan) -> Forecast:
    """Compiles the programs and times a moment of each. Nothing is stored."""

    def work(batch: list[Task]) -> float:
        return sum(weight(task) * (task.trials - task.reused) for task in batch)

    batches = sorted(filter(work, plan.batches), key=work, reverse=True)
    samples = [_sample(plan, batch) for batch in batches[:MOST_SAMPLES]]
    seconds = sum(seconds for seconds, _ in samples)
    if rest := batches[MOST_SAMPLES:]:
        seconds *= 1 + sum(map(work, rest)) / sum(map(work, batches[:MOST_SAMPLES]))
    memory = max((size for _, size in samples), default=0)
    return Forecast(seconds, memory, 3 * 8 * result_values(plan.study, plan.devices))


def _sample(plan: Plan, batch: list[Task]) -> tuple[float, int]:
    began, task = time.perf_counter(), batch[0]
    simulation = Simulation([task.cell for task in batch], plan.devices, task.precision)
    trials = task.trials - task.reused
    chunk = simulation.chunk_size(trials)
    marks: list[tuple[float, float]] = []

    def tick(done: float) -> None:
        marks.append((time.perf_counter(), done))
        if marks[-1][0] - marks[0][0] > SAMPLE_SECONDS and any(done for _, done in marks[1:]):
            raise _Enough

    try:
        for _ in simulation.run(np.arange(trials), chunk, tick):
            tick(0 if simulation.adaptive else min(chunk, trials) * task.cell.blocks)
    except _Enough:
        pass
    rate = sum(done for _, done in marks[1:]) / (marks[-1][0] - marks[0][0])
    return marks[0][0] - began + trials * task.cell.blocks / rate, simulation.memory(chunk)
