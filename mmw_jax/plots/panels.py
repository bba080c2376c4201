"""One panel: learning curves, lines along a numeric axis, or dots beside named cases."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mmw_jax.plots import axes, names
from mmw_jax.plots import rows as table
from mmw_jax.plots.chart import Axis, Look, Panel, Trace
from mmw_jax.plots.key import MEANS, Key
from mmw_jax.settings import InputError

HEADROOM_DB = 40
"""How far above its start a curve is followed."""
MARKERS = 5
"""On a curve that spans the panel."""
CRB_REACH_DB = 10
_LEVELS = {"floor": "theory_db", "bound": "crb_db", "eq30": "paper_eq30_db"}
"""The overlays that are level lines beside a learning curve, and their columns."""
_INTERVAL = "95% interval"


def reference(rows: pd.DataFrame, x: str, y: str) -> str:
    """The one overlay that a figure has by default: the theory, or the bound.

    A filter with a constant step stays tens of dB above the Cramér–Rao bound, which would then
    only squeeze the data. So the bound needs a batch estimator, or a filter that comes near it.
    """
    if y != "mse_db":
        return "bound"
    near = rows.crb_db.notna() & (~rows.has_curve | (rows.mse_db - rows.crb_db < CRB_REACH_DB))
    predicted = rows.theory_db.notna().mean() >= 0.5
    return "bound" if x != "iteration" and near.any() and not predicted else "theory"


def curves(rows: pd.DataFrame, across: Axis, key: Key) -> Panel:
    """Each row's mean error along the iterations."""
    x = rows.iteration.iloc[0]
    ceiling = max(curve[~np.isnan(curve)][0] for curve in rows.curve_db) + HEADROOM_DB
    levels = {name: column for name, column in _LEVELS.items() if name in key.shown}
    shown = [*rows.curve_db, *(rows.curve_median_db if "median" in key.shown else ())]
    heights = [*(curve[_within(x, across)] for curve in shown), *map(rows.get, levels.values())]
    upright = _vertical("mse_db", np.minimum(np.concatenate(heights), ceiling), key)
    traces: list[Trace] = []
    phases = (rows.estimator.rank(method="first") - 0.5) / len(rows)
    for row in rows.itertuples():
        kept = ~np.isnan(row.curve_db) & ((x > 0) | (not across.is_log))
        line = Trace(
            "result", x[kept], row.curve_db[kept], key.looks[row.Index], None, (row.Index,)
        )
        line, end = _followed(line, across, upright, phases[row.Index])
        traces.append(line._replace(column="mse_db"))
        for name, column in levels.items():
            level = np.full(2, getattr(row, column))
            traces += key.guide(Trace(name, np.array(across.limits), level, line.look), traces)
        if "interval" in key.shown:
            traces += _bands(row, kept, upright, key)
        for name in (name for name in ("theory", "median") if name in key.shown):
            y = getattr(row, f"curve_{name}_db")[kept]
            guide = line._replace(name=name, y=y, marked=None, column=f"{name}_db")
            traces += key.guide(guide, traces)
        traces += key.marks(rows.loc[[row.Index]], "mse_db", [end[0]], [end[1]])
    return Panel(traces, across, upright)


def _followed(
    line: Trace, across: Axis, upright: Axis, phase: float
) -> tuple[Trace, tuple[float, float]]:
    """The curve with its markers, and the point at which it ends or leaves the panel for good.

    Markers are at even steps on the axis, offset by `phase` so that lines do not share them.
    """
    (bottom, top), scale = upright.limits, np.log if across.is_log else np.asarray
    x, y = line.x, np.minimum(line.y, top + 1e3)
    inside = np.flatnonzero(_within(x, across))
    seen = inside[y[inside] <= top]
    if not len(seen):
        return line._replace(y=y, marked=[]), (x[inside[0]] if len(inside) else np.nan, top)
    last, place = seen[-1], scale(x)
    reach = place[last] - place[inside[0]]
    count = max(2, round(MARKERS * reach / np.ptp(scale(across.limits))))
    targets = place[inside[0]] + reach * (np.arange(count) + phase) / count
    marked = np.unique(np.abs(place[:, None] - targets).argmin(axis=0)).tolist()
    end = x[last], max(y[last], bottom)
    if last < inside[-1]:
        leaves = np.interp(top, y[last : last + 2], place[last : last + 2])
        end = np.exp(leaves) if across.is_log else leaves, top
    return line._replace(y=y, marked=marked), end


