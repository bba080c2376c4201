"""A panel with a point per row: lines along a numeric axis, or dots beside named cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from mmw_jax.plots import rows as table
from mmw_jax.plots import scales, style
from mmw_jax.plots.key import Key

INTERVALS = {
    "mse_db": ("mse_low_db", "mse_high_db"),
    "difference_db": ("difference_low_db", "difference_high_db"),
}
CRB_REACH_DB = 10
_DOTS = {
    "theory": "+",
    "Eq. 30 as printed": "3",
    "Cramér–Rao bound": "|",
    "perfect knowledge": "|",
    "median (heavy tail)": ".",
}


def _guides(rows: pd.DataFrame, y: str) -> dict[str, pd.Series]:
    """The values to draw beside `y`.

    A filter with a constant step stays tens of dB above the Cramér–Rao bound, which would then
    only squeeze the data. So the bound needs a batch estimator, or a filter that comes near it.
    """
    if y == "spectral_efficiency":
        return {"perfect knowledge": rows.perfect_spectral_efficiency}
    if y != "mse_db":
        return {}
    informative = (~rows.has_curve | (rows.mse_db - rows.crb_db < CRB_REACH_DB)).any()
    return {
        "theory": rows.theory_db,
        "Eq. 30 as printed": rows.paper_eq30_db,
        "Cramér–Rao bound": rows.crb_db * (1 if informative else np.nan),
        "median (heavy tail)": rows.median_db.where(_heavy(rows) & ~(rows.diverged > 0)),
    }


def _heavy(rows: pd.DataFrame) -> pd.Series:
    return rows.heavy_tailed == 1


def _values(rows: pd.DataFrame, y: str) -> tuple[pd.Series, tuple[float, float]]:
    """The values to draw, and limits that diverged rows do not stretch: those sit on the edge."""
    off_scale = (rows.diverged > 0) & y.endswith("_db")
    limits = scales.span(np.concatenate([rows[y][~off_scale], *_guides(rows, y).values()]))
    return rows[y].mask(off_scale, limits[1]).clip(*limits), limits


def _interval(rows: pd.DataFrame, y: str) -> tuple[pd.Series, pd.Series]:
    """The 95% interval, where `y` has one and it can be trusted."""
    trusted = ~_heavy(rows) & ~(rows.diverged > 0) & (y in INTERVALS)
    low, high = INTERVALS.get(y, (y, y))
    return rows[low].where(trusted), rows[high].where(trusted)


def draw_lines(panel: Axes, rows: pd.DataFrame, x: str, y: str, key: Key) -> None:
    """`y` against `x`. An estimator that lacks the setting `x` is a level line."""
    values, limits = _values(rows, y)
    guides = _guides(rows, y)
    for _, line in table.groups(rows, key.lines):
        look = key.look(line.index[0])
        if line[x].isna().all() and table.is_own(x):
            line = line.iloc[[0, 0]].assign(**{x: [rows[x].min(), rows[x].max()]})
        line = line.sort_values(x)
        at, height = line[x].to_numpy(), values[line.index].to_numpy()
        joined = np.where((line.diverged > 0) & y.endswith("_db"), np.nan, height)
        panel.plot(at, joined, markevery=max(1, len(at) // 16), **look)
        panel.vlines(at, *_interval(line, y), color=look["color"], linewidth=0.7)
        for name, column in guides.items():
            lone = name.startswith("median") or column[line.index].count() == 1
            key.guide(panel, name, at, column[line.index], **_guide_look(name, lone, look, key))
        marked = np.where(np.isnan(height), _missing(line, limits), height)
        key.mark(panel, line, at, marked, color=look["color"])
    panel.set_ylim(limits)
    if scales.is_logarithmic(rows[x]) and not x.endswith("_db"):
        _use_logarithm(panel, rows[x].dropna().unique())
    elif scales.is_short_range(rows[x]):
        panel.set_xticks(rows[x].dropna().unique())


def _guide_look(name: str, lone: bool, look: dict[str, Any], key: Key) -> dict[str, Any]:
    if name.startswith("median"):
        return _dot(name) | {"color": look["color"]}
    if lone:
        return _dot(name)
    tagged = key.crossed and name != "theory"
    return {"marker": look["marker"], "fillstyle": "none", "markevery": [0]} if tagged else {}


def _dot(name: str) -> dict[str, Any]:
    size = 3.5 if _DOTS[name] == "." else 6
    return {"linestyle": "none", "marker": _DOTS[name], "markersize": size, "fillstyle": "full"}


def _missing(rows: pd.DataFrame, limits: tuple[float, float]) -> np.ndarray:
    """Where a row with no value is marked: on the edge, so that it is seen to be absent."""
    return np.where(rows.has_curve | (rows.partial == 1) | (rows.diverged > 0), limits[1], np.nan)


def _use_logarithm(panel: Axes, values: np.ndarray) -> None:
    panel.set_xscale("log")
    panel.xaxis.set_minor_formatter(ticker.NullFormatter())
    if values.max() < 300 * values.min():
        few = ticker.FixedLocator(list(values))
        panel.xaxis.set_major_locator(
            few if len(values) <= 6 else ticker.LogLocator(subs=(1, 2, 5))
        )
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_locator(ticker.NullLocator())


def draw_dots(panel: Axes, rows: pd.DataFrame, cases: Sequence[str], y: str, key: Key) -> None:
    """A band for each case, in which each line has a dot at its value of `y`."""
    values, limits = _values(rows, y)
    bands, lines = table.groups(rows, cases), table.groups(rows, key.lines)
    place = pd.Series(0.0, rows.index)
    for position, (_, band) in enumerate(bands):
        place[band.index] += position
    for position, (_, line) in enumerate(lines):
        place[line.index] += 0.8 * ((position + 0.5) / len(lines) - 0.5)
        look: dict[str, Any] = key.look(line.index[0]) | {"linestyle": "none"}
        panel.plot(values[line.index].where(~(line.diverged > 0)), place[line.index], **look)
        panel.hlines(place[line.index], *_interval(line, y), color=look["color"], linewidth=0.7)
    for name, column in _guides(rows, y).items():
        key.guide(panel, name, column, place, **_dot(name))
    key.mark(panel, rows, values.where(values.notna(), _missing(rows, limits)), place)
    panel.set_yticks(range(len(bands)), [style.literal(table.label(band), 22) for band in bands])
    panel.set_yticks(np.arange(len(bands) - 1) + 0.5, minor=True)
    panel.tick_params(axis="y", which="both", length=0)
    panel.grid(False, axis="y")
    panel.grid(True, axis="y", which="minor", color="0.8")
    panel.set(xlim=limits, ylim=(len(bands) - 0.5, -0.5))
