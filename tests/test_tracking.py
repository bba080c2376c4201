"""The Gauss–Markov channel against its law, and LMS on it against tracking theory."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import draws
from mmw_jax.arrays import Geometry, Link
from mmw_jax.channels import GaussMarkov, Geometric
from mmw_jax.settings import SettingError

LINK = Link(Geometry(3, 2), Geometry(4))


def history(model, steps, trials=4000):
    """H at the start and after `steps` blocks, with float fields in float32 as in a run."""
    channel = jax.tree.map(
        lambda leaf: jnp.float32(leaf) if isinstance(leaf, float) else leaf, model.prepare(LINK, 0)
    )

    def one(trial):
        key = draws.trial_key(0, trial)
        first = channel.init(key, LINK, trial)
        last = jax.lax.fori_loop(
            0, steps, lambda n, state: channel.step(state, draws.fold_in(key, n), LINK), first
        )
        return channel.matrix(first), channel.matrix(last)

    return np.asarray(eqx.filter_jit(jax.vmap(one))(jnp.arange(trials)), complex)


def assert_mean(values, expected):
    values = values.mean((1, 2))
    assert abs(values.mean() - expected) <= 4 * values.std() / np.sqrt(len(values))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("coefficient", "steps"),
    [pytest.param(0.0, 1, marks=pytest.mark.slow), (0.9, 5), (1 - 1e-8, 200)],
)
def test_gains_keep_their_power_and_decorrelate_geometrically(coefficient, steps):
    first, last = history(GaussMarkov(coefficient, paths=3), steps)
    assert_mean(np.abs(last) ** 2, 1)
    assert_mean(last * first.conj(), coefficient**steps)
    assert_mean(np.abs(last - first) ** 2, 2 * (1 - coefficient**steps))
    assert np.linalg.svd(np.concatenate([first, last], 2), compute_uv=False)[:, 3].max() < 1e-4


@pytest.mark.slow
def test_a_coefficient_of_one_is_the_geometric_channel():
    _, last = history(GaussMarkov(1.0, correlation=0.5, on_grid=True), 10, trials=4)
    still, _ = history(Geometric(correlation=0.5, on_grid=True), 0, trials=4)
    np.testing.assert_allclose(last, still, atol=1e-6)


def test_more_paths_than_grid_entries_are_refused():
    with pytest.raises(SettingError, match="paths: must be at most the grid's 24 entries"):
        GaussMarkov(paths=25, on_grid=True).prepare(LINK, 0)


def lms_tracking_error(step, coefficient, variance):
    """The noise that passes the filter, plus the lag behind an AR(1) channel of power 1."""
    lag = 2 * (1 - step) ** 2 * (1 - coefficient) / (1 - (1 - step) * coefficient)
    return (step * variance + lag) / (2 - step)


@pytest.mark.slow
def test_the_best_step_size_is_where_tracking_theory_puts_it():
    coefficient, variance = 0.999, 0.1
    grid = np.geomspace(1e-3, 1, 1000)
    best = grid[lms_tracking_error(grid, coefficient, variance).argmin()]
    steps = best * 1.5 ** np.arange(-3, 4)
    config = {
        "trials": 64,
        "iterations": 3000,
        "array": 4,
        "snr_db": 10,
        "channel": {"type": "gauss_markov", "coefficient": coefficient},
        "noise": {"type": "gaussian"},
        "estimators": {"lms": {"type": "lms"}},
        "sweep": {"step_size": steps.tolist()},
    }
    measured = mmw_jax.summary(mmw_jax.run(config))["mse_db"].to_numpy()
    expected = 10 * np.log10(lms_tracking_error(steps, coefficient, variance))
    np.testing.assert_allclose(measured, expected, atol=0.3)
    assert measured.argmin() == 3
