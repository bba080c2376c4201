"""Rows of results laid out as a Dataset, and paired comparisons within one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from mmw_jax.results import schema, statistics
from mmw_jax.settings import InputError

_TEXT = ("snr_reference", "precision")


@dataclass(frozen=True)
class Record:
    """One estimator at one sweep point."""

    index: tuple[int, ...]
    name: str
    label: str
    own_values: Mapping[str, Any]
    iterations: np.ndarray | None
    values: Mapping[str, Any]


def assemble(
    shared: Mapping[str, Sequence[Any]],
    axis_order: Sequence[str],
    records: Sequence[Record],
    metrics: Mapping[str, bool],
    attributes: Mapping[str, Any],
) -> xr.Dataset:
    """A Dataset whose dimensions are the shared axes and `estimator`.

    An axis of one estimator's own gives that estimator several entries, and is a coordinate.
    `metrics` says of each metric's column whether it is an error rate.
    """
    entries = {record.name: record for record in records}
    place = {name: position for position, name in enumerate(entries)}
    grids = [record.iterations for record in records if record.iterations is not None]
    iterations = np.unique(np.concatenate(grids)) if grids else np.zeros(0, int)
    dims, shape = (*shared, "estimator"), (*map(len, shared.values()), len(entries))
    layout: dict[str, tuple[str, ...]] = dict.fromkeys(schema.SUMMARY_COLUMNS + schema.DETAILS, ())
    layout |= dict.fromkeys(schema.CURVE_COLUMNS, ("iteration",))
    layout |= dict.fromkeys(schema.TRIAL_VARIABLES, ("trial",))
    for *summary, by_trial in map(schema.metric_variables, metrics):
        layout |= dict.fromkeys(summary, ()) | {by_trial: ("trial",)}
    trials = max(len(record.values.get("trial_mse", ())) for record in records)
    sizes = {"iteration": len(iterations), "trial": trials}
    if kept := [
        r.values[name].shape for r in records for name in schema.MATRICES if name in r.values
    ]:
        layout |= dict.fromkeys(schema.MATRICES, schema.MATRIX_DIMS)
        sizes |= dict(zip(schema.MATRIX_DIMS, np.max(kept, axis=0), strict=True))

    variables = {}
    for name, more in layout.items():
        empty = (
            np.array("", object) if name in _TEXT else np.array(np.nan + 0j if more[1:] else np.nan)
        )
        variables[name] = (*dims, *more), np.tile(empty, (*shape, *(sizes[d] for d in more)))
    for record in records:
        columns = np.searchsorted(
            iterations, [] if record.iterations is None else record.iterations
        )
        for name, value in record.values.items():
            within = (columns,) if name in schema.CURVE_COLUMNS else map(slice, np.shape(value))
            variables[name][1][(*record.index, place[record.name], *within)] = value

    coordinates: dict[str, Any] = {name: _column(labels) for name, labels in shared.items()}
    coordinates |= {"estimator": _column(list(entries)), "iteration": iterations}
    coordinates["trial"] = np.arange(trials)
    coordinates["label"] = "estimator", _column([record.label for record in entries.values()])
    for name in axis_order:
        if name not in shared:
            own = [record.own_values.get(name) for record in entries.values()]
            coordinates[name] = "estimator", _column(own)
    fixed = {"format_version": schema.FORMAT_VERSION, "axes": json.dumps(list(axis_order))}
    fixed["metrics"] = json.dumps(list(metrics))
    fixed["error_rates"] = json.dumps([name for name, is_rate in metrics.items() if is_rate])
    results = xr.Dataset(variables, coordinates, fixed | dict(attributes))
    if sizes.get(band := schema.MATRIX_DIMS[1]) == 1:
        results = results.squeeze(band)
    versus_first = compare(results, next(iter(entries))).where(
        results.estimator != results.estimator[0].item()
    )
    return results.assign({name: versus_first[name] for name in versus_first})


def _column(values: Sequence[Any]) -> np.ndarray:
    if any(isinstance(value, str) for value in values):
        return np.array([value or "" for value in values], object)
    return np.array([np.nan if value is None else value for value in values])


def axes(results: xr.Dataset) -> list[str]:
    """The names of the sweep's axes, in the config's order."""
    return [name for name in json.loads(results.attrs["axes"]) if name in results.coords]


def metric_columns(results: xr.Dataset) -> list[str]:
    """The names of the metrics' values. Results that do not list them can hold only the rates."""
    listed = json.loads(results.attrs.get("metrics", json.dumps(schema.RATES)))
    return [name for name in listed if name in results]


def error_rates(results: xr.Dataset) -> list[str]:
    """Those of `metric_columns` that are shares of rare events."""
    return json.loads(results.attrs.get("error_rates", "[]"))


def compare(results: xr.Dataset, reference: str) -> xr.Dataset:
    """Each estimator's `mse` over that of `reference`, in dB, with a paired 95% interval.

    All estimators see the same channels and noise, so this is tighter than two intervals suggest.
    """
    if reference not in results.estimator.values:
        names = ", ".join(results.estimator.values)
        raise InputError(f"No estimator is named '{reference}'. There are: {names}.")

    def paired(values: np.ndarray, base: np.ndarray, period: float) -> tuple[Any, ...]:
        trial = np.flatnonzero(~np.isnan(values) & ~np.isnan(base))
        if not len(trial):
            return np.nan, np.nan, np.nan
        unit = statistics.units(trial, None if np.isnan(period) else int(period))
        return tuple(statistics.ratio(values[trial], base[trial], unit))

    base = results.trial_mse.sel(estimator=[reference]).isel(estimator=0, drop=True)
    columns = xr.apply_ufunc(
        paired,
        results.trial_mse,
        base,
        results.channel_period,
        input_core_dims=[["trial"], ["trial"], []],
        output_core_dims=[[], [], []],
        vectorize=True,
    )
    titles = ("difference_db", "difference_low_db", "difference_high_db")
    return xr.Dataset(dict(zip(titles, columns, strict=True)))
