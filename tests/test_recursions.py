"""RLS, NLMS, proportionate steps and the Kalman filter, against plain dense recursions."""

import dense
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_link import LINK, error_db, grid_paths, matrix, normal, random_beams

import mmw_jax
from mmw_jax import trial
from mmw_jax.estimators import Oracle, Pilots, as_estimator
from mmw_jax.operators import IdentitySensing, KroneckerSensing

BLOCKS = 12
RNG = np.random.default_rng(0)
H = normal(RNG, *LINK.shape)
RX, TX = dense.dictionary([4, 3]), dense.dictionary([8, 1])


def problem(beams, redraw=False):
    """Each block's y and Q, and a function from an estimator to its x."""
    pairs = [random_beams(np.random.default_rng(n * redraw), beams) for n in range(BLOCKS)]
    noise = 0.3 * normal(np.random.default_rng(1), BLOCKS, *beams)
    blocks = np.array([w.conj().T @ H @ f for w, f in pairs]) + noise

    def run(settings):
        def estimate(blocks, w, f):
            each = jax.vmap(lambda w, f: KroneckerSensing(LINK, w, f))
            sensing = each(w, f) if redraw else KroneckerSensing(LINK, w[0], f[0])
            return trial.estimate(as_estimator(settings), Pilots.recorded(blocks, sensing))

        found = jax.jit(estimate)(blocks, *map(np.array, zip(*pairs, strict=True)))
        return dense.vec(RX.conj().T @ np.asarray(found) @ TX)

    return [
        (dense.vec(y), dense.sensing(*p, RX, TX)) for y, p in zip(blocks, pairs, strict=True)
    ], run


@pytest.mark.parametrize(
    ("settings", "beams", "gamma"),
    [
        ({"type": "rls"}, (15, 10), 0),
        ({"type": "rls"}, (7, 10), 0),
        ({"type": "rmcc", "weight": {"type": "mcc", "kernel_gamma": 0.5}}, (7, 5), 0.5),
    ],
)
def test_rls_is_the_textbook_recursion_from_a_wide_prior(settings, beams, gamma):
    blocks, run = problem(beams)
    x, covariance = np.zeros(H.size), 1e9 * np.eye(H.size)
    for y, q in blocks:
        error, covariance = y - q @ x, covariance / 0.8
        spread = q @ covariance @ q.conj().T + np.diag(np.exp(gamma * abs(error) ** 2))
        gain = np.linalg.solve(spread, q @ covariance).conj().T
        x, covariance = x + gain @ error, covariance - gain @ q @ covariance
        covariance = (covariance + covariance.conj().T) / 2
    assert error_db(run(settings | {"forgetting": 0.8}), x) < -60


@pytest.mark.parametrize(("redraw", "share"), [(False, None), (True, None), (True, 0.5)])
def test_normalized_and_proportionate_steps(redraw, share):
    blocks, run = problem((7, 5), redraw)
    x = np.zeros(H.size)
    for y, q in blocks:
        sizes = abs(x) / abs(x).mean() if x.any() else 1
        steps = np.minimum(0.6 * (1 - share + share * sizes), 1) if share else 0.6
        x = x + steps / np.linalg.norm(q, 2) ** 2 * (q.conj().T @ (y - q @ x))
    settings = {"type": "lms", "step_size": 0.6, "normalized": True, "proportionate": share}
    assert error_db(run(settings), x) < -80


def test_the_oracle_in_gaussian_noise_is_the_kalman_filter():
    paths, speed, variance = grid_paths(RNG), 0.19, 0.5
    truth = RX.conj().T @ matrix(paths) @ TX
    blocks = truth + variance**0.5 * normal(RNG, BLOCKS, *LINK.shape)
    powers = abs(truth) ** 2  # Each gain has the size that the channel model expects.
    x, p = 0, powers
    for y in blocks:
        x, p = 0.9 * x, 0.81 * p + speed * powers
        x, p = x + p / (p + variance) * (y - x), p * variance / (p + variance)
    told = Oracle(paths, variance, variance, speed=speed)
    pilots = Pilots.recorded(jnp.asarray(blocks), IdentitySensing(LINK), told)
    found = jax.jit(lambda: trial.estimate(as_estimator("oracle_kalman"), pilots))()
    assert error_db(found, RX @ x @ TX.conj().T) < -80


@pytest.mark.parametrize(
    ("estimator", "changes", "message"),
    [
        ("rls", {"training": {"type": "hybrid", "redraw": True}}, "need fixed beams"),
        ("oracle_kalman", {"channel": "cdl"}, "needs true paths"),
        ("oracle_kalman", {"noise": "alpha_stable"}, "one Gaussian or of two"),
        ({"type": "rmcc", "weight": {"type": "huber", "momentum": 0.5}}, {}, "no meaning in rmcc"),
    ],
)
def test_what_they_cannot_do_is_refused_before_the_run(estimator, changes, message):
    with pytest.raises(mmw_jax.InputError, match=rf"estimators\.it\..*{message}"):
        mmw_jax.run({"array": 4, "estimators": {"it": estimator}} | changes, quiet=True)
