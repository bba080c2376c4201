"""Each baseline against its definition, written with dense NumPy matrices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.special import j0
from small_link import (
    BEAMS,
    BLOCKS,
    LINK,
    compiled,
    error_db,
    matrix,
    measuring,
    normal,
    random_beams,
    steering,
)

import mmw_jax
from mmw_jax import config
from mmw_jax.arrays import Dictionary, Paths
from mmw_jax.channels.geometric import draw_paths
from mmw_jax.draws import trial_key
from mmw_jax.engine import devices, predictions
from mmw_jax.estimators import Oracle, Pilots
from mmw_jax.estimators.linear.least_squares import Lmmse, Ls
from mmw_jax.estimators.pursuits.sbl import RobustSbl, Sbl
from mmw_jax.inference.likelihood import Errors
from mmw_jax.inference.noise_fit import NoiseFit
from mmw_jax.inference.observations import observe, observe_mean
from mmw_jax.operators import Block, KroneckerSensing

VARIANCE = 0.01
ATOMS = np.kron(Dictionary(3).atoms(LINK.rx), Dictionary(3).atoms(LINK.tx).conj())
"""Each atom of the default grid as H.ravel()."""


def problem(seed, probability=0.0):
    """Three paths off the grid, random beams, and noisy blocks."""
    rng = np.random.default_rng(seed)
    paths = Paths(6 * normal(rng, 3), *rng.uniform(-1, 1, (2, 3, 2)))
    w, f = random_beams(rng)
    noise = normal(rng, BLOCKS, *BEAMS) * np.where(
        rng.random((BLOCKS, *BEAMS)) < probability, 30, 1
    )
    return paths, (w, f), w.conj().T @ matrix(paths) @ f + VARIANCE**0.5 * noise


def pilots_of(blocks, combiners, precoders, redrawn):
    def source(cursor, index):
        return cursor, Block(
            blocks[index], KroneckerSensing(LINK, combiners[index], precoders[index])
        )

    first = source(None, 0)[1].sensing
    return Pilots(len(blocks), first, redrawn, source, oracle=Oracle(None, VARIANCE))


def linear_case(estimator, count, redrawn):
    """The estimate from beams that leave each block short of H, the dense A, and y."""
    rng = np.random.default_rng(0)
    beams = [random_beams(rng, (7, 5)) for _ in range(count if redrawn else 1)]
    beams, blocks = beams * (count // len(beams)), normal(rng, count, 7, 5)
    arrays = [
        jnp.asarray(np.array(array), complex) for array in (blocks, *zip(*beams, strict=True))
    ]
    found = jax.jit(lambda *values: estimator.estimate(pilots_of(*values, redrawn), None))(*arrays)
    return np.ravel(found), np.concatenate([measuring(*pair) for pair in beams]), blocks.ravel()


def geometric_covariance(geometry):
    return j0(np.pi * (geometry.positions[:, None] - geometry.positions)).prod(-1)


@pytest.mark.parametrize(("count", "redrawn"), [(3, False), (1, True), (6, True)])
def test_ls_is_the_pseudoinverse(count, redrawn):
    found, design, y = linear_case(Ls(), count, redrawn)
    assert error_db(found, np.linalg.pinv(design, rcond=1e-10) @ y) < -80


def test_ls_leaves_out_what_too_few_redrawn_blocks_miss():
    rng = np.random.default_rng(0)
    beams, channel = [random_beams(rng, (7, 5)) for _ in range(2)], normal(rng, *LINK.shape)
    blocks = [w.conj().T @ channel @ f + 0.1 * normal(rng, 7, 5) for w, f in beams]
    arrays = [
        jnp.asarray(np.array(array), complex) for array in (blocks, *zip(*beams, strict=True))
    ]
    found = jax.jit(lambda *values: Ls().estimate(pilots_of(*values, True), None))(*arrays)
    design = np.concatenate([measuring(*pair) for pair in beams])
    assert error_db(np.ravel(found), np.linalg.pinv(design, rcond=1e-10) @ np.ravel(blocks)) < -60


@pytest.mark.parametrize(
    ("prior", "correlation", "redrawn"),
    [("geometric", 0.6, False), ("geometric", 0.0, True), ("white", 1.0, False)],
)
def test_lmmse_is_the_wiener_filter(prior, correlation, redrawn):
    found, design, y = linear_case(Lmmse(prior, correlation), 3, redrawn)

    def covariance(end):
        values, vectors = np.linalg.eigh(toeplitz(correlation ** np.arange(end.size)))
        root = vectors * np.sqrt(values.clip(0)) @ vectors.T
        return (
            root @ (geometric_covariance(end) if prior == "geometric" else np.eye(end.size)) @ root
        )

    cross = np.kron(covariance(LINK.rx), covariance(LINK.tx)) @ design.conj().T
    expected = cross @ np.linalg.solve(design @ cross + VARIANCE * np.eye(len(y)), y)
    assert error_db(found, expected) < -70


def test_the_prior_of_lmmse_is_the_covariance_of_the_channel():
    def draw(trial):
        return draw_paths(trial_key(0, trial), LINK, 2).matrix(LINK).ravel()

    channels = np.asarray(jax.jit(jax.vmap(draw))(jnp.arange(20_000)))
    expected = np.kron(geometric_covariance(LINK.rx), geometric_covariance(LINK.tx))
    np.testing.assert_allclose(channels.T @ channels.conj() / len(channels), expected, atol=0.04)


def test_the_mean_of_a_million_blocks_is_not_lost_to_rounding():
    paths, (w, f), _ = problem(0)
    clean = jnp.asarray(w.conj().T @ matrix(paths) @ f, complex)
    sensing = KroneckerSensing(LINK, jnp.asarray(w, complex), jnp.asarray(f, complex))
    pilots = Pilots(10**6, sensing, False, lambda cursor, index: (cursor, Block(clean, sensing)))
    observed = jax.jit(lambda: observe_mean(pilots))()
    assert error_db(np.asarray(observed.scale * observed.samples[0, 0]), np.asarray(clean)) < -120


@pytest.mark.core
def test_oracle_ls_is_least_squares_on_the_true_paths():
    paths, beams, blocks = problem(0)
    basis = np.stack(
        [matrix(Paths(unit, paths.rx_cosines, paths.tx_cosines)).ravel() for unit in np.eye(3)], 1
    )
    gains = np.linalg.lstsq(measuring(*beams) @ basis, blocks.mean(0).ravel())[0]
    assert error_db(compiled("oracle_ls")(blocks, beams, paths).ravel(), basis @ gains) < -100


@pytest.mark.parametrize(
    ("estimator", "settings", "words"),
    [
        ("oracle_ls", {"channel.correlation": 0.5}, "needs true paths"),
        ("oracle_ls", {"channel.paths": 513}, "at most 512 paths"),
        ("lmmse", {"noise.type": "alpha_stable"}, "variance is finite"),
        ("omp", {"array": [16, 16], "estimators.it.oversampling": 4}, "atoms on this link"),
    ],
)
def test_what_an_estimator_cannot_do_is_refused(estimator, settings, words):
    with pytest.raises(mmw_jax.InputError, match=words):
        mmw_jax.run({"estimators": {"it": {"type": estimator}}}, set=settings, quiet=True)


def dense_omp(design, y, false_alarm=0.05):
    unit, support, residual = design / np.linalg.norm(design, axis=0), [], y
    gains = np.zeros(0)
    while True:
        shares = np.abs(unit.conj().T @ residual) ** 2 / np.sum(np.abs(residual) ** 2)
        if len(shares) * (1 - shares.max()) ** (len(y) - len(support) - 1) > false_alarm:
            return support, gains
        support.append(shares.argmax())
        gains = np.linalg.lstsq(design[:, support], y)[0]
        residual = y - design[:, support] @ gains


@pytest.mark.core
@pytest.mark.parametrize("seed", range(4))
def test_omp_is_the_textbook_pursuit(seed):
    paths, beams, blocks = problem(seed)
    support, gains = dense_omp(measuring(*beams) @ ATOMS, blocks.mean(0).ravel())
    assert len(support) > 3
    assert error_db(compiled("omp")(blocks, beams, paths).ravel(), ATOMS[:, support] @ gains) < -80


def dense_sbl(design, y, variance):
    """Expectation–maximisation over every atom, told the noise."""
    priors = np.full(design.shape[1], np.sum(np.abs(y) ** 2) / np.sum(np.abs(design) ** 2))
    for _ in range(300):
        covariance = variance * np.eye(len(y)) + (design * priors) @ design.conj().T
        whitened = np.linalg.inv(covariance) @ design
        means = priors * (whitened.conj().T @ y)
        priors = np.abs(means) ** 2 + priors - priors**2 * (design.conj() * whitened).real.sum(0)
    return means


@pytest.mark.slow
def test_sbl_is_as_good_as_em_over_every_atom():
    errors = []
    for seed in range(2):
        paths, beams, blocks = problem(seed)
        dense = dense_sbl(measuring(*beams) @ ATOMS, blocks.mean(0).ravel(), VARIANCE / BLOCKS)
        estimates = compiled("sbl")(blocks, beams, paths).ravel(), ATOMS @ dense
        errors.append([error_db(estimate, matrix(paths).ravel()) for estimate in estimates])
    ours, reference = np.mean(errors, axis=0)
    assert ours < reference + 1


@pytest.mark.parametrize(
    ("estimator", "probability"),
    [(Sbl(rounds=500), 0), pytest.param(RobustSbl(rounds=500), 0.1, marks=pytest.mark.slow)],
)
def test_sbl_ends_at_the_posterior_mean_and_a_peak_of_the_evidence(estimator, probability):
    _, beams, blocks = problem(0, probability)
    sensing = KroneckerSensing(LINK, *(jnp.asarray(end, complex) for end in beams))
    observed = observe(Pilots.recorded(jnp.asarray(blocks, complex), sensing))
    belief = jax.jit(lambda observed: estimator.learn(LINK, observed)[1])(observed)
    belief, scale = jax.tree.map(np.asarray, belief), float(observed.scale)
    kept = belief.variances > 0
    priors, gains = scale**2 * belief.variances[kept], scale * belief.gains[kept]
    design = np.tile(measuring(*beams) @ ATOMS[:, belief.indices[kept]], (BLOCKS, 1))

    powers = np.abs(blocks.ravel() - design @ gains) ** 2
    variances = scale**2 * np.array([[belief.noise.background], [belief.noise.impulse]])
    shares = np.array([[1 - belief.noise.probability], [belief.noise.probability]])
    chances = shares / variances * np.exp(-powers / variances)
    weighted = design.conj().T * (chances / variances).sum(0) / chances.sum(0)
    posterior = np.linalg.inv(weighted @ design + np.diag(1 / priors))
    assert error_db(design @ gains, design @ posterior @ weighted @ blocks.ravel()) < -60
    np.testing.assert_allclose(np.abs(gains) ** 2 + np.diag(posterior).real, priors, rtol=0.02)
    assert variances[0, 0] == pytest.approx(VARIANCE, rel=0.2)
    assert shares[1, 0] == pytest.approx(probability, abs=0.04)


@pytest.mark.parametrize(("probability", "ratio"), [(0.01, 100), (0.1, 100), (0.3, 1000)])
def test_the_noise_fit_finds_the_mixture(probability, ratio):
    rng = np.random.default_rng(0)
    powers = 1e-5 * rng.exponential(np.where(rng.random(10**5) < probability, ratio, 1))
    errors = Errors.of(jnp.sqrt(powers) + 0j)
    fit = jax.jit(lambda e: NoiseFit.mixture(e, 0.0).refit(e, 0.0, steps=32))(errors)
    np.testing.assert_allclose(fit, [1e-5, 1e-5 * ratio, probability], rtol=0.1)


@pytest.mark.slow
def test_the_usual_hybrid_setting_gives_the_known_errors():
    """Five paths on the grid, 24 beams of 32 and 20 dB, where public MATLAB code gives −37.1 dB."""
    experiment = {
        "iterations": 1,
        "array": 32,
        "channel": {"type": "geometric", "paths": 5, "on_grid": True},
        "training": {"type": "hybrid", "beams": 24},
        "noise": {"type": "gaussian"},
    }
    omp = mmw_jax.run(experiment | {"trials": 128, "estimators": ["omp"]}, quiet=True)
    assert omp.median_db.item() < -37.1

    experiment |= {"trials": 2048, "estimators": ["oracle_ls"]}
    cell = config.load(experiment).rows[0].cell
    draws, array = predictions.draw(cell.scenario, 2048, devices.select()), cell.scenario.link.rx
    rx = draws.combiners.conj().mT @ np.stack([steering(array, c) for c in draws.paths.rx_cosines])
    tx = draws.precoders.conj().mT @ np.stack([steering(array, c) for c in draws.paths.tx_cosines])
    gram = (rx.conj().mT @ rx) * (tx.mT @ tx.conj())
    formula = VARIANCE * np.linalg.trace(np.linalg.inv(gram)).real.mean() / 1024
    measured = mmw_jax.run(experiment, quiet=True).mse_db.item()
    assert measured == pytest.approx(10 * np.log10(formula), abs=0.15)
