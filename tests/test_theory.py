"""The theory against reference values and its own definitions. Nothing here is simulated."""

import numpy as np
import pytest

from mmw_jax import theory
from mmw_jax.config import load
from mmw_jax.noise import BernoulliGaussian, Gaussian
from mmw_jax.theory import printed

# μ, SNR, p, Γ, β; then, in dB: lms, rff_mcc and the two forms of Eq. 30.
REFERENCES = [
    (0.007, 20, 0.01, 100, 1, -41.56, -42.39, -47.59, -53.61),
    (0.007, 30, 0.01, 100, 1, -51.56, -51.74, -57.59, -63.61),
    (0.003, 20, 0.1, 10, 1, -45.45, -45.62, -51.47, -57.49),
    (0.007, 0, 0.1, 100, 1, -14.17, -20.44, -20.20, -26.22),
    (0.007, 20, 0.01, 100, 10, -41.56, -44.64, -47.59, -53.61),
]


def db(value):
    return 10 * np.log10(value)


def cell_of(estimator, **settings):
    return load({"array": [2, 2], "estimators": {"it": estimator}}, settings).rows[0].cell


def random_draws(cell, trials=3):
    """Gaussian channels, with DFT beams or Gaussian ones as the cell's training has it."""
    rng = np.random.default_rng(0)
    link, training = cell.scenario.link, cell.scenario.training

    def normal(*shape):
        return rng.normal(size=(trials, *shape, 2)).view(complex)[..., 0] / 2**0.5

    def beams(size, count):
        if type(training).__name__ == "Dft":
            return np.broadcast_to(np.fft.fft(np.eye(size), norm="ortho"), (trials, size, size))
        return normal(size, count) / size**0.5

    return theory.Draws(normal(*link.shape), *map(beams, link.shape, training.shape(link)))


def predicted(estimator, iterations=(0, 1, 10, 10**9), **settings):
    cell = cell_of(estimator, **settings)
    draws = random_draws(cell)
    return theory.predict(cell.scenario, cell.estimator, draws, np.array(iterations), 10**9)


@pytest.mark.core
@pytest.mark.parametrize("row", REFERENCES)
def test_reference_floors(row):
    step_size, snr_db, probability, ratio, scale, *expected = row
    noise = {"probability": probability, "variance_ratio": ratio}
    settings = {"step_size": step_size, "snr_db": snr_db, "noise": noise}
    lms = predicted({"type": "lms"}, **settings)
    rff = predicted({"type": "rff_mcc", "kernel_scale": scale}, **settings)
    variance = (1 - probability + probability * ratio) * 10 ** (-snr_db / 10)
    second = printed.eq30_second_form_as_printed(step_size, [1], variance)
    assert db([lms.floor, rff.floor, rff.paper_eq30, second]) == pytest.approx(expected, abs=0.006)
    assert [lms.curve[-1], rff.curve[-1]] == pytest.approx([lms.floor, rff.floor], rel=1e-4)


@pytest.mark.parametrize(
    ("probability", "ratio", "information", "gain_db"),
    [
        (0.1, 10, 0.8317, 1.99),
        (0.01, 100, 0.9860, 2.93),
        (0.1, 50, 0.8651, 7.08),
        (0.1, 100, 0.8775, 9.81),
    ],
)
def test_fisher_information(probability, ratio, information, gain_db):
    noise = BernoulliGaussian(probability, ratio)
    found = theory.fisher_information(noise.mixture())
    assert found == pytest.approx(information, abs=6e-5)
    assert db(found * noise.total_variance()) == pytest.approx(gain_db, abs=0.006)


def test_fisher_limit():
    noise = theory.noise_mixture(cell_of("lms", noise={"probability": 0.1}).scenario)
    assert theory.fisher_limit(0.007, noise) == pytest.approx(0.007 / 1.993 / 87.75, rel=1e-4)
    assert theory.fisher_limit(0.5, Gaussian().mixture()) == pytest.approx(1 / 3, rel=1e-9)
    assert theory.fisher_information(
        BernoulliGaussian(1.0, 1e12).mixture()
    ) * 1e12 == pytest.approx(1)


