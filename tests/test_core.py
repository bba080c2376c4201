"""`Scenario` and `simulate`, alone and under JAX's transforms, against the sweep."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import Scenario, parts, simulate, trial
from mmw_jax.channels import GaussMarkov, Geometric
from mmw_jax.estimators import BatchEstimator, ErrorWeight, Estimator, Lms, RffMcc, as_estimator
from mmw_jax.noise import BernoulliGaussian
from mmw_jax.settings import SettingError

slow, core = pytest.mark.slow, pytest.mark.core
SETTINGS = {"seed": 5, "rx_array": (3, 2), "tx_array": 4, "snr_db": 15}
PHASES = {"type": "random_phase", "rx_beams": 5, "tx_beams": 4}


def assert_slopes(error, at, step):
    """Both modes against a difference. A pursuit's choices can make the error jump on one side."""
    both = jax.jit(jax.vmap(lambda x: jax.jvp(error, (x,), (1.0,))))
    errors, (_, forward, _) = np.array(both(at + step * jnp.array([-1.0, 0, 1])))
    assert forward != 0
    differences = np.diff(errors) / step
    assert np.isclose(forward, [*differences, differences.mean()], rtol=0.03, atol=0).any()
    np.testing.assert_allclose(jax.grad(error)(at), forward, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=core if name in ("lms", "rff_mcc", "ls") else slow)
        for name in parts.built_in(Estimator)
        if name not in ("sbl", "sw_omp", "rls")  # Each is a case of another's code.
    ],
)
def test_every_estimator_equals_the_sweep_and_has_both_derivatives(name):
    iterations = 60 if as_estimator(name).is_adaptive() else 3
    stepped = "step_size" in parts.settings(parts.built_in(Estimator)[name])
    estimator = {"type": name} | ({"step_size": 0.1} if stepped else {})
    settings = SETTINGS | ({} if iterations == 60 else {"training": PHASES})
    scenario = Scenario.create(**settings)

    def error(scenario, number):
        return simulate(scenario, estimator, number, iterations).mse

    more = {"trials": 4, "iterations": iterations, "estimators": {"it": estimator}}
    swept = mmw_jax.run(settings | more, quiet=True).trial_mse.values[0]
    found = jax.jit(jax.vmap(error, (None, 0)))(scenario, jnp.arange(4))
    np.testing.assert_allclose(found, swept, rtol=1e-3)
    assert_slopes(lambda snr_db: error(scenario.replace(snr_db=snr_db), 1), 15.0, 0.02)


@slow
@pytest.mark.parametrize(
    ("changes", "at", "step"),
    [
        (lambda x: ({}, RffMcc(step_size=x)), 0.05, 1e-4),
        (lambda x: ({}, RffMcc(kernel_scale=x, features="exact", step_size=0.05)), 2.0, 0.01),
        (lambda x: ({}, Lms(schedule={"type": "harmonic", "half_life": x})), 50.0, 0.5),
        (lambda x: ({"noise": BernoulliGaussian(0.1, x)}, "ls"), 50.0, 0.5),
        (lambda x: ({"channel": Geometric(correlation=x)}, Lms()), 0.5, 0.01),
        (lambda x: ({"channel": GaussMarkov(x)}, Lms(step_size=0.3)), 0.9, 1e-3),
        (lambda x: ({"training": PHASES}, {"type": "lmmse", "correlation": x}), 0.3, 0.01),
        (lambda x: ({"training": PHASES | {"redraw": True}, "snr_db": x}, "ls"), 10.0, 0.1),
    ],
)
def test_real_settings_of_every_kind_of_part_are_differentiated(changes, at, step):
    def error(value):
        settings, estimator = changes(value)
        return simulate(Scenario.create(**SETTINGS).replace(**settings), estimator, 0, 30).mse

    assert_slopes(error, at, step)


@slow
def test_a_run_that_does_not_divide_evenly_gives_the_sweeps_curve():
    experiment = SETTINGS | {"trials": 1, "iterations": 1237, "keep_estimates": 1}
    swept = mmw_jax.run(experiment | {"estimators": "lms"}, quiet=True).sel(estimator="lms")
    found = simulate(Scenario.create(**SETTINGS), Lms, 0, 1237)
    np.testing.assert_array_equal(swept.iteration, trial.recorded_iterations(1237))
    np.testing.assert_allclose(10 * np.log10(found.curve), swept.curve_db, atol=1e-3)
    np.testing.assert_allclose(found.channel, swept.true_channel[0], atol=1e-5)
    np.testing.assert_allclose(found.estimate, swept.estimated_channel[0], atol=1e-5)
    np.testing.assert_allclose(
        found.curve[-1], np.mean(abs(found.channel - found.estimate) ** 2), 1e-3
    )


@slow
def test_a_gradient_through_the_papers_trial_fits_in_a_gigabyte():
    scenario = Scenario.create()
    slope = jax.grad(lambda step: simulate(scenario, RffMcc(step_size=step), 0, 5000).mse)
    assert jax.jit(slope).lower(7e-3).compile().memory_analysis().temp_size_in_bytes < 10**9


