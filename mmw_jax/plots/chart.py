"""A figure as plain data, which Matplotlib draws here and `export.pgfplots` writes as TeX."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mmw_jax.plots import style

BAND_OPACITY = 0.2


class Look(NamedTuple):
    """Lengths are in points. `dashes` is empty for a solid line, and None for no line."""

    colour: str = "#000000"
    dashes: tuple[float, ...] | None = ()
    marker: str = ""
    width: float = 0.9
    size: float = 4.0
    is_band: bool = False


class Trace(NamedTuple):
    """A line, which NaN interrupts, or the outline of a band."""

    name: str
    """`result`, or the overlay that it belongs to."""
    x: np.ndarray
    y: np.ndarray
    look: Look
    marked: list[int] | None = None
    """The points that have a marker, if not all do."""
    rows: tuple[int, ...] = ()
    column: str = ""
    """The rows of the results, and the column of their table, that `y` is from."""


class Axis(NamedTuple):
    label: str
    limits: tuple[float, float]
    is_log: bool = False
    ticks: tuple[float, ...] = ()
    cases: tuple[str, ...] = ()
    """The names of the bands of a dot plot, from the top."""


class Panel(NamedTuple):
    traces: list[Trace]
    x: Axis
    y: Axis
    title: str = ""
    height: float = style.PANEL_INCHES

    def layers(self) -> list[Trace]:
        """The traces from back to front, so that no overlay hides a result."""
        depth = {"theory": 0, "result": 2, "marks": 3}
        return sorted(self.traces, key=lambda trace: depth.get(trace.name, 1))


class Chart(NamedTuple):
    panels: list[Panel]
    legend: list[list[tuple[Look, str]]]
    """Its entries, in groups that belong together."""
    title: str = ""
    note: str = ""
    width: float = style.COLUMN_INCHES


def draw(chart: Chart) -> Figure:
    """The chart as a Matplotlib figure."""
    shared = len({panel.x for panel in chart.panels}) == 1
    letters = round(16 * chart.width)
    with style.context():
        figure, axes = style.column([panel.height for panel in chart.panels], shared, chart.width)
        for place, panel in zip(axes, chart.panels, strict=True):
            _draw_panel(place, panel, letters)
        for place, panel, below in zip(axes, chart.panels, chart.panels[1:], strict=False):
            if panel.x.label == below.x.label:
                place.set_xlabel("")
        if chart.title:
            figure.suptitle(style.literal(chart.title, letters + 10))
        entries = [(_sample(look), text) for group in chart.legend for look, text in group]
        style.caption(figure, entries, chart.note, [len(group) for group in chart.legend])
    return figure


def _draw_panel(axes: Axes, panel: Panel, letters: int) -> None:
    for trace in panel.layers():
        if trace.look.is_band:
            axes.fill(trace.x, trace.y, label=trace.name, **_properties(trace.look))
        else:
            axes.plot(
                trace.x, trace.y, label=trace.name, markevery=trace.marked,
                clip_on=trace.name != "marks", zorder=3 if trace.name == "marks" else 2,
                **_properties(trace.look),
            )  # fmt: skip
    if panel.y.is_log:
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    if panel.x.is_log:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    elif not panel.x.ticks:
        axes.locator_params(axis="x", nbins=letters // 9, steps=[1, 2, 5, 10])
    if panel.x.ticks:
        axes.set_xticks(panel.x.ticks)
        axes.set_xticks([], minor=True)
        if panel.x.is_log:
            axes.xaxis.set_major_formatter("{x:g}")
    axes.set(
        xlim=panel.x.limits,
        ylim=panel.y.limits,
        title=style.literal(panel.title, 2 * letters // 3 if panel.y.cases else letters),
        xlabel=style.literal(panel.x.label, letters - 12),
        ylabel=style.literal(panel.y.label, max(20, round(20 * panel.height))),
    )
    if cases := panel.y.cases:
        axes.set_yticks(range(len(cases)), [style.literal(name, letters // 3) for name in cases])
        axes.set_yticks(np.arange(len(cases) - 1) + 0.5, minor=True)
        axes.tick_params(axis="y", which="both", length=0)
        axes.grid(False, axis="y")
        axes.grid(True, axis="y", which="minor", color="0.8")
        axes.invert_yaxis()


def _properties(look: Look) -> dict[str, Any]:
    if look.is_band:
        return {"color": look.colour, "alpha": BAND_OPACITY, "linewidth": 0}
    return {
        "color": look.colour,
        "linestyle": "none" if look.dashes is None else (0, look.dashes),
        "linewidth": look.width,
        "marker": look.marker,
        "markersize": look.size,
        "markeredgewidth": 0.75 * look.width if look.dashes is not None else look.width,
    }


def _sample(look: Look) -> Artist:
    return Patch(**_properties(look)) if look.is_band else Line2D([], [], **_properties(look))
