"""`mmw-jax reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from mmw_jax import reproduce
from mmw_jax.cli import options
from mmw_jax.driver import Interrupted
from mmw_jax.reproduce import report
from mmw_jax.reproduce.running import report_name


def command(
    figure: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="1 to 13. May be repeated. Default: all."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("results/paper"),
    overrides: options.Overrides = None,
    backend: options.Backend = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no stored trial.")] = False,
) -> None:
    """Redraw the paper's figures from simulation, and report which of its claims hold."""
    out, overrides = out.expanduser(), overrides or []
    try:
        results = reproduce.simulate(figure or reproduce.FIGURES, out, overrides, backend, fresh)
    except Interrupted:
        print(f"Interrupted. The finished trials are in {out}; run again to continue.")
        raise typer.Exit(130) from None
    rows = reproduce.publish(results, out, overrides)
    for title, claims in report.SECTIONS.items():
        if found := list(report.findings(rows, claims)):
            print(f"\n{title}", *(f"  {f.verdict:<14} {c.text}" for c, _, f in found), sep="\n")
    print(f"\nThe figures and {report_name(results)} are in {out}.")
