"""The tuner, judged by the theory and by plain runs."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from annotated_types import Ge, Gt, Le, Lt
from ruamel.yaml import YAML

import mmw_jax
from mmw_jax import cli, theory
from mmw_jax.config import load
from mmw_jax.engine import devices, predictions
from mmw_jax.estimators import AdaptiveEstimator, BatchEstimator
from mmw_jax.parts import derived, replaced
from mmw_jax.settings import Fraction, NonNegative, Positive, SettingError
from mmw_jax.trial import recorded_iterations
from mmw_jax.tune import Tuned, Tuner, config_lines, tune
from mmw_jax.tune.lines import tuned_config
from mmw_jax.tune.sampling import Sampler
from mmw_jax.tune.scale import scales
from mmw_jax.tune.search import Guard, Search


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


def searched(objective, start, hint=Positive, guard=None):
    return Search(objective, scales(hint)[-1], guard).minimum(start)


@pytest.mark.core
@pytest.mark.parametrize("start", [1e-7, 0.02, 1e6])
def test_the_search_finds_a_minimum_beside_a_cliff(start):
    def objective(value):
        return (-math.log(value) + value / 0.37, value / 0.37 - 1) if value < 0.5 else (np.nan,) * 2

    assert searched(objective, start).value == pytest.approx(0.37, rel=0.02)


@pytest.mark.parametrize("hint", [Fraction, Annotated[float, Gt(0), Lt(1)], float])
@pytest.mark.parametrize("start", [0.0, 0.5, 0.99, 1.0])
@pytest.mark.parametrize("best", [0.3, 1e-3, 3e-5])
def test_the_search_resolves_a_forgetting_factor_whatever_range_it_declares(hint, start, best):
    def objective(value):
        if not 0 < (rate := (1 - value) / best) < 1 / best:
            return math.inf, math.nan
        return math.log(rate + 1 / rate), 1 - rate

    found = searched(objective, start, hint)
    assert (1 - found.value, found.remark) == (pytest.approx(best, rel=0.1), "")


def test_the_search_leaves_a_plateau():
    def objective(value):
        return math.log(1 + (min(value, 3) - 1) ** 2), 0

    assert searched(objective, 1e7).value == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("hint", "sign", "value", "remark"),
    [
        (Fraction, -1, 1, "at the end of its range"),
        (NonNegative, 1, 0, "at the end of its range"),
        (Annotated[float, Ge(1), Le(8)], 1, 1, "at the end of its range"),
        (Annotated[float, Ge(-8), Le(-1)], -1, -1, "at the end of its range"),
        (Annotated[float, Ge(0), Lt(1)], -1, 1, "the error levels off: no minimum"),
    ],
)
def test_the_search_takes_an_end_only_if_the_range_holds_it(hint, sign, value, remark):
    found = searched(lambda value: (sign * value, sign), 0.5, hint)
    assert (found.value, found.remark) == (pytest.approx(value, abs=1e-3), remark)
    assert (found.value == value) == ("end" in remark)


def test_a_bound_that_only_guards_float32_is_not_offered():
    found = searched(lambda value: (1 / value, -1), 1, Annotated[float, Ge(1e-15), Le(1e15)])
    assert found.value < 1e8
    assert found.remark == "the error levels off: no minimum"


def test_the_search_keeps_below_its_guard():
    found = searched(lambda value: (-math.log(value), -1), 1, guard=Guard("guard", 12.39))
    assert (found.value, found.remark) == (12.3, "at the guard")


class Forget(AdaptiveEstimator):
    forgetting: Fraction = 0.99

    def init(self, sensing, key):
        return jnp.zeros(sensing.link.shape, complex), jnp.zeros(())

    def step(self, state, block, key):
        mean, count = state[0], self.forgetting * state[1] + 1
        return mean + (block.sensing.backproject(block.measurements) - mean) / count, count

    def estimate(self, state, link):
        return state[0]


@pytest.mark.slow
def test_a_forgetting_factor_is_tuned_in_its_distance_from_one():
    """The error is σ²·r/2 + (1 − a²)/(2r) for r = 1 − λ, and is least at r = √(1 − a²)/σ."""
    channel = {"type": "gauss_markov", "coefficient": 0.99999}
    noise = {"type": "bernoulli_gaussian", "probability": 0.1}
    experiment = config(Forget, array=4, snr_db=0, iterations=5000, channel=channel, noise=noise)
    (found,) = tune(experiment, "estimators.it.forgetting")
    variance = load(experiment).rows[0].cell.scenario.noise_variance
    assert 1 - found.value == pytest.approx(math.sqrt(2e-5 / variance), rel=0.25)
    assert found.remarks == ()


ONE_BLOCK = {"array": 2, "iterations": 1, "snr_db": 0, "noise": "gaussian"}


def offset(measurements, combiner, precoder, gain: float = 0.01):
    return (gain + 3.5) * combiner @ measurements.mean(0) @ precoder.conj().T


@pytest.mark.slow
def test_a_setting_may_change_its_sign():
    (found,) = tune(config(offset, **ONE_BLOCK | {"snr_db": 60}), "estimators.it.gain", trials=2)
    assert (found.value, found.remarks) == (pytest.approx(-2.5, abs=0.002), ())


class Valley(BatchEstimator):
    """Its error is least where both settings are 4, in a valley that neither can follow alone."""

    first: Positive = 0.1
    second: Positive = 0.1

    def estimate(self, pilots, key):
        first, second = jnp.log(self.first / 4), jnp.log(self.second / 4)
        gain = 1.1 + 3 * (first - second) ** 2 + 0.03 * (first + second) ** 2
        _, block = pilots.source(pilots.cursor, 0)
        return gain * block.sensing.backproject(block.measurements)


@pytest.mark.slow
def test_keys_are_tuned_jointly():
    keys = ["estimators.it.first", "estimators.it.second"]
    (found,) = tune(config(Valley, **ONE_BLOCK | {"snr_db": 60}), keys, trials=2)
    assert found.values == pytest.approx({"first": 4, "second": 4}, rel=0.05)
    with pytest.raises(AttributeError, match=r"values\['first'\]"):
        _ = found.value


class Prepared(BatchEstimator):
    """Only `prepare` reads its setting."""

    gain: Positive = 0.01
    most: float = 10.0
    factor: np.ndarray | None = derived()

    def _check_together(self):
        if self.gain > self.most:
            raise SettingError("gain", "must be at most `most`.")

    def prepare(self, link, seed):
        return replaced(self, factor=np.full(link.shape, self.gain / 3))

    def estimate(self, pilots, key):
        _, block = pilots.source(pilots.cursor, 0)
        return self.factor * block.sensing.backproject(block.measurements)


@pytest.mark.parametrize(
    ("estimator", "best"), [(Prepared(), 3), ({"type": Prepared, "most": 2}, 2)]
)
def test_each_value_is_checked_and_prepared(estimator, best):
    experiment = config(estimator, **ONE_BLOCK | {"snr_db": 60})
    (found,) = tune(experiment, "estimators.it.gain", trials=2)
    assert best - 0.02 < found.value < best + 0.02 * (best == 3) + 1e-9


@pytest.mark.slow
def test_a_joint_search_follows_a_guard_that_moves_with_the_other_key():
    experiment = config("generalized_mcc", array=4, iterations=100, snr_db=0)
    shape, gamma = "estimators.it.shape", "estimators.it.kernel_gamma"
    (found,) = tune(experiment, [gamma, shape], trials=4)
    on_a_grid = tune(experiment, gamma, set={shape: [1, 1.5, 2, 3, 5, 8]}, trials=4)
    assert found.mse_db < min(one.mse_db for one in on_a_grid) + 0.02


@pytest.mark.slow
def test_a_joint_search_of_a_filter_beats_each_key_alone_and_keeps_its_guard():
    experiment = config({"type": "mcc", "warm_start": 20}, array=4, iterations=200)
    keys = ["estimators.it.kernel_gamma", "estimators.it.step_size"]
    tuner = Tuner(load(experiment), keys, trials=4)
    found = tuner.tune(tuner.rows[0])
    assert all(found.mse_db < tune(experiment, key, trials=4)[0].mse_db for key in keys)
    cell = load(experiment, dict(zip(keys, found.values.values(), strict=True))).rows[0].cell
    assert found.values["kernel_gamma"] <= tuner.sampler.guard(cell, "kernel_gamma").bound


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_a_normalized_step_has_the_same_guard_under_any_beams():
    study = load(config({"type": "lms", "normalized": True}, training="random_phase"))
    guard = Sampler(devices.select()).guard(study.rows[0].cell, "step_size")
    assert 1 <= guard.bound < 2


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
    results = [
        Tuned("mcc", tuner.point(row), {"kernel_gamma": float(value(row.cell))}, 0, 1, ())
        for row in tuner.rows
    ]
    lines = config_lines(tuner, results)
    assert all(name in lines.splitlines()[0] for name in replaced)
    pasted = YAML(typ="safe").load(lines)
    experiment["estimators"]["mcc"] |= pasted.get("estimators", {}).get("mcc", {})
    kept = {name: values for name, values in sweep.items() if name not in replaced}
    rows = load(experiment | {"sweep": kept | pasted.get("sweep", {})}).rows
    assert len(rows) == len(results)
    assert all(row.cell.estimator.weight.kernel_gamma == value(row.cell) for row in rows)


@pytest.mark.parametrize(
    "sweep",
    [
        {},
        {"snr_db": [0, 10], "trials": [2, 3], "estimators.lms.warm_start": [0, 7]},
        {"point": {"a": {"seed": 1}, "b": {"seed": 2}}, "snr_db": [0, 10]},
        {"estimators.mcc": {"a": {"type": "mcc"}, "b": {"type": "generalized_mcc"}}},
        {"estimators.mcc.type": ["mcc", "generalized_mcc"], "noise": ["gaussian", "alpha_stable"]},
        {"estimators.mcc": {"a": {"kernel_gamma": 1}, "b": {"warm_start": 2}}, "snr_db": [0, 10]},
    ],
)
def test_the_tuned_config_gives_every_row_its_values(sweep):
    def values(row):
        warm_start = row.cell.estimator.weighted_update().warm_start
        step = {"step_size": 0.01 * (1 + row.cell.scenario.snr_db + warm_start)}
        return step | {"kernel_gamma": 0.5} if row.label == "mcc" else step

    def kinds(rows):
        cells = ((row.cell, row.trials("cpu")) for row in rows)
        return {
            (*jax.tree.leaves(c.scenario), type(c.estimator.weight), trials) for c, trials in cells
        }

    keys = [KEY, "estimators.mcc.step_size", "estimators.lms.step_size"]
    tuner = Tuner(load({"array": 2, "estimators": ["lms", "mcc"], "sweep": sweep}), keys)
    results = [Tuned(row.label, tuner.point(row), values(row), 0, 1, ()) for row in tuner.rows]
    rows = load(YAML(typ="safe").load(tuned_config(tuner, results))).rows
    assert kinds(rows) == kinds(tuner.study.rows)
    for row in rows:
        found = vars(row.cell.estimator.weight) | vars(row.cell.estimator)
        assert {name: found[name] for name in values(row)} == values(row)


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


@pytest.mark.slow
def test_the_command_tunes_every_key_that_it_is_given(tmp_path, capsys):
    keys = [KEY, "estimators.mcc.step_size", "estimators.lms.step_size"]
    assert command(tmp_path, *(f"--key={key}" for key in keys), "--trials", "2") == 0
    table, lines = capsys.readouterr().out.split("# ")
    found = YAML(typ="safe").load(f"# {lines}")["estimators"]
    assert [f"estimators.{label}.{name}" for label in found for name in found[label]] == keys
    assert all(f" {value:g} " in table for own in found.values() for value in own.values())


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
