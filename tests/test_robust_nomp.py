"""`robust_nomp`: its parts against their definitions, and its error against the bound."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import small_link
from small_link import BEAMS, BLOCKS, LINK, error_db, matrix, normal, random_beams, steering

import mmw_jax
from mmw_jax.arrays import Geometry, Link, Paths, correlation_root
from mmw_jax.estimators import Pilots
from mmw_jax.estimators.paths.model import CentredPaths, PathModel
from mmw_jax.estimators.paths.robust_nomp import RobustNomp
from mmw_jax.estimators.paths.steps import Linearisation
from mmw_jax.inference.observations import observe
from mmw_jax.operators import KroneckerSensing

MUNICH = Path(__file__).parents[1] / "configs/data/munich_32x32.npy"
PLANAR = Link(Geometry(8, 4), Geometry(8, 4))


def pilots(link, blocks, combiner, precoder):
    blocks, combiner, precoder = (jnp.asarray(a, complex) for a in (blocks, combiner, precoder))
    return Pilots.recorded(blocks, KroneckerSensing(link, combiner, precoder))


@pytest.mark.slow
def test_a_step_and_a_candidates_worth_are_those_of_the_models_own_jacobian():
    """Six slots of which one is empty, so that the products' passes overlap and skip none."""
    rng, active = np.random.default_rng(0), np.arange(6) != 1
    paths = CentredPaths(normal(rng, 6) * active, rng.uniform(-1, 1, (6, 3)))
    precisions, beams = rng.uniform(0.1, 1, (1, *BEAMS)), random_beams(rng)
    residual, candidates = normal(rng, 1, *BEAMS), rng.uniform(-1, 1, (6, 2, 3))

    @jax.jit
    def found(paths, candidates):  # JAX 0.7.2 folds a gather wrongly if all it reads is constant.
        model = PathModel(LINK, observe(pilots(LINK, residual, *beams)))

        def moved(step):
            gains = paths.gains + active * (step[0] + 1j * step[1])
            return model.predict(CentredPaths(gains, paths.positions + step[2:].T)).ravel()

        problem = Linearisation(model, paths, *map(jnp.asarray, (active, residual, precisions)))
        return (
            jax.jacfwd(moved)(jnp.zeros((5, 6))),
            problem.stepped(1e-9),
            problem.reductions(candidates, problem.active)[0],
            model.columns(candidates[5], 0).dense(),
        )

    slopes, stepped, reductions, columns = jax.tree.map(np.asarray, found(paths, candidates))

    def least_squares(jacobian, damping, *more):
        whole = np.column_stack([jacobian, *more, residual.ravel()])
        whole = np.sqrt(precisions).reshape(-1, 1) * whole
        ridge = np.eye(25, whole.shape[1]) * np.linalg.norm(whole, axis=0) * damping**0.5
        parts = np.concatenate([whole.real, whole.imag, ridge])
        return np.linalg.lstsq(parts[:, :-1], parts[:, -1])[:2]

    jacobian = slopes[..., active].reshape(len(slopes), -1)
    expected, left = least_squares(jacobian, 0)[0], least_squares(jacobian, 1e-3)[1]
    gains, positions = (new - old for new, old in zip(stepped, paths, strict=True))
    step = np.array([gains.real, gains.imag, *positions.T])
    assert error_db(step[:, active].ravel(), expected) < -80
    assert np.abs(step[:, 1]).max() < 1e-7
    worth = [left - least_squares(jacobian, 1e-3, q, 1j * q)[1] for q in columns.T]
    np.testing.assert_allclose(reductions[5], np.ravel(worth), rtol=1e-3)


@pytest.mark.slow
@pytest.mark.core
@pytest.mark.parametrize("seed", range(8))
def test_noiseless_paths_off_the_grid_are_recovered_exactly(seed):
    rng = np.random.default_rng(seed)
    paths, (w, f) = Paths(normal(rng, 3), *rng.uniform(-1, 1, (2, 3, 2))), random_beams(rng)
    blocks = np.tile(w.conj().T @ matrix(paths) @ f, (BLOCKS, 1, 1))
    assert error_db(small_link.compiled("robust_nomp")(blocks, (w, f), paths), matrix(paths)) < -90


@pytest.mark.parametrize("probability", [0, 0.1])
def test_noise_alone_is_seldom_taken_for_a_path(probability):
    rng, shape = np.random.default_rng(0), (BLOCKS, *BEAMS)
    unused, alarms = small_link.grid_paths(rng), 0
    for _ in range(40):
        noise = normal(rng, *shape) * np.where(rng.random(shape) < probability, 10, 1)
        alarms += small_link.compiled("robust_nomp")(noise, random_beams(rng), unused).any()
    assert alarms <= 3  # At the default rate of 1%, more has a chance of 1 in 1,400.


@functools.cache
def planar_fit():
    return jax.jit(lambda *arrays: RobustNomp().fit_paths(pilots(PLANAR, *arrays)))


def fit_one_block(rng, channel, probability=0.01):
    """From 256 measurements at 20 dB: the fit, and its error in dB."""
    w, f = np.exp(2j * np.pi * rng.random((2, 32, 16))) / 32**0.5
    noise = 0.1 * normal(rng, 1, 16, 16) * np.where(rng.random((16, 16)) < probability, 10, 1)
    fit = jax.tree.map(np.asarray, planar_fit()(w.conj().T @ channel @ f + noise, w, f))
    return fit, error_db(planar_matrix(*jax.tree.leaves(fit.paths)), channel)


