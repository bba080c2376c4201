"""Signals, kills, a full disk, two runs at once and two hosts, each really done."""

import itertools
import shlex
import shutil
import signal
import socket
import subprocess
import time

import command
import numpy as np
import pytest
import xarray as xr

import mmw_jax

pytestmark = pytest.mark.slow
EXPERIMENT = {
    "trials": 96,
    "iterations": 8000,
    "step_size": 0.05,
    "estimators": {"lms": {}},
    "sweep": {"snr_db": [10, 20]},
}
KILLS = 10


def wait_for_header(process):
    assert any(line.startswith("Work") for line in process.stdout)


def wait_for_a_chunk(process, out):
    while not any(out.glob("store/*/*.npz")):
        assert process.poll() is None
        time.sleep(0.02)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """An unbroken run's results, the seconds from its header to its end, and its store."""
    folder = tmp_path_factory.mktemp("unbroken")
    with command.started(command.arguments(folder, EXPERIMENT, folder / "out")) as process:
        wait_for_header(process)
        began = time.monotonic()
        assert command.finish(process)[0] == 0
    return mmw_jax.load(folder / "out"), time.monotonic() - began, folder / "out" / "store"


def assert_whole(out, unbroken):
    found, expected = (each.drop_vars("reused_trials") for each in (mmw_jax.load(out), unbroken[0]))
    xr.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-12)
    assert not found.attrs["partial"]
    assert len((out / "summary.csv").read_text().splitlines()) == 3


def resume(out, unbroken):
    """The number of trials that were reused."""
    reused = mmw_jax.run(EXPERIMENT, out, figures=False, quiet=True).reused_trials.sum()
    assert_whole(out, unbroken)
    return int(reused)


def test_kills_at_random_moments(tmp_path, unbroken):
    # One moment in each tenth of the run, from compiling to writing the figures.
    moments = (np.arange(KILLS) + np.random.default_rng(0).random(KILLS)) / KILLS * unbroken[1]
    reused = []
    for index, moment in enumerate(moments):
        out = tmp_path / str(index)
        with command.started(command.arguments(tmp_path, EXPERIMENT, out)) as process:
            wait_for_header(process)
            time.sleep(moment)
            process.send_signal(signal.SIGKILL)
        reused.append(resume(out, unbroken))
    assert len(set(reused)) > 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_partial_results(tmp_path, unbroken, number):
    out = tmp_path / "out"
    words = command.arguments(tmp_path, EXPERIMENT, out, "--set", "trials=1e6")  # Hours of work.
    with command.started(words, devices=1) as process:
        wait_for_a_chunk(process, out)
        process.send_signal(number)
        code, output = command.finish(process)
    partial = mmw_jax.load(out)
    assert (code, partial.attrs["partial"]) == (130, 1)
    assert "partial" in output
    assert partial.partial.all()
    assert np.isfinite(partial.mse_db).all()
    assert resume(out, unbroken) == np.minimum(partial.trials, EXPERIMENT["trials"]).sum() > 0


def test_a_signal_ends_a_batch_estimators_endless_call(tmp_path):
    endless = {"estimators": "ls", "iterations": 10**9, "trials": 2}
    with command.started(command.arguments(tmp_path, endless, tmp_path / "out")) as process:
        ticks = (line for line in process.stdout if line.rstrip().endswith(" ls"))
        assert len(list(itertools.islice(ticks, 10))) == 10
        process.send_signal(signal.SIGINT)
        assert command.finish(process)[0] == 130
    assert mmw_jax.load(tmp_path / "out").trials == 0


@pytest.mark.parametrize("is_stored", [False, True], ids=["while storing", "while publishing"])
def test_a_full_disk(tmp_path, unbroken, is_stored):
    disk, out = tmp_path / "disk", tmp_path / "out"
    disk.mkdir()
    # The size of a store depends on its chunks, and so on the machine's speed.
    stored = sum(file.stat().st_size + 4096 for file in unbroken[2].rglob("*.npz"))
    size = 200_000 + is_stored * stored
    mount = shlex.join(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", str(disk)])
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("no small file system can be mounted here")
    if is_stored:
        mount += "; " + shlex.join(["cp", "-r", str(unbroken[2]), str(disk)])
    sweep = shlex.join(command.arguments(tmp_path, EXPERIMENT, disk))
    keep = shlex.join(["cp", "-r", str(disk), str(out)])
    code, output = command.run([*private, f"{mount}; {sweep}; code=$?; {keep}; exit $code"])
    assert code == 1
    assert "No space left" in output
    assert (resume(out, unbroken) == 192) == is_stored


def test_two_runs_on_one_folder(tmp_path, unbroken):
    words = command.arguments(tmp_path, EXPERIMENT, tmp_path / "out")
    with command.started(words, devices=1) as first, command.started(words, devices=3) as second:
        assert [command.finish(process)[0] for process in (first, second)] == [0, 0]
    assert_whole(tmp_path / "out", unbroken)
    assert resume(tmp_path / "out", unbroken) == 192


def test_two_hosts_continue_a_run_and_equal_one(tmp_path, unbroken):
    out = tmp_path / "out"
    mmw_jax.run(EXPERIMENT | {"trials": 7}, out, figures=False, quiet=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    words = command.arguments(tmp_path, EXPERIMENT, out, "--coordinator", address, "--hosts", "2")
    with (
        command.started([*words, "--host", "0"]) as first,
        command.started([*words, "--host", "1"]) as second,
    ):
        (code, output), (other_code, _) = command.finish(first), command.finish(second)
    assert (code, other_code) == (0, 0)
    assert "4 devices on 2 hosts" in output
    assert "14 trials reused" in output
    assert_whole(out, unbroken)
