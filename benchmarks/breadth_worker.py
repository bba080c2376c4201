"""Times one config through each interface in turn. Only the first use of a program compiles it."""

import contextlib
import functools
import io
import json
import math
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import mmw_jax
from benchmarks.worker import peak_megabytes
from mmw_jax import capture, cli, config
from mmw_jax import trial as core
from mmw_jax.benchmark import benchmark
from mmw_jax.engine import devices
from mmw_jax.engine.mapping import TrialMap

INTERFACES = ("command", "run", "map_trials", "simulate")
LIBRARIES = [
    f"mmw_jax.{name}"
    for name in ("cli", "cli.tables", "driver", "plots", "export", "tune", "benchmark", "capture")
]
REPEATS, ENOUGH_SECONDS = 5, 1.0
Fields = dict[str, Any]


@contextlib.contextmanager
def _timed(found: Fields, name: str) -> Iterator[None]:
    """Records the time taken, and that in which any thread was tracing, lowering or compiling."""
    spans: list[tuple[float, float]] = []

    def listen(event: str, start_time: float, end_time: float, **kwargs: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    began = time.perf_counter()
    yield
    found[f"{name}_seconds"] = time.perf_counter() - began
    compiling = reached = 0.0
    for start, end in sorted(spans):
        compiling, reached = compiling + max(0, end - max(start, reached)), max(end, reached)
    found[f"{name}_compile_seconds"] = compiling


def _shortest(seconds: Callable[[], float], began: float, *times: float) -> float:
    """The least of `times` and of more runs, unless enough time has passed since `began`."""
    while not times or (len(times) < REPEATS and time.perf_counter() - began < ENOUGH_SECONDS):
        times += (seconds(),)
    return min(times)


def _start_cold(folder: Path) -> None:
    jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))


def _command(*arguments: Any) -> None:
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            cli.main(list(map(str, arguments)))
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(said.getvalue()) from None


def experiment(settings: Fields, folder: Path, interfaces: list[str]) -> Fields:
    """The figures of one config. The sweep's own time, without theory and files, is always one."""
    found: Fields = {}
    _start_cold(folder)
    if "command" in interfaces:
        (path := folder / "row.yaml").write_text(json.dumps(settings))
        with _timed(found, "command"):
            _command("sweep", "--config", path, "--out", folder / "results")
    with _timed(found, "benchmark"):
        first = benchmark(settings).iloc[0]
    began = time.perf_counter() - found["benchmark_seconds"] + found["benchmark_compile_seconds"]
    seconds = _shortest(lambda: benchmark(settings).seconds[0], began, first.seconds)
    if "run" in interfaces:
        if "command" not in interfaces:
            mmw_jax.run(settings, quiet=True)  # It compiles the theory.
        with _timed(found, "run"):
            mmw_jax.run(settings, quiet=True)
    cell, trials = config.load(settings).rows[0].cell, settings["trials"]
    work = trials * cell.blocks * math.prod(cell.scenario.link.channel_shape)
    found |= {
        "trials": trials,
        "blocks": cell.blocks,
        "milliseconds": 1e3 * seconds / trials,
        "nanoseconds": 1e9 * seconds / work if cell.estimator.is_adaptive() else None,
        "compile_seconds": found.get("command_compile_seconds", found["benchmark_compile_seconds"]),
        "device_megabytes": first.device_megabytes,
        "peak_megabytes": peak_megabytes(),
    }
    for name, build in {"simulate": _own_jit, "map_trials": _map_trials}.items():
        if name in interfaces:
            began = time.perf_counter()
            (run := build(cell, np.arange(trials)))()
            found[f"{name}_first_seconds"] = time.perf_counter() - began
            found[f"{name}_seconds"] = _shortest(_seconds_of(run), time.perf_counter())
            found[f"{name}_ratio"] = found[f"{name}_seconds"] / seconds
    return found


def _seconds_of(run: Callable[[], Any]) -> Callable[[], float]:
    return lambda: timeit.timeit(run, number=1)


def _trial(cell: Any, scenario: mmw_jax.Scenario, estimator: Any, trial: jax.Array) -> Any:
    """A user's function of one trial, with the cell's metrics."""
    found = mmw_jax.simulate(scenario, estimator, trial, cell.iterations)
    matrices = found.channel, found.estimate
    return found.mse, [core.measure(scenario, m, trial, *matrices) for m in cell.metrics.values()]


def _own_jit(cell: Any, trials: np.ndarray) -> Callable[[], Any]:
    given = cell.scenario, cell.estimator, trials
    compiled = jax.jit(jax.vmap(functools.partial(_trial, cell), (None, None, 0)))
    return lambda: jax.block_until_ready(compiled(*given))


def _map_trials(cell: Any, trials: np.ndarray) -> Callable[[], Any]:
    """`map_trials` once it has compiled, as the sweep is timed."""
    function = functools.partial(_trial, cell, cell.scenario, cell.estimator)
    program = TrialMap(function, devices.select())
    return functools.partial(program.run, len(trials), program.chunk_size(len(trials)))


def captures(settings: Fields, first: Path, second: Path) -> Fields:
    """`mmw-jax estimate` on one capture, and then `estimate` on another of the same shapes."""
    found: Fields = {}
    _start_cold(first.parent)
    rx, tx = (",".join(map(str, settings[end])) for end in ("rx_array", "tx_array"))
    with _timed(found, "command"):
        out = first.with_name("estimate.npz")
        _command("estimate", first, "--rx-array", rx, "--tx-array", tx, "--out", out)
    with _timed(found, "run"):
        capture.estimate(second, rx_array=settings["rx_array"], tx_array=settings["tx_array"])
    return found | {
        "milliseconds": 1e3 * found["run_seconds"],
        "compile_seconds": found["command_compile_seconds"],
        "peak_megabytes": peak_megabytes(),
    }
