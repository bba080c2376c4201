"""What `auto_mcc` promises: the Fisher limit at the speed of LMS, with nothing set."""

import numpy as np
import pytest

import mmw_jax
from mmw_jax import theory
from mmw_jax.noise import BernoulliGaussian

STEP = 0.007
CORNERS = [(0.0, 10.0), (0.01, 100.0), (0.1, 15.0), (0.1, 1000.0)]
GRID = [(0.0, 10.0)] + [(p, g) for p in (0.01, 0.03, 0.1) for g in (10.0, 30.0, 100.0, 1000.0)]


def check_promises(noises, snrs, **settings):
    cases = {
        f"{p} {ratio} {snr}": {"noise.probability": p, "noise.variance_ratio": ratio, "snr_db": snr}
        for p, ratio in noises
        for snr in snrs
    }
    estimators = {"lms": {"type": "lms"}, "auto": {"type": "auto_mcc"}}
    config = {"trials": 4, "array": [4, 4], "step_size": STEP, "estimators": estimators}
    results = mmw_jax.run(config | settings | {"sweep": {"case": cases}}, quiet=True)
    floors = mmw_jax.summary(results).set_index(["case", "estimator"])["mse_db"]
    curves = mmw_jax.results.curves(results).groupby(["case", "estimator"])
    for case in cases:
        p, ratio, snr = map(float, case.split())
        information = theory.fisher_information(BernoulliGaussian(p, ratio).mixture())
        limit = 10 * np.log10(STEP / (2 - STEP) / information) - snr
        assert abs(floors[case, "auto"] - limit) < 0.4, case
        lms, auto = (
            curve["iteration"][curve["mse_db"] < floors[case, "lms"] + 3].min()
            for curve in (curves.get_group((case, label)) for label in estimators)
        )
        assert auto <= 1.1 * lms, case


def test_the_corners_of_the_range_under_dft():
    check_promises(CORNERS, [0, 30])


@pytest.mark.slow
def test_the_whole_range_under_dft():
    check_promises(GRID, [0, 15, 30])


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "beams", "paths"), [("random_phase", 8, 1), ("hybrid", 12, 2)])
def test_redrawn_beams(kind, beams, paths):
    check_promises(
        CORNERS,
        [0, 30],
        iterations=round(4000 * (16 / beams) ** 2),
        training={"type": kind, "beams": beams, "redraw": True},
        channel={"type": "geometric", "paths": paths},
    )
