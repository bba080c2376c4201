"""A user's metric and the kept estimates, from the config to every output."""

import contextlib
import io

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.stats
import xarray as xr

import mmw_jax
from mmw_jax import cli
from mmw_jax.config import ConfigError
from mmw_jax.export import export
from mmw_jax.metrics import Metric

MINE = """
import mmw_jax

class Peak(mmw_jax.metrics.Metric):
    def measure(self, channel, estimate, scenario, key):
        return abs(channel - estimate).max()

class Size(mmw_jax.metrics.Metric):
    gain: float = 1.0

    def measure(self, channel, estimate, scenario, key):
        sizes = {"value": estimate, "perfect": channel, "corner": estimate[0, 0]}
        return {name: self.gain * abs(z).mean() for name, z in sizes.items()}
"""
CONFIG = """
rx_array: 3
tx_array: 2
trials: 6
iterations: 20
step_size: 0.3
keep_estimates: 6
estimators: [lms, ls]
metrics: {peak: {type: ./mine.py:Peak}, size: {type: ./mine.py:Size, gain: 2}}
sweep: {snr_db: [0, 20]}
"""
SMALL = {"array": 2, "trials": 4, "iterations": 5, "step_size": 0.3, "estimators": ["lms"]}


def command(*words):
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        pytest.raises(SystemExit, match=r"^0$"),
    ):
        cli.main(list(map(str, words)))
    return output.getvalue()


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metric")
    (folder / "mine.py").write_text(MINE)
    (folder / "mine.yaml").write_text(CONFIG)
    output = command("sweep", "--config", folder / "mine.yaml", "--out", folder / "out")
    return folder, mmw_jax.load(folder / "out"), output


@pytest.mark.slow
def test_its_values_are_those_of_the_kept_matrices(done):
    results, entries = done[1], ("rx_antenna", "tx_antenna")
    error = abs(results.true_channel - results.estimated_channel)
    np.testing.assert_allclose((error**2).mean(entries), results.trial_final_mse, rtol=1e-3)
    np.testing.assert_allclose(error.max(entries), results.trial_peak, rtol=1e-4)
    expected = 2 * abs(results.true_channel).mean(entries)
    np.testing.assert_allclose(results.trial_perfect_size, expected, rtol=1e-4)
    corner = 2 * abs(results.estimated_channel[..., 0, 0])
    np.testing.assert_allclose(results.trial_size_corner, corner, rtol=1e-4)


def test_it_reaches_the_table_with_students_interval(done):
    folder, results, output = done
    table, trials = pd.read_csv(folder / "out/summary.csv"), results.trial_peak.values.reshape(4, 6)
    expected = scipy.stats.t.interval(0.95, 5, trials.mean(1), scipy.stats.sem(trials, 1))
    np.testing.assert_allclose(table.peak, trials.mean(1), rtol=1e-8)
    np.testing.assert_allclose([table.peak_low, table.peak_high], expected, rtol=1e-7)
    assert f"{table.peak[0]:.4g}" in output


def test_it_reaches_the_figures_and_the_exports(done, tmp_path):
    folder, results, _ = done
    assert (folder / "out/peak.png").exists()
    drawn = [line.get_ydata() for line in mmw_jax.plots.plot(results, y="peak").axes[0].lines]
    assert any(np.array_equal(y, results.peak.sel(estimator="ls")) for y in drawn)
    command("plot", folder / "out", "--y", "size_corner", "--out", tmp_path / "size.png")
    saved = scipy.io.loadmat(export(results, "mat", tmp_path)[0], simplify_cells=True)
    np.testing.assert_array_equal(saved["summary"]["peak_low"], results.peak_low.values.ravel())
    np.testing.assert_array_equal(saved["trials"]["peak"], results.trial_peak.values.reshape(4, 6))
    np.testing.assert_array_equal(saved["true_channel"][3], results.true_channel[1, 1])
    export(results, "pgfplots", tmp_path)
    table = pd.read_csv(tmp_path / "summary.dat", sep=" ")
    np.testing.assert_allclose(table.peak, results.peak.values.ravel(), rtol=1e-8)


