"""What a user can choose about a figure, in Matplotlib and in pgfplots alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from mmw_jax.plots import style
from mmw_jax.plots.rows import known, listed
from mmw_jax.settings import InputError

OVERLAYS = ("theory", "bound", "interval", "median", "floor", "eq30", "note", "marks", "legend")
WIDTHS = (2, 20)

Limits = tuple[float | None, float | None]


@dataclass(frozen=True)
class Options:
    """The keywords of `plot` and `export` that change how a figure looks. Text is shown as typed.

    Attributes:
        show: Overlays to add: `theory`, `bound`, `interval`, `median`, `floor`, `eq30`, `note`.
        hide: What to leave out: `theory`, `bound`, `marks`, `legend`.
        labels: New names for estimators, cases, swept keys and overlays, by their present ones.
        title: Above the figure. An empty one leaves only the names of the panels.
        xlabel: Of the horizontal axis.
        ylabel: Of the vertical axis.
        xlim: The low and the high end of the horizontal axis. An end that is None fits the data.
        ylim: The same for the vertical axis.
        xscale: `linear` or `log`. Default: the one that spreads the points.
        width: In inches. Text keeps its size.
    """

    show: str | Sequence[str] = ()
    hide: str | Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    xlim: Limits | None = None
    ylim: Limits | None = None
    xscale: str | None = None
    width: float = style.COLUMN_INCHES

    def __post_init__(self) -> None:
        for role in ("show", "hide"):
            for name in listed(getattr(self, role)):
                known(name, list(OVERLAYS), role)
        if both := set(listed(self.show)) & set(listed(self.hide)):
            raise InputError(f"'{min(both)}' is in both show and hide.")
        if self.xscale is not None:
            known(self.xscale, ["linear", "log"], "xscale")
        for name, ends in (("xlim", self.xlim), ("ylim", self.ylim)):
            pair = np.array((None, None) if ends is None else ends, object)
            if pair.shape != (2,) or not all(end is None or _is_finite(end) for end in pair):
                raise InputError(f"{name} takes two finite numbers, low and high, not {ends!r}.")
            object.__setattr__(self, name, None if ends is None else tuple(pair))
        if not (_is_finite(self.width) and WIDTHS[0] <= self.width <= WIDTHS[1]):
            raise InputError(
                f"width is in inches, from {WIDTHS[0]} to {WIDTHS[1]}, not {self.width!r}."
            )


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
