"""Results as flat tables."""

import pandas as pd
import xarray as xr

from mmw_jax.results import schema
from mmw_jax.results.dataset import axes


def summary(results: xr.Dataset) -> pd.DataFrame:
    """A row per sweep point and estimator. A cell that does not apply is missing."""
    table = _flatten(results, list(schema.SUMMARY_COLUMNS))
    kinds = dict.fromkeys(schema.COUNTS, "Int64") | dict.fromkeys(schema.FLAGS, "boolean")
    return table.astype(kinds)


def curves(results: xr.Dataset) -> pd.DataFrame:
    """A row per learning curve and recorded iteration."""
    table = _flatten(results, list(schema.CURVE_COLUMNS), "iteration").dropna(subset="curve_db")
    table = table.rename(columns=schema.CURVE_COLUMNS).reset_index(drop=True)
    return table.astype({"heavy_tailed": "boolean"})


def _flatten(results: xr.Dataset, variables: list[str], *extra: str) -> pd.DataFrame:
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
