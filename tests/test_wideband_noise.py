"""Impulses that hit all chains or fall between samples, and noise that runs along time."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_noise_models import KEY, assert_mean

from mmw_jax import Scenario, draws
from mmw_jax.arrays import Geometry, Link
from mmw_jax.noise import AlphaStable, BernoulliGaussian, MarkovBursts, MiddletonClassA, Recording
from mmw_jax.noise.delays import delayed
from mmw_jax.settings import InputError

STRONG = {
    "bernoulli_gaussian": functools.partial(BernoulliGaussian, 0.2, 1e12),
    "markov_bursts": functools.partial(MarkovBursts, 0.2, 1e12, 5.0),
    "middleton_class_a": functools.partial(MiddletonClassA, -np.log(0.8), 1e-8),
}
"""A fifth of the samples of each are impulses, far above the background."""


def link(subcarriers, chains=3):
    return Link(Geometry(7), Geometry(4), chains, subcarriers=subcarriers)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _blocks(noise, on, count):
    def step(state, index):
        samples, state = noise.block(state, draws.fold_in(KEY, index), on.channel_shape, on)
        return state, samples

    first = noise.start(draws.stream(KEY, "start"), on.channel_shape, on)
    return jax.lax.scan(step, first, jnp.arange(count))[1]


def blocks(noise, on, count=2000):
    return np.asarray(_blocks(noise.prepare(on, 0), on, count), complex)


@pytest.mark.parametrize(
    ("name", "subcarriers"),
    [("bernoulli_gaussian", 1), ("markov_bursts", 6), ("middleton_class_a", 1)],
)
def test_chains_that_are_sampled_together_share_their_impulses(name, subcarriers):
    noise = STRONG[name](hits="all_chains")
    samples = np.moveaxis(blocks(noise, link(subcarriers)), -2, 0)
    hit = abs(samples) > 5
    assert noise.shared_chains(link(1)) == 3 and STRONG[name]().shared_chains(link(1)) == 1
    assert np.mean(hit != hit[[0, 0, 0, 3, 3, 3, 6]]) < 1e-4
    for first, second in (0, 3), (3, 6):
        assert hit[second].mean() == pytest.approx(0.2, abs=0.02)
        assert (hit[first] & hit[second]).mean() == pytest.approx(0.04, abs=0.01)
    signs = np.sign(samples.real)
    assert_mean((signs[0] * signs[1])[hit[0]], 0)


@pytest.mark.slow
def test_alpha_stable_chains_are_jointly_isotropic():
    samples = blocks(AlphaStable(1.0, hits="all_chains"), link(1), 20_000).real
    together, apart = (np.cos(samples[:, 0] + samples[:, other]).ravel() for other in (1, 3))
    assert_mean(together, np.exp(-(2**0.5) / 2))
    assert_mean(apart, np.exp(-1))


@pytest.mark.slow
@pytest.mark.parametrize("subcarriers", [2, 15, 22, 120, pytest.param(64, marks=pytest.mark.core)])
def test_a_delayed_impulse_is_the_periodic_sinc(subcarriers):
    on, random = link(subcarriers), np.random.default_rng(0)
    impulses = random.normal(size=(subcarriers, 1, 9, 2)) @ [1, 1j]
    delays = random.uniform(-0.5, 0.5, impulses.shape)
    time = np.arange(subcarriers)
    lags = time[:, None, None, None] - time[:, None, None] - delays
    sinc = np.exp(2j * np.pi * lags[..., None] * on.frequencies).mean(-1)
    found = jax.jit(delayed)(impulses, delays)
    np.testing.assert_allclose(found, (sinc * impulses).sum(1), atol=2e-3)


@pytest.mark.parametrize(
    "noise",
    [
        BernoulliGaussian(0.1, 30.0, timing="continuous"),
        pytest.param(MarkovBursts(0.1, 30.0, 4.0, timing="continuous"), marks=pytest.mark.slow),
        pytest.param(MiddletonClassA(0.3, 0.5, timing="continuous"), marks=pytest.mark.slow),
    ],
)
def test_impulses_between_samples_keep_the_noise_white_and_its_power(noise):
    columns = np.moveaxis(blocks(noise, link(6)), 1, -1).reshape(-1, 6)
    covariance = columns.T @ columns.conj() / len(columns) / noise.total_variance()
    np.testing.assert_allclose(covariance, np.eye(6), atol=0.05)
    assert np.trace(covariance).real / 6 == pytest.approx(1, abs=0.02)
    assert noise.is_uncorrelated() and noise.prepare(link(6), 0).mixture() is None


def test_each_impulse_has_one_uniform_delay_on_all_its_chains():
    noise = BernoulliGaussian(0.02, 1e12, hits="all_chains", timing="continuous")
    samples = np.moveaxis(blocks(noise, on := link(6))[:, :, :2], 1, -1).swapaxes(1, 2)
    samples = samples.reshape(-1, 2, 6)
    spectra = samples @ np.exp(-2j * np.pi * np.outer(np.arange(6), on.frequencies))
    sizes = abs(spectra)
    lone = (sizes.min(-1) > np.maximum(1e4, 0.99 * sizes.max(-1))).all(1)
    slopes = (spectra[lone, :, :-1] * spectra[lone, :, 1:].conj()).sum(-1)
    delays = (np.angle(slopes) * 6 / (2 * np.pi) + 0.5) % 1 - 0.5
    assert lone.mean() == pytest.approx(6 * 0.02 * 0.98**5, rel=0.1)
    np.testing.assert_allclose(np.sin(np.pi * (delays[:, 0] - delays[:, 1])), 0, atol=0.01)
    assert_mean(delays[:, 0] ** 2, 1 / 12)
    quiet = sizes.max((1, 2)) < 100
    assert_mean(abs(samples[quiet]).ravel() ** 2, 1)


def test_timing_changes_nothing_on_one_subcarrier():
    between = Scenario.create(array=2, noise={"timing": "continuous"})
    programs = [
        jax.make_jaxpr(lambda s=s: s.source(0)(s.init(0), 0)[1])()
        for s in (between, Scenario.create(array=2))
    ]
    assert str(programs[0]) == str(programs[1])
    assert between.noise.mixture() is not None
    assert between.replace(subcarriers=4).noise.mixture() is None


@pytest.mark.parametrize("key", [{"hits": "all_chains"}, {"timing": "continuous"}])
def test_a_noise_with_no_random_variance_refuses_the_settings(key):
    with pytest.raises(InputError, match=r"unknown key for gaussian.*key of alpha_stable, bern"):
        Scenario.create(noise={"type": "gaussian"} | key)


def test_bursts_and_recordings_run_along_time(tmp_path):
    def in_time_order(noise):
        return np.moveaxis(blocks(noise, link(6), 300), 1, -1).ravel()

    hit = abs(in_time_order(STRONG["markov_bursts"]())) > 5
    assert_mean(hit[1:][hit[:-1]], 1 - 1 / 5)
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(1680, 2)) @ [1, 1j])
    noise = Recording(tmp_path / "noise.npy").prepare(link(6), 0)
    played, recorded = abs(in_time_order(noise)[:1680]), abs(noise.samples)
    np.testing.assert_allclose(played, np.roll(recorded, played.argmax() - recorded.argmax()), 1e-5)


@pytest.mark.slow
def test_a_block_has_a_derivative_by_the_law_of_the_impulses():
    def size(alpha):
        noise = AlphaStable(alpha, hits="all_chains", timing="continuous")
        scenario = Scenario.create(array=2, subcarriers=4, noise=noise)
        return abs(scenario.source(0)(scenario.init(0), 0)[1].measurements).sum()

    both = jax.jit(jax.value_and_grad(size))
    (below, _), (_, slope), (above, _) = (map(float, both(alpha)) for alpha in (1.49, 1.5, 1.51))
    assert slope == pytest.approx((above - below) / 0.02, rel=0.05)
