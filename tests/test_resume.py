"""What a second run reuses, and what it must not."""

import sys

import command
import jax
import numpy as np
import pytest
import xarray as xr

import mmw_jax
from mmw_jax.engine import plan
from mmw_jax.engine.simulation import Simulation
from mmw_jax.estimators import ErrorWeight

SMALL = {"array": 4, "iterations": 40, "step_size": 0.1, "trials": 4, "estimators": {"lms": {}}}
WEIGHT = """
from mmw_jax.estimators import ErrorWeight
from gains import GAIN

class Mine(ErrorWeight):
    def weigh(self, error):
        return GAIN * {} + 0 * error.real
"""
READER = """
import numpy as np
from mmw_jax.estimators import ErrorWeight

GAIN = np.load(__file__[:-2] + "npy")

class Weighted(ErrorWeight):
    def weigh(self, error):
        return GAIN + 0 * error.real

def function(Y, W, F):
    return GAIN * W @ Y.mean(0) @ F.conj().T
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs in one folder. `run.computed` is the number of trials that the last call simulated."""
    original = Simulation.run

    def counted(self, trials, *arguments, **options):
        run.computed += len(trials) * len(self.cells)
        return original(self, trials, 4, **options)

    def run(changes=None, **options):
        run.computed = 0
        options = {"out": tmp_path / "out", "figures": False} | options
        return mmw_jax.run(SMALL | (changes or {}), **options)

    monkeypatch.setattr(Simulation, "run", counted)
    monkeypatch.setattr(plan, "SAVE_SECONDS", -1)
    return run


def assert_same(first, second):
    xr.testing.assert_equal(*(each.drop_vars("reused_trials") for each in (first, second)))


@pytest.mark.core
def test_only_what_is_new_is_computed(run, capsys):
    first = run()
    assert_same(run(), first)
    assert run.computed == 0
    assert "4 trials reused" in capsys.readouterr().out
    more = run({"trials": 10})
    assert run.computed == 6
    assert_same(more, run({"trials": 10}, out=None))
    run({"snr_db": [20, 30]})
    assert run.computed == 4
    run({"estimators": {"renamed": "lms", "mcc": {}}})
    assert run.computed == 4
    assert_same(run(fresh=True), first)
    assert run.computed == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"iterations": 41},
        {"step_size": 0.11},
        {"snr_db": 20.001},
        {"noise": {"probability": 0.2}},
        {"estimators": {"lms": {"step_size": 0.2}}},
        pytest.param({"snr_reference": "total"}, marks=pytest.mark.slow),
        pytest.param({"array": [2, 2]}, marks=pytest.mark.slow),
        pytest.param({"precision": "float64"}, marks=pytest.mark.slow),
        pytest.param({"channel": {"correlation": 0.5}}, marks=pytest.mark.slow),
    ],
)
def test_a_changed_setting_is_computed_again(run, change):
    run()
    run(change)
    assert run.computed == 4


def test_a_changed_data_file_is_computed_again(run, tmp_path):
    experiment = {"channel": {"type": "file", "path": str(tmp_path / "h.npy")}}
    for seed, computed in [(0, 4), (0, 0), (1, 4)]:
        np.save(tmp_path / "h.npy", np.random.default_rng(seed).normal(size=(5, 4, 4, 2)) @ [1, 1j])
        run(experiment)
        assert run.computed == computed


@pytest.mark.slow
def test_changed_source_is_computed_again(run, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    experiment = {"estimators": {"lms": {}, "mine": {"type": f"{tmp_path}/mine.py:Mine"}}}
    found = []
    for gain, factor, computed in [(1, 1, 8), (1, 1, 0), (1, 2, 4), (3, 2, 4)]:
        (tmp_path / "gains.py").write_text(f"GAIN = {gain}")
        (tmp_path / "mine.py").write_text(WEIGHT.format(factor))
        found.append(run(experiment).mse_db.sel(estimator="mine").item())
        assert run.computed == computed
    assert len(set(found)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"depends_on": "reader.npy"}], ids=["JAX", "NumPy"])