def planar_matrix(gains, rx_cosines, tx_cosines):
    return (steering(PLANAR.rx, rx_cosines) * gains) @ steering(PLANAR.tx, tx_cosines).conj().T


@pytest.mark.slow
def test_the_fit_names_the_paths_and_the_noise():
    rng, gains, fits = np.random.default_rng(0), np.array([25j, -15, 8]), []
    cosines = rng.uniform(-0.9, 0.9, (2, 3, 2))
    for _ in range(20):
        fits.append(fit_one_block(rng, planar_matrix(gains, *cosines), probability=0.1)[0])
    assert sum(fit.count != 3 for fit in fits) <= 2  # At 1%, more has a chance of 1 in 1,000.
    mean = jax.tree.map(lambda *values: np.mean(values, axis=0), *fits)
    np.testing.assert_allclose(mean.paths.gains[:3], gains, rtol=0.05)
    found = [mean.paths.rx_cosines[:3], mean.paths.tx_cosines[:3]]
    np.testing.assert_allclose(found, cosines, atol=0.005)
    noise = mean.background_variance, mean.probability, mean.variance_ratio
    np.testing.assert_allclose(noise, [0.01, 0.1, 100], rtol=0.15)


@pytest.mark.slow
def test_paths_that_share_a_direction_at_one_end_are_told_apart():
    errors = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        rx, tx = (
            rng.uniform(-1, 1, (5, 2)),
            rng.uniform(-1, 1, 2) + rng.uniform(-0.03, 0.03, (5, 2)),
        )
        errors.append(fit_one_block(rng, planar_matrix(14 * normal(rng, 5), rx, tx))[1])
    assert np.sum(np.array(errors) > -15) <= 1


@pytest.mark.slow
def test_ray_traced_channels():
    rng, channels = np.random.default_rng(0), np.load(MUNICH).astype(complex)
    channels /= np.sqrt(np.mean(np.abs(channels) ** 2, axis=(1, 2), keepdims=True))
    errors = np.array([fit_one_block(rng, channel)[1] for channel in channels])
    assert 10 * np.log10(np.mean(10 ** (errors / 10))) < -23
    assert errors.max() < -10


@pytest.mark.slow
def test_correlation_many_paths_and_no_structure_need_no_setting():
    def error(channel, rng):
        w, f = np.exp(2j * np.pi * rng.random((2, 32, 16))) / 32**0.5
        found = estimate(w.conj().T @ channel @ f + 0.1 * normal(rng, 1, 16, 16), w, f)
        return np.mean(abs(found - channel) ** 2)

    def paths(rng, count):
        cosines = np.cos(np.pi * rng.random((2, count, 2)))
        return planar_matrix(32 / count**0.5 * normal(rng, count), *cosines)

    estimate = jax.jit(lambda *arrays: RobustNomp().estimate(pilots(PLANAR, *arrays), None))
    rng, root = np.random.default_rng(0), correlation_root(32, 0.5)
    assert np.mean([error(root @ paths(rng, 2) @ root, rng) for _ in range(8)]) < 10**-2.6
    assert np.median([error(paths(rng, 24), rng) for _ in range(5)]) < 10**-1.8
    # A quarter of such a channel is all that these beams see.
    assert np.mean([error(normal(rng, 32, 32), rng) for _ in range(4)]) < 0.8


@pytest.mark.parametrize("deviation", [1, 0.01])
def test_without_structure_it_is_no_worse_than_least_squares(deviation):
    rng = np.random.default_rng(0)
    channel, (w, f) = normal(rng, *small_link.LINK.shape), small_link.tight_beams(rng)
    blocks = w.conj().T @ channel @ f + deviation * normal(rng, BLOCKS, *BEAMS)
    unused = small_link.grid_paths(rng)
    ours, plain = (small_link.compiled(x)(blocks, (w, f), unused) for x in ("robust_nomp", "ls"))
    assert error_db(ours, channel) < error_db(plain, channel) + 0.5


def gaps(**settings):
    """By how many dB each point's mean error lies above the Cramér–Rao bound."""
    experiment = {
        "iterations": 1,
        "training": {"type": "random_phase", "beams": 16},
        "estimators": ["robust_nomp"],
    }
    results = mmw_jax.run(experiment | settings, quiet=True)
    return (results.mse_db - results.crb_db).values


@pytest.mark.slow
@pytest.mark.parametrize("array", [[8, 4], 32], ids=["planar", "linear"])
def test_one_block_comes_within_a_decibel_of_the_bound(array):
    sweep = {"snr_db": [10, 30], "noise.probability": [0, 0.1]}
    assert np.abs(gaps(trials=128, array=array, sweep=sweep)).max() < 1


@pytest.mark.slow
def test_an_impulse_in_one_dft_block_is_not_taken_for_a_path():
    """Each that is would cost 20 dB in its trial. One on a path's own beam cannot be removed."""
    assert gaps(trials=64, training={"type": "dft"}).max() < 3
