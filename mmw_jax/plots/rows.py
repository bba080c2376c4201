"""The results as one table that includes the curves, and its division into lines and panels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax.plots import names
from mmw_jax.results import axes, schema, summary

Group = tuple[dict[str, Any], pd.DataFrame]

STUCK_DB = 10


def table(results: xr.Dataset) -> pd.DataFrame:
    """The summary in plain floats, where each curve is an array in one cell.

    `stalled` counts trials far above the median, so it is 0 when all of them stall. `stuck` also
    holds where the mean has levelled off far above its floor. Such a row has no settling time.
    """
    rows = summary(results)
    rows = rows.astype(dict.fromkeys((*schema.COUNTS, *schema.FLAGS), "Float64"))
    rows = rows.astype(dict.fromkeys((*schema.COUNTS, *schema.FLAGS), float))
    levelled = (rows.settled == 1) & (rows.mse_db > rows.theory_db + STUCK_DB)
    rows["stuck"] = ((rows.stalled > 0) | levelled) & ~(rows.diverged > 0)
    rows["settling_iterations"] = rows.settling_iterations.mask(rows.stuck)
    iterations = np.atleast_1d(results.iteration.values)
    for name in schema.CURVE_COLUMNS:
        curves = results[name].transpose(*results.trials.dims, ...).values
        rows[name] = list(curves.reshape(len(rows), len(iterations)))
    rows["iteration"] = [iterations] * len(rows)
    rows["has_curve"] = [not np.isnan(curve).all() for curve in rows.curve_db]
    return rows


def keys(results: xr.Dataset) -> list[str]:
    """The columns that together tell the rows apart."""
    return ["estimator", *axes(results)]


def is_own(key: str) -> bool:
    """Whether the key tells estimators apart, as their label and their own settings do."""
    return key == "estimator" or key.startswith("estimators.")


def is_numeric(rows: pd.DataFrame, key: str) -> bool:
    return pd.api.types.is_numeric_dtype(rows[key])


def varying(rows: pd.DataFrame, among: Sequence[str]) -> list[str]:
    return [key for key in among if rows[key].nunique(dropna=False) > 1]


def groups(rows: pd.DataFrame, by: Sequence[str]) -> list[Group]:
    """The rows that share each combination of values, in the sweep's order."""
    if not by:
        return [({}, rows)]
    parts = [part for _, part in rows.groupby(list(by), sort=False, dropna=False)]
    parts.sort(key=lambda part: part.index[0])
    return [({key: part[key].iloc[0] for key in by}, part) for part in parts]


def label(group: Group) -> str:
    values, rows = group
    oracle = "estimator" in values and (rows.oracle == 1).all()
    name = names.describe(values)
    return f"{name} (oracle)" if oracle and "oracle" not in values["estimator"].lower() else name
