"""The machine that a benchmark ran on, and the multiply-adds a second that it can reach."""

import platform
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.workload import Workload, best_of
from mmw_jax.engine import devices
from mmw_jax.engine.execute import versions


def multiply_adds(workload: Workload) -> int:
    """Per coefficient and iteration: two cosines a feature, at two for the angle and four for
    the polynomial. Noise, rounding and matrix products are not counted.
    """
    return 12 * workload.features


def peak(chosen: devices.Devices) -> float:
    """Multiply-adds a second in a large float32 matrix product, by the back end's own library."""
    size = 3072 if chosen.backend == "cpu" else 8192
    matrix = np.ones((size, size), np.float32)
    if chosen.backend == "cpu":
        return size**3 / min(best_of(lambda: matrix @ matrix)[0] for _ in range(3))
    placed = jax.device_put(matrix, chosen.mesh.devices[0])
    seconds, _ = best_of(
        lambda: jnp.matmul(placed, placed, precision="highest").block_until_ready()
    )
    return chosen.count * size**3 / seconds


def describe(chosen: devices.Devices) -> dict[str, Any]:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    processor = next(iter(re.findall(r"model name\s*: (.*)", info)), platform.processor())
    vectors = next((name for name in ("avx512f", "avx2") if name in info), platform.machine())
    name = f"{processor}, {devices.cores()} cores, {vectors}"
    return {
        "machine": name if chosen.backend == "cpu" else f"{chosen}; {name}",
        "backend": chosen.backend,
        "versions": versions(),
        "peak_multiply_adds": peak(chosen),
    }
