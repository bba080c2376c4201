"""Users' estimators, weights, noises, channels and NumPy functions, through whole runs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import draws
from mmw_jax.channels import Channel
from mmw_jax.config import ConfigError
from mmw_jax.estimators import AdaptiveEstimator, BatchEstimator, ErrorWeight
from mmw_jax.noise import WhiteNoise
from mmw_jax.settings import Positive

SMALL = {"rx_array": 3, "tx_array": 2, "trials": 4, "iterations": 10, "step_size": 0.3}

PLUG_INS = """
import jax.numpy as jnp

from mmw_jax import draws
from mmw_jax.channels import Channel
from mmw_jax.estimators import ErrorWeight
from mmw_jax.noise import WhiteNoise
from mmw_jax.settings import Positive


class Flat(ErrorWeight):
    level: Positive = 1.0

    def weigh(self, error):
        return self.level * jnp.ones(error.shape)


class Circle(WhiteNoise):
    radius: Positive = 1.0

    def sample(self, key, shape):
        return self.radius * jnp.exp(2j * jnp.pi * draws.uniform(key, shape))


class Uniform(Channel):
    gain: Positive = 1.0

    def init(self, key, link, trial):
        return jnp.full(link.shape, self.gain, complex)


def nothing(Y, W, F):
    return 0 * W @ Y[0] @ F
