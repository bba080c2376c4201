"""The figures that suit a sweep, few enough to draw in seconds whatever its size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax.plots import figure, names, style
from mmw_jax.plots import rows as table
from mmw_jax.plots.chart import Chart, draw
from mmw_jax.plots.options import Options
from mmw_jax.results import dataset, tables

MAX_AXES = 3
MAX_PAGES = 2
PAGE_PANELS = 3
MAX_LINES = 12
PANEL_DOTS = 48


def save_figures(results: xr.Dataset, folder: str | Path) -> list[Path]:
    """Writes learning curves, errors along each axis and each metric, as PNG and PDF."""
    home = Path(folder).expanduser()
    return [path for stem, one in pages(results) for path in style.save(draw(one), home / stem)]


def is_one_figure(choices: Iterable[str]) -> bool:
    """Whether these keywords of `plot` describe one figure. The others can apply to all."""
    return not set(choices) <= {"show", "hide", "labels", "title", "width"}


def pages(results: xr.Dataset, **options: Any) -> Iterator[tuple[str, Chart]]:
    """The figures that suit the sweep, each with a file name of its own."""
    chosen, taken = figure.checked(results, options), set()
    for stem, rows, layout in subjects(results):
        for page in _pages(rows, layout, chosen):
            name, number = stem, 2
            while name.casefold() in taken:
                name, number = f"{stem}_{number}", number + 1
            taken.add(name.casefold())
            yield name, page


def subjects(results: xr.Dataset) -> Iterator[tuple[str, pd.DataFrame, figure.Layout]]:
    """Each figure's file name, rows and layout, before any thinning."""
    rows, keys = tables.rows(results), table.keys(results)
    for stem, part, x, y in _subjects(rows, keys, dataset.metric_columns(results)):
        layout = figure.arrange(part, keys, x, y)
        yield stem, part, replace(layout, is_rate=y in dataset.error_rates(results))


def _subjects(
    rows: pd.DataFrame, keys: list[str], metrics: list[str]
) -> Iterator[tuple[str, pd.DataFrame, str, str]]:
    if rows.has_curve.any():
        curved = rows[rows.has_curve]
        if "iterations" in keys:  # A shorter run is the start of the longest.
            curved = curved[curved.iterations == curved.iterations.max()]
        yield "learning_curves", curved, "iteration", "mse_db"
    swept = [key for key in keys[1:] if rows[key].nunique() > 1]
    numeric = [key for key in swept if table.is_numeric(rows, key)]
    numeric = sorted(numeric, key=lambda key: -rows[key].nunique())[:MAX_AXES]
    cases = [key for key in swept if not table.is_numeric(rows, key) and not table.is_own(key)]
    cases = [key for key in cases if not key.endswith("array")] or ([] if numeric else cases)
    across = [*numeric, *cases[:1]] or ["estimator"]
    for x in across:
        yield f"mse_vs_{names.file_name(x)}", _beside(rows, keys, x), x, "mse_db"
    for y in metrics:
        if not y.startswith("perfect_") and rows[y].notna().any():
            yield names.file_name(y), _beside(rows, keys, across[0]), across[0], y


def _beside(rows: pd.DataFrame, keys: list[str], x: str) -> pd.DataFrame:
    """Along one estimator's own axis, leaves out the estimators that run along another."""
    if not x.startswith("estimators."):
        return rows
    others = rows[[key for key in keys[1:] if table.is_own(key) and key != x]]
    return rows[rows[x].notna() | (others.isna() | (others == "")).all(axis=1)]


def _pages(rows: pd.DataFrame, layout: figure.Layout, options: Options) -> Iterator[Chart]:
    total, dotted = len(rows), figure.is_dotted(rows, layout)
    rows = _thinned(rows, layout.lines, MAX_LINES)
    if dotted:
        rows = _thinned(rows, layout.x, PANEL_DOTS // len(table.groups(rows, layout.lines)))
    count = len(table.groups(rows, layout.panels))
    each = int(np.clip(PANEL_DOTS * count // len(rows), 1, PAGE_PANELS)) if dotted else PAGE_PANELS
    rows = _thinned(rows, layout.panels, MAX_PAGES * each)
    remark = f"Drawn: {len(rows):,} of {total:,} rows; mmw-jax plot draws any other."
    panels = [part for _, part in table.groups(rows, layout.panels)]
    for page in np.array_split(range(len(panels)), -(-len(panels) // each)):
        shown = pd.concat([panels[index] for index in page])
        yield figure.compose(shown, layout, options, remark if len(rows) < total else "")


def _thinned(rows: pd.DataFrame, by: list[str], limit: int) -> pd.DataFrame:
    """The rows of at most `limit` groups, at even steps from the first to the last."""
    if not by:
        return rows
    group = rows.groupby(by, sort=False, dropna=False).ngroup()
    return rows[group.isin(np.linspace(0, group.max(), limit).round())]
