"""No sweep scores a sample that `tune` or `train` has used."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax.estimators import BatchEstimator
from mmw_jax.settings import Positive
from mmw_jax.train import train
from mmw_jax.tune import run_tuned, tune


class Scaled(BatchEstimator):
    gain: Positive = 1.0
    trained: jax.Array = eqx.field(default_factory=lambda: jnp.ones(()))

    def estimate(self, pilots, key):
        return self.gain * self.trained * pilots.sensing.backproject(pilots.stack().measurements[0])


@pytest.fixture
def experiment(tmp_path):
    """The recording's second half has 4 times the power of the channel, and its first half 1."""
    samples = np.random.default_rng(0).normal(size=(2, 8000, 2)) @ [1, 1j] / 2**0.5
    np.save(tmp_path / "noise.npy", (samples * [[1], [2]]).ravel())
    noise = {"type": "recording", "path": tmp_path / "noise.npy", "background": 1}
    link = {"array": 8, "snr_db": 0, "channel": {"paths": 64}, "iterations": 1, "trials": 32}
    return link | {"noise": noise, "estimators": {"mine": Scaled}}


@pytest.mark.slow
def test_tuning_takes_one_half_of_a_recording_and_its_sweep_the_other(experiment):
    (found,) = tune(experiment, "estimators.mine.gain", trials=64)
    assert found.value == pytest.approx(1 / 5, rel=0.1)
    assert "score with noise.part=first_half" in found.remarks
    results = run_tuned(experiment, "estimators.mine.gain", tune_trials=64, quiet=True)
    assert results.trial_mse.mean() == pytest.approx(0.8**2 + 0.2**2, rel=0.08)
    assert "part: first_half" in results.attrs["config"]
    swapped = tune(experiment, "estimators.mine.gain", set={"noise.part": "second_half"}, trials=64)
    assert (swapped[0].value, swapped[0].remarks) == (pytest.approx(1 / 2, rel=0.1), ())


@pytest.mark.slow
def test_a_sweep_scores_only_the_half_that_was_not_trained_on(experiment, tmp_path):
    train(experiment, "mine", tmp_path / "w.npz", steps=2, quiet=True)
    weights = {"estimators.mine.weights": tmp_path / "w.npz"}
    for part in ("all", "second_half"):
        with pytest.raises(mmw_jax.InputError, match="trained on the noise recording"):
            mmw_jax.run(experiment, set=weights | {"noise.part": part}, quiet=True)
    found = mmw_jax.run(experiment, set=weights | {"noise.part": "first_half"}, quiet=True)
    assert found.mse_db.item() == pytest.approx(0, abs=0.7)
