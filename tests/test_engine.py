"""Chunks, devices and sweep positions change no number, and memory is bounded."""

import threading
import time

import command
import jax
import numpy as np
import pytest

import mmw_jax
from mmw_jax import config
from mmw_jax.driver import Run, preview
from mmw_jax.engine import devices, impulses
from mmw_jax.engine import simulation as engine
from mmw_jax.engine.simulation import Simulation
from mmw_jax.results.outcomes import Outcomes

SMALL = {"array": 4, "iterations": 40, "step_size": 0.1, "trials": 4}
RFF = {"estimators": {"rff_mcc": {"features": 4}}}
LMS = {"estimators": {"lms": {}}}


def simulation(experiment, count=2):
    cells = [row.cell for row in config.load(experiment).rows]
    return Simulation(cells, devices.Devices.of("cpu", jax.devices("cpu")[:count]))


def curves(work, trials, chunk=None):
    return Outcomes.union([cells[0] for cells in work.run(np.arange(trials), chunk)]).curves


@pytest.fixture
def compiles(caplog):
    """The thread of each compilation from here on. `jax.log_compiles` sees only its own."""
    threads = []

    def note(record):
        if "Finished XLA compilation" in record.getMessage():
            threads.append(threading.current_thread())

    caplog.handler.addFilter(note)
    jax.config.update("jax_log_compiles", True)
    yield threads
    jax.config.update("jax_log_compiles", False)
    caplog.handler.removeFilter(note)


@pytest.fixture(scope="module")
def reference():
    return curves(simulation(SMALL | RFF), 37, 8)


@pytest.mark.parametrize(
    ("chunk", "count"),
    [
        pytest.param(1, 1, marks=pytest.mark.core),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(8, 1), (64, 1), (1, 2), (64, 2)]
        ),
    ],
)
def test_chunks_and_devices_change_no_trial(reference, chunk, count):
    assert len(np.unique(reference[:, -1])) == 37
    np.testing.assert_allclose(curves(simulation(SMALL | RFF, count), 37, chunk), reference, 1e-4)


def test_an_accelerators_static_loops_change_no_trial(monkeypatch):
    experiment = SMALL | LMS | {"iterations": 1700}  # Gaps of 1 to 4, and strides of 3.
    expected, stride = curves(simulation(experiment), 2), engine.stride
    monkeypatch.setattr(engine, "stride", lambda iterations, _: stride(iterations, "gpu"))
    np.testing.assert_allclose(curves(simulation(experiment), 2), expected, 1e-4)


def test_other_points_and_estimators_change_no_trial(reference):
    more = {"estimators": {"lms": {}} | RFF["estimators"], "sweep": {"snr_db": [5, 20]}}
    found = mmw_jax.run(SMALL | more, quiet=True).sel(estimator="rff_mcc", snr_db=20)
    np.testing.assert_allclose(found.trial_final_mse, reference[:4, -1], 1e-4)


def test_another_seed_gives_other_trials(reference):
    other = curves(simulation(SMALL | RFF | {"seed": 1}), 8, 8)
    assert not np.isin(other[:, 0], reference[:, 0]).any()


@pytest.mark.slow
@pytest.mark.core
def test_numbers_are_swept_without_compiling_again(compiles):
    def compilations(settings):
        axes = ["snr_db", "step_size", "noise.probability", "noise.variance_ratio"]
        compiles.clear()
        sweep = dict(zip(axes, settings, strict=True))
        mmw_jax.run(SMALL | LMS | {"array": 3, "sweep": sweep}, quiet=True)
        return len(compiles)

    first = compilations([[0, 10], [0.1, 0.2], [0, 0.1], [10, 100]])
    assert 0 < first <= 4  # For 16 points: two first states, the iteration and the theory's draws.
    assert compilations([[5, 7], [0.3, 0.4], [0.2, 0.3], [2, 3]]) == 0


@pytest.mark.slow
def test_later_batches_are_compiled_on_other_threads_and_share_the_scenarios_start(compiles):
    mmw_jax.run(SMALL | {"array": 2, "estimators": ["lms", "sign"]}, quiet=True)
    assert 0 < len(compiles) <= 6
    assert threading.main_thread() not in compiles


def first_block(Y, W, F):
    time.sleep(0.05)
    return W @ Y[0] @ F.conj().T


@pytest.mark.parametrize(
    ("estimator", "iterations", "overlaps"), [("ls", 10**6, True), (first_block, 1, False)]
)
def test_jobs_run_during_a_call_unless_it_may_call_back(estimator, iterations, overlaps):
    work, done = (
        simulation({"array": 2, "iterations": iterations, "estimators": {"a": estimator}}),
        [],
    )
    work.background.jobs.append(lambda: done.append(True))
    curves(work, 2, 2)
    assert bool(done) == overlaps


