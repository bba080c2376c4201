"""One panel: learning curves, lines along a numeric axis, or dots beside named cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mmw_jax.plots import names, style
from mmw_jax.plots import rows as table
from mmw_jax.plots.key import Key

HEADROOM_DB = 40
"""How far above its start a curve is followed."""
MARKERS = 5
"""On a curve that spans the panel."""
CRB_REACH_DB = 10
_DOTS = {
    "theory": "+",
    "Eq. 30 as printed": "3",
    "Cramér–Rao bound": "|",
    "perfect knowledge": "|",
    "median (heavy tail)": ".",
}


def draw_curves(panel: Axes, rows: pd.DataFrame, key: Key) -> None:
    """Each row's mean curve with its band, its prediction and its floors."""
    ceiling = max(curve[~np.isnan(curve)][0] for curve in rows.curve_db) + HEADROOM_DB
    levels = np.concatenate([*rows.curve_db, rows.theory_db, rows.paper_eq30_db])
    limits = span(np.minimum(levels, ceiling))
    ends = [
        _curve(panel, row, key, (place + 0.5) / len(rows), limits)
        for place, row in enumerate(rows.itertuples())
    ]
    x, y = np.transpose(ends)
    key.mark(panel, rows, x, y)
    panel.set_ylim(limits)
    panel.margins(x=0)
    if panel.get_xscale() == "linear":
        panel.locator_params(axis="x", integer=True, nbins=6)


def _curve(
    panel: Axes, row: Any, key: Key, phase: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """Draws one row, and returns the point at which it ends or leaves the panel for good."""
    kept = ~np.isnan(row.curve_db)
    x, heavy = row.iteration[kept], row.curve_heavy_tailed[kept] == 1
    y, look = np.minimum(row.curve_db[kept], limits[1] + 1e3), key.look(row.Index)
    last = int(np.flatnonzero(y <= limits[1])[-1])
    panel.plot(x, y, markevery=_marked(panel, x, last, phase), **look)
    low, high = row.curve_low_db[kept], row.curve_high_db[kept]
    panel.fill_between(x, low, high, color=look["color"], alpha=0.12, linewidth=0)
    median = np.where(heavy, row.curve_median_db[kept], np.nan)
    key.guide(panel, "median (heavy tail)", x, median, color=look["color"])
    key.guide(panel, "theory", x, row.curve_theory_db[kept])
    key.guide(panel, "theory's floor", x[[0, -1]], [row.theory_db] * 2)
    tag = {"marker": look["marker"], "markevery": [1], "fillstyle": "none"} if key.crossed else {}
    key.guide(panel, "Eq. 30 as printed", x[-1] * np.r_[0, 0.05, 1], [row.paper_eq30_db] * 3, **tag)
    if last == len(x) - 1:
        return x[-1], max(y[-1], limits[0])
    return np.interp(limits[1], y[last : last + 2], x[last : last + 2]), limits[1]


def _marked(panel: Axes, x: np.ndarray, last: int, phase: float) -> list[int]:
    """The points up to `last` that get a marker: at even steps on the axis, offset by `phase`."""
    place = panel.xaxis.get_transform().transform(x.astype(float))
    count = max(2, round(MARKERS * place[last] / place[-1]))
    return np.searchsorted(place, place[last] * (np.arange(count) + phase) / count).tolist()


def _guides(rows: pd.DataFrame, y: str) -> dict[str, pd.Series]:
    """The values to draw beside `y`.

    A filter with a constant step stays tens of dB above the Cramér–Rao bound, which would then
    only squeeze the data. So the bound needs a batch estimator, or a filter that comes near it.
    """
    if f"perfect_{y}" in rows:
        return {"perfect knowledge": rows[f"perfect_{y}"]}
    if y != "mse_db":
        return {}
    informative = (~rows.has_curve | (rows.mse_db - rows.crb_db < CRB_REACH_DB)).any()
    return {
        "theory": rows.theory_db,
        "Eq. 30 as printed": rows.paper_eq30_db,
        "Cramér–Rao bound": rows.crb_db * (1 if informative else np.nan),
        "median (heavy tail)": rows.median_db.where(rows.is_heavy),
    }


def _values(rows: pd.DataFrame, y: str) -> tuple[pd.Series, tuple[float, float]]:
    """The values to draw, and limits that diverged rows do not stretch: those sit on the edge."""
    off_scale = rows.is_diverged & y.endswith("_db")
    limits = span(np.concatenate([rows[y][~off_scale], *_guides(rows, y).values()]))
    return rows[y].mask(off_scale, limits[1]).clip(*limits), limits


def interval_columns(rows: pd.DataFrame, y: str) -> list[str]:
    """The two ends of the 95% interval of `y`, or none."""
    forms = [f"{y}_low", f"{y}_high"], [y.replace("_db", "_low_db"), y.replace("_db", "_high_db")]
    return next((pair for pair in forms if y not in pair and pair[0] in rows), [])


def _interval(rows: pd.DataFrame, y: str) -> list[pd.Series]:
    """The interval, where `y` has one and it can be trusted."""
    ends = interval_columns(rows, y)
    trusted = ~rows.is_diverged & ~(rows.is_heavy & (y in names.QUANTITIES)) & bool(ends)
    return [rows[end].where(trusted) for end in ends or (y, y)]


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
        joined = np.where(line.is_diverged & y.endswith("_db"), np.nan, height)
        panel.plot(at, joined, markevery=max(1, len(at) // 16), **look)
        panel.vlines(at, *_interval(line, y), color=look["color"], linewidth=0.7)
        for name, column in guides.items():
            lone = name.startswith("median") or column[line.index].count() == 1
            key.guide(panel, name, at, column[line.index], **_guide_look(name, lone, look, key))
        marked = np.where(np.isnan(height), _missing(line, limits), height)
        key.mark(panel, line, at, marked, color=look["color"])
    panel.set_ylim(limits)
    if is_logarithmic(rows[x]) and not x.endswith("_db"):
        _use_logarithm(panel, rows[x].dropna().unique())
    elif is_short_range(rows[x]):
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
    return np.where(rows.has_curve | (rows.partial == 1) | rows.is_diverged, limits[1], np.nan)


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
        panel.plot(values[line.index].where(~line.is_diverged), place[line.index], **look)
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


def span(values: ArrayLike, least: float = 1.0) -> tuple[float, float]:
    """Limits around the finite values, with a margin, at least `least` apart."""
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = max(0.06 * (high - low), (least - (high - low)) / 2)
    return low - margin, high + margin


def is_logarithmic(values: ArrayLike) -> bool:
    """Whether the values are spread more evenly on a logarithmic scale.

    >>> is_logarithmic([16, 32, 64, 128]), is_logarithmic([5, 10, 15, 20, 25, 30])
    (True, False)
    """
    points = np.unique(np.asarray(values, float))
    points = points[np.isfinite(points)]
    if len(points) < 3 or points[0] <= 0 or points[-1] < 8 * points[0]:
        return False
    linear, logarithmic = (np.diff(p).max() / np.ptp(p) for p in (points, np.log(points)))
    return bool(logarithmic < linear)


def is_short_range(values: ArrayLike) -> bool:
    """Whether the values are a few at even steps, and so make the best ticks.

    >>> is_short_range([20, 25, 30, 20]), is_short_range([0.01, 0.05, 0.1])
    (True, False)
    """
    steps = np.diff(np.unique(np.asarray(values, float)))
    return 2 <= len(steps) <= 7 and bool(np.allclose(steps, steps[0], atol=0))
