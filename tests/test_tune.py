"""The tuner, judged by the theory and by plain runs."""

import math

import numpy as np
import pytest
from ruamel.yaml import YAML

import mmw_jax
from mmw_jax import cli, theory
from mmw_jax.config import load
from mmw_jax.engine import devices, predictions
from mmw_jax.trial import recorded_iterations
from mmw_jax.tune import Tuned, Tuner, config_lines, tune
from mmw_jax.tune.search import Search


def config(estimator, **settings):
    return {"array": [4, 2], "iterations": 500, "estimators": {"it": estimator}, **settings}


def predicted_db(experiment, key, values):
    """The theory's steady-state error at each value, over 2,048 reported channels."""
    cells = [row.cell for row in load(experiment, {key: list(map(float, values))}).rows]
    draws = predictions.draw(cells[0].scenario, 2048, devices.select())
    stops = recorded_iterations(cells[0].iterations)
    stops = stops[5 * stops > 4 * stops[-1]]
    curves = [theory.predict(c.scenario, c.estimator, draws, stops, stops[-1]).curve for c in cells]
    return 10 * np.log10(np.mean(curves, axis=1))


def searched(objective, start, low=1e-30, high=1e30):
    search = Search(objective, low, high)
    search.scan(start)
    search.descend()
    return search.best.value


@pytest.mark.core
@pytest.mark.parametrize("start", [1e-7, 0.02, 1e6])
def test_the_search_finds_a_minimum_beside_a_cliff(start):
    def objective(value):
        return (-math.log(value) + value / 0.37, value / 0.37 - 1) if value < 0.5 else (np.nan,) * 2

    assert searched(objective, start) == pytest.approx(0.37, rel=0.02)


def test_the_search_keeps_to_its_range():
    assert searched(lambda value: (-math.log(value), -1), 1, high=12.39) == 12.3
    assert searched(lambda value: (math.log(value), 1), 1, low=0.01231) == 0.0124


def test_it_recovers_the_best_step_size_of_lms():
    experiment, key = config("lms", noise="gaussian"), "estimators.it.step_size"
    (found,) = tune(experiment, key)
    values = np.geomspace(0.005, 0.05, 80)
    expected = predicted_db(experiment, key, values)
    assert found.value == pytest.approx(values[expected.argmin()], rel=0.05)
    assert found.mse_db == pytest.approx(expected.min(), abs=0.3)
    assert found.remarks == ()


def shrunk(measurements, combiner, precoder, gain: float = 0.01):
    return gain * combiner @ measurements.mean(0) @ precoder.conj().T


def test_a_numpy_function_is_tuned_without_a_gradient():
    """With noise as strong as the channel, the best gain is Wiener's 1/2."""
    experiment = config(shrunk, iterations=1, snr_db=0, noise="gaussian")
    (found,) = tune(experiment, "estimators.it.gain", trials=256)
    assert found.value == pytest.approx(0.5, abs=0.04)


@pytest.mark.slow
def test_from_zero_the_kernel_is_as_narrow_as_the_stall_guard_allows():
    experiment = config("mcc", step_size=0.05, snr_db=10, trials=2048)
    (found,) = tune(experiment, "estimators.it.kernel_gamma")
    assert (found.remarks, found.evaluations) == (("at the stall guard",), 1)
    cell = load(experiment).rows[0].cell
    channels = predictions.draw(cell.scenario, 10_000, devices.select()).channels
    atoms = cell.scenario.link.dictionary.atoms(cell.scenario.link.rx)
    peaks = np.sort(np.abs(atoms.conj().T @ channels @ atoms).max(axis=(1, 2)) ** 2)
    assert found.value * peaks[-10] < 3 < found.value * peaks[-1] * 1.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "name", "values"),
    [
        ({"type": "mcc", "warm_start": 300}, "kernel_gamma", np.geomspace(1, 300, 16)),
        ({"type": "rff_mcc", "features": "exact"}, "kernel_scale", np.geomspace(0.5, 50, 16)),
    ],
    ids=["warm start", "beta"],
)
def test_a_tuned_kernel_holds_on_other_channels(estimator, name, values):
    experiment = config(estimator, step_size=0.03, iterations=1000, trials=256)
    key = f"estimators.it.{name}"
    (found,) = tune(experiment, key)
    row = mmw_jax.summary(mmw_jax.run(experiment, set={key: found.value})).iloc[0]
    assert row.stalled == 0
    assert row.mse_db < predicted_db(experiment, key, values).min() + 0.5


