"""The Cramér–Rao bound, against finite differences and closed forms."""

import dataclasses
import tracemalloc

import jax
import numpy as np
import pytest

from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.channels import Geometric
from mmw_jax.engine import devices, predictions
from mmw_jax.noise import BernoulliGaussian, Gaussian, WhiteNoise
from mmw_jax.parts.tracing import numerics
from mmw_jax.scenario import Scenario
from mmw_jax.theory import Draws, cramer_rao_bound, fisher_information
from mmw_jax.training import RandomPhase

PLANAR = Link(Geometry(8, 4), Geometry(8, 4))


def channel(link, gains, rx_cosines, tx_cosines):
    rx = np.exp(-1j * np.pi * link.rx.positions @ rx_cosines.T) / link.rx.size**0.5
    tx = np.exp(-1j * np.pi * link.tx.positions @ tx_cosines.T) / link.tx.size**0.5
    return (rx * gains) @ tx.conj().T


def make_draws(link, trials, paths, beams=None):
    rng = np.random.default_rng(0)
    gains = rng.normal(size=(trials, paths, 2)) @ [1, 1j]
    cosines = np.cos(np.pi * rng.random((2, trials, paths, 2)))
    ends = [
        np.broadcast_to(np.eye(size), (trials, size, size))
        if beams is None
        else np.exp(2j * np.pi * rng.random((trials, size, beams))) / size**0.5
        for size in link.shape
    ]
    channels = np.stack([channel(link, *trial) for trial in zip(gains, *cosines, strict=True)])
    return Draws(channels, *ends, Paths(gains, *cosines))


def scenario(link=PLANAR, **changes):
    return dataclasses.replace(Scenario(link, Geometric(), RandomPhase(), Gaussian()), **changes)


@pytest.mark.core
@pytest.mark.parametrize(
    "link", [Link(Geometry(4, 2), Geometry(3, 3)), Link(Geometry(8), Geometry(1, 6))]
)
def test_equals_the_definition_by_finite_differences(link):
    draws = make_draws(link, 1, 2, beams=5)
    paths, combiner, precoder = draws.paths, draws.combiners[0], draws.precoders[0]
    truth = np.concatenate(
        [paths.gains[0].view(float), paths.rx_cosines.ravel(), paths.tx_cosines.ravel()]
    )

    def model(theta):
        return channel(link, theta[:4].view(complex), *theta[4:].reshape(2, 2, 2)).ravel()

    slopes = np.stack([(model(truth + h) - model(truth - h)) / 2e-6 for h in 1e-6 * np.eye(12)], 1)
    seen = np.kron(combiner.conj().T, precoder.T) @ slopes
    information = 2 * 3 / 0.01 * (seen.conj().T @ seen).real
    expected = np.trace(slopes @ np.linalg.pinv(information) @ slopes.conj().T).real / len(slopes)
    assert cramer_rao_bound(scenario(link), draws, 3) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("link", "paths", "unknowns"),
    [
        (PLANAR, 2, 12),
        (Link(Geometry(16), Geometry(8)), 3, 12),
        (Link(Geometry(8), Geometry(1)), 1, 3),
        (Link(Geometry(2, 2), Geometry(2)), 12, 16),  # More parameters than H has entries.
    ],
)
def test_unitary_beams_cost_half_a_noise_variance_per_real_unknown(link, paths, unknowns):
    bound = cramer_rao_bound(scenario(link), make_draws(link, 16, paths), 1)
    assert bound == pytest.approx(0.01 * unknowns / 2 / np.prod(link.shape), rel=1e-4)


def test_impulses_and_blocks_scale_it():
    draws = make_draws(PLANAR, 2048, 2, beams=16)
    impulsive = scenario(noise=BernoulliGaussian(0.1, 100.0), snr_db=10.0)
    one = cramer_rao_bound(impulsive, draws, 1)
    assert one == pytest.approx(10 * cramer_rao_bound(scenario(), draws, 1) / 0.8775, rel=1e-3)
    assert cramer_rao_bound(impulsive, draws, 8) == pytest.approx(one / 8)
    assert cramer_rao_bound(dataclasses.replace(impulsive, observations="fixed"), draws, 8) == one


class Unknown(WhiteNoise):
    def sample(self, key, shape):
        raise NotImplementedError


class Moving(Geometric):
    def step(self, state, key, link):
        return state


def test_gives_no_number_where_there_is_no_bound():
    draws = make_draws(PLANAR, 4, 2, beams=16)
    redrawn = scenario(training=RandomPhase(redraw=True))
    assert cramer_rao_bound(redrawn, draws, 1) is not None
    assert cramer_rao_bound(redrawn, draws, 2) is None
    assert cramer_rao_bound(scenario(noise=Unknown()), draws, 1) is None
    assert cramer_rao_bound(scenario(channel=Moving()), draws, 1) is None
    assert cramer_rao_bound(scenario(), dataclasses.replace(draws, paths=None), 1) is None


