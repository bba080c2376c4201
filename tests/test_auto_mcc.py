"""What `auto_mcc` promises: the Fisher limit at the speed of LMS, with nothing set."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

script = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "scripts/auto_mcc_range.py"))


def check_promises(noises, snrs, settings):
    table = script.measure(noises, snrs, settings)
    assert ((table.gap_db.abs() < 0.4) & (table.iterations <= 1.1)).all(), table


@pytest.mark.slow
def test_the_hardest_corners_under_dft():
    check_promises(script.CORNERS[2:], [0, 30], {"array": [4, 4]})


@pytest.mark.slow
def test_the_whole_range_under_dft():
    check_promises(script.FINE, [0, 15, 30], {"array": [4, 4]})


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "beams", "paths"), [("random_phase", 8, 1), ("hybrid", 12, 2)])
def test_redrawn_beams(kind, beams, paths):
    settings = script.redrawn(kind, [4, 4], beams) | {"channel": {"paths": paths}}
    check_promises(script.CORNERS, [0, 30], settings)
