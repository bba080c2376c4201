"""The machine that a benchmark ran on, and the multiply-adds a second that it can reach."""

import platform
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from benchmarks.workload import Workload, best_of
from mmw_jax.driver.running import versions
from mmw_jax.engine import devices
from mmw_jax.engine.program import compiler_options


def multiply_adds(workload: Workload) -> int:
    """Per coefficient and iteration: two cosines a feature, at two for the angle and four for
    the polynomial. Noise, rounding and matrix products are not counted.
    """
    return 12 * workload.features


def peak(chosen: devices.Devices) -> float:
    """Multiply-adds a second: the better of a large matrix product and a loop that does no more."""
    return max(_product_rate(chosen), _loop_rate(chosen))


def _product_rate(chosen: devices.Devices) -> float:
    size = 3072 if chosen.backend == "cpu" else 8192
    matrix = np.ones((size, size), np.float32)
    if chosen.backend == "cpu":
        return size**3 / best_of(lambda: matrix @ matrix)[0]
    placed = jax.device_put(matrix, chosen.mesh.devices[0])
    seconds, _ = best_of(
        lambda: jnp.matmul(placed, placed, precision="highest").block_until_ready()
    )
    return chosen.count * size**3 / seconds


def _loop_rate(chosen: devices.Devices) -> float:
    size, passes = (4096, 40_000) if chosen.backend == "cpu" else (2**22, 400)
    chains, length = 12, 24  # Enough independent chains to hide a multiply-add's latency.

    def one_pass(index: jax.Array, values: jax.Array) -> jax.Array:
        running = [values + 0.01 * chain for chain in range(chains)]
        for _ in range(length):
            running = [value * value - 0.5 for value in running]
        return sum(running[1:], running[0]) / chains

    split = PartitionSpec(devices.TRIAL_AXIS)
    loop = jax.shard_map(
        lambda values: jax.lax.fori_loop(0, passes, one_pass, values),
        mesh=chosen.mesh,
        in_specs=split,
        out_specs=split,
    )
    start = chosen.put(np.zeros(chosen.count * size, np.float32), by_trial=True)
    run = jax.jit(loop, compiler_options=compiler_options(chosen)).lower(start).compile()
    seconds, _ = best_of(lambda: run(start).block_until_ready())
    return start.size * passes * chains * length / seconds


def describe(chosen: devices.Devices) -> dict[str, Any]:
    return identify(chosen) | {"peak_multiply_adds": peak(chosen)}


def identify(chosen: devices.Devices) -> dict[str, Any]:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    processor = next(iter(re.findall(r"model name\s*: (.*)", info)), platform.processor())
    vectors = next((name for name in ("avx512f", "avx2") if name in info), platform.machine())
    name = f"{processor}, {devices.cores()} cores, {vectors}"
    return {
        "machine": name if chosen.backend == "cpu" else f"{chosen}; {name}",
        "backend": chosen.backend,
        "versions": versions(),
    }
