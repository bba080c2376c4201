"""`mmw-jax sweep`."""

import atexit
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from tqdm import tqdm

from mmw_jax import config as configs
from mmw_jax.cli import options
from mmw_jax.cli.table import print_summary
from mmw_jax.driver import report, running
from mmw_jax.driver.forecast import forecast
from mmw_jax.engine import devices
from mmw_jax.engine.plan import Plan

_HOSTS = "Several hosts"


def command(
    config: options.Config,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: results/<config name>.")
    ] = None,
    overrides: options.Overrides = None,
    backend: options.Backend = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Print the resolved config, time and memory, and stop."),
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no stored trial.")] = False,
    distributed: Annotated[
        bool,
        typer.Option("--distributed", help="Join a Slurm job or TPU pod.", rich_help_panel=_HOSTS),
    ] = False,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS:PORT", help="Where host 0 listens.", rich_help_panel=_HOSTS),
    ] = None,
    hosts: Annotated[
        int | None, typer.Option(help="The number of processes.", rich_help_panel=_HOSTS)
    ] = None,
    host: Annotated[
        int | None, typer.Option(help="This process, from 0.", rich_help_panel=_HOSTS)
    ] = None,
) -> None:
    """Run an experiment, or continue it, and write its results and figures."""
    if distributed or (coordinator, hosts, host) != (None, None, None):
        devices.join(coordinator, hosts, host)
    devices.claim_cores()
    study = configs.load(config, overrides)
    folder = (out or Path("results") / study.name).expanduser()
    plan = running.prepare(study, folder, backend, fresh)
    if dry_run:
        return _preview(plan, folder)
    try:
        results, code = running.carry_out(plan, folder), 0
    except running.Interrupted as stop:
        results, code = stop.results, 130
    except OSError as error:
        raise OSError(
            f"{error}. The trials stored in {folder} are safe: run again to continue."
        ) from error
    if plan.devices.leader:
        print_summary(results)
        if results.attrs["partial"]:
            print(f"Interrupted. Partial results are in {folder}; run again to continue.")
            if plan.devices.hosts == 1:  # JAX would wait at exit for the call that it is in.
                sys.stdout.flush()
                atexit.register(os._exit, code)
        else:
            print(f"Results are in {folder} ({results.attrs['compute_seconds']:.0f} s).")
    raise typer.Exit(code)


def _preview(plan: Plan, folder: Path) -> None:
    print(plan.study.resolved, report.header(plan), f"Output    {folder}", sep="\n", flush=True)
    seconds, *sizes = forecast(plan)
    device, results = (tqdm.format_sizeof(size, "B") for size in sizes)
    print(f"Time      about {tqdm.format_interval(seconds)}, by estimate, compiling included")
    print(f"Memory    about {device} per device and {results} for the results, beside JAX's own")
