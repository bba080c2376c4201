"""What a CPU can check of the programs that a GPU or a TPU would run."""

import re
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from mmw_jax import capture, config, fastmath, parts
from mmw_jax.driver import Run
from mmw_jax.engine import devices, program
from mmw_jax.engine.simulation import Simulation
from mmw_jax.estimators import Estimator
from mmw_jax.parts.tracing import numerics

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks import gpu_compile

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


def forget_traces():
    jax.clear_caches()
    program._jit_once.cache_clear()


def lowered(platform, estimator, settings):
    """The text of each program that a sweep calls, on the CPU's devices but not its branches."""
    study = config.load(BASE | {"estimators": {"it": estimator}}, settings)
    # JAX keeps traces by their mesh, and no other test has this one.
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1])[:, None], (devices.TRIAL_AXIS, "other"))
    work = Simulation([row.cell for row in study.rows], devices.Devices("cpu", mesh))
    with numerics("float32"), mock.patch.object(fastmath, "_is_on_cpus", lambda: False):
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


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        pytest.param("rff_mcc", {}, marks=pytest.mark.core),
        *(pytest.param("rff_mcc", model, marks=slow) for model in MODELS),
        *(pytest.param(n, {}, marks=slow) for n in parts.built_in(Estimator) if n != "rff_mcc"),
    ],
)
def test_products_are_full_precision_and_nothing_is_64_bit(estimator, settings):
    for platform in ("cuda", "tpu"):
        text = lowered(platform, estimator, settings)
        assert "optimization_barrier" in text  # Which only an accelerator's branch has.
        assert faults(text) == []


def test_the_check_sees_both_faults_and_an_empty_program():
    def text(dtype):
        matrix = jax.ShapeDtypeStruct((2, 2), dtype)
        return jax.jit(lambda a: a @ a).lower(matrix).as_text()

    assert faults(text(np.float32))
    with numerics("float32"):
        assert not faults(text(np.float32))
    with numerics("float64"):
        assert faults(text(np.float64))
    with pytest.raises(AssertionError):
        faults("")


BEAMS = {"iterations": 1, "training": {"type": "random_phase"}}
RUNS = [
    {"array": 4, "iterations": 1500, "estimators": {"rff_mcc": {"features": 83}}},
    {"rx_array": 40, "tx_array": 4, "estimators": "ls", "data_streams": 2} | BEAMS,
    {"array": 8, "estimators": "robust_nomp", "adc": {"bits": 6}} | BEAMS,
    {"array": 2, "subcarriers": 12, "noise": {"timing": "continuous", "probability": 0.1}}
    | {"iterations": 20, "estimators": "lms", "step_size": 0.5},
]


@slow
def test_every_branch_of_an_accelerator_gives_the_numbers_of_the_cpu(monkeypatch):
    cpu, taken = devices.select("cpu"), set()

    def errors(on):
        forget_traces()
        runs = (Run(config.load(one | {"trials": 4}), on) for one in RUNS)
        return np.concatenate([run.execute(quiet=True).trial_mse.values.ravel() for run in runs])

    def as_a_gpu(*arguments, default, **others):
        caller = sys._getframe(2)
        taken.add((Path(caller.f_code.co_filename), caller.f_lineno))
        return others.get("cuda", default)(*arguments)

    expected = errors(cpu)
    with monkeypatch.context() as patch:
        patch.setattr(fastmath, "_is_on_cpus", lambda: False)
        patch.setattr(jax.lax, "platform_dependent", as_a_gpu)
        try:  # The name decides the chunks, the compiler's options and the static inner loop.
            found = errors(devices.Devices("gpu", cpu.mesh))
        finally:
            forget_traces()
    np.testing.assert_allclose(found, expected, rtol=2e-3)
    lines = {
        (file, number): line
        for file in Path(fastmath.__file__).parents[1].rglob("*.py")
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1)
    }
    assert taken == {place for place, line in lines.items() if " by_platform(" in line}
    assert sum("lax.platform_dependent(" in line for line in lines.values()) == 1


def test_estimate_and_float64_keep_off_a_tpu(monkeypatch):
    cpu, select, used = devices.select("cpu"), devices.select, []
    tpu, original = devices.Devices("tpu", cpu.mesh), program.Program.map

    def spy(self, *arguments):
        used.append((self.devices.backend, jax.config.jax_default_device))
        return original(self, *arguments)

    monkeypatch.setattr(devices, "select", lambda name=None: select(name) if name else tpu)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(program.Program, "map", spy)
    channel = np.arange(4).reshape(2, 2) + 1j
    given = {"Y": channel, "W": np.eye(2), "F": np.eye(2)}
    found = capture.estimate(given, array=2, estimator="ls")
    np.testing.assert_allclose(found.channel, channel, atol=1e-9)
    assert set(used) == {("cpu", "cpu")}
    assert jax.config.jax_default_device is None


@pytest.mark.parametrize("has_fmuladd", [False, True])
def test_a_card_gets_the_flag_exactly_where_jax_cannot_ask_to_fuse(has_fmuladd, monkeypatch):
    plugin = type("EntryPoints", (), {"names": {"xla_cuda12"}})
    monkeypatch.setattr(devices.metadata, "entry_points", lambda group: plugin)
    monkeypatch.setattr(devices.os, "environ", {})
    monkeypatch.setattr(jax.lax, "fmuladd", print, raising=False)
    if not has_fmuladd:
        monkeypatch.delattr(jax.lax, "fmuladd")
    devices._allow_multiply_adds.__wrapped__()
    assert ("fma-level=2" in devices.os.environ.get("XLA_FLAGS", "")) != has_fmuladd


@pytest.mark.parametrize("ptx", ["", "fma.rn.f32 " * 18 + "mul.rn.f32 " * 200])
def test_the_count_of_multiply_adds_fails_on_few_and_on_none(ptx):
    assert gpu_compile.fused_multiply_adds("fma.rn.f32 " * 3 + "mul.rn.f32") == 3
    with pytest.raises(SystemExit):
        gpu_compile.fused_multiply_adds(ptx)


HLO = """
%iteration (a: ()) -> () {
  %state = (f32[1000], c64[10]) parameter(0)
  %new = f32[5] fusion(%state#1), kind=kLoop
}
%strides (a: ()) -> () {
  %loop = () while(%a), body=%iteration, backend_config={"known_trip_count":{"n":"10"}}
}
%stops (a: ()) -> () {
  %loop = () while(%a), body=%strides
}
ENTRY %main (a: ()) -> () {
  %loop = () while(%a), body=%stops
}
"""


def test_the_count_of_bytes_takes_one_array_of_a_tuple_and_fails_on_none():
    assert gpu_compile.iteration_kernels(HLO, 10) == [5 * 4 + 10 * 8]
    with pytest.raises(SystemExit, match="No kernel"):
        gpu_compile.iteration_kernels(HLO.replace("fusion", "renamed"), 10)
    with pytest.raises(SystemExit, match="static length"):
        gpu_compile.iteration_kernels(HLO, 7)
