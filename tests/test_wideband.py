"""OFDM links against their equations in NumPy, and narrowband estimators on each subcarrier."""

import dense
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import Scenario, draws, simulate, trial
from mmw_jax.channels import Channel
from mmw_jax.estimators import AdaptiveEstimator, Weight, as_estimator
from mmw_jax.settings import InputError

RX, TX = (3, 2), (4, 1)
LINK = {"seed": 2, "rx_array": RX, "tx_array": TX, "bandwidth_hz": 2e9, "carrier_hz": 20e9}
PHASES = {"type": "random_phase", "rx_beams": 7, "tx_beams": 5}


def frequencies(count):
    return (np.arange(count) - count // 2) / count


def modulation(link):
    """The matrix from subcarriers to time samples, pilot included."""
    times = np.arange(count := link.subcarriers)[:, None]
    return link.pilot * np.exp(2j * np.pi * frequencies(count) * times) / count**0.5


def received(scenario, blocks):
    """H, W, F, the noiseless block and the first blocks of trial 0."""

    @eqx.filter_jit
    def draw(scenario):
        channel, pilots = trial.pilots(scenario, 0, blocks)
        beams = pilots.sensing.combiner, pilots.sensing.precoder
        return channel, *beams, pilots.cursor.noiseless, pilots.stack().measurements

    return [np.asarray(array, complex) for array in draw(scenario)]


@pytest.mark.parametrize("count", [2, 5, 16, 4097])
def test_the_pilot_fills_the_band_and_the_symbol_evenly(count):
    link = Scenario.create(array=2, subcarriers=count).link
    flat = np.ones((count, 1, 1))
    np.testing.assert_allclose(abs(link.pilot), 1)
    np.testing.assert_allclose(abs(link.to_time(flat)), 1)
    np.testing.assert_allclose(link.to_subcarriers(link.to_time(flat)), flat)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "correlation"), [(5, 0.0), (8, 0.6)])
def test_the_channel_and_its_time_samples_follow_the_equations(count, correlation):
    settings = {"paths": 3, "correlation": correlation, "max_delay_ns": 1.5}
    wide = Scenario.create(**LINK, subcarriers=count, channel=settings, training=PHASES)
    paths, narrow = (
        eqx.filter_jit(lambda s: s.init(0).channel.paths)(scenario)
        for scenario in (wide, wide.replace(subcarriers=1))
    )
    assert narrow.delays_ns is None and np.all((paths.delays_ns > 0) & (paths.delays_ns < 1.5))
    for name in ("gains", "rx_cosines", "tx_cosines"):
        np.testing.assert_array_equal(getattr(paths, name), getattr(narrow, name))
    gains, rx, tx, delays = map(np.asarray, jax.tree.leaves(paths))
    expected = [
        dense.channel(
            RX, TX, gains / 8**0.5 * np.exp(-2j * np.pi * f * 2 * delays),
            rx * (1 + f / 10), tx * (1 + f / 10), correlation,
        )
        for f in frequencies(count)
    ]  # fmt: skip
    h, w, f, noiseless, _ = received(wide, 1)
    np.testing.assert_allclose(h, expected, atol=2e-5)
    samples = np.tensordot(modulation(wide.link), w.conj().T @ h @ f, 1)
    np.testing.assert_allclose(noiseless, samples, atol=2e-5)


@pytest.mark.slow
@pytest.mark.core
@pytest.mark.parametrize(
    ("domain", "training"), [(None, PHASES), ("beamspace", PHASES), (None, "dft")]
)
def test_the_filter_keeps_an_estimate_for_each_subcarrier(domain, training):
    scenario = Scenario.create(**LINK, subcarriers=6, training=training, snr_db=5)
    settings = {"kernel_gamma": 0.05, "step_size": 0.1, "zero_attraction": 0.02}
    found = simulate(scenario, {"type": "mcc", "error_domain": domain} | settings, 0, 5)
    h, w, f, _, blocks = received(scenario, 5)
    left, right = dense.dictionary(RX), dense.dictionary(TX)
    q = np.kron(modulation(scenario.link), dense.sensing(w, f, left, right))
    x, errors = np.zeros(h.size, complex), [np.mean(abs(h) ** 2)]
    for block in blocks:
        pull = 0.1 * 0.02 * x / np.maximum(abs(x), 1e-30)
        weight = lambda b, predicted: dense.mcc_weight(b, predicted, 0.05)  # noqa: E731
        x = dense.update(x, q, block.mT.ravel(), weight, 0.1, domain or "measurement") - pull
        estimate = left @ x.reshape(6, 4, 6).mT @ right.conj().T
        errors.append(np.mean(abs(h - estimate) ** 2))
    np.testing.assert_allclose(found.estimate, estimate, atol=2e-5)
    np.testing.assert_allclose(found.curve, errors, rtol=1e-4)


