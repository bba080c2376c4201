"""From a config to results, with progress, a clean stop on a signal, and the output files."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

import xarray as xr
from tqdm.auto import tqdm

from mmw_jax import config
from mmw_jax.config.overrides import Overrides
from mmw_jax.driver import outputs, report
from mmw_jax.engine import devices, plan
from mmw_jax.engine.execute import execute
from mmw_jax.engine.plan import Plan, Task
from mmw_jax.engine.store import Store


class Interrupted(KeyboardInterrupt):
    """The run was stopped. `results` holds what was done, marked as partial."""

    def __init__(self, results: xr.Dataset) -> None:
        super().__init__()
        self.results = results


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
    devices.claim_cores()
    folder = None if out is None else Path(out).expanduser()
    return carry_out(
        prepare(config.load(experiment, set), folder, backend, fresh), folder, figures, quiet
    )


def prepare(study: config.Study, out: Path | None, backend: str | None, fresh: bool) -> Plan:
    return plan.make(study, devices.select(backend), Store(out) if out else None, fresh)


def carry_out(
    work: Plan, out: Path | None, figures: bool = True, quiet: bool = False
) -> xr.Dataset:
    leader = work.devices.leader
    if out and leader:
        outputs.check_writable(out)
    if leader and not quiet:
        print(report.header(work), flush=True)
    with _stop_requests() as stop:
        with _bar(work, quiet or not leader) as bar:

            def progress(task: Task, trials: float) -> None:
                bar.set_description_str(task.rows[0].label, refresh=False)
                bar.update(min(trials * report.weight(task), bar.total - bar.n))
                if work.devices.agree_on(int(stop.is_set())):
                    raise KeyboardInterrupt

            results = execute(work, progress)
        if out and leader:
            archive = outputs.publish(results, out, figures and not results.attrs["partial"])
            if archive and not quiet:
                print(f"The results that were in {out} are now in {archive}.")
    if results.attrs["partial"] or stop.is_set():
        raise Interrupted(results)
    return results


def _bar(work: Plan, hidden: bool) -> tqdm:
    total = sum((task.trials - task.reused) * report.weight(task) for task in work.tasks)
    layout = "{percentage:3.0f}%|{bar:30}| {elapsed}<{remaining} {desc}"
    return tqdm(
        total=total, disable=hidden or not total, bar_format=layout, smoothing=0.05, mininterval=0.5
    )


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns a first Ctrl-C or SIGTERM into a flag that is read between calls to the device."""
    stop = threading.Event()

    def request(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, request) for n in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
