"""Features that meet on the signal path: data, ADCs, oracles, RF chains and beams."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import InputError, Scenario, draws, trial
from mmw_jax.estimators import AdaptiveEstimator, BatchEstimator
from mmw_jax.metrics import SpectralEfficiency
from mmw_jax.training import Training

ONE = {"iterations": 1, "noise": "gaussian", "estimators": "ls"}


def run(**experiment):
    return mmw_jax.run(ONE | experiment, quiet=True).squeeze()


def rate(symbols=256, **settings):
    """Over a constant channel of one entry, with perfect knowledge."""
    scenario, channel = Scenario.create(array=1, **settings), jnp.ones((1, 1), complex)
    channel = jnp.broadcast_to(channel, scenario.link.channel_shape)

    def one(number):
        metric = SpectralEfficiency(symbols=symbols)
        return trial.measure(scenario, metric, number, channel, channel, 1)["value"]

    return np.asarray(mmw_jax.map_trials(one, 256))


def test_the_rate_through_one_bit_is_bussgangs():
    found = rate(noise="gaussian", snr_db=40, adc={"bits": 1})
    assert found.mean() == pytest.approx(-np.log2(1 - 2 / np.pi), abs=0.03)
    assert found.max() < 2


@pytest.mark.slow
def test_the_rate_under_impulses_lies_between_the_known_bounds():
    """A receiver that is told which samples are impulses gains at most their entropy.

    Those bounds are for a long frame.
    """
    chances, variances = np.array([0.9, 0.1]), 1e-4 * np.array([1, 100])
    told = chances @ np.log2(1 + 1 / variances)
    found = rate(4096, noise={"probability": 0.1, "variance_ratio": 100}, snr_db=40).mean()
    assert told + chances @ np.log2(chances) < found < told


@pytest.mark.slow
def test_the_rate_falls_as_an_offset_turns_the_frame():
    """The error's entropy lies between a Gaussian's and its mean entropy given the phase."""
    found = rate(
        noise="gaussian", snr_db=40, impairments={"frequency_offset": {"cycles_per_slot": 1e-3}}
    )
    errors = abs(1 - np.sinc(0.256) * np.exp(2j * np.pi * 1e-3 * (np.arange(256) - 127.5))) ** 2
    assert -np.log2(errors.mean()) < found.mean() < -np.log2(errors).mean()


@pytest.mark.slow
def test_the_channel_moves_on_while_the_data_are_sent():
    channel = {"type": "gauss_markov", "coefficient": [0, 1]}
    found = run(array=4, snr_db=10, channel=channel, metrics="ber")
    assert found.ber.values[0] == pytest.approx(0.5, abs=0.02)
    assert found.ber.values[1] < 0.03


@pytest.mark.slow
@pytest.mark.core
@pytest.mark.parametrize("frame", [3, 12])
def test_the_data_meet_the_channels_that_further_pilots_would(frame):
    """A block takes 4 slots, so a frame may end within one or hold several."""
    channel = {"type": "gauss_markov", "coefficient": 0.5}
    scenario = Scenario.create(
        array=2, rf_chains=1, snr_db=200, channel=channel, calibration={"gain_db": 3}
    )

    @jax.jit
    def both():
        later, unit, clock, found = scenario.after_pilots(7, 2), jnp.eye(2, 1), None, []
        for _ in range(12 // frame):
            given = trial.pilots(scenario, 7, 2)[0], unit, unit, jnp.ones((1, frame))
            samples, *_, clock = later.send(*given, draws.trial_key(0, 0), clock)
            found.append(samples[0])
        return jnp.concatenate(found), jnp.stack(
            [trial.pilots(scenario, 7, n)[0][0, 0] for n in (3, 4, 5)]
        )

    found, channels = both()
    np.testing.assert_allclose(found, np.repeat(channels, 4), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "stage",
    [
        {"adc": {"bits": 1}},
        pytest.param({"adc": {"bits": 1}, "iterations": 50}, marks=pytest.mark.slow),
        pytest.param({"adc": {"bits": 2}, "subcarriers": 4}, marks=pytest.mark.slow),
        pytest.param(
            {"impairments": {"phase_noise": {"variance_per_slot": 0.05}}}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_baseline_that_is_told_the_noise_is_told_what_the_receiver_adds(stage):
    estimators = {"lmmse": {}, "oracle_kalman": {}, "robust_lmmse": {"rank": 16}}
    beams = {"type": "random_phase", "beams": 4}
    errors = run(array=4, training=beams, snr_db=[20, 60], estimators=estimators, **stage).mse_db
    assert errors.max() < -1
    assert (errors.sel(snr_db=60) < errors.sel(snr_db=20) + 0.5).all()


@pytest.mark.slow
def test_a_fine_adc_changes_nothing_that_a_baseline_is_told():
    found = run(array=4, snr_db=0, estimators="lmmse", adc={"bits": [16, None]}).trial_mse
    np.testing.assert_allclose(*found, rtol=0.01)


@pytest.mark.slow
def test_by_default_no_beams_signal_is_clipped_away():
    found = run(noise={}, trials=16, snr_db=[20, 60], adc={"bits": [8, 16, None]}).mse_db
    loss = found - found.sel({"adc.bits": "none"})
    assert loss.sel({"snr_db": 20, "adc.bits": "8"}) < 2
    assert loss.sel({"snr_db": 60, "adc.bits": "16"}) < 1


@pytest.mark.slow
def test_few_bits_with_spread_beams_lose_nothing_by_that():
    adc = {"bits": [1, 2, 3, 4, 6], "agc": ["median", "auto"]}
    found = run(
        array=8, training="random_phase", noise={"probability": 0.1}, estimators="omp", adc=adc
    ).mse_db
    assert (found.sel({"adc.agc": "auto"}) < found.sel({"adc.agc": "median"}) + 0.1).all()


def test_each_end_has_rf_chains_of_its_own():
    uplink = Scenario.create(rx_array=64, tx_array=1, rf_chains=4, training="random_phase")
    assert uplink.link.chains == (4, 1)
    assert uplink.training.pilot_slots(uplink.link) == 8
    assert uplink.replace(tx_array=16).link.chains == (4, 4)
    own = Scenario.create(array=16, rx_rf_chains=12, tx_rf_chains=2)
    assert own.replace(snr_db=3).link.chains == (12, 2)
    with pytest.raises(InputError, match="tx_rf_chains: must be at most the 1 antennas, not 2"):
        uplink.replace(tx_rf_chains=2)


def test_an_impulse_hits_all_chains_of_an_uplink():
    noise = {"probability": 0.3, "variance_ratio": 1e10, "hits": "all_chains"}
    scenario = Scenario.create(rx_array=16, tx_array=1, noise=noise)
    samples = jax.jit(lambda: trial.pilots(scenario, 0, 40)[1].stack().measurements)()
    hits = np.sum(abs(samples).reshape(-1, 8) > 20, axis=1)
    assert set(hits.tolist()) == {0, 8}


class Mean(BatchEstimator):
    def estimate(self, pilots, key):
        return pilots.sensing.backproject(pilots.stack().measurements.mean(axis=0))


@pytest.mark.slow
def test_the_beams_of_all_blocks_are_refused_where_each_has_its_own():
    training = {"type": "hybrid", "beams": 4, "redraw": True}
    with pytest.raises(InputError, match=r"each block has beams of its own.*block\.sensing"):
        run(array=4, iterations=4, training=training, estimators=Mean)
    assert run(array=4, training=training, estimators=Mean).mse_db < -18


def test_a_start_of_ones_own_holds_on_every_subcarrier():
    class Sevens(AdaptiveEstimator):
        def init(self, sensing, key):
            return jnp.zeros(sensing.link.shape, complex)

        def init_from(self, pilots, key):
            return self.init(pilots.sensing, key) + 7

        def step(self, state, block, key):
            return state

        def estimate(self, state, link):
            return state

    found = mmw_jax.simulate(Scenario.create(array=2, subcarriers=4), Sevens(), 0, 1).estimate
    np.testing.assert_array_equal(found, np.full((4, 2, 2), 7))


def beams(make):
    return type("Mine", (Training,), {"draw": lambda self, key, link: make(*link.shape)})


@pytest.mark.slow
def test_a_training_design_may_be_a_pair_of_matrices():
    found = run(
        rx_array=4, tx_array=3, trials=256, training=beams(lambda r, t: (np.eye(r), jnp.eye(t)))
    )
    assert found.mse_db == pytest.approx(-20, abs=0.3)
    assert found.pilot_slots == 3


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda r, t: (jnp.eye(r), jnp.fft.fft(jnp.eye(t))), "norm 2, in column 0 of F"),
        (lambda r, t: (jnp.eye(r, r + 1), jnp.eye(t)), "norm 0, in column 4 of W"),
        (lambda r, t: (jnp.eye(2, r), jnp.eye(t)), "with 4 and 4 rows"),
        (lambda r, t: jnp.eye(r), r"Return the pair \(W, F\)"),
    ],
)
def test_bad_beams_are_refused(make, words):
    for attempt in (run, Scenario.create):
        with pytest.raises(InputError, match=words):
            attempt(array=4, training=beams(make))


def test_a_mistake_in_a_training_design_is_shown_at_its_line():
    with pytest.raises(InputError, match=r"(?s)training.*test_signal_path.py.*ZeroDivisionError"):
        run(array=4, training=beams(lambda r, t: 1 / 0))
