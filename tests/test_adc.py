import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import mmw_jax
from mmw_jax import InputError, Scenario, config, theory
from mmw_jax.adc import BEST_STEPS, Adc
from mmw_jax.engine import devices, predictions
from mmw_jax.fastmath import median
from mmw_jax.inference.likelihood import truncated_normal
from mmw_jax.noise import Mixture
from mmw_jax.theory import quantised

IMPULSES = {"probability": 0.1, "variance_ratio": 100}
SPREAD = {"iterations": 1, "training": "random_phase", "noise": IMPULSES}


def gaussian_error(step, bits):
    centres = (np.arange(2 ** (bits - 1)) + 0.5) * step
    nodes, weights = np.polynomial.legendre.leggauss(12)
    inner = (nodes**2 * stats.norm.pdf(centres[:-1, None] + nodes * step / 2) @ weights).sum()
    last, edge = centres[-1], centres[-1] - step / 2
    outer = (1 + last**2) * stats.norm.sf(edge) + (edge - 2 * last) * stats.norm.pdf(edge)
    return 2 * (inner * (step / 2) ** 3 + outer)


def test_each_step_is_the_best_for_a_gaussian():
    for bits, step in enumerate(BEST_STEPS, 1):
        errors = [gaussian_error(step * factor, bits) for factor in (0.999, 1, 1.001)]
        assert np.argmin(errors) == 1
    errors = [gaussian_error(BEST_STEPS[bits - 1], bits) for bits in (1, 2, 3, 4)]
    np.testing.assert_allclose(errors, [0.3634, 0.1188, 0.0374, 0.0115], atol=5e-5)


@pytest.mark.core
@pytest.mark.parametrize("count", [1, 2, 7, 256])
def test_the_median_is_exact_with_ties_zeros_and_any_range(count):
    random = np.random.default_rng(0)
    rows = [random.exponential(size=count), random.integers(3, size=count), np.zeros(count)]
    rows = np.float32([*rows, 10 ** random.uniform(-30, 30, count), np.arange(count) % 2])
    np.testing.assert_allclose(jax.jit(jax.vmap(median))(rows), np.median(rows, 1), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.core
@pytest.mark.parametrize(("agc", "subcarriers"), [("median", 1), ("rms", 4)])
def test_a_block_is_signal_plus_noise_through_the_quantiser(agc, subcarriers):
    plain = Scenario.create(array=4, subcarriers=subcarriers, snr_db=5, noise=IMPULSES)
    block = jax.jit(lambda scenario: scenario.source(3)(scenario.init(3), 2)[1])
    before = np.asarray(block(plain).measurements)
    powers = abs(before) ** 2
    level = np.median(powers) / np.log(2) if agc == "median" else powers.mean()
    for bits, best in enumerate([1.5958, 0.9957, 0.5860, 0.3352], 1):
        after, step = (
            block(plain.replace(adc={"bits": bits, "agc": agc})),
            best * (level / 2) ** 0.5,
        )
        levels = (np.arange(2**bits) - (2**bits - 1) / 2) * step
        nearest = levels[abs(before.view(np.float32)[..., None] - levels).argmin(-1)]
        np.testing.assert_allclose(after.measurements, nearest.view(complex), rtol=1e-4)
        assert after.quantiser.step == pytest.approx(step, rel=1e-4)


def test_a_silent_block_stays_finite():
    silent = jnp.zeros(4, complex)
    assert abs(Adc(bits=3).quantiser(silent)(silent)).max() < 1e-15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "agc", "rises"),
    [
        ("gaussian", "median", [1.96, 0.54, 0.16, 0.05]),
        (IMPULSES, "median", [2.21, 1.06, 0.43, 0.22]),
        (IMPULSES, "rms", [2.21, 1.91, 1.18, 0.43]),
    ],
)
def test_the_bound_rises_as_the_table_says(noise, agc, rises):
    """For large blocks, and a signal far below the noise."""
    plain = Scenario.create(training={"type": "random_phase", "beams": 48}, noise=noise, snr_db=-50)
    draws = predictions.draw(plain, 16, devices.select())
    scenarios = [plain, *(plain.replace(adc={"bits": bits, "agc": agc}) for bits in (1, 2, 3, 4))]
    first, *bounds = (theory.cramer_rao_bound(scenario, draws, 1) for scenario in scenarios)
    np.testing.assert_allclose(10 * np.log10(np.array(bounds) / first), rises, atol=0.02)


@pytest.mark.parametrize(("bits", "step"), [(2, 1.0), (3, 5.0), (7, 0.1), (7, 0.7), (7, 30.0)])
def test_the_information_is_the_sum_over_all_cells(bits, step):
    noise = Mixture(np.array([0.9, 0.1]), np.array([1.0, 100.0]))
    edges = np.r_[-np.inf, step * np.arange(1 - 2 ** (bits - 1), 2 ** (bits - 1)), np.inf]

    def chances(x):
        scale = np.sqrt(noise.variances / 2)[:, None]
        real, imaginary = (np.diff(special.ndtr((edges - p) / scale)) for p in (x.real, x.imag))
        return np.einsum("c,ci,cj->ij", noise.probabilities, real, imaginary).ravel()

    for x in (0.3 - 0.9j, 6.1 + 2j):
        slopes = np.array([chances(x + h) - chances(x - h) for h in (1e-4, 1e-4j)]) / 2e-4
        expected = slopes / np.maximum(chances(x), 1e-12) @ slopes.T
        found = quantised.information(np.array([[x]]), np.array([step]), bits, noise)[..., 0, 0]
        np.testing.assert_allclose(found, expected, atol=0.005 * expected.max())


