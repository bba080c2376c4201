"""What every built-in estimator must do, filter or batch. A new one joins by existing."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_link import (
    BEAMS,
    BLOCKS,
    compiled,
    error_db,
    grid_paths,
    matrix,
    normal,
    tight_beams,
)

import mmw_jax
from mmw_jax import config, parts
from mmw_jax.engine.simulation import traced_trial
from mmw_jax.estimators import BatchEstimator, Estimator

ALL = parts.built_in(Estimator)
BATCH = [name for name, cls in ALL.items() if issubclass(cls, BatchEstimator)]
LINEAR = ["lms", "rls", "ls", "lmmse", "oracle_ls"]
WITH_A_SCALE = ["lmmse", "robust_lmmse", "oracle_kalman", "mcc", "rmcc", "rff_mcc"]
WITH_A_SCALE += ["generalized_mcc", "huber", "sign"]
"""These have a prior or a setting in the channel's units."""

RNG = np.random.default_rng(0)
PATHS, (W, F) = grid_paths(RNG), tight_beams(RNG)
H = matrix(PATHS)
CLEAN = np.tile(W.conj().T @ H @ F, (BLOCKS, 1, 1))
NOISE = normal(RNG, BLOCKS, *BEAMS)


def estimate(name, measurements, variance=0.0):
    return compiled(name)(measurements, (W, F), PATHS, variance)


def every(names):
    """A case for each. `sbl` is part of `robust_sbl`, so the core tests can do without it."""
    core, slow = set(BATCH) - {"sbl"}, ("robust_nomp", "robust_lmmse")
    cases = [
        pytest.param(n, marks=[pytest.mark.core] * (n in core) + [pytest.mark.slow] * (n in slow))
        for n in names
    ]
    return pytest.mark.parametrize("name", cases)


@every(ALL)
def test_a_noiseless_block_gives_the_channel(name):
    # The sign filter never comes to rest: it moves each coefficient by μ at every step.
    assert error_db(estimate(name, CLEAN), H) < (-30 if name == "sign" else -60)


@pytest.mark.slow
@every(ALL)
@pytest.mark.parametrize("variance", [0, 0.01])
def test_an_all_zero_block_gives_zero(name, variance):
    np.testing.assert_array_equal(estimate(name, 0 * CLEAN, variance), 0)


@every(ALL)
def test_odd_blocks_give_finite_estimates(name):
    spike = np.zeros_like(CLEAN)
    spike[1, 2, 3] = 1e6
    for block in (spike, CLEAN + spike, np.ones_like(CLEAN), NOISE, 1e-25 * CLEAN):
        assert np.isfinite(estimate(name, block)).all()


@every(ALL)
def test_a_dead_beam_does_no_harm(name):
    combiner = W * (np.arange(BEAMS[0]) > 0)
    blocks = np.tile(combiner.conj().T @ H @ F, (BLOCKS, 1, 1))
    assert error_db(compiled(name)(blocks, (combiner, F), PATHS), H) < -8


@every(ALL)
def test_gaussian_noise_costs_little_more_than_in_least_squares(name):
    floor_db = 10 * np.log10(0.01 / BLOCKS)
    assert error_db(estimate(name, CLEAN + 0.1 * NOISE, 0.01), H) < floor_db + 3


@every([name for name in ALL if name not in WITH_A_SCALE])
@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_the_scale_of_the_channel_does_not_matter(name, scale):
    noisy = CLEAN + 0.1 * NOISE
    assert error_db(estimate(name, scale * noisy) / scale, estimate(name, noisy)) < -60


@every(LINEAR)
def test_a_linear_estimator_is_linear(name):
    parts = estimate(name, CLEAN, 0.1) + 2j * estimate(name, NOISE, 0.1)
    assert error_db(estimate(name, CLEAN + 2j * NOISE, 0.1), parts) < -90


@pytest.mark.parametrize(
    ("robust", "plain"),
    [
        ("auto_mcc", "lms"),
        ("auto_kalman", "rls"),
        ("robust_sbl", "sbl"),
        pytest.param("robust_nomp", "omp", marks=pytest.mark.slow),
        pytest.param("robust_lmmse", "lmmse", marks=pytest.mark.slow),
    ],
)
def test_a_robust_estimator_ignores_impulses(robust, plain):
    flags = np.random.default_rng(1).random(NOISE.shape) < 0.05
    blocks = CLEAN + 0.1 * NOISE * np.where(flags, 100, 1)
    assert error_db(estimate(robust, blocks), H) < error_db(estimate(plain, blocks), H) - 10


def largest_array(name, **settings):
    """The most entries of any array in one trial, as the engine traces it."""
    cell = config.load({"estimators": {name: {"type": name}}} | settings).rows[0].cell
    program = jax.make_jaxpr(functools.partial(traced_trial, cell.model))(jnp.int32(0))
    shapes = set(re.findall(r"\b[cfiu]\d+\[([\d,]+)\]", str(program)))
    return max(math.prod(map(int, shape.split(","))) for shape in shapes)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALL)
def test_no_array_comes_near_the_full_sensing_matrix(name):
    training = {"type": "random_phase", "beams": 64}
    assert 4096 <= largest_array(name, array=[8, 8], iterations=1, training=training) < 4096**2 / 8


@pytest.mark.parametrize("name", ["ls", "lmmse"])
@pytest.mark.parametrize("redraw", [False, True])
def test_the_linear_estimators_hold_one_block_at_a_time(name, redraw):
    training = {"type": "random_phase", "redraw": redraw}
    assert largest_array(name, iterations=10**9, training=training) <= 4 * 32**2


@pytest.mark.parametrize(
    ("name", "redraw", "most"),
    [(name, True, 64) for name in BATCH if name not in ("ls", "lmmse")]
    + [("robust_sbl", False, 4096), ("robust_nomp", False, 4096), ("robust_lmmse", False, 4096)],
)
def test_the_others_state_their_limit(name, redraw, most):
    experiment = {
        "iterations": most + 1,
        "training": {"type": "random_phase", "redraw": redraw},
        "estimators": {"mine": {"type": name} | ({"rank": 4} if name == "robust_lmmse" else {})},
    }
    with pytest.raises(mmw_jax.InputError, match=rf"mine\.blocks.*at most {most} "):
        mmw_jax.run(experiment, quiet=True)


@pytest.mark.slow
def test_all_run_in_the_engine_on_the_same_pilots_under_redrawn_beams():
    results = mmw_jax.run(
        {
            "trials": 4,
            "iterations": 300,
            "step_size": 0.2,
            "rx_array": [3, 2],
            "tx_array": 4,
            "training": {"type": "hybrid", "rx_beams": 5, "tx_beams": 3, "redraw": True},
            "channel": {"type": "geometric", "on_grid": True},
            "estimators": {name: {"type": name} for name in ALL if name not in ("rls", "rmcc")},
        },
        quiet=True,
    )
    table = mmw_jax.summary(results).set_index("estimator")
    assert (table.measurements == 300 * 15).all()
    assert (table.mse_db < -15).all()
    assert (table.mse_db[BATCH] < table.mse_db["lms"] - 10).all()
    assert set(table.index[table.oracle == 1]) == {
        "lmmse",
        "oracle_ls",
        "robust_lmmse",
        "oracle_kalman",
    }
