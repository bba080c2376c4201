"""Results as tables in the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mmw_jax.results import axes, dataset, tables

_COLUMNS = {
    "trials": "trials",
    "mse_db": "mse dB",
    "±95%": "±95%",
    "median_db": "median",
    "theory_db": "theory",
    "paper_eq30_db": "Eq. 30",
    "crb_db": "CRB",
    "settling_iterations": "settles",
}
_UNITS = {"spectral_efficiency": "bit/s/Hz"}
_WHOLE = ("trials", "settling_iterations")


def print_summary(results: xr.Dataset) -> None:
    rows, keys = tables.rows(results), [*axes(results), "estimator"]
    rows["±95%"] = rows.mse_high_db - rows.mse_db
    metrics = [name for name in dataset.metric_columns(results) if not name.startswith("perfect_")]
    titles = _COLUMNS | {name: _UNITS.get(name, name) for name in metrics}
    shown = [name for name in titles if rows[name].notna().any()]
    layouts = [".0f" if n in _WHOLE else ".2f" if n in _COLUMNS | _UNITS else ".4g" for n in shown]
    for name in (rates := set(shown) & set(dataset.error_rates(results))):
        bounds = rows[f"{name}_high"].map("<{:.2g}".format)
        rows[name] = rows[name].astype(object).mask(rows[name] == 0, bounds)
    lines = (
        ([row[key] for key in keys], map(_cell, map(row.get, shown), layouts), _remarks(row))
        for row in rows.to_dict("records")
    )
    _print(keys, [titles[name] for name in shown], lines)
    if any((results[name] == 0).any() for name in rates):
        print("<: no errors were seen; this is the 95% upper bound, which only more trials lower")
    if rows.is_heavy.any():
        print("heavy tail: rare events rule the mean, whose interval is too narrow; see the median")


def _remarks(row: dict[Any, Any]) -> list[str]:
    counts = [f"{row[name]:.0f} {name}" for name in ("diverged", "stalled") if row[name] > 0]
    flags = {
        "not settled": row["is_unsettled"],
        "stalled above its floor": row["is_above_floor"],
        "learned nothing": row["is_frozen"],
        "heavy tail": row["is_heavy"],
        "partial": row["partial"],
        "oracle": row["oracle"],
        "float64": row["precision"] == "float64",
    }
    return counts + [text for text, raised in flags.items() if raised]


def print_tuned(results: Sequence[Any]) -> None:
    for label in dict.fromkeys(r.label for r in results):
        own = [r for r in results if r.label == label]
        lines = []
        for r in own:
            figures = [*map("{:.12g}".format, r.values.values()), f"{r.mse_db:.2f}"]
            lines.append((r.point.values(), [*figures, str(r.evaluations)], r.remarks))
        settings = [f"{label}.{name}" for name in own[0].values]
        _print(own[0].point, [*settings, "mse dB", "values tried"], lines)


def _print(keys: Iterable[str], titles: list[str], lines: Iterable[tuple[Any, Any, Any]]) -> None:
    """Each line has its labels on the axes, its figures and its remarks."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in keys:
        table.add_column(Text(name.removeprefix("estimators.")))
    for title in titles:
        table.add_column(Text(title), justify="right")
    table.add_column("")
    for labels, figures, remarks in lines:
        cells = [*(_cell(label, "g") for label in labels), *figures]
        table.add_row(*map(Text, cells), Text(", ".join(remarks), "yellow"))
    # Wider than any table, since a number that is cut short to fit would mislead.
    Console(width=1000).print(table)


def _cell(value: Any, layout: str) -> str:
    if pd.isna(value):
        return ""
    return format(value, layout) if isinstance(value, float) else str(value)
