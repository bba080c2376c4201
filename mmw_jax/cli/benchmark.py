"""`mmw-jax benchmark`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mmw_jax.benchmark import AGREEMENT_DB, benchmark
from mmw_jax.cli import options
from mmw_jax.engine.execute import versions


def command(
    config: options.Config,
    backend: Annotated[
        str | None,
        typer.Option(metavar="cpu,gpu", help="Back ends, with commas. Default: the best present."),
    ] = None,
    overrides: options.Overrides = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Also write the table here.")
    ] = None,
) -> None:
    """Time an experiment on each back end at equal work, and check that they agree."""
    table = benchmark(config, backend, overrides)
    several = "," in (backend or "")
    shown = table if several else table.drop(columns="difference_db")
    print(shown.to_string(index=False, float_format="{:.4g}".format))
    if json_file:
        record = {"config": config, "set": overrides, "versions": versions()}
        json_file.write_text(json.dumps(record | {"rows": shown.to_dict("records")}, indent=1))
    if several:
        agree = (table.difference_db <= AGREEMENT_DB).all()
        print(f"The back ends {'agree' if agree else 'DO NOT agree'} within {AGREEMENT_DB} dB.")
        raise typer.Exit(0 if agree else 1)
