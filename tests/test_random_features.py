import dense
import jax
import numpy as np
import pytest
from scipy import stats

from mmw_jax import draws
from mmw_jax.estimators import Fit, RffMcc
from mmw_jax.estimators.filters.random_features import (
    _sum_for_accelerator,
    _sum_for_cpu,
    fitted_kernel,
    kernel,
)
from mmw_jax.fastmath import COSINE_GAIN


@pytest.mark.core
@pytest.mark.parametrize("features", [1, 7, 64, pytest.param(1024, marks=pytest.mark.slow)])
def test_theta_is_the_feature_sum_to_1e4(features):
    rng = np.random.default_rng(0)
    predicted, error = (rng.normal(size=(2, 4096, 2)) @ [1, 1j]).astype(np.complex64)
    predicted *= np.geomspace(0.01, 16, 4096, dtype=np.float32)  # Up to a 64×64 link's peak.
    weight, key = RffMcc(features=features), draws.trial_key(0, 0)
    theta, _ = jax.jit(weight.step)(None, Fit(predicted, error), key)
    drawn = 2 * np.pi * np.asarray(jax.jit(weight.draw)(key), float)
    expected = dense.rff_weight(
        predicted.astype(complex) + error, predicted.astype(complex), drawn[:, :2], drawn[:, 2]
    )
    np.testing.assert_allclose(theta, expected, atol=1e-4)


@pytest.mark.parametrize("count", [1, 16, 20, 64, 150])
def test_an_accelerator_takes_the_same_sum(count):
    rng = np.random.default_rng(0)
    features, planes = rng.normal(size=(count, 3)), list(rng.normal(size=(4, 100)))
    cpu, other = (jax.jit(f)(features, planes) for f in (_sum_for_cpu, _sum_for_accelerator))
    np.testing.assert_allclose(other, cpu, atol=1e-5 * count / COSINE_GAIN)


def test_features_follow_eq_17():
    drawn = np.asarray(jax.jit(RffMcc(65536, 3.0).draw)(draws.trial_key(0, 0)), float)
    rng = np.random.default_rng(0)
    expected = rng.gamma(0.5, 3.0, (65536, 1)) * rng.normal(size=(65536, 2))
    for view in (lambda f: f[:, 0], lambda f: f[:, 1], lambda f: np.hypot(*f.T)):
        assert stats.ks_2samp(view(2 * np.pi * drawn[:, :2]), view(expected)).pvalue > 1e-3
    assert stats.kstest(drawn[:, 2], "uniform").pvalue > 1e-3


def test_theta_has_the_stated_mean_and_variance():
    weight, radius = RffMcc(features=8), np.array([0.1, 1.0, 10.0])
    fit = Fit(np.full(3, 0.3 - 2j), radius * np.exp(0.7j))
    step = jax.vmap(lambda trial: weight.step(None, fit, draws.trial_key(0, trial))[0])
    theta = np.asarray(jax.jit(step)(np.arange(100_000)), float)
    mean, variance = weight.moments(radius)
    np.testing.assert_allclose(mean, [0.996329, 0.838561, 0.367155], atol=1e-6)
    np.testing.assert_allclose(theta.mean(axis=0), mean, atol=0.005)
    np.testing.assert_allclose(theta.var(axis=0), variance, rtol=0.02)


def test_the_exact_limit_on_the_device():
    distance = np.concatenate([[0], np.geomspace(1e-5, 1e8, 5000)])
    np.testing.assert_allclose(jax.jit(fitted_kernel)(distance), kernel(distance), atol=1e-5)
