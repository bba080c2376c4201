"""What a CPU can check of the programs that a GPU or a TPU would run."""

import re

import jax
import numpy as np
import pytest

from mmw_jax import config, parts
from mmw_jax.engine import devices
from mmw_jax.engine.simulation import Simulation
from mmw_jax.estimators import Estimator
from mmw_jax.tracing import numerics

slow = pytest.mark.slow
BASE = {"array": [4, 2], "iterations": 2, "training": {"type": "random_phase"}, "snr_db": [10, 20]}
BASE |= {"keep_estimates": 1}
MODELS = [
    {"training": {"type": "dft"}},
    {"training": {"type": "hybrid", "redraw": True}, "data_streams": 2},
    {"channel": {"type": "gauss_markov", "correlation": 0.5}},
    {"estimators.it.features": "exact"},
    {"adc.bits": 3, "metrics": "ber"},
    *({"noise.type": name} for name in ("alpha_stable", "markov_bursts", "middleton_class_a")),
]


def lowered(platform, estimator, settings):
    """The text of each program that a sweep calls."""
    study = config.load(BASE | {"estimators": {"it": estimator}}, settings)
    work = Simulation([row.cell for row in study.rows], devices.select("cpu"))
    with numerics("float32"):
        return "\n".join(
            function.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
            for function, *arguments in work.calls(4)
        )


def faults(text):
    products = re.findall(r"stablehlo\.(?:dot_general|dot|convolution) .*", text)
    assert products
    rounded = [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line]
    # Attributes, such as a reduction's axes, are 64-bit in every program; values must not be.
    values = re.sub(r"dense<[^>]*> : tensor<[\dx]*i64>(?!\n)", "", text)
    return rounded + re.findall(r".*tensor<(?:\d+x)*(?:f64|u?i64|complex<f64>)>.*", values)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        pytest.param("rff_mcc", {}, marks=pytest.mark.core),
        *(pytest.param("rff_mcc", model, marks=slow) for model in MODELS),
        *(pytest.param(n, {}, marks=slow) for n in parts.built_in(Estimator) if n != "rff_mcc"),
    ],
)
def test_products_are_full_precision_and_nothing_is_64_bit(platform, estimator, settings):
    assert faults(lowered(platform, estimator, settings)) == []


def test_the_check_sees_both_faults():
    def text(dtype):
        matrix = jax.ShapeDtypeStruct((2, 2), dtype)
        return jax.jit(lambda a: a @ a).lower(matrix).as_text()

    assert faults(text(np.float32))
    with numerics("float32"):
        assert not faults(text(np.float32))
    with numerics("float64"):
        assert faults(text(np.float64))
