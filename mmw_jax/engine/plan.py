"""What a run takes: its distinct cells in batches, of which it computes what the store lacks."""

import collections
import contextlib
import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmw_jax import host
from mmw_jax.engine import impulses
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.fingerprint import Fingerprints, Unidentified, of_theory
from mmw_jax.engine.overlap import Background
from mmw_jax.engine.predictions import Predictor
from mmw_jax.engine.program import CHUNK_COEFFICIENTS, coefficients
from mmw_jax.engine.simulation import Cell, Simulation
from mmw_jax.engine.store import Store, decode, encode
from mmw_jax.parts.tracing import Structure
from mmw_jax.results import statistics, verdicts
from mmw_jax.results.outcomes import Outcomes

MAX_POINTS_PER_BATCH = 16
BATCHES_AHEAD = 8
"""So many batches are compiled, and their theory computed, before their turn."""
SAVE_SECONDS = 1.0
"""Chunks that finish within this time of the last save share a file with the next."""


@dataclass(eq=False)
class Task:
    """A cell and its number of trials. `rows` is the caller's: what shows this task's results."""

    cell: Cell
    trials: int
    precision: str
    rows: list[Any] = field(default_factory=list)
    fingerprint: str = ""
    never_reused: str = ""
    """Why it has no fingerprint, if it has none."""
    reused: int = 0

    @functools.cached_property
    def cost(self) -> float:
        """A trial's rough cost."""
        cell = self.cell
        return coefficients(cell.scenario) * cell.estimator.relative_cost(cell.iterations)


Progress = Callable[[Task, float], None]
"""Told a task of the running batch and the trials just done. It may raise `KeyboardInterrupt`."""


