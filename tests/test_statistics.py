import numpy as np
import pytest

import mmw_jax
from mmw_jax.engine.simulation import reduce
from mmw_jax.results import statistics, verdicts

REPEATS = 1000
ITERATIONS = np.arange(101)


def coverage(values, truth, period=None):
    """The share of the columns whose interval holds the truth."""
    found = statistics.mean(values, statistics.units(np.arange(len(values)), period))
    return np.mean((found.low_db <= 10 * np.log10(truth)) & (10 * np.log10(truth) <= found.high_db))


def summary(errors):
    trial = np.arange(len(errors))
    outcomes = reduce(trial, ITERATIONS, errors, 1.0, np.zeros((len(errors), 0)), np.zeros(0))
    judged = verdicts.judge(outcomes, ITERATIONS, None, verdicts.Conditions())
    return statistics.summarize(outcomes, ITERATIONS, None) | judged


def converging(trials=32, rate=0.5):
    noise = np.random.default_rng(0).gamma(400, 1 / 400, (trials, len(ITERATIONS)))
    return rate**ITERATIONS + 1e-4 * noise


@pytest.mark.parametrize("trials", [4, pytest.param(32, marks=pytest.mark.slow)])
def test_intervals_of_simulated_floors_cover_the_true_one(trials):
    step, probability, ratio = 0.1, 0.1, 10
    noise = {"probability": probability, "variance_ratio": ratio}
    experiment = {"array": 4, "iterations": 250, "step_size": step, "noise": noise}
    found = mmw_jax.run(experiment | {"trials": trials * REPEATS, "estimators": "lms"}, quiet=True)
    truth = step / (2 - step) * 0.01 * (1 - probability + probability * ratio)
    assert 0.92 <= coverage(found.trial_mse.values.reshape(trials, REPEATS), truth) <= 0.98


def test_repeats_of_a_stored_channel_are_not_new_channels():
    rng = np.random.default_rng(0)
    channels = np.tile(rng.gamma(25, 1 / 25, (8, REPEATS)), (8, 1))
    values = channels * rng.gamma(400, 1 / 400, channels.shape)
    assert coverage(values, 1.0) < 0.6
    assert 0.92 <= coverage(values, 1.0, period=8) <= 0.98


def test_a_paired_interval_covers_and_is_tighter():
    rng, unit = np.random.default_rng(0), np.arange(16)
    shared = rng.gamma(10, 0.1, (REPEATS, 16))
    first, second = shared * rng.gamma(400, 1 / 400, (2, REPEATS, 16))
    pairs = zip(2 * first, second, strict=True)
    _, low, high = np.transpose([statistics.ratio(a, b, unit) for a, b in pairs])
    assert 0.92 <= np.mean((low < 3.0103) & (high > 3.0103)) <= 0.98
    alone = statistics.mean(first.T, unit)
    assert np.mean(high - low) < 0.3 * np.mean(alone.high_db - alone.low_db)


def test_heavy_tails_are_marked_where_intervals_fail():
    rng, unit = np.random.default_rng(0), np.arange(32)
    heavy, light = rng.lognormal(0, 2, (32, REPEATS)), rng.gamma(25, 1 / 25, (32, REPEATS))
    assert coverage(heavy, np.exp(2)) < 0.85
    assert statistics.heavy_tailed(heavy, unit).mean() > 0.99
    assert not statistics.heavy_tailed(light, unit).any()
    skewed = rng.gamma(2, 1 / 2, (32, REPEATS))  # As the error of a fit to a few paths is.
    assert coverage(skewed, 1.0) > 0.92
    assert statistics.heavy_tailed(skewed, unit).mean() < 0.1


def test_a_few_trials_of_a_small_array_are_no_heavy_tail():
    errors = np.random.default_rng(0).gamma(4, 1 / 4, (8, REPEATS))
    assert statistics.heavy_tailed(errors, np.arange(8)).mean() < 0.01
    one_stands_out = np.r_[np.linspace(0.9, 1.1, 7), 4]
    assert statistics.heavy_tailed(one_stands_out, np.arange(8))


def test_a_settled_curve():
    found = summary(converging())
    assert (found["settled"], found["diverged"], found["stalled"]) == (True, 0, 0)
    assert found["mse_db"] == pytest.approx(-40, abs=0.03)
    assert found["settling_iterations"] == 14  # 0.5¹⁴ < 1e-4 < 0.5¹³
    assert not found["heavy_tailed"]


def test_sampling_error_excuses_noise_and_not_a_late_trial():
    noisy = np.random.default_rng(0).gamma(2, 0.5, (200, 4, len(ITERATIONS)))
    assert all(summary(errors)["settled"] for errors in noisy)
    errors = converging()
    errors[3] += 0.92**ITERATIONS
    assert not summary(errors)["settled"]


def test_a_falling_curve_has_not_settled():
    found = summary(converging(rate=0.87))
    assert not found["settled"]
    assert "settling_iterations" not in found


def test_a_floor_at_the_starting_level_has_settled():
    errors = np.random.default_rng(0).gamma(400, 1 / 400, (32, len(ITERATIONS)))
    assert summary(errors)["settled"]


def test_passing_through_the_floor_is_not_settling():
    errors = converging()
    errors[:, 20:50] /= 10
    assert summary(errors)["settling_iterations"] == 50


def test_a_strong_channel_or_an_impulse_is_no_stall():
    strong = 0.99**ITERATIONS * np.r_[30, np.ones(31)][:, None]
    assert summary(strong)["stalled"] == 0
    struck = converging()
    struck[3, 4:] += 1e6 * 0.85 ** ITERATIONS[4:]
    assert summary(struck)["stalled"] == 0


def test_a_stalled_trial_is_counted_and_stays_in_the_mean():
    errors = converging()
    errors[3] = 1.0
    found = summary(errors)
    assert (found["stalled"], found["diverged"], found["heavy_tailed"]) == (1, 0, True)
    assert found["mse_db"] == pytest.approx(10 * np.log10(1 / 32), abs=0.02)
    assert found["median_db"] == pytest.approx(-40, abs=0.05)


@pytest.mark.parametrize("end", [np.nan, np.inf, 1e7])
def test_a_diverged_trial_is_counted_and_stays_in_the_mean(end):
    errors = converging()
    errors[3, 50:] = end
    found = summary(errors)
    assert (found["diverged"], found["stalled"], found["settled"]) == (1, 0, False)
    assert found["mse_db"] > 50
    assert found["median_db"] == pytest.approx(-40, abs=0.05)
