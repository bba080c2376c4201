"""Runs `scripts/sweep.py` in a process of its own."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "scripts" / "sweep.py"


def arguments(folder, experiment, out, *more):
    path = folder / "experiment.yaml"
    if not path.exists():
        path.write_text(json.dumps(experiment))
    return [sys.executable, str(SCRIPT), "--config", str(path), "--out", str(out), *more]


@contextlib.contextmanager
def started(words, devices=2):
    """The running process, with its two streams as one. It does not outlive the block."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    environment.pop("PJRT_NPROC", None)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, env=environment, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    output, _ = process.communicate(timeout=300)
    assert "Traceback" not in output, output
    return process.returncode, output


def run(words, devices=2):
    with started(words, devices) as process:
        return finish(process)
