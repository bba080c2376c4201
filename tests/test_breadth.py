"""The breadth benchmark finds every part, and reports it. No speed is asserted."""

import itertools
import json
import sys
from pathlib import Path

import pytest

from mmw_jax import config, parts
from mmw_jax.channels import Channel
from mmw_jax.estimators import Estimator
from mmw_jax.impairments import Impairment
from mmw_jax.metrics import Metric
from mmw_jax.noise import Noise
from mmw_jax.parts import tracing
from mmw_jax.training import Training

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks import breadth, breadth_rows, breadth_table


@pytest.mark.slow
def test_every_part_is_in_a_row_whose_config_loads(tmp_path):
    found = set()
    rows = breadth_rows.part_rows(), breadth_rows.named_rows(), breadth_rows.wideband_rows()
    for row in itertools.chain(*rows):
        cell = config.load(row.config(breadth_rows.Size([2, 2], [3]), tmp_path)).rows[0].cell
        found |= set(map(type, tracing.nodes(cell.model)))
    for kind in (Channel, Training, Impairment, Noise, Estimator, Metric):
        assert set(parts.built_in(kind).values()) <= found


def test_a_setting_has_a_row_only_if_it_changes_the_program():
    names = [row.name for row in breadth_rows.rows(["spacing", "timing"])]
    assert names == ["lms", "spacing: angle", "bernoulli_gaussian, timing: continuous, K = 64"]


def test_partial_runs_merge_cell_by_cell():
    def record(*rows):
        keys = "row", "size"
        rows = [dict(zip(keys, row[:2], strict=True)) | row[2] for row in rows]
        return {"machine": "A", "versions": {"jax": "0"}, "rows": rows}

    first = record(("mcc", "4", {"times_lms": 9, "run_seconds": 0.123}), ("ls", "4", {"error": ""}))
    second = record(("mcc", "4", {"times_lms": 1.26}), ("mcc", "8", {"times_lms": 1234.4}))
    assert "| `mcc` | 1.3 / 1,234 | 0.12 / – |" in breadth_table.table([first, second])


@pytest.mark.slow
def test_a_row_goes_through_every_interface(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(breadth_rows.ENTRIES, "cpu", 1)
    breadth.main(["--only", "--sizes", "2x3", "--out", str(tmp_path / "times.json")])
    ((row,),) = (record["rows"] for record in json.loads((tmp_path / "times.json").read_text()))
    assert (row["row"], row["size"], row["times_lms"]) == ("lms", "[2]×[3]", 1)
    assert 0 < row["compile_seconds"] < row["command_seconds"]
    assert all(row[f"{name}_seconds"] > 0 for name in ("run", "map_trials", "simulate"))
    assert row["peak_megabytes"] > 100
    assert "| `lms` | 1.0 |" in capsys.readouterr().out
