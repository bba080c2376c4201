"""A results.nc of the release, with rates, cases and an estimator's own axis, is of full use."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io

import mmw_jax
from mmw_jax.export import export

DATA = Path(__file__).parent / "data"


def test_it_opens_whole_and_plots_and_exports(tmp_path):
    stored = mmw_jax.load(DATA / "results_v1_rates.nc")
    expected = pd.read_csv(DATA / "results_v1_rates_summary.csv")
    found = pd.read_csv(io.StringIO(mmw_jax.results.tables.to_csv(mmw_jax.summary(stored))))
    pd.testing.assert_frame_equal(found[list(expected)], expected)
    assert "spectral_efficiency.png" in [
        p.name for p in mmw_jax.plots.save_figures(stored, tmp_path)
    ]
    saved = scipy.io.loadmat(export(stored, "mat", tmp_path)[0], simplify_cells=True)["summary"]
    np.testing.assert_allclose(saved["spectral_efficiency"], expected.spectral_efficiency)
    assert len(mmw_jax.config.load(_written(stored, tmp_path)).rows) == len(expected)


def _written(stored, folder):
    (folder / "again.yaml").write_text(stored.attrs["config"])
    return folder / "again.yaml"
