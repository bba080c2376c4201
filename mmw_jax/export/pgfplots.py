"""Results as one table per line of a figure, with a TeX document that holds the figures."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax.export import tables, tikz
from mmw_jax.export.tables import file_names, tex
from mmw_jax.plots import automatic, figure
from mmw_jax.plots import rows as table
from mmw_jax.plots.chart import Chart, Trace
from mmw_jax.results import tables as result_tables

_DOCUMENT = r"""% Written by mmw-jax export. Copy the pictures that you want.
\documentclass{article}
\usepackage{pgfplots}
\pgfplotsset{compat=1.16}
\begin{document}

PLOTS

\end{document}
"""


class _Line(NamedTuple):
    name: str
    """What the file's name is made from."""
    data: pd.DataFrame
    x: str
    rows: tuple[int, ...]


def contents(results: xr.Dataset, choices: dict[str, Any]) -> dict[str, str]:
    """plots.tex, summary.dat, and a table per learning curve and per line of a sweep."""
    charts = _charts(results, choices)
    rows, keys = result_tables.rows(results), table.keys(results)
    summary = tables.summary(results)
    named = [*keys[1:], "estimator", *result_tables.summary_columns(results)]
    columns = dict(zip(named, summary.columns, strict=True))
    lines = list(_lines(rows, summary, keys, columns))
    files = [f"{name}.dat" for name in file_names([line.name for line in lines])]
    by_rows: dict[tuple[int, ...], list[tuple[_Line, str]]] = {}
    for line, file in zip(lines, files, strict=True):
        by_rows.setdefault(line.rows, []).append((line, file))

    def source(trace: Trace) -> str | None:
        y = columns.get(trace.column)
        for line, file in by_rows.get(trace.rows, ()):
            if y in line.data and _is_same(line.data[[line.x, y]], trace):
                return f"table[x={line.x}, y={y}] {{{file}}}"
        return None

    pictures = (picture for chart in charts for picture in tikz.pictures(chart, source))
    return {
        "plots.tex": _DOCUMENT.replace("PLOTS", "\n\n".join(pictures)),
        "summary.dat": _table(summary),
    } | {file: _table(line.data) for line, file in zip(lines, files, strict=True)}


def _charts(results: xr.Dataset, choices: dict[str, Any]) -> list[Chart]:
    """The figure that is described, or else all that suit the sweep, with every line."""
    if automatic.is_one_figure(choices):
        return [figure.chart(results, **choices)]
    options = figure.checked(results, choices)
    return [figure.compose(rows, one, options) for _, rows, one in automatic.subjects(results)]


def _is_same(data: pd.DataFrame, trace: Trace) -> bool:
    """pgfplots leaves a gap at an infinite value, as it does at NaN."""
    stored = data.to_numpy(float).T
    drawn = np.array([trace.x, trace.y])
    return np.array_equal(np.where(np.isinf(stored), np.nan, stored), drawn, equal_nan=True)


def _lines(
    rows: pd.DataFrame, summary: pd.DataFrame, keys: list[str], columns: dict[str, str]
) -> Iterator[_Line]:
    swept = [key for key in keys[1:] if table.is_numeric(rows, key) and rows[key].nunique() > 1]
    for x in ("iteration", *swept):
        others = sorted((key for key in keys if key != x), key=lambda key: not table.is_own(key))
        drawn = rows[rows.has_curve if x == "iteration" else rows[x].notna()]
        for values, part in table.groups(drawn, others):
            if x == "iteration":
                kind, data = "curve", tables.curve(part.iloc[0])
            else:
                kind, part = f"vs {x.removeprefix('estimators.')}", part.sort_values(x)
                data = summary.loc[part.index].select_dtypes("number")
            name = " ".join([kind, *map(_word, values.items())])
            yield _Line(name, data, columns.get(x, x), tuple(part.index))


def _word(setting: tuple[str, Any]) -> str:
    key, value = setting
    if pd.isna(value) or value == "":
        return ""
    shown = value if isinstance(value, str) else f"{value:.12g}"
    return shown if key == "estimator" else f"{key.rpartition('.')[2]} {shown}"


def _table(data: pd.DataFrame) -> str:
    """Columns between spaces, with text in braces and `nan` where a cell does not apply."""

    def cell(value: Any) -> str:
        return f"{{{tex(value)}}}" if isinstance(value, str) else f"{value:.10g}"

    body = (" ".join(map(cell, row)) for row in data.itertuples(index=False))
    return "\n".join([" ".join(data.columns), *body, ""])
