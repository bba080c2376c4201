"""The weights, schedules and options of the adaptive filter, each against its definition."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate

from mmw_jax import draws
from mmw_jax.arrays import Geometry, Link
from mmw_jax.estimators import AdaptiveFilter, Fit, Lms, Mcc
from mmw_jax.estimators.filters.auto_mcc import GAIN, WIDTH, AutoMcc
from mmw_jax.estimators.filters.schedules import Exponential, Harmonic
from mmw_jax.estimators.filters.weights import GeneralizedMcc, Huber, Sign
from mmw_jax.operators import Block, IdentitySensing

SENSING = IdentitySensing(Link(Geometry(4), Geometry(3)))
KEY = draws.trial_key(0, 0)

LOSSES = [
    (Sign(), lambda r: r),
    (Huber(0.7), lambda r: np.where(r < 0.7, r**2 / 2, 0.7 * r - 0.7**2 / 2)),
    (GeneralizedMcc(1.5, 0.1), lambda r: -np.expm1(-0.1 * r**1.5) / (0.1 * 1.5)),
    (GeneralizedMcc(4.0, 0.01), lambda r: -np.expm1(-0.01 * r**4) / (0.01 * 4)),
    (GeneralizedMcc(3.0, 0.0), lambda r: r**3 / 3),
]


@eqx.filter_jit
def trajectory(estimator, blocks):
    """The coefficients after each block, with Q = I."""

    def step(state, measurements):
        state = estimator.step(state, Block(measurements, SENSING), KEY)
        return state, state.coefficients

    return jax.lax.scan(step, estimator.init(SENSING, KEY), blocks)[1]


@pytest.fixture(scope="module")
def blocks():
    noise = draws.gaussian_mixture(KEY, (300, 4, 3), 0.1, 100.0)
    return np.asarray(0.1 * noise + np.arange(12).reshape(4, 3) * (0.3 - 0.4j), np.complex64)


@pytest.mark.parametrize(("weight", "loss"), LOSSES)
def test_a_weight_descends_its_loss(weight, loss):
    radius = np.geomspace(1e-3, 5, 50)
    expected = (loss(radius * (1 + 1e-6)) - loss(radius * (1 - 1e-6))) / (2e-6 * radius**2)
    error = jnp.asarray(radius * np.exp(1j * np.arange(50)))
    np.testing.assert_allclose(weight.weigh(error), expected, rtol=1e-4)
    mean, variance = weight.moments(radius)
    np.testing.assert_allclose(mean, expected, rtol=1e-6)
    assert not variance.any()


def test_generalized_mcc_of_shape_two_is_mcc(blocks):
    ours, theirs = GeneralizedMcc(2.0, 0.05), Mcc(0.05)
    np.testing.assert_allclose(ours.weigh(blocks), theirs.weigh(blocks), atol=1e-6)


@pytest.mark.parametrize("weight", [Sign(), Huber(), GeneralizedMcc(1.0), AutoMcc()])
def test_silence_moves_nothing_and_has_a_derivative(weight):
    def final(step_size):
        estimator = AdaptiveFilter(replace(weight, zero_attraction=0.1), step_size)
        return trajectory(estimator, jnp.zeros((300, 4, 3), complex))

    np.testing.assert_array_equal(jax.jvp(final, (0.1,), (1.0,)), 0)


def test_auto_mcc_follows_its_definition(blocks):
    blocks = blocks + 20 * (np.arange(300) >= 150)[:, None, None]
    estimate, slow, fast = np.zeros((3, 4, 3))
    expected = []
    for n, block in enumerate(blocks.astype(complex)):
        error = block - estimate
        level = np.log(np.abs(error) ** 2)
        scale = np.exp((np.maximum(slow, fast - 0.5) if n else level) + np.euler_gamma)
        theta = 1.104 * np.exp(-((np.abs(error) ** 2 / (10 * scale)) ** 1.5))
        estimate = estimate + 0.1 * theta * error
        slow = slow + 3 / (n + 3) * (level - slow)
        fast = fast + max(0.03, 1 / (n + 1)) * (level - fast)
        expected.append(estimate)
    coefficients = trajectory(AdaptiveFilter(AutoMcc(), 0.1), blocks)
    np.testing.assert_allclose(coefficients, expected, atol=2e-3)


def test_auto_mcc_has_the_slope_of_lms_in_gaussian_noise():
    slope, _ = integrate.quad(lambda x: x * np.exp(-x - (x / WIDTH) ** 1.5), 0, np.inf)
    assert GAIN * slope == pytest.approx(1, abs=1e-3)


@pytest.mark.core
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_auto_mcc_has_no_scale(blocks, scale):
    estimator = AdaptiveFilter(AutoMcc(), 0.1)
    np.testing.assert_allclose(
        trajectory(estimator, scale * blocks) / scale, trajectory(estimator, blocks), atol=1e-4
    )


@pytest.mark.slow
def test_auto_mcc_accepts_a_lasting_jump_within_a_hundred_blocks():
    weight = AutoMcc()
    errors = draws.complex_normal(KEY, (5200, 8, 8)).at[5000:].multiply(100)

    def step(state, error):
        theta, state = weight.step(state, Fit(0 * error, error), KEY)
        return state, theta.mean()

    theta = jax.lax.scan(step, weight.init(KEY, (8, 8)), errors)[1]
    assert theta[5000] < 0.05
    assert theta[5100:].min() > 0.8


SCHEDULES = [
    (Harmonic(20.0, 30.0), lambda n: 1 / (1 + max(n - 30, 0) / 20)),
    (Exponential(20.0, 30.0, 0.05), lambda n: max(0.5 ** (max(n - 30, 0) / 20), 0.05)),
]


@pytest.mark.parametrize(("schedule", "share"), SCHEDULES)
@pytest.mark.parametrize(("momentum", "attraction"), [(None, None), (0.6, None), (0.6, 0.2)])
def test_schedule_momentum_and_attraction_compose(blocks, schedule, share, momentum, attraction):
    blocks = blocks + 1
    estimate, velocity = np.zeros((2, 4, 3), complex)
    expected = []
    for n, block in enumerate(blocks):
        direction = block - estimate - (attraction or 0) * np.sign(estimate)
        velocity = direction + (momentum or 0) * velocity
        estimate = estimate + 0.05 * share(n) * velocity
        expected.append(estimate)
    estimator = AdaptiveFilter(
        Lms(schedule=schedule, momentum=momentum, zero_attraction=attraction), 0.05
    )
    np.testing.assert_allclose(trajectory(estimator, blocks), expected, atol=2e-5)


def test_harmonic_lms_is_the_running_mean(blocks):
    means = np.cumsum(blocks, 0, complex) / np.arange(1, 301)[:, None, None]
    estimator = AdaptiveFilter(Lms(schedule=Harmonic(half_life=1.0)), 1.0)
    np.testing.assert_allclose(trajectory(estimator, blocks), means, atol=2e-5)


def test_zero_attraction_soft_thresholds(blocks):
    steady = np.broadcast_to(np.arange(12).reshape(4, 3) * (0.3 - 0.4j), blocks.shape)
    estimator = AdaptiveFilter(Lms(zero_attraction=1.2), 0.04)
    shrunk = np.sign(steady[0]) * np.maximum(np.abs(steady[0]) - 1.2, 0)
    np.testing.assert_allclose(trajectory(estimator, steady)[-1], shrunk, atol=2 * 0.04 * 1.2)


def test_no_attraction_is_compiled_unless_asked_for(blocks):
    def program(**options):
        return trajectory.lower(AdaptiveFilter(Lms(**options), 0.1), blocks).as_text()

    assert "rsqrt" in program(zero_attraction=0.1)
    assert "rsqrt" not in program()
