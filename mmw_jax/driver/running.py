"""From a config to results, with progress, a clean stop on a signal, and the output files."""

import contextlib
import datetime
import hashlib
import importlib.metadata
import json
import platform
import sys
import time
from pathlib import Path
from typing import Any

import xarray as xr
from tqdm.auto import tqdm

from mmw_jax import config, host
from mmw_jax.config.axes import WORD
from mmw_jax.config.overrides import Overrides
from mmw_jax.driver import outputs, preview
from mmw_jax.engine import checks, devices, samples
from mmw_jax.engine.cache import programs_kept
from mmw_jax.engine.fingerprint import Fingerprints
from mmw_jax.engine.plan import Plan, Task
from mmw_jax.engine.store import Store
from mmw_jax.parts.tracing import Structure, has_user_code
from mmw_jax.results import dataset, schema
from mmw_jax.settings import Faults, SettingError

MAX_RESULT_VALUES = 10**8


class Interrupted(KeyboardInterrupt):
    """The run was stopped. `results` holds what was done, marked as partial."""

    def __init__(self, results: xr.Dataset) -> None:
        super().__init__()
        self.results = results


@programs_kept()
def run(
    experiment: config.Source,
    out: str | Path | None = None,
    *,
    set: Overrides = None,
    backend: str | None = None,
    fresh: bool = False,
    figures: bool = True,
    quiet: bool = False,
) -> xr.Dataset:
    """Runs an experiment and returns its results.

    Args:
        experiment: A config's path, a bundled config's name, a mapping or an `Experiment`.
        out: The folder for the result files. A run continues from the trials that it finds there.
            With None, nothing is written.
        set: Overrides, as `{"snr_db": 25}` or `["snr_db=25"]`.
        backend: `cpu`, `gpu` or `tpu`. Default: the best present.
        fresh: Reuse no stored trial.
        figures: Whether `out` also gets the figures.
        quiet: Print nothing.

    Raises:
        InputError: For a bad config or an absent back end, before anything is computed.
        Interrupted: On Ctrl-C or SIGTERM, once the partial results are written.
    """
    on = devices.select(backend)  # Before a part of the config can start JAX with fewer devices.
    with host.quietly(quiet):
        return Run(config.load(experiment, set), on, out, fresh).execute(figures, quiet)


def check(
    study: config.Study, rows: list[config.Row], on: devices.Devices, store: Store | None = None
) -> dict[str, bool]:
    """The rows' `metric_columns`, or a `ConfigError` for what the back end or a trace reveals.

    Built-in parts that have left trials in the `store` have passed before, and are not traced.
    """
    seen, columns, fingerprints = set(), dict[str, bool](), Fingerprints()
    for row in rows:
        cell, faults = row.cell, Faults()
        with faults.under():
            precision, limit = cell.precision_on(on), cell.estimator.trial_limit()
            if limit and (trials := row.trials(on.backend)) > limit:
                reason = f"{row.label} has learned from the file's other channels"
                raise SettingError("trials", f"must be at most {limit}, not {trials}: {reason}.")
            samples.check_unseen(cell.scenario, cell.estimator, row.trials(on.backend))
            if (structure := (Structure.of(cell.model), *cell.metrics)) not in seen:
                seen.add(structure)
                built_in = not has_user_code(cell.model)
                if not (store and built_in and store.holds(fingerprints.of(cell, precision))):
                    checks.check(cell, precision)
                own = cell.metric_columns()
                columns = own | columns
                _check_names(list(columns), [axis.name for axis in study.axes])
        for key, message in faults:
            head, _, rest = key.partition(".")
            at = ("estimators", row.label) if head == "estimator" else (head,)
            row.tree.report(at, [(rest, message)])
    study.tree.problems.check()
    return columns


def _check_names(columns: list[str], axes: list[str]) -> None:
    taken = {*schema.RESERVED_NAMES.difference(schema.RATES), *axes}
    for name in (name for column in columns for name in schema.metric_variables(column)):
        if name in taken or not WORD.fullmatch(name):
            fault = "is taken" if name in taken else "is not one word"
            raise SettingError(
                "metrics", f"the name '{name}' {fault}. Choose another for the metric."
            )
        taken.add(name)


class Run:
    """A study on some devices. Making one checks it, and finds what the store holds."""

    def __init__(
        self, study: config.Study, on: devices.Devices, out: Any = None, fresh: bool = False
    ) -> None:
        self.study, self.devices = study, on
        self.out = None if out is None else Path(out).expanduser()
        if (count := preview.result_values(study, on)) > MAX_RESULT_VALUES:
            message = (
                f"rows × (trials, curve points and kept entries) is {count:,}; the limit is "
                f"{MAX_RESULT_VALUES:,}. Split the sweep among several runs."
            )
            study.tree.report((), [("trials", message)])
        store = Store(self.out) if self.out else None
        self.metrics = check(study, study.rows, on, store if on.leader else None)
        tasks = (
            Task(r.cell, r.trials(on.backend), r.cell.precision_on(on), [r]) for r in study.rows
        )
        self.plan = Plan(tasks, on, store, fresh)

    def execute(self, figures: bool = True, quiet: bool = False) -> xr.Dataset:
        """Computes what is missing, and writes the files. Raises `Interrupted` if it is stopped."""
        out, quiet = self.devices.leader and self.out, quiet or not self.devices.leader
        if out:
            outputs.check_writable(out)
        if not quiet:
            say(preview.header(self.plan))
        began = time.perf_counter()
        total = sum((task.trials - task.reused) * task.cost for task in self.plan.tasks)
        with host.stop_requests() as stop, host.quietly(quiet):
            with tqdm(total=total, disable=quiet or not total, smoothing=0.05, **host.BAR) as bar:

                def progress(task: Task, trials: float) -> None:
                    bar.set_description_str(task.rows[0].label, refresh=False)
                    bar.update(min(trials * task.cost, total - bar.n))
                    if self.devices.agree_on(int(stop.is_set())):
                        raise KeyboardInterrupt

                jobs = [outputs.import_figures] * bool(out and figures)
                values, partial = self.plan.execute(progress, jobs)
            results = self._dataset(values).assign_attrs(
                partial=int(partial), compute_seconds=time.perf_counter() - began
            )
            archive = out and outputs.publish(results, out, figures and not partial)
            if archive and not quiet:
                say(f"The files that were in the way in {out} are now in {archive}.")
        if partial or stop.is_set():
            raise Interrupted(results)
        return results

    def _dataset(self, values: dict[Task, dict[str, Any]]) -> xr.Dataset:
        study, by_row = self.study, {row: values[task] for task in values for row in task.rows}
        records = [
            dataset.Record(r.index, r.name, r.label, r.own_values, r.cell.recorded, by_row[r])
            for r in study.rows
        ]
        cells = [(task.fingerprint or time.time_ns(), task.trials) for task in values]
        identity = study.resolved + repr(sorted(map(str, cells)))
        provenance = {
            "name": study.name,
            "config": study.resolved,
            "notes": "\n".join(preview.notes(self.plan)),
            "backend": self.devices.backend,
            "devices": str(self.devices),
            "versions": json.dumps(versions()),
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "experiment_id": hashlib.sha256(identity.encode()).hexdigest()[:32],
        }
        shared = {axis.name: axis.labels for axis in study.shared_axes}
        names = [axis.name for axis in study.axes]
        return dataset.assemble(shared, names, records, self.metrics, provenance)


def say(text: str) -> None:
    """Prints to a stream of any encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("mmw-jax", "jax", "jaxlib", "equinox", "optax", "numpy", "scipy"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
