"""Each figure: the bundled config behind it, the part of that config's sweep, and its drawing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmw_jax.plots import names, style
from mmw_jax.plots import rows as table
from mmw_jax.plots.figure import note
from mmw_jax.plots.key import Key
from mmw_jax.plots.panels import draw_curves, draw_lines
from mmw_jax.reproduce.rows import setting
from mmw_jax.theory import printed

_LEVELS = ("mse_db", "mse_low_db", "mse_high_db", "median_db", "theory_db", "paper_eq30_db")


def _filters(rows: pd.DataFrame) -> pd.DataFrame:
    """Least squares lies far below the filters, so the report gives it in a table."""
    return rows[rows.has_curve]


def _lines(rows: pd.DataFrame, *but: str) -> list[str]:
    return table.varying(rows, [key for key in rows.sweep.iloc[0] if not key.endswith(but)])


def _finish(figure: Figure, rows: pd.DataFrame, key: Key, x: str, remark: str = "") -> Figure:
    figure.axes[0].set_title(style.literal(setting(rows)))
    style.caption(figure, key.entries(), f"{note(rows, x, 'mse_db')} {remark}")
    return figure


def _label(panel: Axes, x: str, y: str) -> None:
    panel.set(xlabel=names.title(x), ylabel=names.title(y))


def learning(rows: pd.DataFrame) -> Figure:
    """Figures 1 to 6."""
    rows = _filters(rows)
    with style.context():
        (figure, (panel,)), key = style.column([2.6]), Key(rows, _lines(rows))
        draw_curves(panel, rows, key)
        _label(panel, "iteration", "mse_db")
        return _finish(figure, rows, key, "iteration")


def snr(rows: pd.DataFrame) -> Figure:
    """Figures 8 to 11. The lower panel takes off Eq. 30, and with it the common slope."""
    rows = _filters(rows)
    above = rows.assign(crb_db=np.nan, **{n: rows[n] - rows.paper_eq30_db for n in _LEVELS})
    with style.context():
        (figure, (top, bottom)), key = style.column([2.2, 1.6]), Key(rows, _lines(rows, "snr_db"))
        draw_lines(top, rows, "snr_db", "mse_db", key)
        draw_lines(bottom, above, "snr_db", "mse_db", key)
        _label(top, "", "mse_db")
        _label(bottom, "snr_db", "MSE over Eq. 30 (dB)")
        return _finish(figure, rows, key, "snr_db")


def step_size(rows: pd.DataFrame) -> Figure:
    """Figure 7: a panel per filter. Steps within 2% of the limit are left to the report."""
    rows, largest = _filters(rows), rows.largest_eigenvalue.iloc[0]
    close = np.isclose(rows.step_size * largest, 2, rtol=0.02)
    rows = (rows if close.all() else rows[~close]).assign(theory_db=np.nan, paper_eq30_db=np.nan)
    filters = table.groups(rows, ["estimator"])
    with style.context():
        figure, panels = style.column([1.9] * len(filters))
        key = Key(rows, _lines(rows, "estimator"))
        panels[-1].set_xscale("symlog", linthresh=1, linscale=0.25, subs=range(2, 10))
        for panel, (values, part) in zip(panels, filters, strict=True):
            draw_curves(panel, part, key)
            _label(panel, "", style.literal(f"MSE of {values['estimator']} (dB)", 30))
        panels[-1].set(xlabel=names.title("iteration"), xlim=(0, rows.blocks.max()))
        panels[-1].xaxis.set_major_formatter("{x:g}")
        limits = f"2/λmax = {2 / largest:.3g}; Eq. 27 gives {printed.eq27_as_printed(largest):.3g}."
        return _finish(figure, rows, key, "iteration", limits)


def kernel_width(rows: pd.DataFrame) -> Figure:
    """Figure 12: floor and settling time against the width, then against each other."""
    rows = _filters(rows).assign(paper_eq30_db=np.nan)
    rows["width"] = rows.kernel_gamma.fillna(rows.kernel_scale)
    swept = rows[rows.width.notna()] if rows.width.notna().any() else rows
    with style.context():
        figure, (floor, time, both) = style.column([1.9, 1.5, 1.9], sharex=False)
        key = Key(rows, ["estimator", *_shared(rows)])
        _floor_and_time((floor, time), swept, "width", key)
        time.set_xlabel("γ of mcc, or β of rff_mcc")
        if len(steady := rows[rows.steady & rows.settling_iterations.notna()]):
            draw_lines(both, steady, "settling_iterations", "mse_db", key)
        _label(both, "settling_iterations", "mse_db")
        remark = (
            "A mark on the middle panel's edge has no settling time. "
            "Bottom: the settled points above, and lms with ever smaller steps."
        )
        return _finish(figure, swept, key, "width", remark)


def features(rows: pd.DataFrame) -> Figure:
    """Figure 13. LMS and the exact limit have no feature count, and are level lines."""
    rows, x = _filters(rows).assign(paper_eq30_db=np.nan), "estimators.rff_mcc.features"
    rows[x] = rows.features.replace(np.inf, np.nan)
    with style.context():
        figure, panels = style.column([1.9, 1.4])
        key = Key(rows, ["estimator", *_shared(rows)])
        _floor_and_time(panels, rows, x, key)
        panels[-1].set_xlabel(names.title(x))
        return _finish(figure, rows, key, x)


def _shared(rows: pd.DataFrame) -> list[str]:
    return [key for key in _lines(rows) if not table.is_own(key)]


def _floor_and_time(panels: Sequence[Axes], rows: pd.DataFrame, x: str, key: Key) -> None:
    for panel, y in zip(panels, ("mse_db", "settling_iterations"), strict=True):
        draw_lines(panel, rows, x, y, key)
        panel.set_ylabel(names.title(y))


class Recipe(NamedTuple):
    subject: str
    config: str
    overrides: tuple[str, ...]
    draw: Callable[[pd.DataFrame], Figure]

    def settings(self, overrides: Sequence[str]) -> list[str]:
        """Its overrides, then the user's. Whoever chooses the estimators gets none of ours."""
        chosen = any(item.partition("=")[0].strip() == "estimators" for item in overrides)
        own = [item for item in self.overrides if not (chosen and item.startswith("estimators."))]
        return [*own, *overrides]


