"""Verdicts on real runs: no mark on a healthy row, and the right one on a broken row."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import trial
from mmw_jax.cli.tables import print_summary
from mmw_jax.estimators import ErrorWeight, RffMcc
from mmw_jax.noise import AlphaStable, Gaussian
from mmw_jax.results import tables
from mmw_jax.scenario import Scenario

slow = pytest.mark.slow
MARKS = ["is_diverged", "is_unsettled", "is_stalled", "is_frozen"]
SPIKY = {"probability": 1e-3, "variance_ratio": 1e4}


class Frozen(ErrorWeight):
    def weigh(self, error):
        return 0 * abs(error)


def rows(**experiment):
    defaults = {"array": 4, "trials": 8, "estimators": ["lms"]}
    return tables.rows(mmw_jax.run(defaults | experiment, quiet=True))


def lms_settling(found, step_size):
    """Where the mean of LMS, from its measured start, comes within 3 dB of the predicted floor."""
    start = np.array([curve[~np.isnan(curve)][0] for curve in found.curve_db])
    return np.log(10 ** ((start - found.theory_db) / 10)) / (-2 * np.log(1 - step_size))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("array", "estimator"),
    [
        (2, "lms"),
        pytest.param(1, "lms", marks=slow),
        pytest.param(8, "lms", marks=slow),
        pytest.param(2, "auto_mcc", marks=slow),
    ],
)
def test_healthy_runs_get_no_mark(array, estimator):
    sweep = {
        "snr_db": [-100, -15, 0, 20, 50],
        "noise.probability": [0, 1e-3, 0.01, 0.1],
        "step_size": [0.05, 0.5],
        "iterations": [400, 2500],
    }
    noise = {"variance_ratio": 1000}
    found = rows(array=array, estimators=[estimator], noise=noise, sweep=sweep)
    assert len(found) == 80
    assert not found[MARKS].any(axis=None)
    assert (found.settling_iterations < 250).all()
    assert not found.is_heavy[found["noise.probability"] == 0].any()


@slow
def test_a_tiny_array_has_no_stall_in_many_trials():
    sweep = {"iterations": [30, 1500], "snr_db": [-100, 20]}
    found = rows(array=1, trials=1024, channel={"paths": 1}, noise=SPIKY, sweep=sweep)
    assert not found.stalled.any()


@pytest.mark.parametrize("estimator", ["auto_mcc", pytest.param("sign", marks=slow)])
def test_a_short_run_has_not_settled(estimator):
    sweep = {"iterations": [3, 10, 40], "snr_db": [0, 20, 50], "step_size": [0.001, 0.007]}
    found = rows(estimators=[estimator], sweep=sweep)
    assert (found.settled == 0).all()
    assert found.settling_iterations.isna().all()
    assert not found.stalled.any()


@slow
def test_an_error_that_is_still_gathering_noise_has_not_settled():
    found = rows(snr_db=-100, noise="gaussian", sweep={"iterations": [10, 40, 100, 2000]})
    assert list(found.settled) == [0, 0, 0, 1]
    assert not found[["is_diverged", "is_stalled"]].any(axis=None)


@pytest.mark.parametrize(
    "channel", ["geometric", pytest.param({"type": "gauss_markov"}, marks=slow)], ids=str
)
def test_a_row_that_learned_nothing_says_so(channel, capsys):
    experiment = {"array": 2, "iterations": 100, "trials": 4, "channel": channel}
    results = mmw_jax.run(experiment | {"estimators": {"it": Frozen()}}, quiet=True)
    (row,) = tables.rows(results).itertuples()
    assert row.is_frozen and row.is_stalled and not row.settled and not row.is_unsettled
    assert np.isnan(row.settling_iterations)
    assert tables.to_csv(tables.summary(results)).endswith(",true\n")
    print_summary(results)
    assert "learned nothing" in capsys.readouterr().out


def test_later_impulses_do_not_move_the_settling_time():
    found = rows(array=2, noise=SPIKY, sweep={"noise.variance_ratio": [1, 1e4]})
    np.testing.assert_allclose(found.settling_iterations, lms_settling(found, 0.007), rtol=0.15)


@slow
def test_the_settling_time_does_not_depend_on_the_length_of_the_run():
    found = rows(trials=4, sweep={"iterations": [2000, 200_000]})
    np.testing.assert_allclose(found.settling_iterations, lms_settling(found, 0.007), rtol=0.08)


@pytest.mark.parametrize(
    "noise", ["gaussian", pytest.param({"type": "alpha_stable", "alpha": 0.5}, marks=slow)], ids=str
)
def test_only_an_unstable_filter_diverges(noise):
    sweep = {"step_size": [1.9, 2.02], "snr_db": [-100, 20]}
    found = rows(iterations=500, noise=noise, sweep=sweep)
    assert list(found.diverged) == [0, 0, 8, 8]


@slow
def test_stalls_are_marked_whether_a_few_trials_stall_or_all():
    sweep = {"estimators.mcc.kernel_gamma": [0.001, 0.02, 1]}
    found = rows(array=[4, 4], trials=16, iterations=3000, estimators=["mcc"], sweep=sweep)
    assert list(found.is_stalled) == [False, True, True]
    assert list(found.stalled > 0) == [False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "heavy"),
    [
        ("lms", True),
        pytest.param("ls", True, marks=slow),
        pytest.param("huber", False, marks=slow),
        pytest.param("auto_mcc", False, marks=slow),
    ],
)
def test_an_infinite_mean_is_heavy_tailed_though_the_trials_agree(estimator, heavy):
    experiment = {"iterations": 500, "step_size": 0.05, "noise": {"type": "alpha_stable"}}
    found = rows(**experiment, estimators=[estimator], sweep={"noise.alpha": [1.999, 2]})
    assert list(found.is_heavy) == [heavy, False]
    assert (found.mse_high_db - found.mse_db < 1).all()


@slow
def test_impulses_that_no_trial_meets_are_a_heavy_tail():
    noise = {"probability": 1e-7, "variance_ratio": 1e9}
    found = rows(iterations=500, step_size=0.05, noise=noise, estimators=["lms", "huber"])
    assert found.mse_db[0] < found.theory_db[0] - 15
    assert list(found.is_heavy) == [True, False]


def test_noise_says_whether_its_variance_is_infinite():
    noises = AlphaStable(1.9), AlphaStable(2.0), Gaussian()
    assert [noise.has_infinite_variance() for noise in noises] == [True, False, False]


@pytest.mark.parametrize("iterations", [1, 17, 500, 501, 1237, 5000, 10**6, 10**9])
def test_early_points_are_dense_and_leave_the_steady_state_alone(iterations):
    recorded, even = trial.recorded_iterations(iterations), trial.even_iterations(iterations)
    assert (np.diff(recorded) <= 0.065 * recorded[:-1] + 1.1).all()
    assert set(even) <= set(recorded)
    np.testing.assert_array_equal(
        recorded[trial.steady_window(recorded)], even[trial.steady_window(even)]
    )


@slow
@pytest.mark.parametrize("iterations", [1237, 3000])
def test_a_trial_has_the_curve_of_its_sweep(iterations):
    found = rows(array=2, trials=1, iterations=iterations)
    curve = trial.simulate(Scenario.create(array=2), "lms", 0, iterations).curve
    np.testing.assert_allclose(10 * np.log10(curve), found.curve_db[0], atol=1e-3)


@slow
def test_a_gradient_through_a_long_trial_takes_little_memory():
    scenario = Scenario.create()

    def error(scale):
        return trial.simulate(scenario, RffMcc(kernel_scale=scale), 0, 5000).mse

    use = jax.jit(jax.grad(error)).lower(jnp.float32(1)).compile().memory_analysis()
    assert use.temp_size_in_bytes < 30e6
