"""`robust_nomp` with delays and squint: exact without noise, and at the bound with impulses."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_link import error_db, normal, steering
from test_estimators import largest_array

import mmw_jax
from mmw_jax.arrays import Geometry, Link
from mmw_jax.estimators import Pilots, RobustNomp
from mmw_jax.operators import KroneckerSensing

# A sample is 0.5 ns and the symbol 4.5 ns. One axis is even, so that its alias changes sign.
LINK = Link(Geometry(4, 3), Geometry(7), subcarriers=9, bandwidth_hz=2e9, carrier_hz=20e9)
GAINS = np.array([9j, -6, 4 + 3j])
RX = np.array([[0.3, -0.5], [-0.6, 0.1], [0.8, 0.7]])
TX = np.array([[-0.2, 0], [0.55, 0], [-0.75, 0]])
DELAYS = np.array([0.13, 1.71, 3.9])


def channel(gains, rx, tx, delays_ns):
    def subcarrier(offset):
        turned, squint = gains * np.exp(-2j * np.pi * offset * 2 * delays_ns), 1 + offset / 10
        return steering(LINK.rx, squint * rx) * turned @ steering(LINK.tx, squint * tx).conj().T

    return np.array([subcarrier(offset) for offset in (np.arange(9) - 4) / 9])


@functools.cache
def compiled():
    def fit(measurements, combiners, precoders):
        beams = jax.vmap(lambda w, f: KroneckerSensing(LINK, w, f))(combiners, precoders)
        return RobustNomp(max_paths=6).fit_paths(Pilots.recorded(measurements, beams))

    return jax.jit(fit)


def fit(truth, noise=0):
    """From three blocks with beams of their own: the fit, and its error in dB."""
    rng = np.random.default_rng(0)
    w, f = normal(rng, 3, 12, 6) / 12**0.5, normal(rng, 3, 7, 4) / 7**0.5
    samples = LINK.to_time(w.conj().mT[:, None] @ truth @ f[:, None]) + noise
    found = compiled()(*(jnp.asarray(array, complex) for array in (samples, w, f)))
    found = jax.tree.map(np.asarray, found)
    return found, error_db(channel(*jax.tree.leaves(found.paths)), truth)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rx", "tx", "delays"),
    [
        pytest.param(RX, TX, DELAYS, id="apart"),
        pytest.param(RX[[0, 0, 0]], TX[[0, 0, 0]], DELAYS, id="one direction"),
        pytest.param(RX, TX, 0 * DELAYS, id="flat"),
        pytest.param(0.995 * np.sign(RX), TX, DELAYS, id="along the receive array"),
        pytest.param(RX, 0.995 * np.sign(TX), DELAYS, id="along the transmit array"),
        pytest.param(RX, TX, DELAYS + np.array([4.5, 0, 9]), id="beyond the symbol"),
    ],
)
def test_noiseless_paths_are_recovered_exactly(rx, tx, delays):
    found, error = fit(channel(GAINS, rx, tx, delays))
    assert error < -90
    for values, expected in zip(
        jax.tree.leaves(found.paths), (GAINS, rx, tx, delays % 4.5), strict=True
    ):
        np.testing.assert_allclose(values[:3], expected, atol=1e-3)


def test_impulses_on_time_samples_are_found_and_cost_little():
    rng, truth = np.random.default_rng(1), channel(GAINS, RX, TX, DELAYS)
    noise = 0.03 * normal(rng, 3, 9, 6, 4)
    found, error = fit(truth, noise * np.where(rng.random(noise.shape) < 0.1, 100, 1))
    assert error < fit(truth, noise)[1] + 3  # Without weights they would cost 30 dB.
    learnt = found.count, found.background_variance, found.probability, found.variance_ratio
    np.testing.assert_allclose(learnt, [3, 0.03**2, 0.1, 100**2], rtol=0.3)


def test_silence_and_noise_alone_give_no_path():
    rng, truth = np.random.default_rng(2), channel(GAINS, RX, TX, DELAYS)
    with np.errstate(invalid="ignore", divide="ignore"):
        counts = [fit(0 * truth, size * normal(rng, 3, 9, 6, 4))[0].count for size in range(41)]
    assert counts[0] == 0
    assert np.count_nonzero(counts) <= 3  # At the default rate of 1%: a chance of 1 in 1,400.


def test_no_array_of_a_large_link_is_much_larger_than_its_channel():
    """The largest holds one end's responses to 18 neighbours of each of 40 paths."""
    assert (
        largest_array("robust_nomp", array=[8, 8], subcarriers=256, iterations=1) <= 256 * 64 * 720
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "bound"),
    [
        ({"training": "dft"}, -40.12),
        ({"training": {"type": "random_phase", "beams": 16}, "bandwidth_hz": 2.8e9}, -33.0),
    ],
)
def test_four_paths_come_within_half_a_decibel_of_the_bound(settings, bound):
    experiment = {
        "trials": 64,
        "iterations": 1,
        "subcarriers": 16,
        "snr_db": 10,
        "channel": {"paths": 4},
        "noise": {"probability": 0.1, "variance_ratio": 100},
        "estimators": {"robust_nomp": {"max_paths": 6}, "sw_omp": {}},
    }
    results = mmw_jax.run(experiment | settings, quiet=True)
    ours, baseline = results.mse_db.values
    assert results.crb_db.values[0] == pytest.approx(bound, abs=0.2)
    assert abs(ours - results.crb_db.values[0]) < 0.5
    assert ours < baseline - 15