@pytest.mark.slow
def test_a_short_warm_start_lifts_the_guard_by_what_it_has_learnt():
    key, settings = "estimators.it.kernel_gamma", {"step_size": 0.03, "iterations": 1500}
    (cold,) = tune(config("mcc", **settings), key)
    (warm,) = tune(config({"type": "mcc", "warm_start": 60}, **settings), key)
    assert warm.remarks == ("at the stall guard",)
    assert warm.value == pytest.approx(cold.value / 0.97**120, rel=0.05)


@pytest.mark.slow
def test_beta_is_tuned_through_the_exact_kernel():
    key = "estimators.it.kernel_scale"
    (sampled,) = tune(config("rff_mcc", step_size=0.05), key, trials=4)
    (exact,) = tune(config({"type": "rff_mcc", "features": "exact"}, step_size=0.05), key, trials=4)
    assert sampled.value == exact.value
    assert sampled.remarks == ("with features: exact",)


@pytest.mark.slow
def test_a_tuned_step_size_is_stable_under_other_beams():
    training = {"type": "random_phase", "beams": 8}
    experiment = config("lms", training=training, iterations=50, trials=2048)
    (found,) = tune(experiment, "estimators.it.step_size")
    assert found.remarks == ("at the stability guard",)
    results = mmw_jax.run(experiment, set={"step_size": [found.value, 2 * found.value]})
    safe, doubled = mmw_jax.summary(results).diverged
    assert safe == 0 < doubled


@pytest.mark.slow
def test_a_setting_without_effect_is_named_so():
    estimator = {"type": "lms", "schedule": {"type": "harmonic", "hold": 1000}}
    (found,) = tune(config(estimator), "estimators.it.schedule.half_life", trials=2)
    assert found.remarks == ("no effect on the error",)


KEY = "estimators.mcc.kernel_gamma"
CASES = {"a": {"snr_db": 0, KEY: 1}, "b": {"snr_db": 5, KEY: 2}}


@pytest.mark.parametrize(
    ("sweep", "value", "replaced"),
    [
        ({"snr_db": [0, 10]}, lambda cell: 0.5, []),
        ({KEY: [1, 2]}, lambda cell: 0.5, [KEY]),
        ({"array": [[4, 2], 4], "snr_db": [0, 10]}, lambda c: c.scenario.link.rx.size, ["array"]),
        ({"case": CASES, "seed": [1, 2]}, lambda cell: 0.5, ["case"]),
        (
            {"noise": ["gaussian", "bernoulli_gaussian"], "estimators.mcc.warm_start": [0, 7]},
            lambda cell: cell.scenario.noise.total_variance() + cell.estimator.weight.warm_start,
            ["noise", "estimators.mcc.warm_start"],
        ),
    ],
)
def test_the_printed_lines_give_each_point_its_value(sweep, value, replaced):
    experiment = {"estimators": {"mcc": {"type": "mcc"}}, "sweep": sweep}
    tuner = Tuner(load(experiment), KEY)
    results = [Tuned(tuner.point(row), float(value(row.cell)), 0, 1, ()) for row in tuner.rows]
    lines = config_lines(tuner, results)
    assert all(name in lines.splitlines()[0] for name in replaced)
    pasted = YAML(typ="safe").load(lines)
    experiment["estimators"]["mcc"] |= pasted.get("estimators", {}).get("mcc", {})
    kept = {name: values for name, values in sweep.items() if name not in replaced}
    rows = load(experiment | {"sweep": kept | pasted.get("sweep", {})}).rows
    assert len(rows) == len(results)
    assert all(row.cell.estimator.weight.kernel_gamma == value(row.cell) for row in rows)


def command(tmp_path, *arguments):
    path = tmp_path / "small.yaml"
    path.write_text("array: 4\niterations: 100\nestimators: {lms: lms, mcc: mcc}\n")
    with pytest.raises(SystemExit) as stop:
        cli.main(["tune", "--config", str(path), *arguments])
    return stop.value.code


def test_the_command_prints_a_table_and_lines(tmp_path, capsys):
    assert command(tmp_path, "--key", KEY, "--set", "step_size=0.2", "--trials", "3") == 0
    table, lines = capsys.readouterr().out.split("# ")
    value = YAML(typ="safe").load(f"# {lines}")["estimators"]["mcc"]["kernel_gamma"]
    assert f" {value:g} " in table


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--key", "step_size"], "estimators.lms.step_size"),
        (["--key", "estimators.mc.kernel_gamma"], "mcc"),
        (["--key", "estimators.mcc.kernel_gama"], "kernel_gamma"),
        (["--key", "estimators.mcc.warm_start"], "real number"),
        (["--key", KEY, "--trials", "0"], "from 1 to 10,000"),
    ],
)
def test_bad_input_gets_advice(tmp_path, capsys, arguments, advice):
    assert command(tmp_path, *arguments) == 2
    assert advice in capsys.readouterr().err