def test_a_loop_of_the_pieces_is_the_trial():
    scenario, estimator = Scenario.create(**SETTINGS), as_estimator(Lms(step_size=0.2))
    state, step = trial.start(scenario, estimator, 3), jax.jit(trial.step)
    for index in range(7):
        state = step(scenario, estimator, 3, state, index)
    whole = simulate(scenario, estimator, 3, 7)
    np.testing.assert_allclose(trial.finish(scenario, estimator, state)[1], whole.estimate, 1e-4)
    np.testing.assert_allclose(trial.score(scenario, estimator, state)[0], whole.curve[-1], 1e-4)


class Scaled(BatchEstimator):
    gains: jax.Array

    def estimate(self, pilots, key):
        return self.gains * pilots.sensing.backproject(pilots.stack().measurements[0])


@slow
def test_arrays_in_an_estimator_get_their_gradient():
    scenario = Scenario.create(**SETTINGS)
    found = simulate(scenario, Scaled(jnp.ones((6, 4))), 0, 1)
    slope = eqx.filter_grad(lambda one: simulate(scenario, one, 0, 1).mse)(Scaled(jnp.ones((6, 4))))
    expected = 2 * ((found.estimate - found.channel) * found.estimate.conj()).real / 24
    np.testing.assert_allclose(slope.gains, expected, atol=1e-6)


@slow
def test_a_numpy_function_is_vmapped_and_has_no_derivative():
    def error(snr_db, number):
        scenario = Scenario.create(**SETTINGS).replace(snr_db=snr_db)
        return simulate(scenario, lambda Y, W, F: W @ Y[0] @ F.conj().T, number, 1).mse

    errors = jax.vmap(error, (0, None))(jnp.array([0.0, 10.0]), 0)
    np.testing.assert_allclose(errors[0], 10 * errors[1], 1e-4)
    with pytest.raises(mmw_jax.InputError, match="no derivative"):
        jax.grad(error)(0.0, 0)


@slow
def test_float64_is_used_or_asked_for_where_rounding_would_show():
    scenario = Scenario.create(**SETTINGS)
    low, high = (simulate(scenario.replace(snr_db=s), "ls", 0, 2).mse for s in (20, 160))
    np.testing.assert_allclose(high, 1e-14 * low, 1e-3)
    with pytest.raises(mmw_jax.InputError, match="jax_enable_x64"):
        jax.jit(lambda n: simulate(scenario.replace(snr_db=160), "ls", n, 2))(0)


def test_code_that_changed_under_its_class_is_traced_again():
    gain, scenario = [1.0], Scenario.create(array=2)

    class Mine(ErrorWeight):
        def weigh(self, error):
            return gain[0] + 0 * error.real

    first = simulate(scenario, Mine(), 0, 1).estimate
    gain[0] = 3.0
    np.testing.assert_allclose(simulate(scenario, Mine(), 0, 1).estimate, 3 * first, rtol=1e-5)


def test_create_has_the_configs_defaults_and_forms():
    assert eqx.tree_equal(Scenario.create(), mmw_jax.config.load({}).rows[0].cell.scenario)
    written = Scenario.create(noise={"Type": "BernoulliGaussian", "probability": "0.1"})
    assert eqx.tree_equal(written, Scenario.create(noise=BernoulliGaussian(0.1)))


@pytest.mark.parametrize(
    "changes",
    [{"array": 16}, {"tx_array": (2, 2)}, {"seed": 9}, {"dictionary": {"oversampling": 2}}],
)
def test_replace_equals_create(changes, tmp_path):
    settings = {"array": 8, "channel": {"correlation": 0.5}, "snr_db": 3}
    if "seed" in changes:
        np.save(tmp_path / "h.npy", np.random.default_rng(0).normal(size=(9, 8, 8)))
        settings["channel"] = {"type": "file", "path": tmp_path / "h.npy"}
    changed = Scenario.create(**settings).replace(**changes)
    assert eqx.tree_equal(changed, Scenario.create(**settings | changes))


def test_create_lists_every_fault():
    with pytest.raises(SettingError) as caught:
        Scenario.create(snr=3, noise={"probability": 5}, training={"type": "hybrid", "beams": 40})
    faults = dict(caught.value.faults)
    assert list(faults) == ["snr", "noise.probability", "training.beams"]
    assert "Did you mean 'snr_db'" in faults["snr"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Lms(), 0, 0), "iterations: must be a whole number ≥ 1"),
        ((Lms(), -1), "trial: must be a whole number ≥ 0"),
        ((Lms(), np.arange(2)), "trial: must be"),
        (("hubber", 0), "Did you mean 'huber'"),
        ((BernoulliGaussian(), 0), "not of the kind Estimator"),
        (({"type": "ls", "blocks": 9}, 0, 8), "blocks: must be at most the 8 iterations"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(mmw_jax.InputError, match=message):
        simulate(Scenario.create(array=2), *arguments)
