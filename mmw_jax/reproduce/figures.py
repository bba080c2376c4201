"""Each figure: the bundled config behind it, the part of that config's sweep, and its drawing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mmw_jax.plots import Options, axes, panels
from mmw_jax.plots import rows as table
from mmw_jax.plots.chart import Chart, Look, Panel, Trace, draw
from mmw_jax.plots.key import Key
from mmw_jax.reproduce.rows import setting
from mmw_jax.theory import printed

_LEVELS = ("mse_db", "theory_db", "paper_eq30_db")
_PREDICTIONS = Options(show=("theory", "eq30"))
"""The report judges floors against Eq. 30, and curves and floors against our theory."""


def _filters(rows: pd.DataFrame) -> pd.DataFrame:
    """Least squares lies far below the filters, so the report gives it in a table."""
    return rows[rows.has_curve]


def _lines(rows: pd.DataFrame, *but: str) -> list[str]:
    return table.varying(rows, [key for key in rows.sweep.iloc[0] if not key.endswith(but)])


def _finish(parts: Sequence[Panel], rows: pd.DataFrame, key: Key, remark: str = "") -> Figure:
    return draw(Chart(list(parts), key.legend(), setting(rows), remark))


def learning(rows: pd.DataFrame) -> Figure:
    """Figures 1 to 6."""
    rows = _filters(rows)
    key = Key(rows, _lines(rows), _PREDICTIONS)
    panel = panels.curves(rows, axes.horizontal(rows, "iteration", key.options), key)
    return _finish([panel._replace(height=2.6)], rows, key)


def snr(rows: pd.DataFrame) -> Figure:
    """Figures 8 to 11. The lower panel takes off Eq. 30, and with it the common slope."""
    rows = _filters(rows)
    above = rows.assign(**{name: rows[name] - rows.paper_eq30_db for name in _LEVELS})
    key = Key(rows, _lines(rows, "snr_db"), _PREDICTIONS)
    across = axes.horizontal(rows, "snr_db", key.options)
    top = panels.lines(rows.assign(theory_db=np.nan), "snr_db", "mse_db", across, key)
    bottom = panels.lines(above, "snr_db", "mse_db", across, key)
    bottom = bottom._replace(y=bottom.y._replace(label="MSE over Eq. 30 (dB)"), height=1.7)
    return _finish([top._replace(height=2.2), bottom], rows, key)


def step_size(rows: pd.DataFrame) -> Figure:
    """Figure 7: a panel per filter. Steps within 2% of the limit are left to the report."""
    rows, largest = _filters(rows), rows.largest_eigenvalue.iloc[0]
    close = np.isclose(rows.step_size * largest, 2, rtol=0.02)
    rows = rows if close.all() else rows[~close]
    key = Key(rows, _lines(rows, "estimator"), Options(xscale="log"))
    across, parts = axes.horizontal(rows, "iteration", key.options), []
    grey = Look("#a0a0a0", width=1.4)
    key.explain("floor", grey, "Error at the start")
    for values, part in table.groups(rows, ["estimator"]):
        panel = panels.curves(part, across, key)
        start = Trace("start", np.array(across.limits), np.full(2, part.start_db.iloc[0]), grey)
        parts.append(panel._replace(traces=[start, *panel.traces], title=values["estimator"]))
    limits = f"2/λmax = {2 / largest:.3g}; Eq. 27 gives {printed.eq27_as_printed(largest):.3g}."
    return _finish(parts, rows, key, limits)


def kernel_width(rows: pd.DataFrame) -> Figure:
    """Figure 12: floor and settling time against the width, then against each other."""
    rows = _filters(rows).assign(width=rows.kernel_gamma.fillna(rows.kernel_scale))
    swept = rows[rows.width.notna()] if rows.width.notna().any() else rows
    key = Key(rows, ["estimator", *_shared(rows)], Options())
    parts = _floor_and_time(swept, "width", "γ of mcc, or β of rff_mcc", key)
    if len(steady := rows[rows.steady & rows.settling_iterations.notna()]):
        across = axes.horizontal(steady, "settling_iterations", key.options)
        parts.append(panels.lines(steady, "settling_iterations", "mse_db", across, key))
    remark = (
        "A mark on the middle panel's edge has no settling time. "
        "Bottom: the settled points above, and lms with ever smaller steps."
    )
    return _finish(parts, swept, key, remark)


def features(rows: pd.DataFrame) -> Figure:
    """Figure 13. LMS and the exact limit have no feature count, and are level lines."""
    x = "estimators.rff_mcc.features"
    rows = _filters(rows).assign(**{x: rows.features.replace(np.inf, np.nan)})
    key = Key(rows, ["estimator", *_shared(rows)], Options(show="interval"))
    return _finish(_floor_and_time(rows, x, "Random features", key), rows, key)


def _shared(rows: pd.DataFrame) -> list[str]:
    return [key for key in _lines(rows) if not table.is_own(key)]


def _floor_and_time(rows: pd.DataFrame, x: str, label: str, key: Key) -> list[Panel]:
    across = axes.horizontal(rows, x, Options(xlabel=label))
    floor, time = (panels.lines(rows, x, y, across, key) for y in ("mse_db", "settling_iterations"))
    return [floor, time._replace(height=1.5)]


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
