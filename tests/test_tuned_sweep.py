"""Sweeps that tune their own settings."""

import json
import socket

import command as processes
import numpy as np
import pytest

import mmw_jax
from mmw_jax import cli
from mmw_jax.config import load
from mmw_jax.held_out import FIRST_TUNED
from mmw_jax.tune import Tuner, run_tuned, tune
from mmw_jax.tune.sampling import DRAWS

KEY = "estimators.lms.step_size"
SMALL = {"array": 2, "iterations": 40, "trials": 4, "estimators": ["lms"], "snr_db": [0, 30]}
QUIET = {"quiet": True, "figures": False}


def with_file(folder, count, trials):
    channels = np.random.default_rng(0).normal(size=(count, 2, 2, 2)) @ [1, 1j]
    np.save(folder / "channels.npy", channels)
    return SMALL | {"channel": {"type": "file", "path": folder / "channels.npy"}, "trials": trials}


@pytest.mark.slow
def test_a_tuned_sweep_is_recorded_and_reused(tmp_path, monkeypatch):
    out = tmp_path / "out"
    results = run_tuned(SMALL, KEY, out, tune_trials=2, **QUIET)
    assert results.snr_db.values.tolist() == [0, 30]
    (tmp_path / "again.yaml").write_text(mmw_jax.load(out).attrs["config"], encoding="utf-8")
    steps = [row.cell.estimator.step_size for row in load(tmp_path / "again.yaml").rows]
    assert steps == [found.value for found in tune(SMALL, KEY, trials=2)]
    assert steps[0] < steps[1]
    computed = mmw_jax.run(tmp_path / "again.yaml", **QUIET)
    np.testing.assert_array_equal(computed.trial_mse.values, results.trial_mse.values)
    assert (mmw_jax.run(tmp_path / "again.yaml", out, **QUIET).reused_trials == 4).all()

    tuned, search = [], Tuner.tune
    monkeypatch.setattr(Tuner, "tune", lambda *given: tuned.append(given) or search(*given))
    assert (run_tuned(SMALL, KEY, out, tune_trials=2, **QUIET).reused_trials == 4).all()
    assert not tuned
    next((out / "store" / "tuned").iterdir()).write_text('{"label": ')
    assert (run_tuned(SMALL, KEY, out, tune_trials=2, **QUIET).reused_trials == 4).all()
    assert len(tuned) == 1
    run_tuned(SMALL, KEY, out, set={"snr_db": [0, 10]}, tune_trials=2, **QUIET)
    assert len(tuned) == 2
    run_tuned(SMALL, KEY, out, tune_trials=2, fresh=True, **QUIET)
    assert len(tuned) == 4


@pytest.mark.parametrize(
    ("count", "trials", "tuned_on"),
    [(2, 1, 1), (7, 4, 3), (100, 4, 50), (100, [4, 80], 20), (100, {"cpu": 84}, 16)],
)
def test_a_files_channels_are_either_tuned_on_or_scored(tmp_path, count, trials, tuned_on):
    tuner = Tuner(load(with_file(tmp_path, count, trials)), KEY, backend="cpu")
    cell, most = tuner.rows[0].cell, max(row.trials("cpu") for row in tuner.rows)
    draws = tuner.sampler.draws(cell)
    assert len(set(draws)) == DRAWS and FIRST_TUNED <= draws.min() <= draws.max() < 2**31
    assert set(tuner.sampler.sample(cell, 4)[0]) <= set(draws)
    _, first = np.unique(draws % count, return_index=True)
    channel, link = cell.scenario.channel, cell.scenario.link
    tuning, scored = (
        {np.asarray(channel.init(None, link, trial)).tobytes() for trial in numbers}
        for numbers in (draws[first].tolist(), range(most))
    )
    assert len(tuning) == tuned_on
    assert not tuning & scored


@pytest.mark.slow
def test_a_sweep_that_scores_a_whole_file_is_refused_with_the_trials_that_work(tmp_path):
    experiment = with_file(tmp_path, 8, 32) | {"snr_db": 10}
    with pytest.raises(mmw_jax.InputError, match="--set trials=4 "):
        run_tuned(experiment, KEY, tmp_path / "out", **QUIET)
    assert not (tmp_path / "out").exists()
    assert tune(experiment, KEY, trials=2)[0].remarks == ("score with trials=4",)
    assert tune(experiment, KEY, set={"trials": 4}, trials=2)[0].remarks == ()


def command(tmp_path, *arguments):
    (tmp_path / "small.yaml").write_text(json.dumps(SMALL))
    words = ["sweep", "--config", str(tmp_path / "small.yaml"), "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit) as stop:
        cli.main([*words, *arguments])
    return stop.value.code


@pytest.mark.slow
def test_the_command_tunes_and_then_beats_the_untuned_sweep(tmp_path, capsys):
    assert command(tmp_path, "--tune", KEY, "--dry-run") == 0
    assert not (tmp_path / "out").exists()
    assert command(tmp_path, "--tune", KEY, "--tune", "estimators.lms.momentum") == 0
    assert "lms.momentum" in capsys.readouterr().out
    assert (mmw_jax.load(tmp_path / "out").mse_db < mmw_jax.run(SMALL, **QUIET).mse_db - 5).all()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--tune", KEY, "--set", f"{KEY}=[0.1, 0.2]"], "both tuned and swept"),
        (["--tune", KEY, "--set", "step_size=[0.1, 0.2]"], "both tuned and swept"),
        (["--tune", "estimators.lms.step"], "step_size"),
        (["--tune", KEY, "--tune-trials", "0"], "from 1 to 10,000"),
    ],
)
def test_bad_input_gets_advice_before_anything_is_written(tmp_path, capsys, arguments, advice):
    assert command(tmp_path, *arguments) == 2
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_two_hosts_tune_together(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    more = "--tune", KEY, "--coordinator", address, "--hosts", "2"
    words = processes.arguments(tmp_path, SMALL, tmp_path / "out", *more)
    with (
        processes.started([*words, "--host", "0"], devices=1) as first,
        processes.started([*words, "--host", "1"], devices=1) as second,
    ):
        assert (processes.finish(first)[0], processes.finish(second)[0]) == (0, 0)
    assert (run_tuned(SMALL, KEY, tmp_path / "out", **QUIET).reused_trials == 4).all()
