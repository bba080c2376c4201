"""What a run says before it starts."""

from collections.abc import Iterable

from mmw_jax.engine import devices
from mmw_jax.engine.execute import notes
from mmw_jax.engine.plan import Plan, Task
from mmw_jax.engine.precision import float64_reason
from mmw_jax.engine.simulate import coefficients
from mmw_jax.estimators import BatchEstimator, RffMcc

_CONVENTIONS = {
    "background": "pilot power over the background noise variance (impulses not counted)",
    "total": "pilot power over the total noise variance (impulses counted)",
}


def weight(task: Task) -> float:
    """A trial's rough cost, which is enough to keep the progress bar's pace even."""
    estimator = task.cell.estimator
    part = getattr(estimator, "weight", None)
    features = part.features if isinstance(part, RffMcc) and part.features != "exact" else 0
    extra = 2000 if isinstance(estimator, BatchEstimator) else 0
    return coefficients(task.cell) * (task.cell.blocks * (1 + features / 8) + extra)


def _listed(items: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(items))
    return "; ".join(distinct[:4]) + (
        f"; and {len(distinct) - 4} more" if len(distinct) > 4 else ""
    )


def header(plan: Plan) -> str:
    """The antennas, the back end, the SNR convention and the work."""
    tasks = plan.tasks
    scenarios = [task.cell.scenario for task in tasks]
    total, reused = sum(task.trials for task in tasks), sum(task.reused for task in tasks)
    lines = [
        ("Back end", str(plan.devices)),
        ("Antennas", _listed(f"rx {s.link.rx} × tx {s.link.tx}" for s in scenarios)),
        ("SNR", _listed(_CONVENTIONS[s.snr_reference] for s in scenarios)),
        (
            "Work",
            f"{len(plan.study.rows):,} rows, {total:,} trials in all; {reused:,} trials reused",
        ),
    ]
    if plan.devices.backend == "cpu" and plan.devices.local().count < devices.cores():
        lines.append(
            (
                "Note",
                f"JAX was already set up with fewer CPU devices than the {devices.cores()} cores",
            )
        )
    if wide := [task for task in tasks if task.precision == "float64"]:
        reasons = _listed(str(float64_reason(task.cell)) for task in wide)
        lines.append(("Float64", f"{sum(len(task.rows) for task in wide)} rows: {reasons}"))
    if plan.store and (unknown := [task.rows[0].label for task in tasks if not task.fingerprint]):
        advice = "Give its code as ./file.py:Name to let a run continue"
        lines.append(
            ("Note", f"never reused, as the source is unknown: {_listed(unknown)}. {advice}")
        )
    lines += [("Note", note) for note in notes(plan)]
    return "\n".join(f"{title:<9} {text}" for title, text in lines)
