import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from mmw_jax import config, draws
from mmw_jax.fastmath import exact_phasor, phasor
from mmw_jax.noise import BernoulliGaussian
from mmw_jax.parts.tracing import numerics

pytestmark = pytest.mark.core
COUNT = 10**6
mixture = jax.jit(draws.gaussian_mixture, static_argnums=1)


def sample(probability=0.0, ratio=1.0, trial=0):
    return np.asarray(mixture(draws.trial_key(0, trial), (COUNT,), probability, ratio), complex)


def test_the_generator_is_jaxs_own():
    key = jax.random.key(123, impl="threefry2x32")
    for index in (0, 1, 2**31 + 5):
        ours, theirs = draws.fold_in(key, np.uint32(index)), jax.random.fold_in(key, index)
        np.testing.assert_array_equal(jax.random.key_data(ours), jax.random.key_data(theirs))


def test_unit_noise_is_circular_gaussian():
    w = sample()
    assert np.mean(abs(w) ** 2) == pytest.approx(1, abs=0.004)
    assert abs(np.mean(w)) < 0.004
    assert abs(np.mean(w**2)) < 0.005
    assert stats.kstest(abs(w) ** 2, "expon").pvalue > 1e-3
    assert stats.kstest(np.angle(w), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3
    assert abs(np.mean(w[1:] * w[:-1].conj())) < 0.004
    assert abs(np.mean(w * sample(trial=1).conj())) < 0.004


@pytest.mark.parametrize("probability", [0.001, 0.1, 1.0])
def test_both_parts_share_one_impulse_flag(probability):
    unit, w = sample(), sample(probability, 100.0)
    impulse = abs(w) > 3 * abs(unit)
    np.testing.assert_allclose(w, unit * np.where(impulse, 10, 1), rtol=1e-5)
    assert stats.binomtest(int(impulse.sum()), COUNT, probability).pvalue > 1e-3
    assert stats.kstest(abs(unit[impulse]) ** 2, "expon").pvalue > 1e-3
    assert stats.kstest(np.angle(unit[impulse]), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3


def test_the_noise_model_is_that_mixture():
    noise = BernoulliGaussian(probability=0.1, variance_ratio=10.0)
    found = jax.jit(lambda key: noise.sample(key, (COUNT,)))(draws.trial_key(0, 0))
    np.testing.assert_allclose(found, sample(0.1, 10.0), rtol=1e-5)


def test_the_two_snr_conventions_are_the_impulses_apart():
    def background(reference):
        settings = {"noise": {"probability": 0.1, "variance_ratio": 10}, "snr_reference": reference}
        return config.load(settings).rows[0].cell.scenario.background_variance

    assert background("background") == pytest.approx(0.01)
    gap_db = 10 * np.log10(background("background") / background("total"))
    assert gap_db == pytest.approx(2.79, abs=0.005)


def test_the_polynomial_phasor():
    turns = np.linspace(-3, 3, 100_001, dtype=np.float32)
    error = np.asarray(jax.jit(phasor)(jnp.asarray(turns))) - np.exp(
        2j * np.pi * turns.astype(float)
    )
    assert max(abs(error.real).max(), abs(error.imag).max()) < 1e-5


@pytest.mark.parametrize(("precision", "bound"), [("float32", 2e-7), ("float64", 4e-15)])
def test_the_exact_phasor(precision, bound):
    turns = np.arange(-4096, 4097) / 2048
    with numerics(precision):
        found = np.asarray(jax.jit(exact_phasor)(turns))
    np.testing.assert_allclose(found, np.exp(2j * np.pi * turns), rtol=0, atol=bound)
    np.testing.assert_array_equal(found[::512], np.round(1j ** np.arange(17)))


def test_a_samples_power_is_the_logarithm_of_its_first_word():
    words, _ = jax.jit(draws.threefry)(draws.trial_key(0, 0), np.arange(COUNT, dtype=np.uint32))
    level = ((np.asarray(words) >> 9) + 0.5) / 2**23
    np.testing.assert_allclose(abs(sample()) ** 2, -np.log(level), rtol=3e-5)


def test_a_search_for_nans_finds_none_in_the_generator():
    key = draws.trial_key(0, 0)
    with jax.debug_nans(True), jax.disable_jit():
        assert draws.uniform(key, (4096,)).min() > 0
