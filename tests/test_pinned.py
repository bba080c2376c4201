"""Each trial's error and each theory value are those of the release, to rounding.

The exception is `robust_nomp`, whose changes are in the changelog.
"""

import json

import numpy as np
import pytest
from pinned_cases import CASES, PINNED, numbers

QUICK = ("rff_mcc", "omp", "rates", "correlated_fading", "file", "recording")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CASES]
)
def test_the_numbers_are_the_released_ones(name, tmp_path):
    found = numbers(name, tmp_path)
    for key, expected in json.loads(PINNED.read_text())[name].items():
        tolerance = {"atol": 1e-3} if key.endswith("_db") else {"rtol": 2e-4}
        np.testing.assert_allclose(found[key], expected, err_msg=key, **tolerance)