@pytest.mark.slow
def test_it_is_stored_under_any_label_until_its_code_changes(done):
    folder, results, _ = done

    def again(**changes):
        return mmw_jax.run(folder / "mine.yaml", folder / "out", set=changes, figures=False)

    assert (again().reused_trials == 6).all()
    xr.testing.assert_equal(again().drop_vars("reused_trials"), results.drop_vars("reused_trials"))
    metrics = {
        "most": f"{folder}/mine.py:Peak",
        "size": {"type": f"{folder}/mine.py:Size", "gain": 2},
    }
    renamed = again(metrics=metrics)
    assert (renamed.reused_trials == 6).all()
    np.testing.assert_array_equal(renamed.most, results.peak)
    (folder / "mine.py").write_text(MINE.replace("max()", "min()"))
    changed = again(estimators="ls")
    assert (changed.reused_trials == 0).all()
    assert (changed.peak < results.peak.sel(estimator=["ls"])).all()


def test_keeping_more_estimates_computes_only_those_trials(tmp_path):
    def run(count):
        return mmw_jax.run(SMALL | {"keep_estimates": count}, tmp_path, figures=False, quiet=True)

    runs = [run(count) for count in (0, 1, 3, 2, 9)]
    assert [int(one.reused_trials.item()) for one in runs] == [0, 3, 2, 4, 3]
    assert [one.sizes.get("kept_trial") for one in runs] == [None, 1, 3, 2, 4]
    np.testing.assert_allclose(runs[4].estimated_channel[:, :3], runs[2].estimated_channel)


@pytest.mark.slow
def test_links_of_several_sizes_are_padded():
    results = mmw_jax.run(SMALL | {"keep_estimates": 1, "sweep": {"rx_array": [1, 2, 3]}})
    assert results.true_channel.notnull().sum(
        ["rx_antenna", "tx_antenna"]
    ).values.ravel().tolist() == [2, 4, 6]


@pytest.mark.slow
def test_data_streams_stands_for_the_metric():
    short = mmw_jax.run(SMALL | {"data_streams": 1})
    named = mmw_jax.run(
        SMALL | {"metrics": {"rate": {"type": "spectral_efficiency", "data_streams": 1}}}
    )
    assert short.spectral_efficiency == named.rate < named.perfect_rate
    assert short.perfect_spectral_efficiency == named.perfect_rate
    assert named.spectral_efficiency.isnull().all()


def metric(formula):
    class Mine(Metric):
        def measure(self, channel, estimate, scenario, key):
            return formula(channel - estimate)

    return Mine


FINE = metric(lambda error: abs(error).max())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": {"a": metric(abs)}}, r"metrics.a: The metric gives float32\[2,2\]"),
        ({"metrics": {"a": metric(lambda e: e.mean())}}, "metrics.a: .* complex64"),
        ({"metrics": {"a": metric(lambda e: np.abs(e).max())}}, "metrics.a: Mine failed at line"),
        ({"metrics": {"a": metric(lambda e: np.random.rand())}}, "random numbers outside JAX"),
        ({"metrics": {"mse_db": FINE}}, "'mse_db' is taken"),
        ({"metrics": {"mse": FINE}}, "'trial_mse' is taken"),
        ({"metrics": {"a": FINE, "a_low": FINE}}, "'a_low' is taken"),
        ({"metrics": {"a": FINE}, "sweep": {"a": {"x": {}}}}, "'a' is taken"),
        ({"metrics": {"a/b": FINE}}, "'a/b' is not one word"),
        ({"metrics": ["peek"]}, "metrics.peek.type: unknown type"),
    ],
)
def test_a_fault_is_named_before_anything_is_computed(settings, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        mmw_jax.run(SMALL | settings, tmp_path / "out")
    assert not (tmp_path / "out").exists()
