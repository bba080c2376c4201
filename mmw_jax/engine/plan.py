"""What a study takes: its distinct cells, their precision, and the batches in which they run."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmw_jax.config import Row, Study
from mmw_jax.config.build import Builder
from mmw_jax.config.problems import Origin, Problems
from mmw_jax.engine import user_code
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.fingerprint import Fingerprints, has_user_code
from mmw_jax.engine.precision import float64_reason
from mmw_jax.engine.program import Structure, trace
from mmw_jax.engine.simulate import CHUNK_COEFFICIENTS, coefficients
from mmw_jax.engine.store import Store, decode, encode
from mmw_jax.engine.trial import Model
from mmw_jax.experiment import Cell
from mmw_jax.results.outcomes import Outcomes, recorded_iterations
from mmw_jax.settings import InputError

MAX_TRIAL_VALUES = 10**8
MAX_POINTS_PER_BATCH = 16


@dataclass(eq=False)
class Task:
    """A distinct cell, the rows that show it, and the trials that it still needs."""

    cell: Cell
    trials: int
    precision: str
    fingerprint: str | None
    rows: list[Row] = field(default_factory=list)
    reused: int = 0
    gaps: bytes = b""
    """The packed bits of the trials that the store lacks."""

    @property
    def missing(self) -> np.ndarray:
        if not self.reused:
            return np.arange(self.trials)
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.gaps, np.uint8)))


@dataclass(frozen=True)
class Plan:
    study: Study
    devices: Devices
    store: Store | None
    fresh: bool
    batches: list[list[Task]]
    """Tasks that need the same trials of the same program."""

    @property
    def tasks(self) -> list[Task]:
        return [task for batch in self.batches for task in batch]

    def stored(self, task: Task) -> Outcomes | None:
        """The task's trials that need no computing."""
        if self.store is None or self.fresh or task.fingerprint is None:
            return None

        def read() -> bytes:
            outcomes = self.store and self.store.read(str(task.fingerprint), task.trials)
            return encode(outcomes) if outcomes else b""

        data = self.devices.agree(read)
        return decode(data) if data else None


def make(study: Study, devices: Devices, store: Store | None = None, fresh: bool = False) -> Plan:
    """The plan, or a `ConfigError` for what only the back end or a trace of the code reveals."""
    problems = Problems(study.source)
    _check_size(study, devices, problems)
    problems.check()
    precisions = [_precision(row, devices, problems) for row in study.rows]
    _check_traces(study, precisions, problems)
    problems.check()

    fingerprints = Fingerprints()
    tasks: dict[Any, Task] = {}
    for row, precision in zip(study.rows, precisions, strict=True):
        task = Task(
            row.cell, row.trials(devices.backend), precision, fingerprints.of(row.cell, precision)
        )
        tasks.setdefault((task.fingerprint or row, task.trials), task).rows.append(row)

    plan = Plan(study, devices, store, fresh, [])
    groups: dict[Any, list[Task]] = defaultdict(list)
    for task in tasks.values():
        if stored := plan.stored(task):
            task.reused = len(stored)
            task.gaps = np.packbits(~np.isin(np.arange(task.trials), stored.trial)).tobytes()
        structure = Structure.of(Model.of(task.cell))
        groups[structure, task.cell.blocks, task.precision, task.trials, task.gaps].append(task)
    for group in groups.values():
        room = 4 * CHUNK_COEFFICIENTS[devices.backend] // coefficients(group[0].cell)
        count = math.ceil(len(group) / min(max(1, room), MAX_POINTS_PER_BATCH))
        size = math.ceil(len(group) / count)
        plan.batches.extend(group[i : i + size] for i in range(0, len(group), size))
    return plan


def result_values(study: Study, devices: Devices) -> int:
    """The trials and recorded iterations that the Dataset spans, over all its rows."""
    lengths = {row.cell.iterations for row in study.rows}
    recorded = len(np.unique(np.concatenate([recorded_iterations(n) for n in lengths])))
    return len(study.rows) * (max(row.trials(devices.backend) for row in study.rows) + 2 * recorded)


def _check_size(study: Study, devices: Devices, problems: Problems) -> None:
    if (values := result_values(study, devices)) > MAX_TRIAL_VALUES:
        problems.add(
            "trials",
            Origin(),
            f"rows × (trials and curve points) is {values:,}; the limit is {MAX_TRIAL_VALUES:,}. "
            "Split the sweep among several runs.",
        )


def _precision(row: Row, devices: Devices, problems: Problems) -> str:
    reason = float64_reason(row.cell)
    if reason and devices.backend == "tpu":
        message = f"needs float64, which a TPU lacks: {reason}. Use --backend cpu or gpu."
        problems.add(f"estimators.{row.label}", row.section.origin, message)
    return "float64" if reason else "float32"


def _check_traces(study: Study, precisions: list[str], problems: Problems) -> None:
    """Lets batch estimators and users' code refuse their input before anything is computed."""
    seen = set()
    for row, precision in zip(study.rows, precisions, strict=True):
        model = Model.of(row.cell)
        if (structure := Structure.of(model)) in seen:
            continue
        seen.add(structure)
        if has_user_code(row.cell):
            user_code.check(row, precision, problems)
        elif not model.adaptive:
            try:
                trace(structure, precision)
            except InputError as error:
                Builder(problems).report(row.section, ("estimators", row.label), error)