@pytest.mark.parametrize(("paths", "beams"), [(2, 2), (8, 4), (1, 1)])
def test_gives_no_number_with_fewer_measurements_than_unknowns(paths, beams):
    assert cramer_rao_bound(scenario(), make_draws(PLANAR, 1, paths, beams), 1) is None


def wideband_draws(link, trials, paths, beams=None):
    draws = make_draws(link, trials, paths, beams)
    delays = 100 * np.random.default_rng(1).random((trials, paths))
    return dataclasses.replace(draws, paths=dataclasses.replace(draws.paths, delays_ns=delays))


@pytest.mark.parametrize("subcarriers", [2, 5])
def test_with_delays_and_squint_it_equals_the_definition_by_the_models_own_slopes(subcarriers):
    link = Link(Geometry(3, 2), Geometry(4), subcarriers=subcarriers, carrier_hz=250e6)
    draws = wideband_draws(link, 1, 2, beams=3)
    gains, *rest = jax.tree.map(lambda x: x[0], dataclasses.astuple(draws.paths))

    def model(theta):
        return Paths(theta[0] + 1j * theta[1], *theta[2:]).matrix(link)

    with numerics("float64"):
        slopes = jax.device_get(jax.jit(jax.jacfwd(model))((gains.real, gains.imag, *rest)))
    slopes = np.concatenate([np.moveaxis(s.reshape(*s.shape[:3], -1), -1, 0) for s in slopes])
    seen = link.to_time(draws.combiners[0].conj().T @ slopes @ draws.precoders[0])
    slopes, seen = (each.reshape(len(slopes), -1) for each in (slopes, seen))
    information = 2 / 0.01 * (seen.conj() @ seen.T).real
    cost = (slopes.conj() @ slopes.T).real / slopes.shape[1]
    expected = np.trace(cost @ np.linalg.pinv(information))
    assert cramer_rao_bound(scenario(link), draws, 1) == pytest.approx(expected, rel=1e-6)


def test_the_wideband_reference_value():
    noise = {"probability": 0.1, "variance_ratio": 100}
    wide = Scenario.create(subcarriers=16, snr_db=10, channel={"paths": 4}, noise=noise)
    bound = cramer_rao_bound(wide, predictions.draw(wide, 4, devices.select("cpu")), 1)
    assert 10 * np.log10(bound) == pytest.approx(-40.12, abs=0.005)


def test_many_subcarriers_and_antennas_take_little_memory():
    link = Link(Geometry(8, 8), Geometry(8, 8), subcarriers=256)
    draws = wideband_draws(link, 2, 4)
    tracemalloc.start()
    bound = cramer_rao_bound(scenario(link), draws, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert bound == pytest.approx(0.01 * 28 / 2 / (256 * 64 * 64), rel=1e-4)
    assert peak < 50e6


def test_wideband_noise_or_paths_that_it_does_not_know_give_no_number():
    link = Link(Geometry(4), Geometry(4), subcarriers=4)
    between = scenario(link, noise=BernoulliGaussian(timing="continuous").prepare(link, 0))
    assert cramer_rao_bound(between, wideband_draws(link, 1, 1), 1) is None
    assert cramer_rao_bound(scenario(link), make_draws(link, 1, 1), 1) is None


def test_the_information_of_chains_that_share_a_flag_is_the_scores_variance():
    rng, noise = np.random.default_rng(0), BernoulliGaussian(0.3, 4.0).mixture()
    variances = rng.choice(noise.variances, (200_000, 1), p=noise.probabilities)
    powers = variances * rng.exponential(size=(200_000, 3))
    parts = noise.probabilities * np.exp(-powers.sum(1)[:, None] / noise.variances)
    parts /= noise.variances**3
    scores = powers[:, 0] * (parts @ (1 / noise.variances) / parts.sum(1)) ** 2
    assert fisher_information(noise, 3) == pytest.approx(scores.mean(), rel=0.01)
    assert fisher_information(noise, 3) > 1.05 * fisher_information(noise)


@pytest.mark.parametrize("subcarriers", [1, 4])
def test_chains_that_share_a_flag_lower_it(subcarriers):
    link = dataclasses.replace(PLANAR, subcarriers=subcarriers)
    draws = (wideband_draws if link.band else make_draws)(link, 2, 2)
    own, shared = (
        cramer_rao_bound(scenario(link, noise=BernoulliGaussian(0.1, 100.0, hits=hits)), draws, 1)
        for hits in ("chain", "all_chains")
    )
    assert shared / own == pytest.approx(0.8775 / 0.9010, rel=1e-4)


def test_a_last_smaller_group_of_chains_has_its_own_information():
    link, noise = Link(Geometry(4), Geometry(4), 4), BernoulliGaussian(0.3, 4.0, hits="all_chains")
    draws = make_draws(link, 1, 1, beams=5)
    worth = np.sqrt([fisher_information(noise.mixture(), size) for size in (4, 4, 4, 4, 1)])
    weighted = dataclasses.replace(draws, combiners=draws.combiners * worth)
    expected = cramer_rao_bound(scenario(link), weighted, 1)
    assert cramer_rao_bound(scenario(link, noise=noise), draws, 1) == pytest.approx(expected)
