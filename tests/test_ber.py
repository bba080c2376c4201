import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import mmw_jax
from mmw_jax import InputError, Scenario, plots
from mmw_jax.cli.tables import print_summary
from mmw_jax.export import export
from mmw_jax.fastmath.svd import strongest_mode
from mmw_jax.metrics import Ber
from mmw_jax.plots.figure import chart
from mmw_jax.results import statistics
from mmw_jax.trial import measure


def rates(scenario, metric, channel, estimate, trials=64):
    each = jax.vmap(lambda trial: measure(scenario, metric, trial, channel, estimate))
    return jax.tree.map(np.asarray, jax.jit(each)(jnp.arange(trials)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subcarriers", "trials", "perfect", "of_ls"),
    [
        pytest.param(1, 40_000, 6.990e-3, 1.382e-2, marks=pytest.mark.core),
        pytest.param(16, 20_000, 9.285e-3, 1.825e-2, marks=pytest.mark.slow),
        pytest.param(64, 10_000, 9.562e-3, 1.877e-2, marks=pytest.mark.slow),
    ],
)
def test_qpsk_in_fading_matches_the_closed_forms(subcarriers, trials, perfect, of_ls):
    experiment = {"array": 1, "channel": {"paths": 1}, "iterations": 1, "estimators": "ls"}
    experiment |= {
        "subcarriers": subcarriers,
        "trials": trials,
        "metrics": {"ber": {"symbols": 16}},
    }
    results = mmw_jax.run(experiment, quiet=True).squeeze()
    for name, expected in (("perfect_ber", perfect), ("ber", of_ls)):
        assert results[f"{name}_low"] < expected < results[f"{name}_high"] < 1.3 * expected


@pytest.mark.slow
@pytest.mark.parametrize(("modulation", "levels"), [("16qam", 4), ("64-QAM", 8)])
def test_gray_qam_matches_the_closed_form_at_the_beams_gain(modulation, levels):
    """300 symbols are two frames, and the metric has an SNR of its own."""
    scenario = Scenario.create(rx_array=4, tx_array=2, rf_chains=1, noise="gaussian", snr_db=40)
    channel = jnp.outer(1j ** jnp.arange(4), jnp.array([1, -1j]))
    found = rates(scenario, Ber(modulation, 300, snr_db=3), channel, channel)
    points = np.arange(levels) * 2.0 - levels + 1
    deviation = np.sqrt(np.mean(points**2) / (8 * 10**0.3))
    chances = np.diff(
        stats.norm.cdf(np.r_[-np.inf, points[1:] - 1, np.inf], points[:, None], deviation)
    )
    gray = np.arange(levels) ^ (np.arange(levels) >> 1)
    expected = (chances * np.bitwise_count(gray[:, None] ^ gray)).sum() / (levels * np.log2(levels))
    assert found["value"].mean() == pytest.approx(
        expected, abs=3 * stats.sem(np.float64(found["value"]))
    )
    np.testing.assert_array_equal(found["value"], found["perfect"])


def test_a_useless_estimate_guesses_and_a_wrong_sign_flips_every_bit():
    scenario = Scenario.create(array=2, noise="gaussian", snr_db=30)
    channel = jnp.ones((2, 2), complex)
    one = jax.jit(lambda found: measure(scenario, Ber(symbols=5000), 0, channel, found))
    for factor, expected in (
        (0, 0.5),
        (np.nan, 0.5),
        (np.inf, 0.5),
        (-1, 1),
        (1e25, 0),
        (1e-25, 0),
    ):
        found = one(factor * channel)
        assert found["value"] == pytest.approx(expected, abs=0.02)
        assert found["perfect"] == 0


def test_the_data_pass_the_adc():
    """One bit keeps each part's sign, and loses 16-QAM's other bit half of the time."""
    scenario = Scenario.create(array=1, noise="gaussian", snr_db=40, adc={"bits": 1})
    channel = jnp.ones((1, 1), complex)
    assert rates(scenario, Ber("16qam"), channel, channel)["value"].mean() == pytest.approx(
        0.25, 0.03
    )


def test_the_strongest_mode_is_the_first_singular_vector():
    matrix = np.random.default_rng(0).normal(size=(5, 9, 2)) @ [1, 1j]
    found = jax.jit(strongest_mode)(1e20 * matrix)
    assert abs(np.vdot(found, np.linalg.svd(matrix)[0][:, 0])) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("trials", [30, 300, 3000])
def test_the_interval_covers_errors_that_cluster_in_fades(trials):
    """QPSK in Rayleigh fading at 30 dB, where few trials have errors at all."""
    random, expected = np.random.default_rng(0), (1 - (1 + 2e-3) ** -0.5) / 2
    chances = stats.norm.sf(np.sqrt(1e3 * random.exponential(size=(400, trials))))
    runs = random.binomial(512, chances) / 512
    low, high = np.transpose([statistics.rate_interval(run, np.arange(trials)) for run in runs])
    assert np.mean((low <= expected) & (expected <= high)) > 0.9


@pytest.fixture(scope="module")
def results():
    experiment = {"array": 4, "iterations": 1, "trials": 40, "estimators": "ls", "metrics": "ber"}
    return mmw_jax.run(experiment | {"snr_db": [-5, 0, 5, 50]}, quiet=True)


@pytest.mark.slow
def test_no_errors_give_an_upper_bound_over_trials(results, capsys):
    last = results.sel(snr_db=50).squeeze()
    assert (last.ber, last.ber_low) == (0, 0)
    assert (1 - last.ber_high) ** 40 == pytest.approx(0.05)
    print_summary(results)
    assert "<0.072" in capsys.readouterr().out


def test_the_figure_is_logarithmic_with_the_perfect_curve_and_the_bound(results):
    (panel,) = (drawn := chart(results, y="ber")).panels
    line, perfect, *bounds = panel.traces
    np.testing.assert_array_equal(line.y, [*results.ber.values[:3, 0], np.nan])
    np.testing.assert_array_equal(perfect.y, [*results.perfect_ber.values[:3, 0], np.nan])
    np.testing.assert_array_equal(bounds[0].y, [np.nan] * 3 + [results.ber_high.values[3, 0]])
    texts = [text for group in drawn.legend for _, text in group]
    assert texts[-2:] == ["Perfect knowledge", "No errors: 95% upper bound"]
    assert plots.plot(results, y="ber", show="interval").axes[0].get_yscale() == "log"
    assert chart(results.sel(snr_db=[50]), x="estimator", y="ber").panels[0].x.is_log
    with pytest.raises(InputError, match="ylim must be above zero"):
        chart(results, y="ber", ylim=(0, 1))


def test_stored_results_export_with_that_axis(results, tmp_path):
    (tmp_path / "results.nc").write_bytes(mmw_jax.results.files.to_bytes(results))
    text = export(tmp_path, "pgfplots", y="ber")[0].read_text()
    assert "ymode=log" in text
    assert "Perfect knowledge" in text
    assert "upper bound" in text
