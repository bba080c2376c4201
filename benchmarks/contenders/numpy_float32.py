"""The NumPy script in float32, where its cosine is vectorised, with a process per core."""

import multiprocessing
import os
from dataclasses import replace

from benchmarks import workload as w
from benchmarks.contenders.numpy_float64 import FEATURES_AT_ONCE, trial


def measure(workload: w.Workload, inputs: w.Inputs) -> w.Measurement:
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    jobs = [(workload, seed, *(a[seed] for a in inputs)) for seed in range(workload.trials)]
    cores = int(os.environ["BENCHMARK_CORES"])
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        warm_up = replace(workload, features=FEATURES_AT_ONCE, iterations=w.RECORDED)
        pool.starmap(trial, [(warm_up, *jobs[0][1:])] * 4 * cores, chunksize=1)
        seconds, errors = w.best_of(lambda: pool.starmap(trial, jobs, chunksize=1))
    return w.Measurement(seconds, 0.0, w.floors(errors))
