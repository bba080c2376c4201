"""Results as one `.mat` file."""

import io

import numpy as np
import pandas as pd
import scipy.io
import xarray as xr

from mmw_jax.export import tables
from mmw_jax.results import schema
from mmw_jax.results.tables import rows as result_rows


def content(results: xr.Dataset) -> bytes:
    """Row k of `summary` has the curve `curves(k)` and row k of each matrix in `trials`."""
    rows = result_rows(results)
    summary = tables.summary(results)
    curves = [tables.curve(row) for _, row in rows.iterrows()]
    records = np.empty(len(curves), [(name, object) for name in curves[0]])
    records[:] = [tuple(_column(column) for _, column in curve.items()) for curve in curves]

    def by_row(name: str) -> np.ndarray:
        values = results[name].transpose(*results.trials.dims, ...).values
        return values.reshape(len(rows), *(values.shape[results.trials.ndim :] or [1]))

    per_trial = [
        name for name in map(str, results) if name.startswith("trial_") and name not in rows
    ]
    fields = tables.field_names([name.removeprefix("trial_") for name in per_trial])
    variables = {
        "summary": {name: _column(column) for name, column in summary.items()},
        "curves": records,
        "trials": dict(zip(fields, map(by_row, per_trial), strict=True)),
        "info": dict(results.attrs),
    } | {name: by_row(name) for name in schema.MATRICES if name in results}
    file = io.BytesIO()
    scipy.io.savemat(file, variables, long_field_names=True, do_compression=True, oned_as="column")
    return file.getvalue()


def _column(values: pd.Series) -> np.ndarray:
    """A column of doubles, or a cell array of text."""
    return values.to_numpy(float if pd.api.types.is_numeric_dtype(values) else object)[:, None]
