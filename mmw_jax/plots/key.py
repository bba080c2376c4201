"""A figure's legend: the looks of its lines, its overlays, and the mark on a doubtful value."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mmw_jax.plots import rows as table
from mmw_jax.plots import style
from mmw_jax.plots.chart import Axis, Look, Trace
from mmw_jax.plots.options import OVERLAYS, Options

_GREY = "#606060"
_GUIDES = {
    "theory": (Look("#cfcfcf", width=2.4), "+", "Theory"),
    "bound": (Look("#a0a0a0", width=1.4), "|", "Cramér–Rao bound"),
    "median": (Look(_GREY, (0.8, 1.2), width=0.7), ".", "Median"),
    "floor": (Look("#a0a0a0", width=0.4), "4", "Theory's floor"),
    "eq30": (Look(_GREY, width=0.6), "3", "Eq. 30 as printed"),
}
"""An overlay's line, its marker where it is a lone point, and its name in the legend."""
MARK = Look(dashes=None, marker="x", width=0.7, size=6)
ARROW_LENGTH = 0.07
"""As a share of its axis."""
MEANS = ("mse_db", "final_mse_db", "nmse_db", "difference_db")
"""The results that rare trials can dominate."""


class Key:
    """Gives each line one look in all panels, and remembers what the legend must explain.

    Where lines differ both in estimator and in a swept key, an estimator keeps its colour and
    marker, and the dashes show the key. `reference` is the overlay to draw unless it is hidden.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        lines: Sequence[str],
        options: Options,
        reference: str = "",
        joined: bool = True,
        is_rate: bool = False,
    ) -> None:
        self.lines, self.options, self.is_rate = list(lines), options, is_rate
        self.shown = {reference, "marks", "legend", *table.listed(options.show)}
        self.shown -= set(table.listed(options.hide))
        self.looks: dict[Any, Look] = {}
        self._overlays: dict[str, tuple[Look, str]] = {}
        self._reasons: dict[str, bool] = {}
        first = table.groups(rows, [key for key in lines if table.is_own(key)])
        second = table.groups(rows, [key for key in lines if not table.is_own(key)])
        self._crossed = joined and all(1 < len(g) <= len(style.DASHES) for g in (first, second))
        self._entries: list[list[tuple[Look, str]]] = [[], []]
        for index, group in enumerate(first if self._crossed else table.groups(rows, lines)):
            colour, dashes, marker = style.look(index)
            look = Look(colour, (() if self._crossed else dashes) if joined else None, marker)
            self.looks |= dict.fromkeys(group[1].index, look)
            self._entries[0].append((look, self.label(group)))
        for dashes, group in zip(style.DASHES, second if self._crossed else (), strict=False):
            self.looks |= {i: self.looks[i]._replace(dashes=dashes) for i in group[1].index}
            self._entries[1].append((Look(dashes=dashes), self.label(group)))

    def label(self, group: table.Group) -> str:
        return table.label(group, self.options.labels)

    def explain(self, name: str, look: Look, text: str) -> None:
        """Puts an overlay in the legend."""
        self._overlays.setdefault(name, (look, self.options.labels.get(name, text)))

    def guide(self, trace: Trace, drawn: Iterable[Trace], lone: bool = False) -> list[Trace]:
        """The overlay for a line that has `trace.look`, unless it is empty or drawn already."""
        look, dot, text = _GUIDES[trace.name]
        if not np.isfinite(trace.y).any() or any(_is_same(trace, other) for other in drawn):
            return []
        if lone or np.isfinite(trace.y).sum() == 1:
            look = Look(_GREY, None, dot, 0.6, 4 if dot == "." else 6)
        is_perfect = trace.column.startswith("perfect_")
        self.explain(trace.name, look, "Perfect knowledge" if is_perfect else text)
        if trace.name == "median":
            look = look._replace(colour=trace.look.colour)
        elif self._crossed and trace.name != "theory":
            look = look._replace(dashes=trace.look.dashes)
        return [trace._replace(look=look)]

    def marks(self, rows: pd.DataFrame, result: str, x: ArrayLike, y: ArrayLike) -> list[Trace]:
        """A cross over the point of each row that cannot be taken at face value. NaN has none."""
        points = np.array([x, y], float)
        flags = {
            "diverged (off scale)": rows.is_diverged,
            "stalled": rows.is_stalled,
            "not settled": rows.is_unsettled,
            "heavy-tailed": rows.is_heavy & (result in MEANS),
            "partial": rows.partial == 1,
        }
        raised = np.array(list(flags.values())) & np.isfinite(points).all(axis=0)
        if "marks" not in self.shown or not raised.any():
            return []
        for reason, where in zip(flags, raised, strict=True):
            self._reasons[reason] = self._reasons.get(reason, False) or where.any()
        x, y = points[:, raised.any(axis=0)]
        own = self.looks[rows.index[0]]._replace(dashes=None, width=0.6)
        return [Trace("marks", x, y, own), Trace("marks", x, y, MARK)]

    def upper_bounds(
        self, look: Look, x: np.ndarray, y: np.ndarray, upright: Axis, turned: bool
    ) -> list[Trace]:
        """A line's own marker with an arrow down from it, at each bound. NaN has none."""
        if np.isnan(y).all():
            return []
        head = Look(dashes=None, marker="<" if turned else "v", width=0.6, size=2.5)
        self._overlays.setdefault("no errors", (head, "No errors: 95% upper bound"))
        tips = y * (upright.limits[0] / upright.limits[1]) ** ARROW_LENGTH
        stems = np.column_stack([y, tips, np.full(len(y), np.nan)]).ravel()
        return [
            Trace("marks", x, y, look._replace(dashes=None, width=0.6)),
            Trace("marks", x.repeat(3), stems, Look(look.colour, width=0.6)),
            Trace("marks", x, tips, head._replace(colour=look.colour)),
        ]

    def unused(self) -> list[str]:
        """The overlays that the user asked for, and that had nothing to draw."""
        drawn = {*self._overlays, "note", "marks", "legend"}
        return [name for name in table.listed(self.options.show) if name not in drawn]

    def legend(self) -> list[list[tuple[Look, str]]]:
        if reasons := [reason for reason, raised in self._reasons.items() if raised]:
            text = " or ".join(filter(None, [", ".join(reasons[:-1]), reasons[-1]]))
            self.explain("marks", MARK, text.capitalize())
        overlays = [
            self._overlays[name] for name in (*OVERLAYS, "no errors") if name in self._overlays
        ]
        groups = [[entry for entry in group if entry[1]] for group in (*self._entries, overlays)]
        return [group for group in groups if group and "legend" in self.shown]


def _is_same(trace: Trace, other: Trace) -> bool:
    if (trace.name, len(trace.x)) != (other.name, len(other.x)):
        return False
    return np.allclose([trace.x, trace.y], [other.x, other.y], rtol=1e-6, atol=0, equal_nan=True)
