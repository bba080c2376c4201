"""Measures the `auto_mcc` table of docs/filters.md: `python scripts/auto_mcc_range.py [ROW]...`."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import mmw_jax
from mmw_jax import theory
from mmw_jax.noise.base import Mixture

STEP = 0.007
RATIOS = (10, 15, 30, 100, 1000)
CORNERS = [(0, 10), (0.01, 100), (0.1, 15), (0.1, 1000)]
COARSE = [(0, 10), *itertools.product((0.01, 0.1), RATIOS)]
FINE = [(0, 10), *itertools.product((0.001, 0.01, 0.03, 0.1), RATIOS)]


def redrawn(kind: str, array: list[int], beams: int) -> dict[str, Any]:
    """New beams at every block, for as many measurements as 4,000 DFT blocks hold."""
    iterations = round(4000 * (array[0] * array[1] / beams) ** 2)
    training = {"type": kind, "beams": beams, "redraw": True}
    return {"array": array, "iterations": iterations, "training": training}


ROWS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "dft": (FINE, (0, 15, 30), {}),
    "hybrid_16": (COARSE, (0, 30), redrawn("hybrid", [4, 4], 12)),
    "hybrid_32": (CORNERS, (0, 30), redrawn("hybrid", [8, 4], 24)),
    "random_phase_16": (COARSE, (0, 30), redrawn("random_phase", [4, 4], 8)),
    "random_phase_32": (CORNERS, (0, 30), redrawn("random_phase", [8, 4], 16)),
}


def arrival(row: xr.Dataset, level: float) -> float:
    """The iteration at which the mean curve first falls to `level`; 1 if it starts below."""
    curve, iterations = row.curve_db.values, row.iteration.values
    first = np.flatnonzero(curve < level)[0]
    around = [first, max(first - 1, 0)]
    return max(1.0, float(np.interp(level, curve[around], iterations[around])))


def measure(
    noises: Sequence[tuple[float, float]], snrs: Sequence[float], settings: dict[str, Any]
) -> pd.DataFrame:
    """At each point, the floor over the Fisher limit in dB, and the iterations over LMS's."""
    cases = {
        f"{p} {ratio} {snr}": {"noise.probability": p, "noise.variance_ratio": ratio, "snr_db": snr}
        for (p, ratio), snr in itertools.product(noises, snrs)
    }
    config = {"trials": 4, "step_size": STEP, "estimators": ["lms", "auto_mcc"]}
    results = mmw_jax.run(config | settings | {"sweep": {"case": cases}}, quiet=True)
    found = {}
    for name, case in cases.items():
        p, ratio, snr = case.values()
        information = theory.fisher_information(Mixture(np.array([1 - p, p]), np.array([1, ratio])))
        limit = 10 * np.log10(STEP / (2 - STEP) / information) - snr
        lms, auto = (results.sel(case=name, estimator=label) for label in ("lms", "auto_mcc"))
        level = lms.mse_db.item() + 3
        found[name] = auto.mse_db.item() - limit, arrival(auto, level) / arrival(lms, level)
    return pd.DataFrame.from_dict(found, orient="index", columns=["gap_db", "iterations"])


if __name__ == "__main__":
    for name in sys.argv[1:] or ROWS:
        table = measure(*ROWS[name])
        print(f"{name}: {len(table)} points", table.agg(["min", "max"]).round(2), sep="\n")
