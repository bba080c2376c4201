"""The Cramér–Rao bound, against finite differences and closed forms."""

import dataclasses

import numpy as np
import pytest

from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.channels import Geometric
from mmw_jax.noise import BernoulliGaussian, Gaussian, WhiteNoise
from mmw_jax.scenario import Scenario
from mmw_jax.theory import Draws
from mmw_jax.theory.bounds import cramer_rao_bound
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
