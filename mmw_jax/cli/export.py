"""`mmw-jax export`."""

from pathlib import Path
from typing import Annotated

import typer

from mmw_jax.export import export


def command(
    results: Annotated[Path, typer.Argument(help="A results.nc, or the folder that holds one.")],
    format: Annotated[str, typer.Option(metavar="mat|pgfplots", help="What to write.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder, or a .mat file. Default: RESULTS/export."),
    ] = None,
) -> None:
    """Write stored results as a MATLAB file, or as tables that pgfplots reads."""
    first, *tables = export(results, format, out)
    print(f"Wrote {first}" + (f", and {len(tables)} tables beside it." if tables else "."))
