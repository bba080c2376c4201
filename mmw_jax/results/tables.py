"""Results as flat tables."""

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax.results import schema, statistics, verdicts
from mmw_jax.results.dataset import axes, metric_columns


def summary_columns(results: xr.Dataset) -> list[str]:
    """The fixed columns, then each metric's with its interval."""
    more = [name for one in metric_columns(results) for name in schema.metric_variables(one)[:3]]
    return list(dict.fromkeys([*schema.SUMMARY_COLUMNS, *filter(results.__contains__, more)]))


def summary(results: xr.Dataset) -> pd.DataFrame:
    """A row per sweep point and estimator. A cell that does not apply is missing."""
    table = flatten(results, summary_columns(results))
    kinds = dict.fromkeys(schema.COUNTS, "Int64") | dict.fromkeys(schema.FLAGS, "boolean")
    return table.astype(kinds)


def rows(results: xr.Dataset) -> pd.DataFrame:
    """The summary in plain floats, with each curve as an array in one cell, and `schema.MARKS`.

    The terminal, the figures and the reports all mark a row by these. `stalled` counts the trials
    far above the median, so it is 0 when all of them stall: `is_stalled` also holds where the
    median has levelled off far above its floor, and where nothing was learned. Such a row has no
    settling time.
    """
    table = flatten(results, summary_columns(results))
    iterations = np.atleast_1d(results.iteration.values)
    for name in schema.CURVE_COLUMNS:
        curves = results[name].transpose(*results.trials.dims, ...).values
        table[name] = list(curves.reshape(len(table), len(iterations)))
    diverged, frozen = table.diverged > 0, table.frozen == 1
    margin = statistics.decibels(verdicts.STALLED_RATIO)
    above = (table.settled == 1) & (table.median_db > table.theory_db + margin) & ~frozen
    stalled = ((table.stalled > 0) | above | frozen) & ~diverged
    return table.assign(
        settling_iterations=table.settling_iterations.mask(stalled),
        iteration=[iterations] * len(table),
        has_curve=[not np.isnan(curve).all() for curve in table.curve_db],
        is_diverged=diverged,
        is_unsettled=(table.settled == 0) & ~diverged & ~frozen,
        is_above_floor=above,
        is_frozen=frozen,
        is_stalled=stalled,
        is_heavy=(table.heavy_tailed == 1) & ~diverged & ~frozen,
    )


def curves(results: xr.Dataset) -> pd.DataFrame:
    """A row per learning curve and recorded iteration."""
    table = flatten(results, list(schema.CURVE_COLUMNS), "iteration").dropna(subset="curve_db")
    table = table.rename(columns=schema.CURVE_COLUMNS).reset_index(drop=True)
    return table.astype({"heavy_tailed": "boolean"})


def flatten(results: xr.Dataset, variables: list[str], *extra: str) -> pd.DataFrame:
    chosen = results[variables]
    if not chosen.dims:
        chosen = chosen.expand_dims("estimator")
    table = chosen.to_dataframe(dim_order=chosen[variables[0]].dims).reset_index()
    table["estimator"] = table["label"]
    return table[[*axes(results), "estimator", *extra, *variables]]


def to_csv(table: pd.DataFrame) -> str:
    """CSV text. A label that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.copy()
    for name, column in table.items():
        if pd.api.types.is_bool_dtype(column):
            table[name] = column.astype("string").str.lower()
        elif not pd.api.types.is_numeric_dtype(column):
            table[name] = column.astype("string").str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
    return table.to_csv(index=False, float_format="%.10g", lineterminator="\n")