_SMALL, _LARGE = ("link=32x32",), ("link=64x64",)
_LS = "estimators.ls={type: ls}"
_SMALL_WIDTH = "estimators.mcc.kernel_gamma=1.09e-3"  # See the head of scenario2.yaml.

FIGURES = {
    1: Recipe("Scenario 1", "scenario1", _SMALL, learning),
    2: Recipe("Scenario 1", "scenario1", _LARGE, learning),
    3: Recipe("Scenario 2", "scenario2", ("array=[8,4]", _SMALL_WIDTH, _LS), learning),
    4: Recipe("Scenario 2", "scenario2", ("array=[8,8]", _LS), learning),
    5: Recipe("Scenario 3", "scenario3", ("scatterers=four",), learning),
    6: Recipe("Scenario 3", "scenario3", ("scatterers=five",), learning),
    7: Recipe("Step size", "step_size", (), step_size),
    8: Recipe("SNR and Γ", "snr_variance_ratio", _SMALL, snr),
    9: Recipe("SNR and Γ", "snr_variance_ratio", _LARGE, snr),
    10: Recipe("SNR and p", "snr_probability", _SMALL, snr),
    11: Recipe("SNR and p", "snr_probability", _LARGE, snr),
    12: Recipe("Kernel width", "kernel_width", (), kernel_width),
    13: Recipe("Number of features", "features", (), features),
}


def stem(number: int) -> str:
    """The name of a figure's files, and of the folder with its results."""
    return f"figure{number:02}"
