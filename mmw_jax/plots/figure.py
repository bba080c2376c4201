"""One figure from results, with the user's choice of axes, lines and panels."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from mmw_jax.plots import names, style
from mmw_jax.plots import panels as drawing
from mmw_jax.plots import rows as table
from mmw_jax.plots.key import Key
from mmw_jax.plots.rows import known
from mmw_jax.results import dataset, schema, tables
from mmw_jax.settings import InputError

Keys = str | Sequence[str] | None

MAX_LINES = 40
MAX_PANELS = 12
MAX_DOTS = 200

_CONVENTIONS = {
    "background": "SNR counts the background noise only.",
    "total": "SNR counts all noise, impulses included.",
}


@dataclass(frozen=True)
class Layout:
    """The role of each column in a figure. `x` has several only in a dot plot of estimators."""

    x: list[str]
    y: str
    lines: list[str]
    panels: list[str]
    fixed: list[str]


def plot(
    results: xr.Dataset,
    x: str | None = None,
    y: str = "mse_db",
    lines: Keys = None,
    panels: Keys = None,
) -> Figure:
    """Draws results as one figure, which a notebook shows inline. Nothing is averaged away.

    Args:
        results: What `mmw_jax.run` or `mmw_jax.load` gave, or a selection from it.
        x: `iteration`, a swept key, `estimator`, or a result such as `measurements`. Text values
            give a dot plot. Default: `iteration` if there are curves, else the first swept key.
        y: A result, such as `mse_db`, `nmse_db`, `settling_iterations` or a metric's.
        lines: The keys whose values get a line each. Default: the estimator, and one short axis.
        panels: The keys whose values get a panel each. Default: all other keys.
    """
    rows, keys = tables.rows(results), table.keys(results)
    quantities = list(
        dict.fromkeys([*names.QUANTITIES, *dataset.metric_columns(results), *schema.RATES])
    )
    y = known(y, quantities, "y")
    if x is None:
        swept = [*table.varying(rows, keys[1:]), "estimator"]
        x = "iteration" if y == "mse_db" and rows.has_curve.any() else swept[0]
    x = known(x, ["iteration", *keys, *quantities], "x")
    rows, remark = _drawable(rows, x, y), ""
    if x in quantities and (absent := rows[x].isna().sum()):
        rows, remark = rows.dropna(subset=x), f"Rows with no {x} are left out: {absent:,}."
    layout = arrange(
        rows, keys, x, y, _all_known(lines, keys, "lines"), _all_known(panels, keys, "panels")
    )
    _check_size(rows, layout)
    return draw(rows, layout, remark)


def _all_known(given: Keys, choices: list[str], role: str) -> list[str] | None:
    listed = [given] if isinstance(given, str) else given
    return None if listed is None else [known(name, choices, role) for name in listed]


def _drawable(rows: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    if x == "iteration":
        if y != "mse_db":
            raise InputError(f"Only mse_db is recorded along iteration. Choose another x for {y}.")
        if not rows.has_curve.any():
            raise InputError("These results have no learning curve: batch estimators give none.")
        return rows[rows.has_curve]
    for name in (x, y):
        if rows[name].isna().all():
            raise InputError(f"No row of these results has a value of {name}.")
    return rows.dropna(subset=y) if y == "difference_db" else rows  # The first has none.


def arrange(
    rows: pd.DataFrame,
    keys: list[str],
    x: str,
    y: str,
    lines: list[str] | None = None,
    panels: list[str] | None = None,
) -> Layout:
    """Gives a role to each key that varies and has none yet."""
    taken = [x, *(lines or ()), *(panels or ())]
    if twice := [key for key in taken if taken.count(key) > 1]:
        raise InputError(f"'{twice[0]}' can be only one of x, lines and panels.")
    varying = table.varying(rows, keys)
    fixed = [key for key in keys if key not in (*varying, *taken)]
    free = [key for key in varying if key not in taken]
    if x not in ("iteration", *keys):
        along = _along(rows, keys, x, free)
        free = [key for key in free if key not in along]
    own = [key for key in free if table.is_own(key)]
    shared = [key for key in free if key not in own]
    across = [x, *own] if x == "estimator" else [x]
    own = [] if x == "estimator" else own
    if panels is not None:
        return Layout(across, y, [*own, *(lines or ()), *shared], panels, fixed)
    if lines is None:
        lines = own + _short_axis(rows, own, shared)
    elif "estimator" in lines:
        lines = lines + own
    return Layout(across, y, lines, [key for key in own + shared if key not in lines], fixed)


def _along(rows: pd.DataFrame, keys: list[str], x: str, free: list[str]) -> set[str]:
    """The setting that changes the result `x` most, or else each estimator's own that does."""

    def best(part: pd.DataFrame, among: list[str]) -> set[str]:
        counts = {k: len(table.groups(part, [*(set(keys) - {k}), x])) for k in among}
        return {max(counts, key=counts.__getitem__)} if counts else set()

    found = best(rows, [key for key in free if key != "estimator"])
    if not any(map(table.is_own, found)):
        return found
    own = [key for key in free if table.is_own(key)]
    parts = [part for _, part in table.groups(rows, ["estimator"])]
    return found.union(*(best(part, table.varying(part, own)) for part in parts))