class Recursion(AdaptiveEstimator):
    def init(self, sensing, key):
        return jnp.zeros(sensing.link.shape, complex), 1.0

    def step(self, state, block, key):
        rows, _ = block.measurements.shape
        assert rows == 6 and block.sensing.link.subcarriers == 1
        estimate, count = state
        return estimate + (
            block.sensing.backproject(block.measurements) - estimate
        ) / count, count + 1

    def estimate(self, state, link):
        return state[0]


def averaging(Y, W, F):
    return W @ Y.mean(axis=0) @ F.conj().T


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["ls", Recursion, averaging])
def test_a_narrowband_estimator_runs_on_each_subcarrier(estimator):
    settings = LINK | {"subcarriers": 5, "snr_db": 10}
    h, w, f, _, blocks = received(scenario := Scenario.create(**settings), 3)
    expected = w @ np.tensordot(modulation(scenario.link).conj().T, blocks.mean(0), 1) @ f.conj().T
    more = {"trials": 2, "iterations": 3, "estimators": {"it": estimator}, "keep_estimates": 1}
    row = mmw_jax.run(settings | more, quiet=True).isel(estimator=0, trial=0, kept_trial=0)
    assert row.estimated_channel.dims == ("subcarrier_index", "rx_antenna", "tx_antenna")
    np.testing.assert_allclose(row.estimated_channel, expected, atol=2e-5)
    np.testing.assert_allclose(row.trial_final_mse, np.mean(abs(h - expected) ** 2), rtol=1e-4)
    assert row.measurements == 3 * 5 * 6 * 4


def test_an_oracle_is_told_each_subcarriers_own_angles():
    scenario = Scenario.create(**LINK, subcarriers=4, snr_db=80, noise="gaussian")
    assert simulate(scenario, "oracle_ls", 0, 1).mse < 1e-8


class ByColumn(Weight):
    def init(self, key, shape):
        _, columns = shape
        return jnp.zeros(columns)

    def step(self, state, fit, key):
        level = 0.5 * state + abs(fit.error).mean(axis=0)
        return jnp.ones_like(level), level


class Flat(Channel):
    def init(self, key, link, trial):
        return draws.complex_normal(key, link.shape)


def test_a_narrowband_weight_and_channel_need_no_change():
    scenario = Scenario.create(**LINK, subcarriers=3, channel=Flat())
    own, plain = (
        simulate(scenario, as_estimator(w, step_size=0.3), 1, 9) for w in (ByColumn, "lms")
    )
    np.testing.assert_allclose(own.curve, plain.curve, rtol=1e-5)
    np.testing.assert_array_equal(own.channel[0], own.channel[2])


@pytest.mark.slow
def test_a_fading_channel_keeps_its_delays_and_is_scored_as_it_moves():
    fading = {"type": "gauss_markov", "coefficient": 0.9, "paths": 1}
    scenario = Scenario.create(**LINK, subcarriers=4, channel=fading)
    early, late = (simulate(scenario, {"type": "lms", "step_size": 0.5}, 0, n) for n in (1, 7))
    ratio = np.asarray(late.channel / early.channel)
    np.testing.assert_allclose(ratio, ratio.flat[0], rtol=1e-4)
    assert abs(ratio.flat[0] - 1) > 0.01
    error = np.mean(abs(late.channel - late.estimate) ** 2)
    np.testing.assert_allclose(late.curve[-1], error, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"carrier_hz": 28e3}, "bandwidth_hz.*at most carrier_hz.*28 GHz is 28e9"),
        ({"bandwidth_hz": 100}, "bandwidth_hz"),
        ({"subcarriers": 0}, "subcarriers"),
        ({"subcarriers": 16385, "array": 1}, "subcarriers.*16,?384"),
        ({"subcarriers": 8192, "array": 64}, "subcarriers.*at most 4,096.*array"),
    ],
)
def test_settings_that_cannot_hold_together_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Scenario.create(**settings)
