import dataclasses

import jax
import numpy as np
import pytest

import mmw_jax
from mmw_jax import config
from mmw_jax.driver import Run
from mmw_jax.engine import devices
from mmw_jax.engine.simulation import Simulation

LMS = {"estimators": {"it": {"type": "lms"}}}


def cell(settings):
    return config.load(LMS, settings).rows[0].cell


def floor_db(cell, precision, trials=32):
    chunks = Simulation([cell], devices.select("cpu"), precision).run(np.arange(trials))
    return 10 * np.log10(np.concatenate([cells[0].steady for cells in chunks]).mean())


def rff(scale, features=64):
    return {"estimators.it": {"type": "rff_mcc", "kernel_scale": scale, "features": features}}


@pytest.mark.parametrize(
    ("settings", "wide"),
    [
        ({"array": [8, 8], "snr_db": 70}, False),
        ({"array": [8, 8], "snr_db": 79}, True),
        ({"array": [8, 8], "snr_db": 30, "step_size": 1e-4}, False),
        ({"array": [8, 8], "snr_db": 36, "step_size": 1e-4}, True),
        (rff(100), False),
        (rff(1e4), True),
        (rff(1e4, "exact"), False),
        ({"estimators.it.type": "ls", "iterations": 1, "snr_db": 100}, False),
        ({"estimators.it.type": "ls", "iterations": 1, "snr_db": 130}, True),
    ],
)
def test_float64_is_chosen_where_rounding_would_show(settings, wide):
    assert bool(cell(settings).float64_reason()) == wide


@pytest.mark.slow
@pytest.mark.core
def test_rounding_is_never_reported_as_the_floor():
    settings = {"array": 4, "step_size": 0.1, "iterations": 1000, "trials": 32, "snr_db": [20, 140]}
    found = mmw_jax.summary(mmw_jax.run(LMS, set=settings, quiet=True))
    assert list(found.precision) == ["float32", "float64"]
    assert found.mse_db[1] == pytest.approx(found.mse_db[0] - 120, abs=0.01)  # The same draws.
    assert not jax.config.jax_enable_x64


@pytest.mark.slow
def test_float32_alone_would_report_it():
    high = cell({"array": 4, "step_size": 0.1, "iterations": 1000, "snr_db": 140})
    assert floor_db(high, "float32") > floor_db(high, "float64") + 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"snr_db": 77},
        {"array": [8, 8], "snr_db": 71},
        {"array": 4, "snr_db": 88},
        {"estimators.it.type": "ls", "iterations": 1, "snr_db": 109},
        {"array": 8, "step_size": 0.5, "iterations": 10_000} | rff(4000),
    ],
)
def test_float32_is_right_up_to_each_limit(settings):
    edge = cell({"iterations": 4000} | settings)
    assert edge.float64_reason() is None
    assert floor_db(edge, "float32") == pytest.approx(floor_db(edge, "float64"), abs=0.1)


def test_a_tpu_refuses_what_needs_float64():
    tpu = dataclasses.replace(devices.select("cpu"), backend="tpu")
    assert Run(config.load(LMS), tpu).plan.tasks[0].precision == "float32"
    with pytest.raises(mmw_jax.InputError, match="float64, which a TPU lacks"):
        Run(config.load(LMS, {"snr_db": 100}), tpu)
