"""The commands that run a config."""

import atexit
import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm.auto import tqdm

from mmw_jax.cli.publishing import Force
from mmw_jax.engine.cache import programs_kept


def _claimed(backend: str | None) -> str | None:
    """Keeps a process that is to use the CPU alone off the accelerators, which may be busy.

    JAX starts every back end that it finds, unless it is told otherwise before its import.
    """
    if (backend or "").strip().lower() == "cpu" and "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"
    return backend


Config = Annotated[
    str, typer.Option("--config", metavar="FILE", help="A YAML file, or a bundled config's name.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Overrides a dotted key. May be repeated."),
]
Backend = Annotated[
    str | None,
    typer.Option(metavar="cpu|gpu|tpu", help="Default: the best present.", callback=_claimed),
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse no stored trial.")]

_HOSTS = "Several hosts"


@programs_kept()
def sweep(
    config: Config,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: results/<config name>.")
    ] = None,
    overrides: Overrides = None,
    backend: Backend = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Print the resolved config, time and memory, and stop."),
    ] = False,
    fresh: Fresh = False,
    tuned_keys: Annotated[
        list[str] | None,
        typer.Option(
            "--tune", metavar="KEY", help="First tune this setting at each point. May be repeated."
        ),
    ] = None,
    tune_trials: Annotated[int, typer.Option(help="Trials for each value that --tune tries.")] = 16,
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
    from mmw_jax import config as configs
    from mmw_jax.cli.tables import print_summary, print_tuned
    from mmw_jax.driver import Interrupted, Run, preview
    from mmw_jax.engine import devices

    if distributed or (coordinator, hosts, host) != (None, None, None):
        devices.join(coordinator, hosts, host)
    on, study = devices.select(backend), configs.load(config, overrides)
    run = Run(study, on, out or Path("results") / study.name, fresh)
    tuning = None
    if tuned_keys:
        from mmw_jax.tune import TunedSweep, Tuner

        tuning = TunedSweep(Tuner(study, tuned_keys, tune_trials, backend), run)
    if dry_run:
        print(
            study.resolved, preview.header(run.plan), f"Output    {run.out}", sep="\n", flush=True
        )
        seconds, size = preview.forecast(run.plan)
        sizes = size, 3 * 8 * preview.result_values(study, run.devices)
        device, held = (tqdm.format_sizeof(size, "B") for size in sizes)
        print(f"Time      about {tqdm.format_interval(seconds)}, by estimate, compiling included")
        print(f"Memory    about {device} per device and {held} for the results, beside JAX's own")
        if tuning:
            print(f"Tuning    {len(tuning.tuner.rows)} rows come first, and are not in that time")
        return
    if tuning:
        if run.devices.leader:
            print(_tuning_header(tuning.tuner), flush=True)
        run, tuned = tuning.tune()
        if run.devices.leader:
            print_tuned(tuned)
    try:
        results, code = run.execute(), 0
    except Interrupted as stop:
        results, code = stop.results, 130
    except OSError as error:
        safe = f"The trials stored in {run.out} are safe: run again to continue."
        raise OSError(f"{error}. {safe}") from error
    if run.devices.leader:
        print_summary(results)
        if results.attrs["partial"]:
            print(f"Interrupted. Partial results are in {run.out}; run again to continue.")
            if run.devices.hosts == 1:  # JAX would wait at exit for the call that it is in.
                sys.stdout.flush()
                atexit.register(os._exit, code)
        else:
            print(f"Results are in {run.out} ({results.attrs['compute_seconds']:.0f} s).")
    raise typer.Exit(code)


def reproduce(
    figure: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="1 to 13. May be repeated. Default: all."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("results/paper"),
    overrides: Overrides = None,
    backend: Backend = None,
    fresh: Fresh = False,
    force: Force = False,
) -> None:
    """Redraw the paper's figures from simulation, and report which of its claims hold."""
    from mmw_jax.driver import Interrupted
    from mmw_jax.reproduce import FIGURES, publish, report, report_name, simulate

    out, overrides = out.expanduser(), overrides or []
    try:
        results = simulate(figure or FIGURES, out, overrides, backend, fresh, force)
    except Interrupted:
        print(f"Interrupted. The finished trials are in {out}; run again to continue.")
        raise typer.Exit(130) from None
    rows = publish(results, out, overrides, force)
    for title, claims in report.SECTIONS.items():
        if found := list(report.findings(rows, claims)):
            print(f"\n{title}", *(f"  {f.verdict:<14} {c.text}" for c, _, f in found), sep="\n")
    print(f"\nThe figures and {report_name(results)} are in {out}.")


@programs_kept()
def tune(
    config: Config,
    keys: Annotated[
        list[str],
        typer.Option(
            "--key",
            metavar="KEY",
            help="The setting, as estimators.mcc.kernel_gamma. Repeat it to tune several jointly.",
        ),
    ],
    overrides: Overrides = None,
    backend: Backend = None,
    trials: Annotated[int, typer.Option(help="Trials for each value tried.")] = 16,
) -> None:
    """Find the values of estimators' settings with the least steady-state error at each point."""
    from mmw_jax import config as configs
    from mmw_jax.cli.tables import print_tuned
    from mmw_jax.tune import Tuner, config_lines

    tuner, results = Tuner(configs.load(config, overrides), keys, trials, backend), []
    print(_tuning_header(tuner))
    try:
        for row in tqdm(tuner.rows, unit="point", disable=None, leave=False):
            results.append(tuner.tune(row))
    finally:  # The finished points outlive an interrupt.
        print_tuned(results)
    print(config_lines(tuner, results), end="")


def _tuning_header(tuner: Any) -> str:
    keys, on = ", ".join(tuner.names), tuner.sampler.devices
    return f"Tuning {keys} on {on}, with {tuner.trials} trials that no run reports."


def benchmark(
    config: Config,
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="cpu,gpu",
            help="Back ends, with commas. Default: the best present.",
            callback=_claimed,
        ),
    ] = None,
    overrides: Overrides = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Also write the table here.")
    ] = None,
    force: Force = False,
) -> None:
    """Time an experiment on each back end at equal work, and check that they agree."""
    from mmw_jax.benchmark import AGREEMENT_DB
    from mmw_jax.benchmark import benchmark as measure
    from mmw_jax.driver.running import versions
    from mmw_jax.overwriting import check_replaceable, writing

    files = [json_file.expanduser()] if json_file else []
    check_replaceable("benchmark", files, force)
    table = measure(config, backend, overrides)
    several = "," in (backend or "")
    shown = table if several else table.drop(columns="difference_db")
    print(shown.to_string(index=False, float_format="{:.4g}".format))
    for file in files:
        record = {"config": config, "set": overrides, "versions": versions()}
        with writing("benchmark", [file], force):
            file.write_text(json.dumps(record | {"rows": shown.to_dict("records")}, indent=1))
    if several:
        agree = (table.difference_db <= AGREEMENT_DB).all()
        print(f"The back ends {'agree' if agree else 'DO NOT agree'} within {AGREEMENT_DB} dB.")
        raise typer.Exit(0 if agree else 1)
