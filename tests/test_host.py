"""The bound and a learned covariance: their progress, their threads, a signal, and the store."""

import signal

import numpy as np
import pytest
import threadpoolctl

import mmw_jax
from mmw_jax import host
from mmw_jax.engine import predictions
from mmw_jax.estimators.linear import covariance
from mmw_jax.theory import bounds, draws

BOUND = {"array": 4, "iterations": 1, "trials": 6, "estimators": "ls"}


@pytest.fixture
def each_trial(monkeypatch):
    """Functions to call at each trial of the bound, which now counts as long work."""
    functions, ratio = [], bounds._trace_ratio

    def spy(*matrices):
        for function in functions:
            function()
        return ratio(*matrices)

    monkeypatch.setattr(bounds, "_trace_ratio", spy)
    monkeypatch.setattr(draws, "_SLICE_ENTRIES", 1)
    monkeypatch.setattr(host, "SILENT_SECONDS", 0)
    return functions


@pytest.mark.slow
@pytest.mark.parametrize("quiet", [False, True])
def test_long_work_shows_its_progress_unless_quiet(quiet, each_trial, capsys):
    mmw_jax.run(BOUND | {"seed": 70 + quiet, "estimators": "robust_lmmse"}, quiet=quiet)
    shown = capsys.readouterr().err
    assert ["theory" in shown, "covariance" in shown] == [not quiet] * 2


def test_the_bound_takes_one_blas_thread(each_trial):
    pools = []
    each_trial.append(lambda: pools.extend(threadpoolctl.threadpool_info()))
    with threadpoolctl.threadpool_limits(2):
        mmw_jax.run(BOUND, quiet=True)
    assert {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"} == {1}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_bound_and_the_next_run_completes_it(number, each_trial, tmp_path):
    calls = []
    each_trial.append(lambda: calls.append(signal.raise_signal(number)))
    with pytest.raises(mmw_jax.Interrupted) as stop:
        mmw_jax.run(BOUND, tmp_path, figures=False, quiet=True)
    assert len(calls) == 1 and stop.value.results.attrs["partial"]
    each_trial.clear()
    continued = mmw_jax.run(BOUND, tmp_path, figures=False, quiet=True)
    assert continued.crb_db.item() == mmw_jax.run(BOUND, quiet=True).crb_db.item()


def test_a_covariance_is_learned_in_calls_between_which_a_signal_is_heard(monkeypatch):
    calls, each = [], covariance._each

    def signalled(*arguments):
        calls.append(signal.raise_signal(signal.SIGTERM))
        return each(*arguments)

    monkeypatch.setattr(covariance, "_each", signalled)
    with host.stop_requests(), pytest.raises(KeyboardInterrupt):
        covariance.learn(mmw_jax.Scenario.create(array=2, seed=72), np.arange(960), 4)
    assert len(calls) == 1


@pytest.mark.slow
def test_stored_theory_serves_only_the_same_row(tmp_path, monkeypatch):
    computed, columns = [], predictions.Predictor.columns
    monkeypatch.setattr(
        predictions.Predictor, "columns", lambda *given: computed.append(1) or columns(*given)
    )

    def run(**options):
        computed.clear()
        experiment = BOUND | {"estimators": "lms", "iterations": 20}
        results = mmw_jax.run(experiment, tmp_path, figures=False, quiet=True, **options)
        return results[["crb_db", "theory_db", "curve_theory_db"]].drop_attrs(), len(computed)

    first, again = run(), run()
    assert (first[1], again[1]) == (1, 0) and again[0].identical(first[0])
    for options in ({"fresh": True}, {"set": {"trials": 4}}, {"set": {"snr_db": 3}}):
        assert run(**options)[1] == 1
    for file in tmp_path.glob("store/theory/*/*.npz"):
        file.write_bytes(file.read_bytes()[:50])
    assert run()[1] == 1