def _short_axis(rows: pd.DataFrame, own: list[str], shared: list[str]) -> list[str]:
    """The one shared axis, if any, that fits in a panel beside the estimators."""
    room = {1: 8, 2: 4, 3: 3}.get(len(table.groups(rows, own)), 0)
    return [key for key in shared if table.is_numeric(rows, key) and rows[key].nunique() <= room][
        -1:
    ]


def is_dotted(rows: pd.DataFrame, layout: Layout) -> bool:
    return layout.x != ["iteration"] and not table.is_numeric(rows, layout.x[0])


def _check_size(rows: pd.DataFrame, layout: Layout) -> None:
    counts = {
        "lines": (len(table.groups(rows, layout.lines)), MAX_LINES),
        "panels": (len(table.groups(rows, layout.panels)), MAX_PANELS),
        "dots": (len(rows) if is_dotted(rows, layout) else 0, MAX_DOTS),
    }
    for name, (count, limit) in counts.items():
        if count > limit:
            raise InputError(
                f"The figure would have {count} {name}, and at most {limit} fit. Select fewer "
                "rows, with --where KEY=VALUE or with results.sel(...)."
            )


def draw(rows: pd.DataFrame, layout: Layout, remark: str = "") -> Figure:
    """The figure of rows that `arrange` has laid out. `remark` joins the note below it."""
    dotted, panels = is_dotted(rows, layout), table.groups(rows, layout.panels)
    heights = [0.3 + (0.12 if layout.lines else 0.2) * len(part) for _, part in panels]
    if not dotted:
        heights = [style.PANEL_INCHES + (0.4 if len(panels) == 1 else 0)] * len(panels)
    with style.context():
        figure, axes = style.column(heights, sharex=not dotted)
        key = Key(rows, layout.lines, crossed=not dotted)
        for panel, (values, part) in zip(axes, panels, strict=True):
            if layout.x == ["iteration"]:
                drawing.draw_curves(panel, part, key)
            elif dotted:
                drawing.draw_dots(panel, part, layout.x, layout.y, key)
            else:
                drawing.draw_lines(panel, part, layout.x[0], layout.y, key)
            fixed = {name: part[name].iloc[0] for name in layout.fixed}
            panel.set_title(style.literal(table.label((fixed | values, part)), 44))
            panel.set_ylabel("" if dotted else names.title(layout.y))
        axes[-1].set_xlabel(style.literal(names.title(layout.y if dotted else layout.x[0]), 44))
        style.caption(figure, key.entries(), f"{note(rows, layout.x[0], layout.y)} {remark}")
    return figure


def note(rows: pd.DataFrame, x: str, y: str) -> str:
    """The SNR convention, the trial count and what the intervals mean."""
    conventions = [_CONVENTIONS[name] for name in rows.snr_reference.unique()]
    if len(conventions) > 1:
        conventions = ["The SNR convention differs between rows: see summary.csv."]
    least, most = rows.trials.min(), rows.trials.max()
    count = f"{most:,.0f}" if least == most else f"{least:,.0f} to {most:,.0f}"
    trials = f"{count} trial{'' if count == '1' else 's'}"
    if not drawing.interval_columns(rows, y) or most < 2:
        return f"{conventions[0]} {trials}."
    curved = x == "iteration"
    flags = rows.curve_heavy_tailed if curved else [rows.is_heavy & (y in names.QUANTITIES)]
    heavy = any((flag == 1).any() for flag in flags)
    spread = "bands. A band is too narrow" if curved else "intervals, left out"
    median = "; the median is drawn there" if y == "mse_db" else ""
    but = f"{spread} where rare trials dominate the mean{median}"
    return f"{conventions[0]} {trials}; 95% {but if heavy else 'bands' if curved else 'intervals'}."
