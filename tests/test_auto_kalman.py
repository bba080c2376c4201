"""The tracker with no settings, against its oracle and against the best of many step sizes."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_link import normal

import mmw_jax
from mmw_jax import Scenario, trial
from mmw_jax.estimators import AutoKalman, Pilots

STEPS = [0.002, 0.005, 0.015, 0.04, 0.1, 0.25, 0.5, 0.9]
FADING = {"channel": "gauss_markov", "noise": {"probability": 0.1}, "trials": 4, "iterations": 2000}


def errors(settings, sweep, rival):
    """The tracker's `mse_db` at each point, and the rival's at its best step on the same draws."""
    steps = {"estimators.auto_mcc.step_size": STEPS} if rival == "auto_mcc" else {}
    more = {"estimators": ["auto_kalman", rival], "sweep": sweep | steps}
    found = mmw_jax.run(FADING | settings | more, quiet=True).mse_db.values
    return found[..., 0], found[..., 1:].min(axis=-1)


@pytest.mark.slow
def test_it_stays_within_a_decibel_of_the_oracle():
    keys = "channel.coefficient", "snr_db", "noise.probability", "noise.variance_ratio"
    corners = itertools.product([0.99, 0.9999, 1], [0, 30], [0, 0.1], [1000])
    cases = {str(n): dict(zip(keys, one, strict=True)) for n, one in enumerate(corners)}
    ours, oracle = errors({}, {"case": cases}, "oracle_kalman")
    assert (abs(ours - oracle) < 1).all()


@pytest.mark.slow
def test_it_is_five_decibels_ahead_of_the_best_step_on_a_slow_channel():
    ours, tuned = errors({"snr_db": 0, "iterations": 4000}, {}, "auto_mcc")
    assert ours < tuned - 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"array": 8, "training": {"type": "hybrid", "beams": 8}},
        {"array": 8, "training": {"type": "random_phase", "redraw": True}},
        {"array": 2, "trials": 64, "noise": {"type": "alpha_stable", "alpha": 1.2}},
        {"array": 4, "subcarriers": 8},
    ],
    ids=["hybrid", "redrawn", "2×2 in stable noise", "subcarriers"],
)
def test_it_is_never_a_decibel_behind_the_best_step(settings):
    ours, tuned = errors(settings, {"channel.coefficient": [0.99, 0.9999]}, "auto_mcc")
    assert (ours < tuned + 1).all()


SENSING = Scenario.create(array=[4, 2]).init(0).sensing


@functools.cache
def tracker():
    def track(blocks):
        def step(state, measurements):
            state = AutoKalman().step(state, mmw_jax.operators.Block(measurements, SENSING), None)
            return state, AutoKalman().virtual_estimate(state, SENSING.link)

        first = AutoKalman().init_from(Pilots.recorded(blocks, SENSING), None)
        return jax.lax.scan(step, first, blocks)[1]

    return jax.jit(track)


def curve(channels, deviations, scale=1.0):
    rng = np.random.default_rng(1)
    noise = normal(rng, 1000, 8, 8) * np.where(rng.random((1000, 8, 8)) < 0.1, 10, 1)
    blocks = scale * (channels + np.reshape(deviations, (-1, 1, 1)) * noise)
    found = np.asarray(tracker()(jnp.asarray(blocks, complex)), complex) / scale
    return 10 * np.log10(np.mean(abs(found - channels) ** 2, axis=(1, 2)))


FIRST, SECOND = (np.asarray(Scenario.create(array=[4, 2]).init(n).virtual) for n in (0, 1))
LATE = np.arange(1000) >= 500


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_does_not_matter(scale):
    np.testing.assert_allclose(curve(FIRST, 0.1, scale), curve(FIRST, 0.1), atol=0.05)


def test_after_a_jump_it_does_about_as_well_as_a_new_filter():
    jumped, fresh = curve(np.where(LATE[:, None, None], SECOND, FIRST), 0.1), curve(SECOND, 0.1)
    assert jumped[500] > jumped[499] + 20
    assert (jumped[600:] < fresh[100:500] + 3).all()


def test_it_follows_a_step_of_the_noise_in_both_directions():
    louder, quieter = (curve(FIRST, np.where(LATE, *pair)) for pair in ((1, 0.1), (0.1, 1)))
    assert louder[500:].max() < curve(FIRST, 1)[499]
    assert quieter[-1] < curve(FIRST, 0.1)[499] + 5


def test_it_needs_no_first_block_to_start():
    scenario = Scenario.create(array=4)
    state = trial.State(first := scenario.init(0), AutoKalman().init(first.sensing, None))
    last = jax.jit(lambda: trial.advance(scenario, AutoKalman(), 0, state, 0, 200))()
    assert trial.score(scenario, AutoKalman(), last)[0] < 0.01 / 100
