"""One figure's results as a table, with each row's true settings and what theory adds to it."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax import config, theory
from mmw_jax.engine import devices, predictions
from mmw_jax.engine.simulation import Cell
from mmw_jax.plots import names
from mmw_jax.plots import rows as table
from mmw_jax.results import tables

SETTING = ("antennas", "paths", "probability", "variance_ratio", "step_size", "snr_db")


def collect(number: int, study: config.Study, results: xr.Dataset) -> pd.DataFrame:
    """The rows of a figure. Titles and verdicts read settings here, so overrides show in them."""
    rows = tables.rows(results)
    found = pd.DataFrame([settings(row.cell) for row in study.rows])
    rows = rows.assign(figure=number, **{name: found[name] for name in found})
    rows["point"] = [row.index for row in study.rows]
    rows["variant"] = [row.name for row in study.rows]
    rows["start_db"] = [curve[0] if len(curve) else np.nan for curve in rows.curve_db]
    rows["curve_gap_db"] = [_curve_gap(row) for row in rows.itertuples()]
    rows["steady"] = (rows.settled == 1) & ~rows.is_stalled & (rows.partial == 0)
    rows["largest_eigenvalue"] = _largest_eigenvalue(study.rows[0].cell, int(rows.trials.iloc[0]))
    rows["sweep"] = [tuple(table.keys(results))] * len(rows)
    return rows


def settings(cell: Cell) -> dict[str, Any]:
    scenario, weight = cell.scenario, cell.estimator.named_part()
    homes = {
        "paths": scenario.channel,
        "probability": scenario.noise,
        "variance_ratio": scenario.noise,
        "step_size": cell.estimator,
        "snr_db": scenario,
        "kernel_gamma": weight,
        "kernel_scale": weight,
        "features": weight,
    }
    found = {name: getattr(home, name, np.nan) for name, home in homes.items()}
    numbers = {name: np.inf if value == "exact" else value for name, value in found.items()}
    return numbers | {"antennas": "{}×{}".format(*scenario.link.shape), "blocks": cell.blocks}


def _curve_gap(row: Any) -> float:
    kept = ~np.isnan(row.curve_db)
    curves = np.array([row.curve_db[kept], row.curve_theory_db[kept]])
    if not kept.any() or not np.isfinite(curves).all():
        return np.nan
    with np.errstate(over="ignore", invalid="ignore"):
        return theory.curve_gap_db(row.iteration[kept], *10 ** (curves / 10))


def _largest_eigenvalue(cell: Cell, trials: int) -> float:
    draws = predictions.draw(cell.scenario, trials, devices.select("cpu"))
    modes = theory.find_modes(cell.scenario.link, draws)
    return np.nan if modes is None or cell.scenario.training.redrawn else modes.eigenvalues.max()


def setting(rows: pd.DataFrame) -> str:
    """The settings that all the rows share, as a figure's title gives them."""
    shared = {name: rows[name].dropna().unique() for name in SETTING}
    return names.describe({name: values[0] for name, values in shared.items() if len(values) == 1})
