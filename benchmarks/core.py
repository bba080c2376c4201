"""Times a user's own `jit(vmap(simulate))` beside the sweep on one device, and sizes a gradient.

python benchmarks/core.py [TRIALS]...
"""

import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import mmw_jax
from benchmarks.workload import best_of
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.simulation import Cell, Simulation
from mmw_jax.estimators import RffMcc, as_estimator

ITERATIONS = {"rff_mcc": 5000, "lms": 5000, "omp": 1}
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}


def compare(name: str, count: int) -> None:
    scenario, iterations, trials = mmw_jax.Scenario.create(), ITERATIONS[name], np.arange(count)
    backend: Any = jax.default_backend()
    sweep = Simulation(
        [Cell(scenario, as_estimator(name), iterations)], Devices.of(backend, jax.devices()[:1])
    )
    sweep.warm_up(chunk := sweep.chunk_size(count))
    times = [best_of(lambda: list(sweep.run(trials, chunk)))[0]]
    errors = jax.vmap(lambda trial: mmw_jax.simulate(scenario, name, trial, iterations).mse)
    for options in (None, WIDE_VECTORS):
        own = jax.jit(errors, compiler_options=options).lower(trials).compile()
        times.append(best_of(lambda own=own: own(trials).block_until_ready())[0])  # type: ignore[misc]
    ratios = "".join(f"{seconds / times[0]:>14.2f}" for seconds in times[1:])
    print(f"{name:<10}{count:>6}{1e3 * times[0] / count:>12.2f}{ratios}", flush=True)


def gradient() -> None:
    scenario = mmw_jax.Scenario.create()
    slope = jax.grad(lambda step: mmw_jax.simulate(scenario, RffMcc(step_size=step), 0).mse)
    compiled = jax.jit(slope).lower(7e-3).compile()
    use: Any = compiled.memory_analysis()
    seconds, _ = best_of(lambda: compiled(7e-3).block_until_ready())
    print(f"A gradient through rff_mcc: {use.temp_size_in_bytes / 1e6:.0f} MB, {seconds:.2f} s")


if __name__ == "__main__":
    print("estimator trials  sweep, ms  own jit, ×  wide jit, ×")
    for count in map(int, sys.argv[1:] or (16, 256)):
        for name in ITERATIONS:
            compare(name, count)
    gradient()
