"""A hand-fused CUDA kernel, launched by CuPy. It takes `dft` only, which needs no product."""

import math
import time
from pathlib import Path

import cupy
import numpy as np

from benchmarks import workload as w

TUNING = {"THREADS": 256, "EACH": 4, "POLYNOMIALS": 1, "PERIOD": 4}
"""A block's threads, a thread's coefficients, and the share of features that take a polynomial."""


def measure(workload: w.Workload, inputs: w.Inputs) -> w.Measurement:
    constants = TUNING | {
        "SIZE": f"{workload.coefficients}u",
        "FEATURES": workload.features,
        "ITERATIONS": workload.iterations,
        "EVERY": workload.error_every,
        "STEP": f"{workload.step_size}f",
        "VARIANCE": f"{w.NOISE_DEVIATION**2}f",
        "RATIO": f"{w.VARIANCE_RATIO}f",
        "THRESHOLD": f"{int(w.PROBABILITY * 2**32)}u",
    }
    options = "--use_fast_math", "--std=c++17", *(f"-D{k}={v}" for k, v in constants.items())
    began = time.perf_counter()
    kernel = cupy.RawKernel(Path(__file__).with_suffix(".cu").read_text(), "trials", options)
    kernel.compile()
    compile_seconds = time.perf_counter() - began
    truth, threads = cupy.asarray(inputs.truth), TUNING["THREADS"]
    grid = workload.trials, math.ceil(workload.coefficients / (threads * TUNING["EACH"]))

    def run() -> np.ndarray:
        errors = cupy.zeros((workload.trials, w.RECORDED), np.float32)
        kernel(grid, (threads,), (truth, errors))
        return errors.get()

    seconds, errors = w.best_of(run)
    return w.Measurement(seconds, compile_seconds, w.floors(errors))
