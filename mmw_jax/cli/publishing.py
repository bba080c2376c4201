"""The commands that read stored results."""

from pathlib import Path
from typing import Annotated

import typer

from mmw_jax.settings import InputError

Results = Annotated[Path, typer.Argument(help="A results.nc, or the folder that holds one.")]

_SUFFIXES = (".png", ".pdf", ".svg")
_OTHER_IMAGES = (".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".ps", ".pgf", ".gif", ".webp")
_KINDS = ".png, .pdf or .svg"


def plot(
    results: Results,
    x: Annotated[
        str | None, typer.Option("--x", metavar="KEY", help="iteration, estimator or a swept key.")
    ] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="RESULT", help="Default: mse_db.")] = None,
    lines: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A line per value. May be repeated.")
    ] = None,
    panels: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A panel per value. May be repeated.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Keep only these rows. May be repeated."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help=f"A folder, or a {_KINDS} file. Default: RESULTS/plots."),
    ] = None,
) -> None:
    """Draw stored results: the figure that you describe, or else all those that suit the sweep."""
    from mmw_jax import plots
    from mmw_jax.results import load

    data, results = plots.select(load(results), where or []), results.expanduser()
    out = (out or (results if results.is_dir() else results.parent) / "plots").expanduser()
    if out.suffix.lower() in _OTHER_IMAGES and not out.is_dir():
        raise InputError(f"--out takes a folder, or a {_KINDS} file.")
    single = out.suffix.lower() in _SUFFIXES
    if not (x or y or lines or panels or single):
        paths = plots.save_figures(data, out)
    else:
        figure = plots.plot(data, x, y or "mse_db", _split(lines), _split(panels))
        if single:
            out.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(out)
        stem = "_vs_".join(plots.file_name(name) for name in (y or "mse_db", x) if name)
        paths = [out] if single else plots.save(figure, out / stem)
    print(*paths, sep="\n")


def _split(given: list[str] | None) -> list[str] | None:
    return [key.strip() for item in given for key in item.split(",")] if given else None


def export(
    results: Results,
    format: Annotated[str, typer.Option(metavar="mat|pgfplots", help="What to write.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder, or a .mat file. Default: RESULTS/export."),
    ] = None,
) -> None:
    """Write stored results as a MATLAB file, or as tables that pgfplots reads."""
    from mmw_jax.export import export as write

    first, *tables = write(results, format, out)
    print(f"Wrote {first}" + (f", and {len(tables)} tables beside it." if tables else "."))
