import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import InputError, map_trials
from mmw_jax.engine import devices, program
from mmw_jax.engine.mapping import TrialMap
from mmw_jax.estimators import Lms
from mmw_jax.estimators.linear import covariance

SCENARIO = mmw_jax.Scenario.create(array=4)


def error(step_size, trial):
    return mmw_jax.simulate(SCENARIO, Lms(step_size=step_size), trial, iterations=30)


@pytest.mark.slow
@pytest.mark.core
@pytest.mark.parametrize("trials", [1, 11])
def test_it_gives_what_jit_and_vmap_give_in_any_chunks(trials, monkeypatch):
    def function(trial):
        slope = jax.grad(lambda step: error(step, trial).mse)(0.3)
        return {"trial": error(0.3, trial), "slope": slope, "others": (trial, 2.5, None)}

    monkeypatch.setattr(program, "MAX_TRIALS_PER_DEVICE", 2)
    found, expected = map_trials(function, trials), jax.jit(jax.vmap(function))(jnp.arange(trials))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_it_follows_x64():
    with jax.enable_x64(True):
        found = map_trials(lambda trial: (trial, trial + 1e-12), 3)
    assert found[0].dtype == np.int64 and found[1][1] == 1 + 1e-12
    assert jnp.zeros(()).dtype == np.float32


def test_it_sees_a_change_to_what_the_function_reads():
    factor = [2]

    def function(trial):
        return factor[0] * trial

    assert map_trials(function, 2).tolist() == [0, 2]
    factor[0] = 3
    assert map_trials(function, 2).tolist() == [0, 3]


def test_its_memory_does_not_grow_with_the_trials():
    mapped = TrialMap(lambda trial: jnp.sort(jnp.sin(trial + jnp.arange(1e5)))[7], devices.select())
    few, many = (mapped.memory(mapped.chunk_size(count)) for count in (100, 10**6))
    assert 4e5 <= few == many < 1e7


@pytest.mark.slow
def test_a_covariance_is_learned_once_and_not_in_every_chunk(monkeypatch):
    learned, learn = [], covariance._learn
    monkeypatch.setattr(covariance, "_learn", lambda *a: learned.append(learn(*a)) or learned[-1])
    scenario, estimator = mmw_jax.Scenario.create(array=2, seed=81), {"type": "robust_lmmse"}
    errors = map_trials(lambda trial: mmw_jax.simulate(scenario, estimator, trial, 1).mse, 4)
    np.testing.assert_allclose(errors[3], mmw_jax.simulate(scenario, estimator, 3, 1).mse, 1e-3)
    assert [isinstance(one.modes, jax.core.Tracer) for one in learned] == [False]


@pytest.mark.parametrize("trials", [0, -1, 2.5, True, "many", np.arange(3), 2**31])
def test_it_refuses_what_is_no_count(trials):
    with pytest.raises(InputError, match="trials"):
        map_trials(lambda trial: trial, trials)


def test_it_refuses_what_is_no_function():
    with pytest.raises(InputError, match="must be a function"):
        map_trials(8, 8)


@pytest.mark.core
def test_it_says_how_to_take_a_gradient():
    with pytest.raises(InputError, match="Transform the function of one trial"):
        jax.grad(lambda x: map_trials(lambda trial: x * trial, 2).sum())(1.0)
