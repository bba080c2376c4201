"""`mmw-jax plot`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
import xarray as xr

from mmw_jax import plots
from mmw_jax.plots import names
from mmw_jax.plots.figure import known
from mmw_jax.results import axes, load
from mmw_jax.settings import InputError

_SUFFIXES = (".png", ".pdf", ".svg")
_OTHER_IMAGES = (".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".ps", ".pgf", ".gif", ".webp")
_KINDS = ".png, .pdf or .svg"


def command(
    results: Annotated[Path, typer.Argument(help="A results.nc, or the folder that holds one.")],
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
    data, results = _select(load(results), where or []), results.expanduser()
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
        stem = "_vs_".join(names.file_name(name) for name in (y or "mse_db", x) if name)
        paths = [out] if single else plots.save(figure, out / stem)
    print(*paths, sep="\n")


def _split(given: list[str] | None) -> list[str] | None:
    return [key.strip() for item in given for key in item.split(",")] if given else None


def _select(results: xr.Dataset, conditions: list[str]) -> xr.Dataset:
    """The rows that have, for each key that is named, one of its values."""
    keys = ["estimator", *axes(results)]
    kept: dict[str, np.ndarray] = {}
    for condition in conditions:
        key, equals, text = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where takes KEY=VALUE, with one of the keys {', '.join(keys)}.")
        key = known(key, keys, "The key of --where")
        coordinate = results["label" if key == "estimator" else key]
        values = coordinate.values
        if values.dtype.kind in "if":
            match = np.isclose(values, pd.to_numeric(text, errors="coerce"), rtol=1e-9, atol=0)
        else:
            match = np.array([value.replace(" ", "") == text.replace(" ", "") for value in values])
        if not match.any():
            distinct = pd.Series(values).dropna().unique()
            present = "; ".join(v if isinstance(v, str) else f"{v:.10g}" for v in distinct)
            raise InputError(f"No row has {key} = {text}. There are: {present}.")
        # An estimator that lacks the setting is not what the condition is about.
        match |= pd.isna(values) | (values.astype(str) == "")
        kept[key] = match | kept.get(key, False)
    masks: dict[str, np.ndarray] = {}
    for key, match in kept.items():
        dimension = str(results[key].dims[0])
        masks[dimension] = match & masks.get(dimension, True)
    return results.isel(masks)
