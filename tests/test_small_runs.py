"""XLA compiles a loop over small arrays in another way, so small runs get a test of their own."""

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mmw_jax
from mmw_jax import config
from mmw_jax.driver import Run
from mmw_jax.engine.devices import Devices

ARRAYS = st.tuples(st.integers(1, 3), st.integers(1, 2))
RUNS = st.fixed_dictionaries(
    {
        "rx_array": ARRAYS,
        "tx_array": ARRAYS,
        "trials": st.integers(1, 9),
        "iterations": st.integers(1, 12) | st.integers(499, 520),
        "estimators": st.sampled_from(["lms", "rff_mcc", "auto_mcc", "ls"]),
        "training": st.sampled_from(["dft", "hybrid", {"type": "random_phase", "redraw": True}]),
        "noise": st.sampled_from(["bernoulli_gaussian", "markov_bursts", "alpha_stable"]),
        "channel": st.sampled_from(["geometric", "gauss_markov"]),
    }
)


def check(experiment, devices):
    study = config.load(experiment)
    results = Run(study, Devices.of("cpu", jax.devices("cpu")[:devices])).execute(quiet=True)
    (row,), errors = study.rows, results.trial_mse.values[0]
    assert len(errors) == experiment["trials"]
    last = mmw_jax.simulate(
        row.cell.scenario, row.cell.estimator, len(errors) - 1, row.cell.iterations
    )
    np.testing.assert_allclose(errors[-1], last.mse, rtol=5e-3)


@pytest.mark.core
def test_two_antennas_and_four_trials():
    check({"array": 2, "trials": 4, "estimators": "lms"}, 2)


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=8)
@given(RUNS, st.integers(1, 2))
@example({"array": 1, "trials": 1, "iterations": 1, "estimators": "rff_mcc"}, 2)
def test_any_small_run_equals_its_last_trial_alone(experiment, devices):
    check(experiment, devices)
