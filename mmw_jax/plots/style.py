"""The style: one IEEE column, embedded fonts, and lines that differ without colour."""

import contextlib
import functools
import io
import logging
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

Entry = tuple[Artist, str]

COLUMN_INCHES = 3.5
PANEL_INCHES = 1.9
FORMATS = ("png", "pdf")

COLOURS = ("#0072b2", "#d55e00", "#6a1248", "#009e73", "#332288", "#b8860b", "#cc5c9a", "#667722")
"""Dark enough to print in grey, and distinct to most colour-blind readers."""
DASHES: tuple[tuple[float, ...], ...] = (
    (),
    (4, 2),
    (6, 1.5, 1.5, 1.5),
    (2, 1.2),
    (9, 2),
    (4, 1.2, 1, 1.2, 1, 1.2),
    (3, 4),
    (8, 1.5, 3, 1.5),
)
MARKERS = ("o", "s", "^", "D", "v", "*", "<", "p", ">")

_FONTS = (
    "STIXGeneral",
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Serif CJK JP",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Microsoft YaHei",
    "Yu Gothic",
    "Malgun Gothic",
    "Arial Unicode MS",
)
_SETTINGS = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 8,
    "axes.titlepad": 6,  # Clear of the marks on a panel's upper edge.
    "axes.labelpad": 2,
    "axes.linewidth": 0.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "grid.linewidth": 0.4,
    "legend.frameon": False,
    "legend.borderpad": 0.2,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.25,
    "lines.scale_dashes": False,
    "markers.fillstyle": "none",  # So that a marker hides no other at the same point.
    "mathtext.fontset": "stix",
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.5,
    "ytick.major.width": 0.5,
    "xtick.minor.size": 1.3,
    "xtick.minor.width": 0.4,
    "ytick.minor.size": 1.3,
    "ytick.minor.width": 0.4,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # TrueType. IEEE refuses the default, Type 3.
    "ps.fonttype": 42,
}


@contextlib.contextmanager
def context() -> Iterator[None]:
    """Draw inside this block. The user's own settings return at its end."""
    settings = _SETTINGS | {"font.family": _font_families()}
    with mpl.style.context(["default", settings]), warnings.catch_warnings():
        # One for each character and each drawing. `literal` says it once.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class ColumnFigure(Figure):
    """A Figure that keeps this style when it is saved or shown later, without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with context():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue(), {"width": round(150 * self.get_figwidth())}


def column(
    heights: Sequence[float], sharex: bool = True, width: float = COLUMN_INCHES
) -> tuple[Figure, list[Axes]]:
    """A figure with stacked panels of the given heights in inches."""
    figure = ColumnFigure(figsize=(width, sum(heights) + 0.35), layout="constrained")
    FigureCanvasAgg(figure)
    panels = figure.subplots(len(heights), sharex=sharex, squeeze=False, height_ratios=heights)
    return figure, list(panels[:, 0])


def look(index: int) -> tuple[str, tuple[float, ...], str]:
    """The colour, dashes and marker of a figure's line number `index`."""
    return COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)], MARKERS[index % len(MARKERS)]


def literal(text: str, width: int = 62) -> str:
    r"""Text that Matplotlib shows as typed, never as mathematics, in lines of at most `width`.

    >>> print(literal("$x$"))
    \$x\$
    """
    if not all(_has_glyph(character) for character in text if character.isprintable()):
        _advise()
    return textwrap.fill(text, width, max_lines=6, placeholder=" …").replace("$", r"\$")


def caption(
    figure: Figure, entries: Sequence[Entry], note: str = "", groups: Sequence[int] = ()
) -> None:
    """Makes the figure taller, and puts the legend and a note there, below all data.

    `groups` counts the entries that belong together. Where there is room, each is a column.
    """
    used = 0.03
    if note:
        lines = literal(note, round(21 * figure.get_figwidth()))
        text = figure.text(0.05, used, lines, fontsize=7, va="bottom")
        text.set_transform(figure.dpi_scale_trans)
        used += text.get_window_extent().height / figure.dpi + 0.03
    if entries:
        used += _legend(figure, entries, groups, used).get_window_extent().height / figure.dpi
    height = figure.get_figheight() + used
    figure.set_figheight(height)
    figure.align_ylabels()
    figure.set_layout_engine("constrained", rect=(0, used / height, 1, 1 - used / height))


def _legend(
    figure: Figure, entries: Sequence[Entry], groups: Sequence[int], bottom: float
) -> Legend:
    """The legend with the fewest rows that fits the figure's width."""
    count, width = len(entries), figure.get_figwidth()
    heights = sorted({-(-count // columns) for columns in range(1, int(1.2 * width) + 1)})
    layouts = [[height] * -(-count // height) for height in heights]
    if len(groups) > 2:
        layouts = sorted([list(groups), *layouts], key=lambda one: max(one) - 1.5 * (one == groups))
    for layout in layouts:
        remaining, blank = iter(entries), (Line2D([], [], linestyle="none"), "")
        cells = [
            next(remaining, blank) if row < height else blank
            for height in layout
            for row in range(max(layout))
        ]
        legend = figure.legend(
            [handle for handle, _ in cells],
            ["-"] * len(cells),  # Set below, as Matplotlib hides a label that starts with "_".
            ncols=len(layout),
            loc="lower center",
            borderaxespad=0,
            bbox_to_anchor=(width / 2, bottom),
            bbox_transform=figure.dpi_scale_trans,
        )
        for text, (_, label) in zip(legend.get_texts(), cells, strict=True):
            text.set_text(literal(label, round(17 * width) - 10))
        if len(layout) == 1 or legend.get_window_extent().width <= figure.bbox.width:
            break
        legend.remove()
    return legend


def files(stem: str | Path) -> list[Path]:
    """The files that `save` writes."""
    return [Path(f"{stem}.{suffix}") for suffix in FORMATS]


def save(figure: Figure, stem: str | Path) -> list[Path]:
    """Writes `stem`.png and `stem`.pdf."""
    paths = files(stem)
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    layout = figure.get_layout_engine()
    with context():
        for path in paths:
            figure.savefig(path)
            figure.set_layout_engine(None)  # The first file's layout, which is slow, serves all.
    figure.set_layout_engine(layout)
    return paths


@functools.cache
def _font_families() -> list[str]:
    """Each character is drawn in the first of these that has it."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _FONTS if name in installed]


@functools.cache
def _has_glyph(character: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _font_families())
    return any(font.get_char_index(ord(character)) for font in fonts)


@functools.cache
def _advise() -> None:
    """Says once, for a whole run, that some characters will be drawn as boxes."""
    logging.getLogger(__name__).warning(
        "The figures show boxes for characters of a label that no font here has. For Chinese, "
        "Japanese or Korean, install Noto Sans CJK, delete Matplotlib's font cache, and redraw "
        "with mmw-jax plot."
    )