def test_printed_formulas():
    assert printed.eq21_as_printed(3, 0.5, 2, 8, theta=0.5) == 3 * (1 + 1 / 4 - 1) + 1 / 2
    steady = printed.eq29_as_printed(0.1, 2, 3, theta=0.7)
    assert printed.eq21_as_printed(steady, 0.1, 2, 3, theta=0.7) == pytest.approx(steady)
    assert printed.eq30_first_form_as_printed(0.1, [2, 2], 3, 0.7) == pytest.approx(2 * steady)
    first = printed.eq30_first_form_as_printed(0.1, [1, 2], 3)
    assert printed.eq30_second_form_as_printed(0.1, [1, 2], 3) == pytest.approx(first / 4)
    assert printed.eq23_as_printed(2, 0.5) == 2
    assert printed.eq24_as_printed(3) == (0.5, 1)
    assert printed.eq25_as_printed(2, 2) == pytest.approx(4 * (3**-0.5 - 3 * (2 / 15) ** 0.5))
    assert printed.eq25_as_printed(2, 0) == printed.eq27_as_printed(2) == 4


def dense_lms(cell, draws, count):
    """The mean and covariance of the coefficients, carried step by step with a dense Q."""
    link, step_size = cell.scenario.link, cell.estimator.step_size
    variance = cell.scenario.background_variance * cell.scenario.noise.total_variance()
    synthesis = np.kron(link.dictionary.atoms(link.tx).conj(), link.dictionary.atoms(link.rx))
    errors = []
    for channel, combiner, precoder in zip(
        draws.channels, draws.combiners, draws.precoders, strict=True
    ):
        truth, measure = channel.ravel("F"), np.kron(precoder.T, combiner.conj().T)
        sensing = measure @ synthesis
        gram = sensing.conj().T @ sensing
        keep = np.eye(len(gram)) - step_size * gram
        mean, covariance = np.zeros(len(gram)), np.zeros_like(gram)
        for _ in range(count):
            spread = np.trace(synthesis @ covariance @ synthesis.conj().T).real
            errors.append(np.sum(np.abs(truth - synthesis @ mean) ** 2) + spread)
            mean = keep @ mean + step_size * sensing.conj().T @ measure @ truth
            covariance = keep @ covariance @ keep + step_size**2 * variance * gram
    return np.reshape(errors, (-1, count)).mean(0) / truth.size


@pytest.mark.parametrize(
    "settings",
    [
        {"step_size": 1.0},
        {"step_size": 2.1},
        {"step_size": 0.05, "training": {"type": "random_phase", "rx_beams": 3, "tx_beams": 2}},
        {"step_size": 0.05, "training": {"type": "random_phase", "beams": 6}},
        {"training": {"type": "random_phase", "beams": 3}, "dictionary": {"oversampling": 2}},
        {"dictionary": {"oversampling": 2}},
        {"step_size": 0.1, "dictionary": {"spacing": "angle"}},
        {"dictionary": {"spacing": "angle", "oversampling": 2}, "snr_reference": "total"},
    ],
    ids=str,
)
def test_lms_curve_equals_the_dense_recursion(settings):
    cell = cell_of("lms", tx_array=3, snr_db=0, **settings)
    draws = random_draws(cell)
    curve = theory.predict(cell.scenario, cell.estimator, draws, np.arange(80), 79).curve
    assert curve == pytest.approx(dense_lms(cell, draws, 80), rel=1e-4)


def test_lms_keeps_the_error_that_the_beams_do_not_see():
    found = predicted("lms", training={"type": "random_phase", "beams": 2}, snr_db=60)
    assert 0.5 < found.floor / found.curve[0] < 0.95
    assert found.curve[-1] == pytest.approx(found.floor, rel=1e-4)
    assert found.paper_eq30 is None