@pytest.mark.slow
def test_a_batch_estimators_first_chunk_fits_in_memory_and_in_time(monkeypatch):
    def first(settings, estimator):
        return simulation(SMALL | settings | {"estimators": estimator}).first_chunk(10**5)

    assert first({"iterations": 10**6}, "ls") < first({"iterations": 1}, "ls") / 50
    monkeypatch.setattr(devices.Devices, "memory", 10**6)
    work = simulation(SMALL | {"iterations": 1, "estimators": "omp"})
    assert 10**4 < work.memory(work.first_chunk(10**5)) <= 10**6


def test_a_chunk_that_the_compiler_refuses_is_made_smaller(monkeypatch):
    def memory(chunk):
        if chunk > 100:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in hbm")
        return 1

    monkeypatch.setattr(work := simulation(SMALL | LMS), "memory", memory)
    assert 25 <= work.chunk_size(10**4) <= 100


@pytest.mark.slow
def test_a_large_batch_is_chunked_without_being_asked(monkeypatch):
    work = simulation({"array": [8, 8]} | LMS)
    chunk = work.chunk_size(10**5)
    assert work.memory(chunk) < 10**7
    monkeypatch.setattr(devices.Devices, "memory", work.memory(chunk) // 2)
    assert work.memory(work.chunk_size(10**5)) <= work.devices.memory


def test_out_of_memory_halves_the_chunk(reference, monkeypatch):
    work, sizes = simulation(SMALL | RFF), []
    original = work._iterate

    def limited(trials, indices, *more):
        sizes.append(len(indices))
        if len(indices) > 8:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return original(trials, indices, *more)

    monkeypatch.setattr(work, "_iterate", limited)
    np.testing.assert_array_equal(curves(work, 37, 32), reference)
    assert sizes[:4] == [32, 16, 8, 8]


def test_an_absent_back_end_is_an_error():
    if jax.default_backend() == "gpu":
        pytest.skip("this machine has a GPU")
    with pytest.raises(mmw_jax.InputError, match="no GPU"):
        mmw_jax.run(SMALL, backend="gpu")


def test_equal_cells_are_computed_once():
    study = config.load(SMALL | {"estimators": {"a": "lms", "b": "lms"}})
    (task,) = Run(study, devices.select("cpu")).plan.tasks
    assert [row.label for row in task.rows] == ["a", "b"]


def test_subcarriers_count_in_the_chunk_the_header_and_the_limit_on_results():
    narrow, wide = (SMALL | LMS | {"subcarriers": count} for count in (1, 64))
    assert simulation(narrow).most_trials() == 64 * simulation(wide).most_trials()
    plan = Run(config.load(wide), devices.select("cpu")).plan
    assert "64 subcarriers in 100 MHz at 28 GHz" in preview.header(plan)
    with pytest.raises(mmw_jax.InputError, match="the limit is"):
        mmw_jax.run(wide | {"array": 32, "trials": 1000, "keep_estimates": 1000})


@pytest.mark.parametrize(
    ("noise", "trials", "unsampled"),
    [
        ({}, 100, True),
        ({"timing": "continuous"}, 100, True),
        ({}, 1000, False),
        ({"hits": "all_chains"}, 1000, True),
    ],
)
def test_rare_impulses_are_counted_by_time_samples_and_by_shared_draws(noise, trials, unsampled):
    """A trial has 128 time samples, and 32 draws of the flag if four chains share each."""
    noise = noise | {"probability": 1e-4, "variance_ratio": 1e6}
    (row,) = config.load(SMALL | LMS | {"subcarriers": 8, "iterations": 5, "noise": noise}).rows
    assert impulses.are_unsampled(row.cell, trials) == unsampled


def test_the_probes_impulses_leave_most_beams_of_a_wide_band_clean():
    (row,) = config.load(SMALL | LMS | {"subcarriers": 64}).rows
    for probe, trials in impulses.probes(row.cell):
        chance, samples = probe.scenario.noise.probability, 8 * 64 * 16  # In the last fifth.
        assert (1 - chance) ** 64 > 0.95
        assert chance * samples * trials >= impulses.FEW_IMPULSES


@pytest.mark.slow
def test_batched_lapack_calls_on_a_device_per_core_do_not_deadlock(tmp_path):
    experiment = LMS | {"trials": 64, "iterations": 5, "data_streams": 2}
    code, output = command.run(
        command.arguments(tmp_path, experiment, tmp_path / "out"), devices.cores()
    )
    assert code == 0
    assert "bit/s/Hz" in output
