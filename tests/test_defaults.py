"""The default step size, and estimators within estimators."""

import numpy as np
import pytest

import mmw_jax
from mmw_jax import config
from mmw_jax.estimators import BatchEstimator, Estimator, Ls
from mmw_jax.tune.targets import prepared

LMS = {"array": [4, 2], "trials": 2, "estimators": "lms"}


def steps(**settings):
    return [row.cell.estimator.step_size for row in config.load(LMS, settings).rows]


@pytest.mark.slow
def test_a_finer_grid_gives_the_same_filter_by_default(tmp_path):
    results = mmw_jax.run(LMS, set={"dictionary.oversampling": [1, 2, 4], "array": [2, 2]})
    np.testing.assert_allclose(results.trial_mse, results.trial_mse[[0] * 3], rtol=1e-2)
    (tmp_path / "again.yaml").write_text(results.attrs["config"])
    again = [row.cell.estimator.step_size for row in config.load(tmp_path / "again.yaml").rows]
    assert again == [0.007, 0.007 / 16, 0.007 / 256]


@pytest.mark.parametrize(
    "settings",
    [
        {"dictionary.oversampling": 3},
        {"dictionary": {"spacing": "angle", "oversampling": 2}, "tx_array": 9},
        pytest.param({"training": {"type": "random_phase", "beams": 2048}}, marks=pytest.mark.slow),
    ],
)
def test_the_default_step_follows_the_largest_eigenvalue(settings):
    cell = config.load(LMS, settings).rows[0].cell
    largest = float(cell.scenario.init(0).sensing.largest_eigenvalue())
    assert 0.999 < cell.estimator.step_size * largest / 0.007 < 1.3


def test_a_typed_step_stays_as_typed():
    fine = {"dictionary.oversampling": [1, 2]}
    assert (
        steps(**fine, step_size=0.007)
        == steps(**fine, **{"estimators.lms.step_size": 0.007})
        == [0.007] * 2
    )
    assert steps(training="random_phase") == steps(training="hybrid") == [0.007]


@pytest.mark.parametrize(
    ("settings", "step"),
    [({}, 0.007 / 16), ({"step_size": None}, 0.007 / 16), ({"step_size": 0.02}, 0.02)],
)
def test_tuning_another_setting_keeps_the_sweeps_step(settings, step):
    fine = {"estimators": "mcc", "dictionary": {"oversampling": 2}}
    (row,) = config.load(LMS | fine | settings).rows
    assert prepared(row, {"kernel_gamma": 0.1}).step_size == row.cell.estimator.step_size == step


class Shrunk(BatchEstimator):
    inner: Estimator = Ls()
    gain: float = 1.0

    def estimate(self, pilots, key):
        return self.gain * mmw_jax.trial.estimate(self.inner, pilots, key)


@pytest.mark.slow
def test_an_estimator_can_be_a_setting_of_another():
    estimators = {
        "ls": "ls",
        "lms": {"step_size": 0.3},
        "a": Shrunk,
        "b": {"type": Shrunk, "inner": {"type": "lms", "step_size": 0.3}},
        "c": Shrunk(inner="omp"),
    }
    results = mmw_jax.run(LMS | {"iterations": 9, "estimators": estimators}, quiet=True)
    np.testing.assert_allclose(results.trial_final_mse[2:4], results.trial_final_mse[:2], rtol=1e-3)
    assert np.isfinite(results.mse_db).all()
