"""The benchmarks do equal work and report it whole. No speed is asserted."""

import json
import sys
from pathlib import Path

import pytest

from mmw_jax import cli
from mmw_jax.benchmark import benchmark
from mmw_jax.engine import devices
from mmw_jax.overwriting import RECORD

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks import report, throughput
from benchmarks.workload import Workload

SMALL = {"array": 4, "iterations": 40, "step_size": 0.1, "estimators": "lms", "snr_db": [10, 20]}


def test_each_back_end_does_the_same_trials():
    table = benchmark(SMALL | {"trials": {"cpu": 4, "gpu": 64}}, "cpu,cpu")
    assert list(table.trials) == [8, 8]
    assert list(table.difference_db) == [0, 0]
    assert (table.seconds > 0).all()


def test_the_command_writes_its_row_and_no_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(json.dumps(SMALL | {"trials": 4}))
    with pytest.raises(SystemExit) as stop:
        cli.main(["benchmark", "--config", "mine.yaml", "--json", "row.json"])
    assert stop.value.code == 0
    assert json.loads(Path("row.json").read_text())["rows"][0]["trials"] == 8
    assert {path.name for path in tmp_path.iterdir()} == {"mine.yaml", "row.json", RECORD}


def test_the_command_replaces_only_its_own_file(tmp_path, monkeypatch, capsys):
    def code(*more):
        with pytest.raises(SystemExit) as stop:
            cli.main(["benchmark", "--config", "mine.yaml", "--json", "notes.json", *more])
        return stop.value.code

    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(json.dumps(SMALL | {"trials": 4}))
    Path("notes.json").write_text("mine")
    assert (code(), Path("notes.json").read_text()) == (2, "mine")
    assert capsys.readouterr().out == ""  # It was refused before the timing.
    assert (code("--force"), code()) == (0, 0)
    assert json.loads(Path("notes.json").read_text())["rows"]


@pytest.mark.slow
def test_all_contenders_reach_one_floor(tmp_path):
    pytest.importorskip("numba", reason="run it with: uv run --with numba pytest")
    workload = Workload(trials=2, iterations=500)
    names = ["engine", *throughput.BUDGETS]
    rows = throughput.compare("small", workload, names, devices.select("cpu"), 1e11)
    assert [row["contender"] for row in rows] == names
    assert max(abs(row["floor_gap_db"]) for row in rows) < throughput.FLOOR_TOLERANCE_DB
    records = [{"machine": name, "versions": {"jax": "0"}, "rows": rows} for name in "AB"]
    assert report.table(records).count("numba_kernel") == 2
    report.plot(records, tmp_path / "merged.png")
    assert (tmp_path / "merged.png").stat().st_size
