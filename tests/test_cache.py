"""Compiled programs outlast a run. Compiles are counted, and nothing is timed."""

import os
import stat

import command
import jax
import pytest

import mmw_jax
from mmw_jax.benchmark import benchmark
from mmw_jax.engine import cache

pytestmark = pytest.mark.core

PLUG_IN = """
import jax.numpy as jnp
from mmw_jax.estimators import ErrorWeight

class Mine(ErrorWeight):
    def weigh(self, error):
        return jnp.exp(-{} * jnp.abs(error))
"""


@pytest.fixture
def settings():
    """Changes JAX's settings for one test."""
    before = {}

    def change(name, value):
        before.setdefault(name, jax.config.values[name])
        jax.config.update(name, value)

    yield change
    for name, value in before.items():
        jax.config.update(name, value)


@pytest.fixture
def folder(tmp_path, monkeypatch, settings):
    """The default folder of a user who has chosen nothing. Even quick programs are kept."""
    for name in list(os.environ):
        if name.startswith(("JAX_COMPILATION_CACHE", "JAX_PERSISTENT_CACHE")):
            monkeypatch.delenv(name)
    for name, value in cache._JAX_DEFAULTS.items():
        settings(name, value)
    monkeypatch.setattr(cache, "LEAST_SECONDS", 0)
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "ours")
    return tmp_path / "ours"


@pytest.fixture
def compiles(monkeypatch):
    """Gives the number of programs that were added to the cache since it was last called."""
    added, put = [], cache._Checked.put
    monkeypatch.setattr(cache._Checked, "put", lambda *given: added.append(put(*given)))

    def count():
        number, added[:] = len(added), []
        return number

    return count


def squares():
    assert mmw_jax.map_trials(lambda trial: trial**2, 4).tolist() == [0, 1, 4, 9]


def entries(folder):
    return list(folder.glob("*-cache"))


def test_a_program_is_compiled_once_in_a_private_folder(folder, compiles):
    before = dict(jax.config.values)
    squares()
    assert compiles() == len(entries(folder)) == 1
    squares()
    assert compiles() == 0
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert jax.config.values == before


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:100], lambda data: data[:-9] + b"\xa5" * 4 + data[-5:]],
    ids=["empty", "cut", "changed"],
)
@pytest.mark.filterwarnings("error")
def test_a_damaged_entry_costs_one_compile(damage, folder, compiles):
    squares()
    (entry,) = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    compiles()
    squares()
    squares()
    assert compiles() == 1


def test_the_folder_is_bounded(folder, monkeypatch):
    squares()
    monkeypatch.setattr(cache, "MAX_BYTES", limit := int(2.5 * entries(folder)[0].stat().st_size))
    for factor in (3, 5, 7):
        mmw_jax.map_trials(lambda trial, factor=factor: factor * trial, 4)
    assert 0 < sum(entry.stat().st_size for entry in entries(folder)) <= limit


def test_a_folder_that_others_can_write_is_not_used(folder):
    folder.mkdir()
    folder.chmod(0o777)
    with pytest.warns(UserWarning, match="can be written by other users"):
        squares()
    assert not list(folder.iterdir())


def test_a_run_goes_on_where_no_folder_can_be_made(folder):
    folder.write_text("in the way")
    with pytest.warns(UserWarning, match="cannot be made"):
        squares()


def test_jax_s_settings_move_it_and_turn_it_off(folder, settings, tmp_path):
    settings("jax_enable_compilation_cache", False)
    squares()
    settings("jax_enable_compilation_cache", True)
    settings("jax_compilation_cache_dir", str(tmp_path / "mine"))
    squares()
    assert len(entries(tmp_path / "mine")) == 1
    assert not folder.exists()


@pytest.mark.slow
def test_a_plug_in_is_compiled_again_only_if_it_has_changed(folder, compiles, tmp_path):
    experiment = {"array": 2, "iterations": 20, "trials": 2, "step_size": 0.5}
    experiment["estimators"] = {"mine": {"type": f"{tmp_path}/mine.py:Mine"}}

    def error(width):
        (tmp_path / "mine.py").write_text(PLUG_IN.format(width))
        return mmw_jax.run(experiment, quiet=True).mse_db.item(), compiles()

    first, second, changed = error(0.1), error(0.1), error(3.0)
    assert first[1] > 0 and second == (first[0], 0)
    assert changed[0] != first[0] and changed[1] > 0


def test_a_benchmark_starts_cold(folder, settings, tmp_path):
    settings("jax_compilation_cache_dir", str(tmp_path / "mine"))
    settings("jax_persistent_cache_min_compile_time_secs", 0)
    benchmark({"array": 3, "iterations": 3, "trials": 2, "estimators": "sign"})
    assert not entries(tmp_path / "mine")


@pytest.mark.slow
def test_the_command_compiles_nothing_for_another_seed_and_snr(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    experiment = {"array": 4, "iterations": 1, "trials": 2, "estimators": "omp"}
    words = command.arguments(tmp_path, experiment, tmp_path / "out")
    assert command.run(words)[0] == 0
    kept = set(tmp_path.rglob("mmw-jax/*-cache"))
    code, output = command.run([*words, "--set", "seed=1", "--set", "snr_db=3"])
    assert code == 0 and "0 trials reused" in output
    assert kept and set(tmp_path.rglob("mmw-jax/*-cache")) == kept
