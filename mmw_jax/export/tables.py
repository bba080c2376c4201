"""What both formats hold, in floats and text alone."""

import numpy as np
import pandas as pd

from mmw_jax.export.text import field_names
from mmw_jax.results import schema


def summary(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The columns of summary.csv from `plots.rows.table`, under names that are identifiers."""
    columns = [*keys[1:], "estimator", *schema.SUMMARY_COLUMNS]
    return rows[columns].set_axis(field_names(columns), axis=1)


def curve(row: pd.Series) -> pd.DataFrame:
    """One row's learning curve, with the columns of curves.csv. A batch estimator's is empty."""
    columns = {column: row[name] for name, column in schema.CURVE_COLUMNS.items()}
    table = pd.DataFrame({"iteration": row.iteration} | columns, dtype=float)
    return table[~np.isnan(row.curve_db)]
