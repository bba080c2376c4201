"""The results as the table of `results.tables.rows`, and its division into lines and panels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax.plots import names
from mmw_jax.results import axes
from mmw_jax.settings import InputError, nearest

Group = tuple[dict[str, Any], pd.DataFrame]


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


def label(group: Group, labels: Mapping[str, str]) -> str:
    values, rows = group
    oracle = "estimator" in values and (rows.oracle == 1).all()
    name = names.describe(values, labels)
    said = not oracle or values["estimator"] in labels or "oracle" in values["estimator"].lower()
    return name if said else f"{name} (oracle)"


def listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def known(name: str, choices: list[str], role: str) -> str:
    """The choice that is named, in full or by its last part."""
    matches = [c for c in choices if c == name] or [c for c in choices if c.endswith(f".{name}")]
    if len(matches) != 1:
        hint = "" if matches else nearest(name, choices)
        allowed = ", ".join(matches or choices)
        raise InputError(f"{role} cannot be '{name}'. {hint}Choose from: {allowed}.")
    return matches[0]


def select(results: xr.Dataset, conditions: list[str]) -> xr.Dataset:
    """The rows that have, for each key that is named, one of its values."""
    choices = keys(results)
    kept: dict[str, np.ndarray] = {}
    for condition in conditions:
        key, equals, text = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where takes KEY=VALUE, with one of the keys {', '.join(choices)}.")
        key = known(key, choices, "The key of --where")
        coordinate = results["label" if key == "estimator" else key]
        values = coordinate.values
        if values.dtype.kind in "if":
            match = np.isclose(values, pd.to_numeric(text, errors="coerce"), rtol=1e-9, atol=0)
        else:
            match = np.array([value.replace(" ", "") == text.replace(" ", "") for value in values])
        if not match.any():
            distinct = pd.Series(values).dropna().unique()
            present = "; ".join(v if isinstance(v, str) else f"{v:.10g}" for v in distinct)
            raise InputError(f"No row has {key} = {text}. There are: {present}.")
        # An estimator that lacks the setting is not what the condition is about.
        match |= pd.isna(values) | (values.astype(str) == "")
        kept[key] = match | kept.get(key, False)
    masks: dict[str, np.ndarray] = {}
    for key, match in kept.items():
        dimension = str(results[key].dims[0])
        masks[dimension] = match & masks.get(dimension, True)
    return results.isel(masks)
