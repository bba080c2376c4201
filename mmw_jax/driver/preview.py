"""What a run says before it starts, and the time and memory that it will take."""

import contextlib
import math
import time
from collections.abc import Iterable

import numpy as np

from mmw_jax.arrays import Link
from mmw_jax.config import Study
from mmw_jax.engine import devices
from mmw_jax.engine.plan import Plan, Task
from mmw_jax.trial import recorded_iterations

SAMPLE_SECONDS = 0.3
MOST_SAMPLES = 12

_CONVENTIONS = {
    "background": "pilot power over the background noise variance (impulses not counted)",
    "total": "pilot power over the total noise variance (impulses counted)",
}


def header(plan: Plan) -> str:
    """The antennas, the back end, the SNR convention and the work."""
    tasks, scenarios = plan.tasks, [task.cell.scenario for task in plan.tasks]
    total, reused = sum(task.trials for task in tasks), sum(task.reused for task in tasks)
    lines = [
        ("Back end", str(plan.devices)),
        ("Antennas", _listed(f"rx {s.link.rx} × tx {s.link.tx}" for s in scenarios)),
        ("SNR", _listed(_CONVENTIONS[s.snr_reference] for s in scenarios)),
        ("Work", f"{_rows(tasks):,} rows, {total:,} trials in all; {reused:,} trials reused"),
    ]
    if any(s.link.band for s in scenarios):
        lines.insert(2, ("Band", _listed(_band(s.link) for s in scenarios)))
    if plan.devices.backend == "cpu" and plan.devices.local().count < (cores := devices.cores()):
        lines.append(
            ("Note", f"JAX was already set up with fewer CPU devices than the {cores} cores")
        )
    if wide := [task for task in tasks if task.precision == "float64"]:
        reasons = _listed(str(task.cell.float64_reason()) for task in wide)
        lines.append(("Float64", f"{_rows(wide)} rows: {reasons}"))
    unknown = (task for task in tasks if plan.store and task.never_reused)
    said = (f"{task.rows[0].label} is never reused: {task.never_reused}" for task in unknown)
    lines += [("Note", note) for note in (*dict.fromkeys(said), *notes(plan))]
    return "\n".join(f"{title:<9} {text}" for title, text in lines)


def _band(link: Link) -> str:
    width = f"in {link.bandwidth_hz / 1e6:g} MHz at {link.carrier_hz / 1e9:g} GHz"
    return f"{link.subcarriers:,} subcarriers {width}" if link.band else "narrowband"


def _rows(tasks: list[Task]) -> int:
    return sum(len(task.rows) for task in tasks)


def _listed(items: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(items))
    return "; ".join(distinct[:4] + [f"and {len(distinct) - 4} more"] * (len(distinct) > 4))


def notes(plan: Plan) -> list[str]:
    """What the parts have to say, such as how a file was read."""
    parts = []
    for cell in (task.cell for task in plan.tasks):
        parts += [cell.scenario.channel, cell.scenario.training, cell.scenario.noise]
        parts += cell.scenario.impairments.values()
        parts += [cell.estimator.named_part(), *cell.metrics.values()]
    return list(dict.fromkeys(filter(None, (part.describe() for part in parts))))


def result_values(study: Study, on: devices.Devices) -> int:
    """The trials, recorded iterations and kept entries in all rows of the Dataset."""
    cells, trials = [r.cell for r in study.rows], max(r.trials(on.backend) for r in study.rows)
    grids = map(recorded_iterations, {cell.iterations for cell in cells})
    links = [cell.scenario.link for cell in cells]
    entries = math.prod(np.max([(k.subcarriers, *k.shape) for k in links], axis=0).tolist())
    kept = min(trials, max(cell.keep_estimates for cell in cells)) * entries
    return len(cells) * (trials + 2 * len(set().union(*grids)) + 2 * kept)


def forecast(plan: Plan) -> tuple[float, int]:
    """The seconds, and the bytes on a device, from a moment of each program. Nothing is stored."""

    def work(batch: list[Task]) -> float:
        return sum(task.cost * (task.trials - task.reused) for task in batch)

    batches = sorted(filter(work, plan.batches), key=work, reverse=True)
    samples = [_sample(plan, batch) for batch in batches[:MOST_SAMPLES]]
    share = sum(map(work, batches)) / sum(map(work, batches[:MOST_SAMPLES])) if batches else 0
    return share * sum(one[0] for one in samples), max((one[1] for one in samples), default=0)


class _Enough(Exception):
    pass


def _sample(plan: Plan, batch: list[Task]) -> tuple[float, int]:
    began, simulation, trials = time.perf_counter(), plan.simulation(batch), batch[0].trials
    trials -= batch[0].reused
    chunk, marks = simulation.chunk_size(trials), []

    def tick(done: float) -> None:
        marks.append((time.perf_counter(), done))
        if marks[-1][0] - marks[0][0] > SAMPLE_SECONDS and any(done for _, done in marks[1:]):
            raise _Enough

    with contextlib.suppress(_Enough):
        for _ in simulation.run(np.arange(trials), chunk, tick):
            pass
    rate = sum(done for _, done in marks[1:]) / (marks[-1][0] - marks[0][0])
    return marks[0][0] - began + trials * batch[0].cell.blocks / rate, simulation.memory(chunk)
