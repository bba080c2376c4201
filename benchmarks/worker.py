"""Runs one measurement in a process of its own, so that its memory and threads are its own."""

import importlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workload import Inputs, Workload

ROOT = Path(__file__).resolve().parents[1]


def run(contender: str, workload: Workload, inputs: Inputs, cores: int) -> dict[str, Any]:
    """The fields of the contender's `Measurement`, and its largest process's peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "inputs.npz"
        np.savez(path, *(array[: workload.trials] for array in inputs))
        command = [
            sys.executable,
            "-m",
            __name__,
            contender,
            json.dumps(asdict(workload)),
            str(path),
        ]
        environment = os.environ | {
            "BENCHMARK_CORES": str(cores),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
        }
        output = subprocess.check_output(command, cwd=ROOT, env=environment)
    return json.loads(output.splitlines()[-1])


def peak_megabytes() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, getrusage would count the parent's memory at the time of the fork.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


if __name__ == "__main__":
    name, settings, file = sys.argv[1:]
    module = importlib.import_module(f"benchmarks.contenders.{name}")
    measured = module.measure(Workload(**json.loads(settings)), Inputs(*np.load(file).values()))
    print(json.dumps(measured._asdict() | {"peak_megabytes": peak_megabytes()}))
