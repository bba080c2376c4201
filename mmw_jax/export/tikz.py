"""A chart as pgfplots pictures, one for each panel."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mmw_jax.export.tables import tex
from mmw_jax.plots.chart import BAND_OPACITY, Axis, Chart, Look, Panel, Trace

REACH = 20
"""How many axis lengths a point may lie outside its axis. TeX's lengths overflow further out."""
TALLEST_INCHES = 7.5

_MARKS = {
    "o": ("o", 0),
    "s": ("square", 0),
    "^": ("triangle", 0),
    "<": ("triangle", 90),
    "v": ("triangle", 180),
    ">": ("triangle", 270),
    "D": ("diamond", 0),
    "p": ("pentagon", 0),
    "*": ("star", 0),
    "3": ("Mercedes star", 90),
    "4": ("Mercedes star", 270),
    ".": ("*", 0),
}
"""Matplotlib's markers as TikZ's, with a rotation. The others have one name in both."""

Source = Callable[[Trace], str | None]
"""Gives the `table` that holds exactly a trace's points, if there is one."""


def pictures(chart: Chart, source: Source) -> Iterator[str]:
    """Each has the whole legend, so that it can be copied alone."""
    entries = [entry for group in chart.legend for entry in group]
    longest = max((len(text) for _, text in entries), default=0)
    columns = max(1, min(len(entries), int(chart.width / (0.45 + 0.055 * longest))))
    for panel in chart.panels:
        title = ", ".join(filter(None, [chart.title, panel.title]))
        options = [
            f"width={chart.width:g}in, height={min(panel.height + 0.5, TALLEST_INCHES):.2f}in",
            f"title={{{tex(title)}}}",
            _axis("x", panel.x),
            _axis("y", panel.y),
            r"font=\footnotesize, grid=major, grid style={black!8}, unbounded coords=jump",
            f"legend columns={columns}, legend cell align=left",
            "legend style={at={(0.5,0)}, anchor=north, yshift=-9mm, draw=none}",
        ]
        text = [r"\begin{tikzpicture}", r"\begin{axis}[", *(f"  {one}," for one in options), "]"]
        for look, label in entries:
            text += [rf"  \addlegendimage{{{_style(look)}}}", rf"  \addlegendentry{{{tex(label)}}}"]
        text += filter(None, (_plot(trace, panel, source) for trace in panel.layers()))
        yield "\n".join([*text, r"\end{axis}", r"\end{tikzpicture}"])
    if chart.note:
        yield rf"{{\footnotesize {tex(chart.note)}}}"


def _axis(name: str, axis: Axis) -> str:
    options = [f"{name}label={{{tex(axis.label)}}}"]
    options += [f"{name}min={axis.limits[0]:.10g}", f"{name}max={axis.limits[1]:.10g}"]
    if axis.is_log:
        options.append(f"{name}mode=log")
    if axis.cases:
        options.append(f"{name} dir=reverse")
    if ticks := axis.ticks or range(len(axis.cases)):
        options.append(f"{name}tick={{{_numbers(ticks)}}}")
    if texts := axis.cases or [f"{tick:g}" for tick in axis.ticks if axis.is_log]:
        labels = "".join(f"{{{tex(text)}}}," for text in texts)
        options.append(f"{name}ticklabels={{{labels}}}")
    return ", ".join(options)


def _style(look: Look) -> str:
    red, green, blue = bytes.fromhex(look.colour[1:])
    colour = f"{{rgb,255:red,{red};green,{green};blue,{blue}}}"
    if look.is_band:
        return f"area legend, draw=none, fill={colour}, fill opacity={BAND_OPACITY}"
    options = [f"color={colour}", f"line width={look.width:g}pt"]
    if look.dashes is None:
        options.append("only marks")
    elif look.dashes:
        pattern = (f"{('on', 'off')[i % 2]} {length:g}pt" for i, length in enumerate(look.dashes))
        options.append(f"dash pattern={' '.join(pattern)}")
    if look.marker:
        mark, turn = _MARKS.get(look.marker, (look.marker, 0))
        radius = look.size * {".": 0.25, "x": 0.7}.get(look.marker, 0.5)
        options += [f"mark={mark}", f"mark size={radius:.3g}pt"]
        options.append(f"mark options={{solid{f', rotate={turn}' * bool(turn)}}}")
    return ", ".join(options)


def _plot(trace: Trace, panel: Panel, source: Source) -> str:
    points = np.column_stack([trace.x, trace.y]).astype(float)
    if not np.isfinite(points).all(axis=1).any():
        return ""
    near = np.column_stack([_near(points[:, 0], panel.x), _near(points[:, 1], panel.y)])
    data = source(trace) if np.array_equal(near, points, equal_nan=True) else None
    if data is None:
        pairs = [f"({_numbers(point)})" for point in near]
        rows = (" ".join(pairs[start : start + 4]) for start in range(0, len(pairs), 4))
        data = "coordinates {" + "\n    ".join(rows) + "}"
    options = [_style(trace.look), "forget plot"]
    if trace.marked is not None:
        indices = _numbers(index + 1 for index in trace.marked)
        options.append(f"mark indices={{{indices}}}" if indices else "mark=none")
    end = " -- cycle" * trace.look.is_band
    return rf"  \addplot[{', '.join(options)}]" + f" % {trace.name}\n    {data}{end};"


def _near(values: np.ndarray, axis: Axis) -> np.ndarray:
    low, high = axis.limits
    reach = np.inf if axis.is_log else REACH * (high - low)
    return values.clip(low - reach, high + reach)


def _numbers(values: Iterable[float]) -> str:
    return ",".join(f"{value:.10g}" for value in values)
