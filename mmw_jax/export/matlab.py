"""Results as one `.mat` file."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import xarray as xr

from mmw_jax.export import tables
from mmw_jax.plots import rows as table
from mmw_jax.results import schema


def write(results: xr.Dataset, out: Path) -> list[Path]:
    """Row k of `summary` has the curve `curves(k)` and row k of each matrix in `trials`."""
    path = out if out.suffix.lower() == ".mat" else out / "results.mat"
    rows = table.table(results)
    summary = tables.summary(rows, table.keys(results))
    curves = [tables.curve(row) for _, row in rows.iterrows()]
    records = np.empty(len(curves), [(name, object) for name in curves[0]])
    records[:] = [tuple(_column(column) for _, column in curve.items()) for curve in curves]
    trials = {
        name.removeprefix("trial_"): results[name].transpose(*results.trials.dims, ...).values
        for name in schema.TRIAL_VARIABLES
    }
    variables = {
        "summary": {name: _column(column) for name, column in summary.items()},
        "curves": records,
        "trials": {name: values.reshape(len(rows), -1) for name, values in trials.items()},
        "info": dict(results.attrs),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        scipy.io.savemat(
            file, variables, long_field_names=True, do_compression=True, oned_as="column"
        )
    return [path]


def _column(values: pd.Series) -> np.ndarray:
    """A column of doubles, or a cell array of text."""
    return values.to_numpy(float if pd.api.types.is_numeric_dtype(values) else object)[:, None]
