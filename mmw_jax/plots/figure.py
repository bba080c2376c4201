"""One figure from results, with the user's choice of axes, lines and panels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from mmw_jax.plots import axes, names, style
from mmw_jax.plots import panels as drawing
from mmw_jax.plots import rows as table
from mmw_jax.plots.chart import Chart, draw
from mmw_jax.plots.key import Key
from mmw_jax.plots.options import OVERLAYS, Options
from mmw_jax.plots.rows import known
from mmw_jax.results import dataset, schema, tables
from mmw_jax.settings import InputError, nearest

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
    is_rate: bool = False
    """Whether `y` is an error rate, which has a logarithmic axis and draws 0 as an upper bound."""


def plot(
    results: xr.Dataset,
    x: str | None = None,
    y: str = "mse_db",
    lines: Keys = None,
    panels: Keys = None,
    **options: Any,
) -> Figure:
    """Draws results as one figure, which a notebook shows inline. Nothing is averaged away.

    Args:
        results: What `mmw_jax.run` or `mmw_jax.load` gave, or a selection from it.
        x: `iteration`, a swept key, `estimator`, or a result such as `measurements`. Text values
            give a dot plot. Default: `iteration` if there are curves, else the first swept key.
        y: A result, such as `mse_db`, `nmse_db`, `settling_iterations` or a metric's.
        lines: The keys whose values get a line each. Default: the estimator, and one short axis.
        panels: The keys whose values get a panel each. Default: all other keys.
        **options: `show`, `hide`, `labels`, `title`, `xlabel`, `ylabel`, `xlim`, `ylim`, `xscale`
            and `width`, as `Options` describes them.
    """
    return draw(chart(results, x, y, lines, panels, **options))


def chart(
    results: xr.Dataset,
    x: str | None = None,
    y: str = "mse_db",
    lines: Keys = None,
    panels: Keys = None,
    **options: Any,
) -> Chart:
    """What `plot` draws."""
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
    layout = replace(layout, is_rate=y in dataset.error_rates(results))
    _check_size(rows, layout)
    return compose(rows, layout, checked(results, options), remark, strict=True)


def nameable(results: xr.Dataset) -> list[str]:
    """What `labels` can rename: estimators, cases, swept keys and overlays."""
    keys = table.keys(results)[1:]
    values = [value for key in ("label", *keys) for value in results[key].values.flat]
    texts = [str(value) for value in values if isinstance(value, str) and value]
    overlays = [name for name in OVERLAYS if name not in ("note", "legend")]
    return list(dict.fromkeys([*texts, *keys, *(k.rpartition(".")[2] for k in keys), *overlays]))


def checked(results: xr.Dataset, given: dict[str, Any]) -> Options:
    """The options, if each of their labels renames something in these results."""
    options, choices = Options(**given), nameable(results)
    for name in options.labels:
        if name not in choices:
            raise InputError(
                f"There is no '{name}' to label. {nearest(name, choices)}"
                f"Choose from: {', '.join(choices)}."
            )
    return options


def _all_known(given: Keys, choices: list[str], role: str) -> list[str] | None:
    return None if given is None else [known(name, choices, role) for name in table.listed(given)]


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


def compose(
    rows: pd.DataFrame, layout: Layout, options: Options, remark: str = "", strict: bool = False
) -> Chart:
    """The chart of rows that `arrange` has laid out, with `remark` below it.

    With `strict`, an overlay that is asked for must have something to draw.
    """
    x, y, dotted = layout.x[0], layout.y, is_dotted(rows, layout)
    key = Key(
        rows, layout.lines, options, drawing.reference(rows, x, y), not dotted, layout.is_rate
    )
    groups, panels = table.groups(rows, layout.panels), []
    across = None if dotted else axes.horizontal(rows, x, options)
    height = style.PANEL_INCHES + 0.4 * (len(groups) == 1)
    height *= (options.width / style.COLUMN_INCHES) ** 0.5
    for values, part in groups:
        if across is None:
            panel = drawing.dots(part, layout.x, y, key)
        elif x == "iteration":
            panel = drawing.curves(part, across, key)._replace(height=height)
        else:
            panel = drawing.lines(part, x, y, across, key)._replace(height=height)
        fixed = {name: part[name].iloc[0] for name in layout.fixed if options.title is None}
        panels.append(panel._replace(title=key.label((fixed | values, part))))
    if strict and (unused := key.unused()):
        raise InputError(f"These results have no '{unused[0]}' to show for {y} against {x}.")
    note = f"{_note(rows) if 'note' in key.shown else ''} {remark}".strip()
    return Chart(panels, key.legend(), options.title or "", note, options.width)


def _note(rows: pd.DataFrame) -> str:
    """The SNR convention and the trial count."""
    conventions = [_CONVENTIONS[name] for name in rows.snr_reference.unique()]
    if len(conventions) > 1:
        conventions = ["The SNR convention differs between rows: see summary.csv."]
    least, most = rows.trials.min(), rows.trials.max()
    count = f"{most:,.0f}" if least == most else f"{least:,.0f} to {most:,.0f}"
    return f"{conventions[0]} {count} trial{'' if count == '1' else 's'}."
