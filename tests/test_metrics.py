import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mmw_jax import Scenario, draws
from mmw_jax.arrays import Geometry, Link
from mmw_jax.channels.geometric import draw_paths
from mmw_jax.metrics import SpectralEfficiency
from mmw_jax.metrics.beams import hybrid_beams
from mmw_jax.settings import SettingError

LINK = Link(Geometry(4, 4), Geometry(12), rf_chains=8)
VARIANCE = 0.1
KEY = jax.random.key(0)


def spectral_efficiency(channel, estimate, link, streams, variance):
    ends = {"rx_array": (4, 4), "tx_array": 12, "rf_chains": link.rf_chains}
    scenario = Scenario.create(**ends, noise="gaussian", snr_db=-10 * np.log10(variance))
    found = SpectralEfficiency(streams).measure(channel, estimate, scenario, KEY)
    return found["value"], found["perfect"]


@jax.jit
def rates(channels, estimates):
    return jax.vmap(lambda h, e: spectral_efficiency(h, e, LINK, 2, VARIANCE))(channels, estimates)


@pytest.fixture(scope="module")
def channels():
    def draw(trial):
        return draw_paths(draws.trial_key(0, trial), LINK, 4).matrix(LINK)

    return jax.jit(jax.vmap(draw))(jnp.arange(64))


def digital_rate(channels, streams):
    gains = np.linalg.svd(np.asarray(channels, complex), compute_uv=False)[..., :streams]
    return np.log2(1 + gains**2 / (streams * VARIANCE)).sum(-1)


@pytest.mark.core
def test_perfect_knowledge_comes_just_short_of_digital_beams(channels):
    achieved, perfect = rates(channels, channels)
    np.testing.assert_allclose(achieved, perfect, rtol=1e-5)
    loss = digital_rate(channels, 2) - perfect
    assert loss.min() > -1e-4
    assert loss.max() < 0.05


def test_rate_falls_as_the_error_grows(channels):
    error = draws.complex_normal(draws.trial_key(1, 0), channels.shape)
    means = [rates(channels, channels + size * error)[0].mean() for size in (0, 0.3, 1, 3, 100)]
    assert np.all(np.diff(means) < 0)
    assert means[-1] < means[0] / 2


@pytest.mark.parametrize("scale", [1e-25, 3j, 1e30])
def test_the_scale_of_the_estimate_does_not_matter(channels, scale):
    np.testing.assert_allclose(*rates(channels, scale * channels), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_a_useless_estimate_gives_the_rate_of_blind_beams(channels, value):
    achieved, perfect = rates(channels, jnp.full_like(channels, value))
    assert np.all((achieved >= 0) & (achieved < perfect))
    assert achieved.mean() < perfect.mean() / 2


def test_a_zero_channel_carries_nothing(channels):
    np.testing.assert_array_equal(rates(0 * channels, channels), 0)


@pytest.mark.slow
def test_one_chain_captures_all_of_one_path():
    link = Link(LINK.rx, LINK.tx, rf_chains=1)
    channel = draw_paths(draws.trial_key(0, 0), link, 1).matrix(link)
    rate, _ = jax.jit(lambda h: spectral_efficiency(h, h, link, 1, VARIANCE))(channel)
    assert rate == pytest.approx(np.log2(1 + np.sum(np.abs(channel) ** 2) / VARIANCE), abs=1e-4)


@pytest.mark.parametrize("chains", [2, 5])
def test_beams_can_be_built_from_phase_shifters(channels, chains):
    steering = LINK.atoms()[0]
    for ideal in (np.linalg.svd(channels[0])[0][:, :2], steering[:, :2], np.eye(16, 2)):
        analog, beams = map(np.asarray, hybrid_beams(jnp.asarray(ideal, complex)[None], chains))
        beams = beams[0]
        assert analog.shape == (16, chains)
        np.testing.assert_allclose(np.abs(analog), 1 / 4, atol=1e-6)
        np.testing.assert_allclose(beams.conj().T @ beams, np.eye(2), atol=1e-5)
        baseband = np.linalg.lstsq(analog, beams, rcond=1e-4)[0]
        np.testing.assert_allclose(analog @ baseband, beams, atol=1e-4)


def test_more_streams_than_chains_are_refused(channels):
    with pytest.raises(SettingError, match="data_streams: must be at most the 8 RF chains"):
        spectral_efficiency(channels[0], channels[0], LINK, 9, VARIANCE)


@jax.jit
def wideband_rates(channel, estimate):
    scenario = Scenario.create(
        rx_array=(4, 4), tx_array=12, subcarriers=4, snr_db=10, noise="gaussian"
    )
    return SpectralEfficiency(2).measure(channel, estimate, scenario, KEY)


@pytest.mark.slow
def test_a_flat_channel_has_the_rates_of_one_subcarrier(channels):
    estimates = channels + draws.complex_normal(draws.trial_key(1, 0), channels.shape)
    turns = np.exp(1j * np.arange(4))[:, None, None]
    found = wideband_rates(turns * channels[0], turns * estimates[0])
    expected = np.array(rates(channels, estimates))[:, 0]
    np.testing.assert_allclose([found["value"], found["perfect"]], expected, rtol=1e-4)


def test_subcarriers_share_the_analogue_beams_but_not_the_baseband(channels):
    paths = draw_paths(draws.trial_key(0, 0), LINK, 4)
    rx, tx = map(np.asarray, paths.responses(LINK))
    turns = np.exp(2j * np.pi * np.outer(np.arange(4), [0, 0.13, 0.41, 0.77]))
    delayed = jnp.asarray(rx * (paths.gains * turns)[:, None] @ tx.conj().T)
    loss = digital_rate(delayed, 2).mean() - wideband_rates(delayed, delayed)["perfect"]
    assert 0 < loss < 0.2
    # Beams of one subcarrier do not suit the others.
    first = wideband_rates(delayed, delayed[np.zeros(4, int)])
    assert first["value"] < first["perfect"] - 0.5
    # Eight chains serve each of four unrelated channels, but not all of them at once.
    unrelated = wideband_rates(channels[:4], channels[:4])["perfect"]
    assert unrelated < rates(channels, channels)[1][:4].mean() - 0.2
