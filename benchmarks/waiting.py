"""Times what a user waits for: a command run again, a function of their own, and a gradient.

python benchmarks/waiting.py
"""

import functools
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import jax

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
# The commands need the accelerator's memory, so this process must not reserve it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import mmw_jax  # noqa: E402
from benchmarks.workload import best_of  # noqa: E402
from mmw_jax.estimators import RffMcc  # noqa: E402

COMMANDS = {
    "the first run": [],
    "another seed": ["--set", "seed=1"],
    "other SNRs": ["--set", "sweep.snr_db=[-5, 5, 15, 25, 35]"],
    "every trial stored": [],
}
OWN_FUNCTIONS = {"lms": 2048, "rff_mcc": 256}
"""Each with its trials."""


def commands(folder: Path) -> None:
    sweep = [sys.executable, str(ROOT / "scripts/sweep.py"), "--config", "error_vs_snr"]
    sweep += ["--set", "trials=8", "--out", str(folder / "results")]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "commands")}
    run = functools.partial(subprocess.run, env=environment, capture_output=True, check=True)
    times = []
    for name, more in COMMANDS.items():
        times.append(timeit.timeit(functools.partial(run, sweep + more), number=1))
        print(f"error_vs_snr, {name}: {times[-1]:.1f} s, {times[-1] / times[0]:.2f}", flush=True)


def own_function(name: str, trials: int) -> None:
    """Whole calls, first cold and then with their programs kept."""
    scenario = mmw_jax.Scenario.create()

    def sweep() -> Any:
        return mmw_jax.run({"estimators": name, "trials": trials}, quiet=True)

    def own() -> Any:
        return mmw_jax.map_trials(lambda trial: mmw_jax.simulate(scenario, name, trial).mse, trials)

    for call in ("first", "second"):
        theirs, ours = (timeit.timeit(function, number=1) for function in (sweep, own))
        print(f"{name}, {call} call: run {theirs:.1f} s, map_trials {ours / theirs:.2f} times that")


def gradient() -> None:
    scenario = mmw_jax.Scenario.create()
    slope = jax.grad(lambda step: mmw_jax.simulate(scenario, RffMcc(step_size=step), 0).mse)
    compiled = jax.jit(slope).lower(7e-3).compile()
    use: Any = compiled.memory_analysis()
    seconds, _ = best_of(lambda: compiled(7e-3).block_until_ready())
    print(f"A gradient through rff_mcc: {use.temp_size_in_bytes / 1e6:.0f} MB, {seconds:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
        jax.config.update("jax_compilation_cache_dir", str(Path(scratch) / "calls"))
        for estimator, count in OWN_FUNCTIONS.items():
            own_function(estimator, count)
        gradient()
