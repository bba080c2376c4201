"""Results as one table per line of a figure, with a TeX document that plots them all."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax.export import tables
from mmw_jax.export.tables import file_names, tex
from mmw_jax.plots import names
from mmw_jax.plots import rows as table
from mmw_jax.results.tables import rows as result_rows

_DOCUMENT = r"""% Written by mmw-jax export, which overwrites it. Copy the plots that you want.
\documentclass{article}
\usepackage{pgfplots}
\pgfplotsset{compat=1.16, width=3.5in, unbounded coords=jump, legend pos=outer north east}
\begin{document}

PLOTS

\end{document}
"""


class _Line(NamedTuple):
    name: str
    """What the file's name is made from."""
    data: pd.DataFrame
    x: str
    column: str
    title: str
    legend: str


def write(results: xr.Dataset, folder: Path) -> list[Path]:
    """Writes plots.tex, summary.dat, and a table per learning curve and per line of a sweep."""
    rows, keys = result_rows(results), table.keys(results)
    summary = tables.summary(results)
    lines = list(_lines(rows, summary, keys))
    files = [f"{name}.dat" for name in file_names([line.name for line in lines])]
    plots = itertools.groupby(zip(lines, files, strict=True), lambda p: (p[0].x, p[0].title))
    document = "\n\n".join(_plot(x, title, list(pairs)) for (x, title), pairs in plots)
    contents = {
        "plots.tex": _DOCUMENT.replace("PLOTS", document or "There is no curve or sweep to plot."),
        "summary.dat": _table(summary),
    } | {file: _table(line.data) for line, file in zip(lines, files, strict=True)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in contents.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in contents]


def _lines(rows: pd.DataFrame, summary: pd.DataFrame, keys: list[str]) -> Iterator[_Line]:
    columns = dict(zip(keys[1:], summary.columns, strict=False))
    swept = [key for key in keys[1:] if table.is_numeric(rows, key) and rows[key].nunique() > 1]
    for x in ("iteration", *swept):
        others = [key for key in keys if key != x]
        drawn = rows[rows.has_curve if x == "iteration" else rows[x].notna()]
        for point, panel in table.groups(drawn, [key for key in others if not table.is_own(key)]):
            for own, part in table.groups(panel, [key for key in others if table.is_own(key)]):
                if x == "iteration":
                    kind, data = "curve", tables.curve(part.iloc[0])
                else:
                    kind = f"vs {x.removeprefix('estimators.')}"
                    data = summary.loc[part.sort_values(x).index].select_dtypes("number")
                name = " ".join([kind, *map(_word, (own | point).items())])
                legend = table.label((own, part))
                yield _Line(name, data, x, columns.get(x, x), names.describe(point), legend)


def _word(setting: tuple[str, Any]) -> str:
    key, value = setting
    if pd.isna(value) or value == "":
        return ""
    shown = value if isinstance(value, str) else f"{value:.12g}"
    return shown if key == "estimator" else f"{key.rpartition('.')[2]} {shown}"


def _plot(x: str, title: str, lines: list[tuple[_Line, str]]) -> str:
    options = f"title={{{tex(title)}}}, xlabel={{{tex(names.title(x))}}}, ylabel={{MSE (dB)}}"
    text = [
        r"\begin{tikzpicture}",
        rf"\begin{{axis}}[{options}{', no markers' * (x == 'iteration')}]",
    ]
    for line, file in lines:
        if not np.isfinite(line.data.mse_db).any():
            # pgfplots would drop the line, and give its legend entry to the next.
            text.append(f"  % {file} has no finite point.")
            continue
        text.append(rf"  \addplot table[x={line.column}, y=mse_db] {{{file}}};")
        text.append(rf"  \addlegendentry{{{tex(line.legend)}}}")
    return "\n".join([*text, r"\end{axis}", r"\end{tikzpicture}"])


def _table(data: pd.DataFrame) -> str:
    """Columns between spaces, with text in braces and `nan` where a cell does not apply."""

    def cell(value: Any) -> str:
        return f"{{{tex(value)}}}" if isinstance(value, str) else f"{value:.10g}"

    body = (" ".join(map(cell, row)) for row in data.itertuples(index=False))
    return "\n".join([" ".join(data.columns), *body, ""])
