import jax.numpy as jnp
import numpy as np
import pytest

from mmw_jax import parts
from mmw_jax.estimators import AdaptiveEstimator, BatchEstimator, ErrorWeight, Estimator
from mmw_jax.testing import EstimatorError, check_estimator


def batch(formula):
    class Mine(BatchEstimator):
        level: float = 0.5

        def estimate(self, pilots, key):
            y = pilots.stack().measurements.mean(axis=0)
            return formula(self, y, pilots.sensing.combiner, pilots.sensing.precoder)

    return Mine


def weight(formula):
    class Mine(ErrorWeight):
        def weigh(self, error):
            return formula(error)

    return Mine


def adaptive(gradient, dtype=complex):
    class Mine(AdaptiveEstimator):
        step_size: float | None = None

        def init(self, sensing, key):
            return jnp.zeros(sensing.link.shape, dtype)

        def step(self, state, block, key):
            error = block.measurements - block.sensing.measure(state)
            w, f = block.sensing.combiner, block.sensing.precoder
            return state + self.step_size * gradient(error, w, f)

        def estimate(self, state, link):
            return state

    return Mine


def back(y, w, f):
    return w @ y @ f.conj().T


def least_squares(Y, W, F, shrink=0.99):
    return shrink * np.linalg.pinv(W.conj().T) @ Y.mean(axis=0) @ np.linalg.pinv(F)


def transposed_not_adjoint(Y, W, F):
    return np.linalg.pinv(W.T) @ Y.mean(axis=0) @ np.linalg.pinv(F)


def square_beams_only(Y, W, F):
    return np.linalg.inv(W.conj().T) @ Y.mean(axis=0) @ np.linalg.inv(F)


def summed(Y, W, F):
    return back(Y.sum(axis=0), W, F)


def assigns(self, y, w, f):
    y[0, 0] = 0
    return back(y, w, f)


@pytest.mark.slow
@pytest.mark.core
@pytest.mark.parametrize(
    "estimator",
    [
        batch(lambda self, y, w, f: back(y, w, f)),
        adaptive(back),
        adaptive(back)(step_size=1e-4),
        weight(lambda e: 1 / (1 + jnp.abs(e.real) + jnp.abs(e.imag))),
        least_squares,
    ],
)
def test_a_sound_estimator_passes(estimator):
    assert "passes" in check_estimator(estimator)


FAULTS = {
    "rows are the receive": batch(lambda self, y, w, f: back(y, w, f).T),
    "shape of Y": batch(lambda self, y, w, f: y),
    "returns tuple": batch(lambda self, y, w, f: (back(y, w, f), 1)),
    "H is complex": batch(lambda self, y, w, f: jnp.abs(back(y, w, f))),
    "conjugate on F": batch(lambda self, y, w, f: w @ y @ f.T),
    "conjugate on W": transposed_not_adjoint,
    "conjugate of H": batch(lambda self, y, w, f: back(y, w, f).conj()),
    "wrong order": batch(lambda self, y, w, f: back(y, w, f).T.reshape(8, 6)),
    "averaged, not summed": summed,
    r"line \d+ of test_check_estimator.py: return np.linalg.inv(.|\n)*square": square_beams_only,
    "Replace `if` with jnp.where": batch(lambda s, y, w, f: back(y, w, f) if s.level > 0 else y),
    "jax.numpy in place of numpy": batch(lambda self, y, w, f: np.asarray(y)),
    r"jnp.where\(mask": batch(lambda self, y, w, f: y[jnp.abs(y) > 1]),
    r"Leave out float\(\)": batch(lambda self, y, w, f: float(y[0, 0].real)),
    r"x.at\[index\].set": batch(assigns),
    "missing conjugate": adaptive(lambda e, w, f: w @ e @ f.T),
    r"state float32\[8, 6\], and `step` returns complex64": adaptive(back, float),
    "complex weight": weight(lambda e: jnp.exp(-0.01 * e**2)),
    "common phase": weight(lambda e: jnp.exp(-0.01 * (e * e).real)),
    "one weight for each entry": weight(lambda e: jnp.ones(e.size)),
    "leading axis of blocks": lambda Y, W, F: back(Y, W, F),
    "random numbers outside JAX": weight(lambda e: jnp.asarray(np.random.uniform(size=e.shape))),
    "must define estimate": type("Empty", (BatchEstimator,), {}),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_named_with_its_mend(words):
    with pytest.raises(EstimatorError, match=words):
        check_estimator(FAULTS[words])


@pytest.mark.slow
def test_an_estimator_may_refuse_other_links_but_not_be_wrong_on_them():
    assert check_estimator(adaptive(back)).endswith("on the test channel.")
    assert "error on redrawn beams." in check_estimator(batch(lambda s, y, w, f: back(y, w, f)))

    def first_beams(Y, W, F):
        return back(Y.mean(axis=0), *(x.reshape(-1, *x.shape[-2:])[0] for x in (W, F)))

    with pytest.raises(EstimatorError, match="misses the channel with redrawn beams"):
        check_estimator(first_beams)
    in_time = batch(lambda self, y, w, f: back(y, w, f))
    in_time.wideband = True
    with pytest.raises(EstimatorError, match="misses the channel with several subcarriers"):
        check_estimator(in_time)


@pytest.mark.slow
def test_phase_symmetry_can_be_waived():
    assert "passes" in check_estimator(FAULTS["common phase"], phase_symmetric=False)


@pytest.mark.slow
def test_the_bundled_example_passes(pytestconfig):
    path = pytestconfig.rootpath / "configs/custom_estimator.py"
    assert "Cauchy passes" in check_estimator(f"{path}:Cauchy")


@pytest.mark.slow
@pytest.mark.parametrize("name", parts.built_in(Estimator))
def test_every_built_in_estimator_passes(name):
    assert "passes" in check_estimator(name)