class Plan:
    """Equal tasks are joined, and those that need the same trials of one program form a batch."""

    def __init__(
        self,
        tasks: Iterable[Task],
        devices: Devices,
        store: Store | None = None,
        fresh: bool = False,
    ) -> None:
        self.devices, self.store, self.fresh = devices, store, fresh
        self.background, self.predictor = Background(), Predictor(devices)
        fingerprints, distinct = Fingerprints(), dict[Any, Task]()
        for task in tasks:
            try:
                task.fingerprint = fingerprints.of(task.cell, task.precision)
            except Unidentified as reason:
                task.never_reused = str(reason)
            key = (
                task.fingerprint or task,
                task.trials,
                task.cell.keep_estimates,
                *task.cell.metrics,
            )
            if (first := distinct.setdefault(key, task)) is not task:
                first.rows += task.rows
        groups = defaultdict(list)
        for task in distinct.values():
            cell, stored = task.cell, self._stored(task)
            task.reused = sum(map(len, stored))
            held = b"".join(np.packbits(np.bincount(part.trial)).tobytes() for part in stored)
            counts = cell.blocks, cell.keep_estimates, task.trials, held
            groups[Structure.of(cell.model), task.precision, *cell.metrics, counts].append(task)
        self.batches: list[list[Task]] = []
        for group in groups.values():
            room = 4 * CHUNK_COEFFICIENTS[devices.backend] // coefficients(group[0].cell.scenario)
            count = math.ceil(len(group) / min(max(1, room), MAX_POINTS_PER_BATCH))
            size = math.ceil(len(group) / count)
            self.batches += [group[i : i + size] for i in range(0, len(group), size)]
        self.tasks = [task for batch in self.batches for task in batch]

    def simulation(self, batch: Sequence[Task]) -> Simulation:
        cells = [task.cell for task in batch]
        return Simulation(cells, self.devices, batch[0].precision, self.background)

    def execute(
        self, progress: Progress, jobs: Sequence[Callable[[], Any]] = ()
    ) -> tuple[dict[Task, dict[str, Any]], bool]:
        """Each task's variables, and whether an interrupt left them with only what was done.

        `jobs` are run if there is time to spare while the devices or the compiler work.
        """
        values, stopped = dict[Task, Any](), False
        prepare = functools.cache(self.prepare)
        predict = functools.cache(self._theory)
        with contextlib.closing(self.background):
            for number, batch in enumerate(self.batches):
                ahead = list(map(tuple, self.batches[number : number + BATCHES_AHEAD]))
                self.background.jobs = collections.deque([
                    *(functools.partial(prepare, later) for later in ahead),
                    *(functools.partial(predict, task) for later in ahead for task in later),
                    *jobs,
                ])  # fmt: skip
                # The store is read again, as files may have come or gone since the plan was made.
                parts = {task: self._stored(task) for task in batch}
                values |= {task: {"reused_trials": sum(map(len, parts[task]))} for task in batch}
                unsampled: list[Task] = []
                try:
                    if not stopped:
                        self._compute(parts, progress)
                        unsampled = self._with_unsampled_impulses(batch, progress)
                        for task in batch:
                            values[task] |= predict(task)
                            progress(task, 0)
                except KeyboardInterrupt:
                    stopped = True
                    self.background.close()
                metrics = batch[0].cell.metric_columns()
                for task in batch:
                    values[task] |= _variables(task, parts[task], metrics, task in unsampled)
        return values, stopped

    def prepare(self, batch: Sequence[Task]) -> list[Future[Any]]:
        """Begins to compile what the batch and its theory will call."""
        first, simulation = batch[0], self.simulation(batch)
        missing = first.trials - first.reused
        own = simulation.compile(simulation.first_chunk(missing)) if missing else []
        if self._stored_theory(first)[1] is None:
            own.append(self.predictor.prepare(first.cell, first.trials, self.background))
        return own

    def _theory(self, task: Task) -> dict[str, Any]:
        """The theory's columns, or none if a signal cut them short, which the next tick reports."""
        name, columns = self._stored_theory(task)
        if columns is None:
            try:
                columns = self.predictor.columns(task.cell, task.trials)
            except host.Stopped:
                return {}
            if self.store and name:
                self.store.write_theory(name, columns)
        return columns

    def _stored_theory(self, task: Task) -> tuple[str | None, dict[str, Any] | None]:
        """Its name in the store, if this process can keep it there, and what is there."""
        if not (self.store and self.devices.leader):
            return None, None
        name = of_theory(task.cell, task.fingerprint, task.trials)
        return name, self.store.read_theory(name) if name and not self.fresh else None

    def _with_unsampled_impulses(self, batch: list[Task], progress: Progress) -> list[Task]:
        """The tasks whose mean lies in such impulses. Their probes are stored as any trials are."""
        doubtful = [task for task in batch if impulses.are_unsampled(task.cell, task.trials)]
        probes = (
            Task(*probe, task.precision, [(task, number)])
            for task in doubtful
            for number, probe in enumerate(impulses.probes(task.cell))
        )
        found: dict[tuple[Task, int], Outcomes] = {}
        for group in Plan(probes, self.devices, self.store, self.fresh).batches:
            parts = {probe: self._stored(probe) for probe in group}
            self._compute(parts, lambda *_: progress(batch[0], 0))
            found |= {row: Outcomes.union(parts[probe]) for probe in group for row in probe.rows}
        return [task for task in doubtful if impulses.pass_through(found[task, 0], found[task, 1])]

    def _stored(self, task: Task) -> list[Outcomes]:
        """The task's trials that need no computing, in one part or none."""
        if (store := self.store) is None or self.fresh or not task.fingerprint:
            return []

        def read() -> bytes:
            outcomes = store.read(task.fingerprint, task.trials, task.cell.keep_estimates)
            return encode(vars(outcomes)) if outcomes else b""

        return [Outcomes(**decode(data))] if (data := self.devices.agree(read)) else []

    def _compute(self, parts: dict[Task, list[Outcomes]], progress: Progress) -> None:
        """Adds the missing trials to each task's parts, and stores them as it goes."""
        first, *_ = batch = list(parts)
        trials = np.arange(first.trials)
        held = [np.isin(trials, own[0].trial if own else []) for own in parts.values()]
        if not len(missing := trials[~np.all(held, axis=0)]):
            return
        unsaved: list[list[Outcomes]] = []
        saved_at = -math.inf

        def tick(trial_iterations: float) -> None:
            if time.monotonic() - saved_at > SAVE_SECONDS:
                save()
            progress(first, len(batch) * trial_iterations / first.cell.blocks)

        def save() -> None:
            nonlocal saved_at
            chunks, unsaved[:] = unsaved[:], []
            for task, new in zip(batch, zip(*chunks, strict=True), strict=False):
                parts[task].append(Outcomes.union(new))
                if self.store and task.fingerprint and self.devices.leader:
                    self.store.write(task.fingerprint, parts[task][-1])
                saved_at = time.monotonic()

        try:
            for chunk in self.simulation(batch).run(missing, tick=tick):
                unsaved.append(chunk)
                tick(0)
        finally:
            save()


def _variables(
    task: Task, parts: list[Outcomes], metrics: dict[str, bool], unsampled_impulses: bool
) -> dict[str, Any]:
    cell, scenario = task.cell, task.cell.scenario
    blocks, period = scenario.distinct_blocks(cell.blocks), scenario.channel.distinct_channels()
    outcomes = Outcomes.union(parts) if parts else None
    values = {
        "trials": len(outcomes or ()),
        "planned_trials": task.trials,
        "partial": len(outcomes or ()) < task.trials,
        "measurements": blocks * math.prod(scenario.block_shape),
        "pilot_slots": blocks * scenario.training.pilot_slots(scenario.link),
        "oracle": cell.estimator.uses_oracle,
        "snr_reference": scenario.snr_reference,
        "precision": task.precision,
        "channel_period": period or np.nan,
    }
    if not outcomes:
        return values
    power = float(scenario.noise_variance or scenario.background_variance)
    given = verdicts.Conditions(power, scenario.observations == "fresh", unsampled_impulses)
    measured = statistics.summarize(outcomes, cell.recorded, period, metrics)
    return values | measured | verdicts.judge(outcomes, cell.recorded, period, given)