@pytest.mark.core
def test_a_cell_has_the_right_moments_and_no_tail_gives_nan():
    near, width = np.meshgrid([-8, -1, -0.01, 0, 0.5, 3, 12], [1e-3, 0.05, 0.15, 0.3, 2, 20, 1e9])
    near, width = (x[near + width / 2 >= 0] for x in (near, width))
    log, mean, share = truncated_normal(near, width)
    upper, lower = special.log_ndtr(-near), special.log_ndtr(-near - width)
    expected = stats.truncnorm.stats(near, near + width)
    np.testing.assert_allclose(log, upper + np.log(-np.expm1(lower - upper)), atol=3e-5)
    np.testing.assert_allclose(mean, expected[0], atol=1e-4)
    np.testing.assert_allclose(share, 1 - expected[1], atol=2e-3)
    near, width = (x.ravel() for x in np.meshgrid([-1e6, 0, 40, 1e4, 1e7], [1e-8, 1, 1e7, 1e15]))
    near = np.maximum(near, -width / 2)
    found, slopes = jax.jvp(truncated_normal, (near, width), (near, width))
    assert np.isfinite([*found, *slopes]).all()


@pytest.fixture(scope="module")
def swept():
    """Under `dft`, a few beams hold all the signal."""
    experiment = {"trials": 16, "iterations": 30, "step_size": 0.3, "noise": IMPULSES}
    sweep = {"adc.bits": [3, 16, None]}
    return mmw_jax.run(experiment | {"estimators": ["lms"], "sweep": sweep}, quiet=True).squeeze()


@pytest.mark.slow
def test_sixteen_bits_give_the_unquantised_result(swept):
    fine, plain = (swept.sel({"adc.bits": bits}) for bits in ("16", "none"))
    np.testing.assert_allclose(fine.trial_mse, plain.trial_mse, rtol=0.005)
    assert fine.crb_db == pytest.approx(plain.crb_db.item(), abs=0.01)


def test_the_results_show_the_clipping_and_no_unquantised_theory(swept):
    coarse, fine, plain = (swept.isel({"adc.bits": n}) for n in range(3))
    assert 0.1 < coarse.clipped < 0.4
    assert coarse.nmse_db > -3
    assert fine.clipped == 0
    assert np.isnan([plain.clipped, coarse.theory_db, coarse.paper_eq30_db]).all()
    assert np.isfinite(plain.theory_db)


def test_the_clipped_share_of_gaussian_samples():
    scenario = Scenario.create(noise="gaussian", snr_db=-60, adc={"bits": 2}, array=(16, 8))
    channel = jnp.ones(scenario.link.shape, complex)
    found = jax.jit(mmw_jax.trial.measure)(scenario, mmw_jax.metrics.Clipped(), 0, channel, channel)
    assert found["value"] == pytest.approx(1 - (1 - 2 * stats.norm.sf(2 * 0.9957)) ** 2, abs=0.007)


@pytest.mark.parametrize(
    ("adc", "message"),
    [
        ({"bits": 0}, "adc.bits: must be a whole number ≥ 1 and ≤ 16"),
        ({"bits": 2.5}, "adc.bits: must be a whole number"),
        ({"bits": 3, "agc": "mean"}, "adc.agc: must be auto or median or rms"),
        (3, "adc: must hold settings, as in {bits: 2}"),
    ],
)
def test_bad_settings_are_named(adc, message):
    with pytest.raises(InputError, match=message.replace("{", r"\{")):
        config.load({"adc": adc})


def test_none_is_no_adc():
    assert config.load({"adc": "none"}).rows[0].cell.scenario.adc.is_transparent()


@pytest.mark.slow
def test_robust_nomp_nears_the_quantised_bound():
    experiment = SPREAD | {
        "trials": 384,
        "estimators": "robust_nomp",
        "adc": {"bits": [1, 2, 3, 4]},
    }
    results = mmw_jax.run(experiment, quiet=True).squeeze()
    gaps = (results.mse_db - results.crb_db).values
    assert (abs(gaps[1:]) < 0.5).all()
    assert gaps[0] < -3  # With one bit, the ADC's step gives the scale that the bound leaves open.


@pytest.mark.slow
def test_robust_nomp_takes_quantised_time_samples():
    experiment = SPREAD | {"array": 8, "subcarriers": 16, "snr_db": 10, "trials": 96}
    estimators = {"robust_nomp": {"max_paths": 6}}
    results = mmw_jax.run(experiment | {"estimators": estimators, "adc": {"bits": 3}}, quiet=True)
    assert abs(results.median_db - results.crb_db).item() < 1.5