def test_unstable_lms_has_no_floor_although_eq30_has():
    found = predicted("lms", step_size=2.001)
    assert found.floor is None
    assert found.curve[-1] == np.inf
    assert found.paper_eq30 > 0
    assert predicted("lms", step_size=1.999).floor > 0
    assert predicted("lms", step_size=8.1).paper_eq30 is None


def test_no_floor_where_rounding_hides_the_rank():
    found = predicted("lms", array=32, dictionary={"spacing": "angle"}, step_size=1e-3)
    assert found.floor is None
    assert np.all(np.diff(found.curve) < 0)


@pytest.mark.parametrize("snr_db", [-100, 0, 20, 250])
@pytest.mark.parametrize("warm_start", [0, 300])
def test_a_flat_kernel_gives_the_curve_of_lms(snr_db, warm_start):
    iterations = np.arange(0, 6000, 20)
    flat = {"type": "mcc", "kernel_gamma": 0, "warm_start": warm_start}
    curves = [predicted(e, iterations, snr_db=snr_db).curve for e in (flat, "lms")]
    assert theory.curve_gap_db(iterations, *curves, shift=0) < 0.02


def test_a_narrow_kernel_stalls_far_above_its_floor():
    stalled = predicted({"type": "mcc", "kernel_gamma": 20}, [0, 10_000])
    assert stalled.curve[-1] > 1e3 * stalled.floor
    warmed = predicted({"type": "mcc", "kernel_gamma": 20, "warm_start": 1000}, [0, 10_000])
    assert warmed.curve[-1] == pytest.approx(warmed.floor, rel=1e-3)


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        ("lms", {"observations": "fixed"}),
        ("lms", {"training": {"type": "hybrid", "redraw": True}}),
        ("lms", {"array": 4, "training.type": "random_phase", "dictionary.spacing": "angle"}),
        ("lms", {"channel": {"type": "gauss_markov"}}),
        ("lms", {"noise": {"type": "alpha_stable"}}),
        ({"type": "lms", "momentum": 0.5}, {}),
        ({"type": "lms", "zero_attraction": 0.01}, {}),
        ({"type": "lms", "schedule": {"type": "harmonic"}}, {}),
        ("mcc", {"step_size": 0.11}),
        ("mcc", {"training": {"type": "hybrid"}}),
        ("mcc", {"dictionary": {"oversampling": 2}}),
        ("mcc", {"noise": {"type": "markov_bursts"}}),
        ({"type": "rff_mcc", "redraw_features": False}, {}),
        ("auto_mcc", {}),
        ("sign", {"snr_db": 60}),
        ({"type": "generalized_mcc", "shape": 8}, {}),
        ("ls", {}),
    ],
    ids=str,
)
def test_no_number_where_the_assumptions_fail(estimator, settings):
    found = predicted(estimator, **settings)
    assert found.curve is None
    assert found.floor is None


def test_the_gap_forgives_a_small_delay_and_nothing_else():
    iterations = np.arange(0, 2000, 4)

    def curve(delay):
        return np.exp(-0.01 * iterations / delay) + 1e-6

    assert theory.curve_gap_db(iterations, curve(1.029), curve(1)) < 0.01
    assert theory.curve_gap_db(iterations, curve(1.029), curve(1), shift=0) > 1
    assert theory.curve_gap_db(iterations, curve(1.06), curve(1)) > 1
    assert theory.curve_gap_db(iterations, curve(1) / 2, curve(1)) == pytest.approx(3.01, abs=0.01)
    assert not theory.curve_gap_db([0, 1], [1, np.nan], [1, 1]) < 100


@pytest.mark.parametrize("step_size", [0.007, 1.0, 7.5])
def test_the_first_form_of_eq30_is_the_floor_of_lms_with_a_quarter_of_the_step(step_size):
    printed_floor = predicted("lms", step_size=step_size).paper_eq30
    assert predicted("lms", step_size=step_size / 4).floor == pytest.approx(printed_floor)