def test_changed_data_behind_a_computed_path_is_computed_again(
    run, tmp_path, settings, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reader.py").write_text(READER)
    mine = {"type": f"reader.py:{'function' if settings else 'Weighted'}"} | settings
    for gain, computed in [(1.0, 4), (1.0, 0), (0.5, 4)]:
        np.save(tmp_path / "reader.npy", gain)
        run({"iterations": 2, "estimators": {"mine": mine}})
        assert run.computed == computed


@pytest.mark.slow
def test_a_changed_operation_in_a_distant_module_is_computed_again(run, tmp_path, monkeypatch):
    (tmp_path / "far").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "far")
    (tmp_path / "mine.py").write_text(
        WEIGHT.replace("gains", "mmw_far").format("1").replace("GAIN *", "GAIN(abs(error)) *")
    )
    found = []
    for formula, computed in [("size", 4), ("size", 0), ("size**4", 4)]:
        (tmp_path / "far/mmw_far.py").write_text(f"GAIN = lambda size: 1 / (1 + {formula})")
        found.append(run({"estimators": {"mine": f"{tmp_path}/mine.py:Mine"}}).mse_db.item())
        assert run.computed == computed
    assert found[0] == found[1] != found[2]


def host(Y, W, F):
    return W @ Y[0] @ F.conj().T


class CallsBack(ErrorWeight):
    def weigh(self, error):
        return jax.pure_callback(np.ones_like, error.real, error.real, vmap_method="sequential")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mine", "reason"),
    [
        ("reader.py:function", "list the files that the NumPy function reads in depends_on"),
        ({"type": host, "depends_on": []}, "a NumPy function must be named as ./file.py:name"),
        (CallsBack, "it calls back into Python"),
    ],
)
def test_what_cannot_be_known_is_computed_again_and_says_why(
    run, tmp_path, monkeypatch, capsys, mine, reason
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reader.py").write_text(READER)
    np.save(tmp_path / "reader.npy", 1.0)
    for _ in range(2):
        run({"iterations": 2, "estimators": {"mine": mine}})
        assert run.computed == 4
    assert f"mine is never reused: {reason}" in capsys.readouterr().out


def test_depends_on_names_files_that_exist(run):
    with pytest.raises(mmw_jax.InputError, match=r"mine\.depends_on: there is no file"):
        run({"estimators": {"mine": {"type": host, "depends_on": ["absent.txt"]}}})


@pytest.mark.slow
def test_a_notebooks_class_is_reused_until_what_it_computes_changes(run):
    gain = [1.0]

    class Mine(ErrorWeight):
        def weigh(self, error):
            return gain[0] + 0 * error.real

    first = run({"estimators": {"mine": Mine()}})
    run({"estimators": {"mine": Mine()}})
    assert run.computed == 0
    gain[0] = 3.0
    assert run({"estimators": {"mine": Mine()}}).mse_db != first.mse_db
    assert run.computed == 4


NETWORK = """
import equinox as eqx, jax, jax.numpy as jnp
from mmw_jax.estimators import ErrorWeight

class Learned(ErrorWeight):
    network: eqx.nn.MLP = eqx.field(default_factory=lambda: eqx.nn.MLP(
        "scalar", "scalar", 4, 1, jax.nn.{activation}, jax.nn.sigmoid, key=jax.random.key({seed})))

    def weigh(self, error):
        return jnp.vectorize(self.network)(abs(error))
"""


@pytest.mark.slow
def test_a_network_resumes_in_another_process_until_it_changes(tmp_path):
    words = command.arguments(
        tmp_path, SMALL | {"estimators": "./mine.py:Learned"}, tmp_path / "out"
    )
    for activation, seed, reused in [("relu", 0, 0), ("relu", 0, 4), ("relu", 1, 0), ("elu", 1, 0)]:
        (tmp_path / "mine.py").write_text(NETWORK.format(activation=activation, seed=seed))
        code, output = command.run(words)
        assert (code, f"; {reused} trials reused" in output) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(path.read_bytes()[:-2000] + bytes(2000)),
    ],
    ids=["deleted", "emptied", "truncated", "zeroed"],
)
@pytest.mark.parametrize("which", [1, -1])
def test_a_spoilt_chunk_is_computed_again(run, tmp_path, spoil, which):
    unbroken = run({"trials": 12})
    spoil(sorted(tmp_path.glob("out/store/*/*.npz"))[which])
    (tmp_path / "out/results.nc").write_bytes(b"cut short")
    assert_same(run({"trials": 12}), unbroken)
    assert run.computed == 4
    assert_same(mmw_jax.load(tmp_path / "out"), unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("other", [{"trials": 2}, {"snr_db": 0}])
def test_another_experiment_destroys_nothing(run, tmp_path, other):
    first = run({"trials": 8})
    table = (tmp_path / "out/summary.csv").read_text()
    run(other)
    (earlier,) = (tmp_path / "out/earlier").iterdir()
    assert_same(mmw_jax.load(earlier), first)
    assert (earlier / "summary.csv").read_text() == table
    run({"trials": 8})
    assert run.computed == 0
