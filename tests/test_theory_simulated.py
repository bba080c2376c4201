"""The simulation against the theory, and against the reference floors."""

import pytest
from test_theory import REFERENCES

import mmw_jax
from mmw_jax import theory
from mmw_jax.config import load
from mmw_jax.engine import devices, predictions

slow = pytest.mark.slow


def run(estimator, settings):
    experiment = {"array": [4, 4], "trials": 32, "step_size": 0.03, "iterations": 1000}
    return mmw_jax.run(experiment | {"estimators": {"it": estimator}}, set=settings)


def gap_db(results):
    curve = mmw_jax.results.curves(results)
    simulated, predicted = 10 ** (curve.mse_db / 10), 10 ** (curve.theory_db / 10)
    return theory.curve_gap_db(curve.iteration, simulated, predicted)


@slow
@pytest.mark.parametrize(
    ("row", "iterations"), list(zip(REFERENCES, [5000, 5000, 10_000, 5000, 14_000], strict=True))
)
def test_reference_floors(row, iterations):
    step_size, snr_db, probability, ratio, scale, lms, rff_mcc = row[:7]
    experiment = {
        "trials": 8,
        "iterations": iterations,
        "step_size": step_size,
        "snr_db": snr_db,
        "noise": {"probability": probability, "variance_ratio": ratio},
        "estimators": {"lms": "lms", "rff_mcc": {"type": "rff_mcc", "kernel_scale": scale}},
    }
    found = mmw_jax.summary(mmw_jax.run(experiment))
    assert list(found.mse_db) == pytest.approx([lms, rff_mcc], abs=0.1)


@slow
def test_wideband_reference_floors():
    """Weights on time samples have the narrowband floors, and those on subcarriers lose most."""
    exact, on_subcarriers = {"type": "rff_mcc", "features": "exact"}, {"error_domain": "beamspace"}
    experiment = {"array": 4, "subcarriers": 64, "trials": 4, "iterations": 3000, "snr_db": 0}
    experiment["noise"] = {"probability": 0.1, "variance_ratio": 100}
    experiment["estimators"] = {"lms": "lms", "time": exact, "auto_mcc": "auto_mcc"}
    experiment["estimators"]["subcarriers"] = exact | on_subcarriers
    found = mmw_jax.summary(mmw_jax.run(experiment))
    assert list(found.mse_db) == pytest.approx([-14.17, -20.84, -24.0, -16.9], abs=0.2)
    assert list(found.theory_db[:2]) == pytest.approx([-14.17, -20.84], abs=0.01)
    assert found.theory_db[2:].isna().all()


BAND = {"array": 4, "subcarriers": 16, "carrier_hz": 1e9, "snr_db": 5, "noise.probability": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        ("lms", {"step_size": 0.01, "iterations": 1500, "channel.correlation": 0.7}),
        pytest.param("lms", {"training": {"type": "hybrid", "beams": 12}}, marks=slow),
        pytest.param("lms", {"training": {"type": "random_phase", "beams": 8}}, marks=slow),
        pytest.param("lms", {"dictionary.oversampling": 2, "step_size": 0.002}, marks=slow),
        ({"type": "mcc", "kernel_gamma": 0.004}, {"snr_db": 0, "noise.probability": 0.1}),
        pytest.param({"type": "mcc", "kernel_gamma": 10, "warm_start": 300}, {}, marks=slow),
        ("rff_mcc", {"snr_db": 5, "noise.probability": 0.05, "iterations": 1500}),
        ({"type": "mcc", "kernel_gamma": 0.02}, BAND | {"noise.hits": "all_chains"}),
        pytest.param(
            {"type": "lms", "error_domain": "beamspace"},
            BAND | {"training": {"type": "random_phase", "beams": 3}, "noise.timing": "continuous"},
            marks=slow,
        ),
        # So few features shift the knee of 32 trials by over 3%, to either side.
        pytest.param({"type": "rff_mcc", "features": 8}, {"trials": 256}, marks=slow),
        pytest.param("rff_mcc", {"step_size": 0.1, "snr_db": 0, "trials": 64}, marks=slow),
        pytest.param(
            "huber", {"noise": "middleton_class_a", "snr_db": 5, "iterations": 2000}, marks=slow
        ),
    ],
    ids=str,
)
def test_curve_and_floor(estimator, settings):
    results = run(estimator, settings)
    (row,) = mmw_jax.summary(results).itertuples()
    assert gap_db(results) < 0.5
    assert row.mse_db == pytest.approx(row.theory_db, abs=0.1)


@pytest.mark.parametrize(
    "estimator",
    [
        {"type": "mcc", "kernel_gamma": 0.03},
        pytest.param({"type": "mcc", "kernel_gamma": 2, "warm_start": 60}, marks=slow),
    ],
    ids=["from zero", "after too short a warm start"],
)
def test_the_curve_shows_stalls(estimator):
    results = run(estimator, {"iterations": 2000})
    (row,) = mmw_jax.summary(results).itertuples()
    assert row.mse_db > row.theory_db + 10
    assert gap_db(results) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"training": {"type": "random_phase"}}, marks=slow),
    ],
    ids=str,
)
def test_lms_diverges_within_three_percent_of_the_stability_limit(settings):
    experiment = {"array": [4, 2], "trials": 4, "iterations": 500, "estimators": ["lms"]} | settings
    cell = load(experiment).rows[0].cell
    draws = predictions.draw(cell.scenario, 4, devices.select())
    limit = theory.find_modes(cell.scenario.link, draws).stability_limit
    results = mmw_jax.run(experiment, set={"step_size": [0.97 * limit, 1.03 * limit]})
    below, above = mmw_jax.summary(results).diverged
    assert below == 0 < above