"""


def run(estimators, **settings):
    return mmw_jax.run(SMALL | {"estimators": estimators} | settings, quiet=True)


def least_squares(Y, W, F):
    return np.linalg.pinv(W.conj().T) @ Y.mean(axis=0) @ np.linalg.pinv(F)


class Mean(BatchEstimator):
    def estimate(self, pilots, key):
        return pilots.sensing.backproject(pilots.stack().measurements.mean(axis=0))


class AntennaLms(AdaptiveEstimator):
    step_size: Positive | None = None

    def init(self, sensing, key):
        return jnp.zeros(sensing.link.shape, complex)

    def step(self, state, block, key):
        error = block.measurements - block.sensing.measure(state)
        return state + self.step_size * block.sensing.backproject(error)

    def estimate(self, state, link):
        return state


@pytest.mark.slow
@pytest.mark.core
def test_a_numpy_function_sees_the_baselines_draws():
    ours, theirs = run({"ls": "ls", "mine": least_squares}).trial_mse.values
    np.testing.assert_allclose(theirs, ours, rtol=1e-3)
    assert len(set(ours)) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("baseline", "mine"), [("ls", Mean), ("lms", AntennaLms)])
def test_a_class_from_a_notebook_sees_the_baselines_draws(baseline, mine):
    ours, theirs = run({"baseline": baseline, "mine": mine}).trial_mse.values
    np.testing.assert_allclose(theirs, ours, rtol=1e-3)


@pytest.mark.slow
def test_the_fields_of_a_files_weight_noise_and_channel_are_swept(tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_INS)
    (tmp_path / "mine.yaml").write_text("""
        array: 2
        trials: 2
        iterations: 1
        snr_db: 20
        channel: {type: ./mine.py:Uniform}
        noise: {type: ./mine.py:Circle}
        estimators:
          flat: {type: ./mine.py:Flat, step_size: 0.5}
          nothing: {type: ./mine.py:nothing}
        sweep:
          channel.gain: [1, 10]
          noise.radius: [1, 0.1]
          estimators.flat.level: [2, 1e-9]
    """)
    errors = mmw_jax.run(tmp_path / "mine.yaml", quiet=True).mse_db
    errors = errors.transpose("estimator", "channel.gain", "noise.radius").values
    # One step with μ·Θ = 1 leaves the noise as the error, and no step leaves the channel.
    np.testing.assert_allclose(errors[0], [[-20, -40]] * 2, atol=0.01)
    np.testing.assert_allclose(errors[1:], [[[0, 0], [20, 20]]] * 2, atol=0.01)
    for key in ("channel.gain", "noise.radius", "estimators.flat.level"):
        with pytest.raises(ConfigError, match=f"{key}: must be a number > 0"):
            mmw_jax.run(tmp_path / "mine.yaml", set={key: -1})


@pytest.mark.slow
def test_a_numpy_function_gets_its_settings_as_they_were_typed():
    seen = set()

    def mine(Y, W, F, needed, penalty=0, rank=2, taps=[0.1, 0.7], mode="a"):  # noqa: B006
        seen.add(repr((needed, penalty, rank, taps, mode)))
        return least_squares(Y, W, F)

    run({"mine": {"type": functools.partial(mine, mode="b"), "needed": 3, "penalty": [0.1, 0.3]}})
    assert seen == {f"(3, {penalty}, 2, [0.1, 0.7], 'b')" for penalty in (0.1, 0.3)}


@pytest.mark.slow
def test_a_numpy_functions_generator_depends_on_the_seed_and_the_trial():
    def guess(Y, W, F, rng):
        return 1e6 * rng.normal(size=(3, 2))

    first, again, other = (run({"a": guess}, seed=seed).trial_mse.values[0] for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert len(set(np.log([*first, *other]).round(3))) == 8


@pytest.mark.slow
def test_a_numpy_function_gets_redrawn_beams_block_by_block():
    def stacked(Y, W, F):
        sensing = np.concatenate([np.kron(f.T, w.conj().T) for w, f in zip(W, F, strict=True)])
        return np.linalg.lstsq(sensing, Y.mT.ravel())[0].reshape(2, 3).T

    training = {"type": "random_phase", "beams": 1, "redraw": True}
    assert run({"mine": stacked}, training=training, snr_db=60, iterations=30).mse_db < -50


@pytest.mark.parametrize("name", ["blocks", "type", "estimate"])
def test_an_argument_may_not_take_a_name_that_estimators_use(name):
    with pytest.raises(ConfigError, match=f"argument `{name}`"):
        run({"mine": eval(f"lambda Y, W, F, {name}=2: Y")})


def noise(formula):
    class Mine(WhiteNoise):
        level: float = 1.0

        def sample(self, key, shape):
            return formula(self, key, shape)

    return {"noise": Mine}


def channel(formula):
    class Mine(Channel):
        def init(self, key, link, trial):
            return formula(key, link.shape)

    return {"channel": Mine}


class Branching(ErrorWeight):
    def weigh(self, error):
        return 1.0 if abs(error).max() < 1 else 0.5


def singular(Y, W, F):
    return np.linalg.inv(0 * W)


SLIPS = {
    "noise: Mine gives real": noise(lambda self, key, shape: jax.random.normal(key, shape)),
    r"noise: Mine gives the shape \(\)": noise(lambda s, key, shape: draws.complex_normal(key, ())),
    "noise: Mine draws random numbers outside": noise(
        lambda self, key, shape: np.random.rand(*shape) * draws.complex_normal(key, shape)
    ),
    "noise: Mine gives the same samples": noise(
        lambda self, key, shape: draws.complex_normal(jax.random.key(0), shape)
    ),
    "noise: Mine failed at line(.|\n)*Replace `if`": noise(lambda self, *_: self.level or 0),
    r"channel: Mine gives the shape \(2, 3\)": channel(lambda key, shape: jnp.ones(shape).T),
    "channel: Mine draws random numbers": channel(lambda key, shape: np.random.rand(*shape) + 1j),
    "mine: Branching failed at line .*return 1.0 if(.|\n)*jnp.where": {
        "estimators": {"mine": Branching}
    },
    "singular failed at line .*inv.*\n.*Singular": {"estimators": {"mine": singular}},
    "leading axis of blocks": {"estimators": {"mine": lambda Y, W, F: Y}},
}


@pytest.mark.parametrize("words", SLIPS)
def test_a_slip_is_explained_before_anything_is_computed(words, tmp_path):
    with pytest.raises(ConfigError, match=words):
        mmw_jax.run(SMALL | {"estimators": ["lms"]} | SLIPS[words], tmp_path / "out")
    assert not (tmp_path / "out").exists()
