"""Carries out a plan: computes what is missing, stores it as it goes, and builds the results."""

import contextlib
import datetime
import hashlib
import importlib.metadata
import json
import math
import platform
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from mmw_jax.config import Row
from mmw_jax.engine.plan import Plan, Task
from mmw_jax.engine.predictions import Predictor
from mmw_jax.engine.simulate import Simulation
from mmw_jax.engine.trial import Model
from mmw_jax.results import dataset, statistics
from mmw_jax.results.outcomes import Outcomes, recorded_iterations

SAVE_SECONDS = 1.0
"""Chunks that finish within this time of the last save share a file with the next."""

Progress = Callable[[Task, float], None]
"""Told a task of the running batch and the trials just done. It may raise `KeyboardInterrupt`."""


def execute(plan: Plan, progress: Progress = lambda task, trials: None) -> xr.Dataset:
    """The results. After an interrupt they hold what is done, and their `partial` is 1."""
    began, predictor = time.perf_counter(), Predictor(plan.devices)
    values: dict[Row, dict[str, Any]] = {}
    stopped = False
    for batch in plan.batches:
        parts = [[stored] if (stored := plan.stored(task)) else [] for task in batch]
        reused = [sum(map(len, own)) for own in parts]
        predicted: list[dict[str, Any]] = [{} for _ in batch]
        try:
            if not stopped:
                _compute(plan, batch, parts, progress)
                for task, columns in zip(batch, predicted, strict=True):
                    progress(task, 0)
                    columns |= predictor.columns(
                        task.cell, task.trials, recorded_iterations(task.cell.blocks)
                    )
        except KeyboardInterrupt:
            stopped = True
        for task, own, count, columns in zip(batch, parts, reused, predicted, strict=True):
            values |= dict.fromkeys(
                task.rows, _values(task, own) | columns | {"reused_trials": count}
            )
    records = [
        dataset.Record(row.index, row.name, row.label, row.own_values, _grid(row), values[row])
        for row in plan.study.rows
    ]
    shared = {axis.name: axis.labels for axis in plan.study.shared_axes}
    attributes = _provenance(plan) | {
        "partial": int(stopped),
        "compute_seconds": time.perf_counter() - began,
    }
    return dataset.assemble(shared, [axis.name for axis in plan.study.axes], records, attributes)


def _compute(
    plan: Plan, batch: list[Task], parts: list[list[Outcomes]], progress: Progress
) -> None:
    """Adds the missing trials to each task's parts."""
    # The store is read again here, as files may have come or gone since the plan was made.
    have = [own[0].trial if own else np.zeros(0) for own in parts]
    missing = np.flatnonzero(
        ~np.all([np.isin(np.arange(batch[0].trials), t) for t in have], axis=0)
    )
    if not len(missing):
        return
    simulation = Simulation([task.cell for task in batch], plan.devices, batch[0].precision)
    unsaved: list[list[Outcomes]] = []
    saved_at = -math.inf

    def tick(trial_iterations: float) -> None:
        if time.monotonic() - saved_at > SAVE_SECONDS:
            save()
        progress(batch[0], len(batch) * trial_iterations / batch[0].cell.blocks)

    def save() -> None:
        nonlocal saved_at
        chunks, unsaved[:] = unsaved[:], []
        for task, own, new in zip(batch, parts, zip(*chunks, strict=True), strict=False):
            own.append(Outcomes.union(new))
            if plan.store and task.fingerprint and plan.devices.leader:
                plan.store.write(task.fingerprint, own[-1])
            saved_at = time.monotonic()

    try:
        for chunk in simulation.run(missing, tick=tick):
            unsaved.append(chunk)
            tick(0 if simulation.adaptive else len(chunk[0]) * batch[0].cell.blocks)
    finally:
        save()


def _grid(row: Row) -> np.ndarray | None:
    return recorded_iterations(row.cell.blocks) if Model.of(row.cell).adaptive else None


def _values(task: Task, parts: list[Outcomes]) -> dict[str, Any]:
    cell, scenario = task.cell, task.cell.scenario
    blocks = 1 if scenario.observations == "fixed" else cell.blocks
    outcomes = Outcomes.union(parts) if parts else None
    values: dict[str, Any] = {
        "trials": len(outcomes or ()),
        "planned_trials": task.trials,
        "partial": len(outcomes or ()) < task.trials,
        "measurements": blocks * math.prod(scenario.training.shape(scenario.link)),
        "pilot_slots": blocks * scenario.training.pilot_slots(scenario.link),
        "oracle": cell.estimator.uses_oracle,
        "snr_reference": scenario.snr_reference,
        "precision": task.precision,
        "channel_period": scenario.channel.period or np.nan,
    }
    if outcomes:
        values |= statistics.summarize(outcomes, _grid(task.rows[0]), scenario.channel.period)
        kept = {"mse": outcomes.steady, "nmse": outcomes.normalized, "final_mse": outcomes.final}
        for name, column in kept.items():
            values[f"trial_{name}"] = np.full(outcomes.trial[-1] + 1, np.nan)
            values[f"trial_{name}"][outcomes.trial] = column
    return values


def notes(plan: Plan) -> list[str]:
    """What the parts have to say, such as how a file was read."""
    parts = []
    for task in plan.tasks:
        scenario, estimator = task.cell.scenario, task.cell.estimator
        parts += [
            scenario.channel,
            scenario.training,
            scenario.noise,
            getattr(estimator, "weight", estimator),
        ]
    return list(dict.fromkeys(filter(None, (part.describe() for part in parts))))


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("mmw-jax", "jax", "jaxlib", "equinox", "optax", "numpy", "scipy"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found


def _provenance(plan: Plan) -> dict[str, Any]:
    cells = [(task.fingerprint or time.time_ns(), task.trials) for task in plan.tasks]
    identity = plan.study.resolved + repr(sorted(map(str, cells)))
    return {
        "name": plan.study.name,
        "config": plan.study.resolved,
        "notes": "\n".join(notes(plan)),
        "backend": plan.devices.backend,
        "devices": str(plan.devices),
        "versions": json.dumps(versions()),
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "experiment_id": hashlib.sha256(identity.encode()).hexdigest()[:32],
    }
