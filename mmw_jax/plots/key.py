"""A figure's legend: the looks of its lines, and the marks that qualify a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from mmw_jax.plots import rows as table
from mmw_jax.plots import style

_RING = {"color": "black", "linestyle": "none", "fillstyle": "none", "clip_on": False, "zorder": 5}
GUIDES: dict[str, dict[str, Any]] = {
    "theory": {"color": "black", "linestyle": (0, (1, 3.5)), "linewidth": 0.8, "zorder": 4},
    "theory's floor": {"color": "0.55", "linewidth": 0.4, "zorder": 1.5},
    "Eq. 30 as printed": {"color": "0.45", "linestyle": (0, (14, 4)), "linewidth": 0.6},
    "Cramér–Rao bound": {"color": "black", "linewidth": 0.6},
    "perfect knowledge": {"color": "black", "linewidth": 0.6},
    "median (heavy tail)": {"color": "0.3", "linestyle": (0, (1, 1)), "linewidth": 0.5},
    "not settled": _RING | {"marker": "h", "markersize": 9.5},
    "stalled trials": _RING | {"marker": "s", "markersize": 8},
    "partial": _RING | {"marker": "D", "markersize": 7.5},
    "diverged": _RING | {"marker": "x", "markersize": 6, "markeredgewidth": 1.0},
}


class Key:
    """Gives each line one look in all panels, and remembers what the legend must explain.

    With `crossed`, an estimator keeps its colour and dashes, and the marker shows the rest.
    """

    def __init__(self, rows: pd.DataFrame, lines: Sequence[str], crossed: bool = True) -> None:
        self.lines = list(lines)
        self._looks: dict[Any, dict[str, Any]] = {}
        self._entries: list[tuple[Artist, str]] = []
        self._guides: dict[str, Artist] = {}
        first = table.groups(rows, [key for key in lines if table.is_own(key)])
        second = table.groups(rows, [key for key in lines if not table.is_own(key)])
        self.crossed = crossed and all(1 < len(g) <= len(style.DASHES) for g in (first, second))
        for index, group in enumerate(first if self.crossed else table.groups(rows, lines)):
            look = style.look(index)
            self._looks |= dict.fromkeys(group[1].index, look)
            self._explain(group, look | {"marker": ""} if self.crossed else look)
        for marker, group in zip(style.MARKERS, second if self.crossed else (), strict=False):
            self._looks |= {i: self._looks[i] | {"marker": marker} for i in group[1].index}
            self._explain(group, {"color": "0.3", "linestyle": "none", "marker": marker})

    def _explain(self, group: table.Group, look: dict[str, Any]) -> None:
        if label := table.label(group):
            self._entries.append((Line2D([], [], **look), label))

    def look(self, row: Any) -> dict[str, Any]:
        """The look of the line that holds the row with this index."""
        return self._looks[row]

    def guide(self, panel: Axes, name: str, x: ArrayLike, y: ArrayLike, **changes: Any) -> None:
        """Draws one of `GUIDES`, unless it has no point or the panel has the same one already."""
        points = np.column_stack([x, y]).astype(float)
        if not np.isfinite(points).all(axis=1).any():
            return
        for line in panel.lines:
            drawn = np.asarray(line.get_xydata())
            same = line.get_label() == name and drawn.shape == points.shape
            if same and np.allclose(drawn, points, rtol=1e-6, atol=0, equal_nan=True):
                return
        panel.plot(*points.T, label=name, **GUIDES[name] | changes)
        shown = changes | {"color": GUIDES[name]["color"]} if "linestyle" in changes else {}
        self._guides.setdefault(name, Line2D([], [], **GUIDES[name] | shown))

    def mark(
        self, panel: Axes, rows: pd.DataFrame, x: ArrayLike, y: ArrayLike, **changes: Any
    ) -> None:
        """Rings the points of the rows that cannot be taken at face value."""
        flags = {
            "not settled": rows.is_unsettled,
            "stalled trials": rows.is_stalled,
            "partial": rows.partial == 1,
            "diverged": rows.is_diverged,
        }
        for name, raised in flags.items():
            self.guide(panel, name, np.asarray(x)[raised], np.asarray(y)[raised], **changes)

    def entries(self) -> list[tuple[Artist, str]]:
        return self._entries + [(self._guides[n], n) for n in GUIDES if n in self._guides]
