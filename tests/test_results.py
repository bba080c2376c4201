"""The command's output files, and the stored format."""

import contextlib
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mmw_jax
from mmw_jax import cli
from mmw_jax.results import files, schema

STORED = Path(__file__).parent / "data"
CONFIG = """
array: 4
trials: 4
iterations: 200
estimators: {"=lms, 1": lms}
sweep: {step_size: [0.001, 0.2, 10]}
"""


def sweep(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as stop:
        cli.main(["sweep", *map(str, words)])
    return stop.value.code, output.getvalue()


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "steps.yaml").write_text(CONFIG)
    with contextlib.chdir(folder):
        code, output = sweep("--config", "steps.yaml")
    assert code == 0
    return folder / "results" / "steps", output


@pytest.mark.slow
@pytest.mark.core
def test_the_run_says_what_it_did(done):
    out, output = done
    for words in ("cpu (2 devices)", "rx 4 (linear)", "background", "not settled", "4 diverged"):
        assert words in output
    assert {".png", ".pdf"} <= {path.suffix for path in out.iterdir()}


def test_the_tables(done):
    table, curves = (pd.read_csv(done[0] / name) for name in ("summary.csv", "curves.csv"))
    assert list(table) == ["step_size", "estimator", *schema.SUMMARY_COLUMNS]
    assert set(table.estimator) == {"'=lms, 1"}
    assert list(table.settled) == [False, True, False]
    assert list(table.diverged) == [0, 0, 4]
    assert table.mse_db[2] == np.inf
    assert np.isnan(table.theory_db[2]) or table.theory_db[2] > 60
    assert (table.measurements[0], table.pilot_slots[0]) == (200 * 16, 200 * 4)
    assert list(curves)[:5] == ["step_size", "estimator", "iteration", "mse_db", "theory_db"]
    assert len(curves) == 3 * 201


def test_the_stored_config_gives_the_same_results(done, tmp_path):
    stored = mmw_jax.load(done[0])
    assert json.loads(stored.attrs["versions"])["jax"]
    (tmp_path / "again.yaml").write_text(stored.attrs["config"])
    xr.testing.assert_equal(mmw_jax.run(tmp_path / "again.yaml", quiet=True), stored)


def test_a_dry_run_writes_nothing(done, tmp_path):
    config = done[0].parents[1] / "steps.yaml"
    code, output = sweep("--config", config, "--out", tmp_path / "out", "--dry-run")
    assert code == 0
    for words in ("variance_ratio: 100", "12 trials", "Time ", "Memory "):
        assert words in output
    assert not list(tmp_path.iterdir())


def test_an_out_that_is_a_file_is_refused(done, capsys):
    config = done[0].parents[1] / "steps.yaml"
    assert sweep("--config", config, "--out", config)[0] == 2
    assert "cannot go to" in capsys.readouterr().err


@pytest.mark.core
def test_version_1_opens_whole():
    stored = mmw_jax.load(STORED / "results_v1.nc")
    expected = pd.read_csv(STORED / "results_v1_summary.csv")
    found = pd.read_csv(io.StringIO(mmw_jax.results.tables.to_csv(mmw_jax.summary(stored))))
    pd.testing.assert_frame_equal(found[list(expected)], expected)
    np.testing.assert_allclose(10 * np.log10(stored.trial_mse.mean("trial")), stored.mse_db)
    assert len(mmw_jax.results.curves(stored)) == 4 * 21
    assert "snr_db" in stored.attrs["config"]
    assert not found.frozen.any()


def test_a_file_without_frozen_gets_it_from_its_trials(tmp_path):
    stored = mmw_jax.load(STORED / "results_v1.nc").drop_vars("frozen")
    stored.trial_nmse[{"estimator": 0}] = 1.0
    (tmp_path / "results.nc").write_bytes(files.to_bytes(stored))
    rows = mmw_jax.results.tables.rows(mmw_jax.load(tmp_path))
    assert list(rows.is_frozen) == list(rows.estimator == rows.estimator[0])


def test_a_slash_in_a_label_is_stored(tmp_path):
    estimators = {"a/b": {"type": "lms", "step_size": [0.1, 0.2]}}
    experiment = {"array": 2, "iterations": 20, "trials": 2, "estimators": estimators}
    results = mmw_jax.run(experiment, out=tmp_path, figures=False)
    assert "estimators.a/b.step_size" in results.coords
    xr.testing.assert_equal(mmw_jax.load(tmp_path), results)


def test_a_newer_version_is_refused(tmp_path):
    stored = mmw_jax.load(STORED / "results_v1.nc")
    newer = stored.assign_attrs(format_version=schema.FORMAT_VERSION + 1)
    (tmp_path / "results.nc").write_bytes(files.to_bytes(newer))
    with pytest.raises(mmw_jax.InputError, match="Upgrade mmw_jax"):
        mmw_jax.load(tmp_path)


def test_opening_results_runs_no_code(tmp_path):
    ran = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return ran.touch, ()

    (tmp_path / "results.nc").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(mmw_jax.InputError, match="not a results"):
        mmw_jax.load(tmp_path)
    (tmp_path / "mine.py").write_text(f"open({str(ran)!r}, 'w')")
    config = f"estimators: {{mine: {{type: '{tmp_path}/mine.py:Mine'}}}}"
    named = mmw_jax.load(STORED / "results_v1.nc").assign_attrs(config=config)
    (tmp_path / "results.nc").write_bytes(files.to_bytes(named))
    assert len(mmw_jax.summary(mmw_jax.load(tmp_path))) == 6
    assert not ran.exists()


@pytest.mark.slow
def test_importing_changes_no_setting_and_starts_no_back_end():
    script = """
import importlib, os, pkgutil, jax, matplotlib, equinox, optax, xarray
from jax._src import xla_bridge
def settings():
    return dict(jax.config.values), dict(dict.items(matplotlib.rcParams)), dict(os.environ)
before = settings()
import mmw_jax
for module in pkgutil.walk_packages(mmw_jax.__path__, "mmw_jax."):
    importlib.import_module(module.name)
assert all(now[key] == old[key] for old, now in zip(before, settings()) for key in old)
assert not xla_bridge.backends_are_initialized()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
