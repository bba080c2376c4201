"""The figures that suit a sweep, few enough to draw in seconds whatever its size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from mmw_jax.plots import figure, names, style
from mmw_jax.plots import rows as table
from mmw_jax.results import dataset, tables

MAX_AXES = 3
MAX_PAGES = 2
PAGE_PANELS = 3
MAX_LINES = 12
PANEL_DOTS = 48


def save_figures(results: xr.Dataset, folder: str | Path) -> list[Path]:
    """Writes learning curves, errors along each axis and each metric, as PNG and PDF."""
    rows, keys = tables.rows(results), table.keys(results)
    paths: list[Path] = []
    for stem, part, x, y in _subjects(rows, keys, dataset.metric_columns(results)):
        for drawn in _pages(part, figure.arrange(part, keys, x, y)):
            name, number = stem, 2
            while any(path.stem.casefold() == name.casefold() for path in paths):
                name, number = f"{stem}_{number}", number + 1
            paths += style.save(drawn, Path(folder).expanduser() / name)
    return paths


def _subjects(
    rows: pd.DataFrame, keys: list[str], metrics: list[str]
) -> Iterator[tuple[str, pd.DataFrame, str, str]]:
    """Each figure's file name, rows, x and y."""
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


def _pages(rows: pd.DataFrame, layout: figure.Layout) -> Iterator[Figure]:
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
        yield figure.draw(shown, layout, remark if len(rows) < total else "")


def _thinned(rows: pd.DataFrame, by: list[str], limit: int) -> pd.DataFrame:
    """The rows of at most `limit` groups, at even steps from the first to the last."""
    if not by:
        return rows
    group = rows.groupby(by, sort=False, dropna=False).ngroup()
    return rows[group.isin(np.linspace(0, group.max(), limit).round())]
