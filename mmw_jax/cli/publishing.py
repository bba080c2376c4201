"""The commands that read stored results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mmw_jax.overwriting import writing
from mmw_jax.settings import InputError

if TYPE_CHECKING:
    import xarray as xr

_SUFFIXES = (".png", ".pdf", ".svg")
_OTHER_IMAGES = (".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".ps", ".pgf", ".gif", ".webp")
_KINDS = ".png, .pdf or .svg"


def _figure(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="The figure")


Results = Annotated[Path, typer.Argument(help="A results.nc, or the folder that holds one.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Keep only these rows. May be repeated."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files that this command did not write.")
]
X = Annotated[str | None, _figure("KEY", "iteration, estimator or a swept key.", "--x")]
Y = Annotated[str | None, _figure("RESULT", "Default: mse_db.", "--y")]
Lines = Annotated[list[str] | None, _figure("KEY", "A line per value. May be repeated.")]
Panels = Annotated[list[str] | None, _figure("KEY", "A panel per value. May be repeated.")]
Show = Annotated[
    list[str] | None, _figure("NAMES", "Add theory, bound, interval, median, floor, eq30 or note.")
]
Hide = Annotated[list[str] | None, _figure("NAMES", "Leave out theory, bound, marks or legend.")]
Label = Annotated[
    list[str] | None,
    _figure("NAME=TEXT", "Rename an estimator, case, key or overlay. May be repeated."),
]
Title = Annotated[str | None, _figure("TEXT", "Above the figure.")]
AxisLabel = Annotated[str | None, _figure("TEXT", "The label of this axis.")]
Limits = Annotated[tuple[float, float] | None, _figure("LOW HIGH", "The ends of this axis.")]
Scale = Annotated[str | None, _figure("linear|log", "Default: the one that spreads the points.")]
Width = Annotated[float | None, _figure("INCHES", "Default: 3.5, one IEEE column.")]


def plot(
    results: Results,
    x: X = None,
    y: Y = None,
    lines: Lines = None,
    panels: Panels = None,
    show: Show = None,
    hide: Hide = None,
    label: Label = None,
    title: Title = None,
    xlabel: AxisLabel = None,
    ylabel: AxisLabel = None,
    xlim: Limits = None,
    ylim: Limits = None,
    xscale: Scale = None,
    width: Width = None,
    where: Where = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help=f"A folder, or a {_KINDS} file. Default: RESULTS/plots."),
    ] = None,
    force: Force = False,
) -> None:
    """Draw stored results: the figure that you describe, or else all those that suit the sweep."""
    data, choices = _read(**locals())
    from mmw_jax import plots
    from mmw_jax.plots import automatic, chart, style

    out = (out or _home(results) / "plots").expanduser()
    if out.suffix.lower() in _OTHER_IMAGES and not out.is_dir():
        raise InputError(f"--out takes a folder, or a {_KINDS} file.")
    if out.suffix.lower() in _SUFFIXES:
        figures = {out: plots.plot(data, **choices)}
    elif automatic.is_one_figure(choices):
        stem = "_vs_".join(plots.file_name(name) for name in (y or "mse_db", x) if name)
        figures = dict.fromkeys(style.files(out / stem), plots.plot(data, **choices))
    else:
        figures = {}
        for stem, page in automatic.pages(data, **choices):
            figures |= dict.fromkeys(style.files(out / stem), chart.draw(page))
    with writing("plot", figures, force):
        for path, figure in figures.items():
            figure.savefig(path)
    print(*figures, sep="\n")


def export(
    results: Results,
    format: Annotated[str, typer.Option(metavar="mat|pgfplots", help="What to write.")],
    x: X = None,
    y: Y = None,
    lines: Lines = None,
    panels: Panels = None,
    show: Show = None,
    hide: Hide = None,
    label: Label = None,
    title: Title = None,
    xlabel: AxisLabel = None,
    ylabel: AxisLabel = None,
    xlim: Limits = None,
    ylim: Limits = None,
    xscale: Scale = None,
    width: Width = None,
    where: Where = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder, or a .mat file. Default: RESULTS/export."),
    ] = None,
    force: Force = False,
) -> None:
    """Write stored results as a MATLAB file, or as tables and figures for pgfplots."""
    data, choices = _read(**locals())
    from mmw_jax.export import export as write

    first, *tables = write(data, format, out or _home(results) / "export", force=force, **choices)
    print(f"Wrote {first}" + (f", and {len(tables)} tables beside it." if tables else "."))


def _home(results: Path) -> Path:
    results = results.expanduser()
    return results if results.is_dir() else results.parent


def _read(
    results: Path, where: list[str] | None, label: list[str] | None, **given: Any
) -> tuple["xr.Dataset", dict[str, Any]]:
    """The rows that a command's options select, and the keywords of `plots.plot` among them."""
    from mmw_jax import plots
    from mmw_jax.results import load

    data = plots.select(load(results), where or [])
    choices = {
        name: [word.strip() for word in ",".join(value).split(",")]
        if isinstance(value, list)
        else value
        for name, value in given.items()
        if value not in (None, []) and name not in ("out", "force", "format")
    }
    if label:
        choices["labels"] = dict(_renaming(item, plots.figure.nameable(data)) for item in label)
    return data, choices


def _renaming(item: str, names: list[str]) -> tuple[str, str]:
    """NAME=TEXT, where either side may hold more equals signs."""
    if "=" not in item:
        raise InputError(f"--label takes NAME=TEXT, not '{item}'.")
    named = (name for name in names if item.startswith(f"{name}="))
    name = max(named, key=len, default=item.partition("=")[0])
    return name, item[len(name) + 1 :]