def _bands(row: Any, kept: np.ndarray, upright: Axis, key: Key) -> Iterator[Trace]:
    """The interval of a curve, in the stretches where it can be trusted."""
    x, ends = row.iteration[kept], np.array([row.curve_low_db, row.curve_high_db])[:, kept]
    trusted = np.flatnonzero((row.curve_heavy_tailed[kept] != 1) & ~np.isnan(ends).any(axis=0))
    low, high = ends.clip(*upright.limits)
    for run in np.split(trusted, np.flatnonzero(np.diff(trusted) > 1) + 1):
        if len(run) > 1:
            key.explain("interval", Look(is_band=True), _INTERVAL)
            look, back = Look(key.looks[row.Index].colour, is_band=True), run[::-1]
            yield Trace("interval", np.r_[x[run], x[back]], np.r_[low[run], high[back]], look)


def lines(rows: pd.DataFrame, x: str, y: str, across: Axis, key: Key) -> Panel:
    """`y` against `x`. An estimator that lacks the setting `x` is a level line."""
    visible = rows[rows[x].isna() | _within(rows[x], across)]
    upright = _vertical(y, _extent(visible, y, key), key)
    traces: list[Trace] = []
    for _, line in table.groups(rows, key.lines):
        if line[x].isna().all() and table.is_own(x):
            ends = np.clip([rows[x].min(), rows[x].max()], *across.limits)
            line = line.iloc[[0, 0]].assign(**{x: ends})
        line = line.sort_values(x)
        traces += _points(line, line[x].to_numpy(float), y, (across, upright), key, traces)
    return Panel(traces, across, upright)


def dots(rows: pd.DataFrame, cases: Sequence[str], y: str, key: Key) -> Panel:
    """A band for each case, in which each line has a dot at its value of `y`."""
    options = key.options
    scale = "log" if key.is_rate else "linear"
    if options.ylim or options.xscale not in (None, scale):
        raise InputError(
            f"A dot plot has its names on the vertical axis and {y} on a {scale} horizontal one. "
            "It takes xlim, but no ylim or other scale."
        )
    bands, groups = table.groups(rows, cases), table.groups(rows, key.lines)
    texts = tuple(map(key.label, bands))
    named = Axis(options.ylabel or "", (-0.5, len(bands) - 0.5), cases=texts)
    values = _fitted(y, _extent(rows, y, key), options.xlabel, options.xlim, "xlim", key.is_rate)
    place = pd.concat(pd.Series(index, band.index) for index, (_, band) in enumerate(bands))
    traces: list[Trace] = []
    for index, (_, line) in enumerate(groups):
        at = place[line.index].to_numpy() + 0.8 * ((index + 0.5) / len(groups) - 0.5)
        traces += _points(line, at, y, (named, values), key, traces)
    turned = [trace._replace(x=trace.y, y=trace.x, marked=None, column="") for trace in traces]
    return Panel(turned, values, named, height=0.3 + (0.12 if key.lines else 0.2) * len(rows))


