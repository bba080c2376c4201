"""A panel of learning curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mmw_jax.plots import scales
from mmw_jax.plots.key import Key

HEADROOM_DB = 40
"""How far above its start a curve is followed."""
MARKERS = 5
"""On a curve that spans the panel."""


def draw(panel: Axes, rows: pd.DataFrame, key: Key) -> None:
    """Each row's mean curve with its band, its prediction and its floors."""
    ceiling = max(curve[~np.isnan(curve)][0] for curve in rows.curve_db) + HEADROOM_DB
    levels = np.concatenate([*rows.curve_db, rows.theory_db, rows.paper_eq30_db])
    limits = scales.span(np.minimum(levels, ceiling))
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
