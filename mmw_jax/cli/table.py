"""The summary as a table in the terminal."""

from typing import Any

import pandas as pd
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mmw_jax.results import axes, summary
from mmw_jax.results.statistics import STALLED_RATIO, decibels

_COLUMNS = {
    "mse_db": "mse dB",
    "interval": "±95%",
    "median_db": "median",
    "theory_db": "theory",
    "paper_eq30_db": "Eq. 30",
    "crb_db": "CRB",
    "settling_iterations": "settles",
    "spectral_efficiency": "bit/s/Hz",
}


def print_summary(results: xr.Dataset) -> None:
    rows = summary(results)
    rows["interval"] = rows.mse_high_db - rows.mse_db
    rows["above_floor"] = rows.median_db > rows.theory_db + decibels(STALLED_RATIO)
    shown = {name: title for name, title in _COLUMNS.items() if rows[name].notna().any()}
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    keys = [*axes(results), "estimator"]
    for name in keys:
        table.add_column(Text(name.removeprefix("estimators.")))
    for title in ("trials", *shown.values()):
        table.add_column(title, justify="right")
    table.add_column("")
    for row in rows.to_dict("records"):
        cells = [_cell(row[key], "g") for key in keys] + [
            _cell(row[n], ".2f") for n in ("trials", *shown)
        ]
        table.add_row(*map(Text, cells), Text(", ".join(_remarks(row)), "yellow"))
    # Wider than any table, since a number that is cut short to fit would mislead.
    Console(width=1000).print(table)
    if rows.heavy_tailed.any():
        print("heavy tail: rare trials rule the mean, whose interval is too narrow; see the median")


def _cell(value: Any, layout: str) -> str:
    if pd.isna(value):
        return ""
    return format(value, layout) if isinstance(value, float) else str(value)


def _remarks(row: dict[Any, Any]) -> list[str]:
    remarks = [f"{row[name]} {name}" for name in ("diverged", "stalled") if row[name]]
    flags = {
        "not settled": row["settled"] is False and not row["diverged"],
        "stalled above its floor": row["settled"] is True and row["above_floor"],
        "heavy tail": row["heavy_tailed"] and not row["diverged"],
        "partial": row["partial"],
        "oracle": row["oracle"],
        "float64": row["precision"] == "float64",
    }
    return remarks + [text for text, raised in flags.items() if raised]