def _points(
    line: pd.DataFrame,
    at: np.ndarray,
    y: str,
    both: tuple[Axis, Axis],
    key: Key,
    drawn: list[Trace],
) -> list[Trace]:
    """One line's values at the places `at`, with its overlays and marks."""
    (across, upright), look = both, key.looks[line.index[0]]
    bottom, top = upright.limits
    values = line[y].mask(_off_scale(line, y)).replace({-np.inf: bottom, np.inf: top})
    values, bounds = _positive(values, key).to_numpy(), _upper_bounds(line, y, key).to_numpy()
    result = Trace("result", at, values, look, None, tuple(line.index), y)
    sparse = list(range(0, len(at), len(at) // 16)) if len(at) >= 32 else None
    traces = [result._replace(marked=sparse)]
    ends = np.array([*_interval(line, y), np.full(len(at), np.nan)]).clip(bottom, top)
    if "interval" in key.shown and not np.isnan(ends).all():
        bar = Look(width=0.6) if across.cases else Look(dashes=None, marker="|", width=0.6, size=7)
        key.explain("interval", bar, _INTERVAL)
        traces.append(Trace("interval", at.repeat(3), ends.T.ravel(), Look(look.colour, width=0.6)))
    for name, column in _guides(line, y, key).items():
        guide = result._replace(name=name, y=column.to_numpy(float), column=str(column.name))
        traces += key.guide(guide, drawn, lone=bool(across.cases))
    # A marked row with no value sits on the edge, so that it is seen to be absent.
    heights = np.where(np.isnan(values), np.fmin(bounds, top), values)
    heights[~(_within(at, across) & _within(heights, upright))] = np.nan
    bounds = np.where(bounds > 0, heights, np.nan)
    traces += key.upper_bounds(look, at, bounds, upright, bool(across.cases))
    return traces + key.marks(line, y, at, heights)


def _positive(values: pd.Series, key: Key) -> pd.Series:
    """An error rate without its zeros, which have no place on its axis."""
    return values.mask(key.is_rate & (values == 0))


def _upper_bounds(rows: pd.DataFrame, y: str, key: Key) -> pd.Series:
    """The upper end of the interval, in the rows that have no errors."""
    return rows[f"{y}_high" if key.is_rate else y].where(key.is_rate & (rows[y] == 0))


def _guides(rows: pd.DataFrame, y: str, key: Key) -> dict[str, pd.Series]:
    """The overlays that are drawn beside `y`. Theory predicts only a value that is a floor."""
    guides = {"bound": _positive(rows[f"perfect_{y}"], key)} if f"perfect_{y}" in rows else {}
    if y == "mse_db":
        theory = rows.theory_db.mask(rows.is_unsettled | rows.is_stalled | rows.is_diverged)
        guides = {name: rows[column] for name, column in _LEVELS.items()}
        guides |= {"theory": theory, "median": rows.median_db}
    return {name: values for name, values in guides.items() if name in key.shown}


def _interval(rows: pd.DataFrame, y: str) -> list[pd.Series]:
    """The two ends of the 95% interval, where `y` has one and it can be trusted."""
    forms = [f"{y}_low", f"{y}_high"], [y.replace("_db", "_low_db"), y.replace("_db", "_high_db")]
    ends = next((pair for pair in forms if y not in pair and pair[0] in rows), [])
    trusted = ~rows.is_diverged & ~(rows.is_heavy & (y in MEANS)) & bool(ends)
    return [rows[end].where(trusted) for end in ends or (y, y)]


def _off_scale(rows: pd.DataFrame, y: str) -> pd.Series:
    return rows.is_diverged & y.endswith("_db")


def _extent(rows: pd.DataFrame, y: str, key: Key) -> np.ndarray:
    """The values that the limits must hold. Diverged rows do not stretch them."""
    ends = _interval(rows, y) if "interval" in key.shown else []
    guides = *_guides(rows, y, key).values(), _upper_bounds(rows, y, key)
    return np.concatenate([rows[y][~_off_scale(rows, y)], *guides, *ends])


def _vertical(y: str, values: np.ndarray, key: Key) -> Axis:
    return _fitted(y, values, key.options.ylabel, key.options.ylim, "ylim", key.is_rate)


def _fitted(
    y: str, values: np.ndarray, label: str | None, given: Any, option: str, is_log: bool
) -> Axis:
    fitted = axes.decades(values) if is_log else axes.span(values, least=y.endswith("_db"))
    limits = axes.chosen(fitted, given, option)
    if is_log and limits[0] <= 0:
        raise InputError(f"{y} has a logarithmic axis, so {option} must be above zero.")
    return Axis(names.title(y) if label is None else label, limits, is_log)


def _within(values: Any, axis: Axis) -> Any:
    return (axis.limits[0] <= values) & (values <= axis.limits[1])
