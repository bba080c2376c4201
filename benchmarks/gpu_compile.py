"""Compiles the workload for an NVIDIA card that is not present, to check fusion and memory.

It needs JAX's CUDA plug-in and ptxas, but no driver; docs/performance.md has the command.
"""

import argparse
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import NamedSharding, PartitionSpec

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.workload import Workload
from mmw_jax import config
from mmw_jax.engine.devices import TRIAL_AXIS, Devices
from mmw_jax.engine.program import CHUNK_COEFFICIENTS
from mmw_jax.engine.simulation import STOPS_PER_CALL, Simulation, stride
from mmw_jax.tracing import numerics

# Compute capability, multiprocessors, float32 units and threads on each, GB/s, L2 MiB, and GHz.
CARDS = {
    "T4": ((7, 5), 40, 64, 1024, 320, 4, 1.59),
    "H100": ((9, 0), 132, 128, 2048, 3350, 50, 1.98),
}
MOST_BYTES = {"dft": 150, "random_phase": 300}
"""Per coefficient and iteration. A feature sum that is not fused moves over 900."""
_LAUNCH = re.compile(r"%([\w.-]+) = (.*?) (?:fusion|custom-call|copy)\((.*?)\)")
_BYTES = {"pred": 1, "c64": 8}


def absent_card(name: str) -> Devices:
    (major, minor), cores, units, threads, bandwidth, cache, clock = CARDS[name]
    description = f"""
        platform_name: "CUDA"
        device_description_str: "{name}"
        gpu_device_info {{
          cuda_compute_capability {{ major: {major} minor: {minor} }}
          core_count: {cores} fpus_per_core: {units} clock_rate_ghz: {clock}
          memory_bandwidth: {bandwidth * 10**9} l2_cache_size: {cache * 2**20}
          device_memory_size: {16 * 10**9}
          threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: {threads}
          shared_memory_per_block: 49152 shared_memory_per_block_optin: 65536
          shared_memory_per_core: 65536
          registers_per_core_limit: 65536 registers_per_block_limit: 65536
          block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
        }}"""
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # Compiling needs no cuDNN or cuBLAS.
    found = topologies.get_topology_desc(
        platform="cuda", target_config=description, topology="1x1x1"
    )
    return Devices.of("gpu", found.devices)


def compiled(workload: Workload, card: Devices) -> Any:
    steps = Simulation([config.load(workload.config()).rows[0].cell], card)

    def placed(tree: Any, *axes: str) -> Any:
        sharding = NamedSharding(card.mesh, PartitionSpec(*axes))
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(
                leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype), sharding=sharding
            ),
            tree,
        )

    with numerics("float32"):
        given = placed(steps.host_leaves), placed(np.zeros(workload.trials, np.int32), TRIAL_AXIS)
        state = placed(steps.start.eval_shape(*given), TRIAL_AXIS)
        stops = placed((np.zeros(STOPS_PER_CALL + 1, np.int32), np.int32(1)))
        return steps.advance.lower(*given, state, *stops).compile()


def _size(shapes: str) -> int:
    return sum(
        _BYTES.get(kind, 4) * math.prod(map(int, re.findall(r"\d+", lengths)))
        for kind, lengths in re.findall(r"(\w+)\[([\d,]*)\]", shapes)
    )


def iteration_kernels(text: str, stride: int) -> Iterator[int]:
    """The bytes that each kernel of one iteration reads and writes."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%([\w.-]+) \(.*?\{\n(.*?)^\}", text, re.M | re.S))
    shapes = dict(re.findall(r"%([\w.-]+) = (.*?) [\w-]+\(", text))

    def loops(name: str) -> list[tuple[str, str]]:
        return re.findall(r'body=%([\w.-]+)(?:.*?"known_trip_count":\{"n":"(\d+)")?', bodies[name])

    def kernels(name: str) -> Iterator[int]:
        for _, result, operands in _LAUNCH.findall(bodies[name]):
            yield _size(result) + sum(_size(shapes[o]) for o in re.findall(r"%([\w.-]+)", operands))
        for inner, count in loops(name):
            yield from list(kernels(inner)) * int(count)

    ((stop, _),) = loops(re.findall(r"^ENTRY %([\w.-]+)", text, re.M)[0])
    strides = (loops(loop) for loop, count in loops(stop) if not count)
    found = [body for inner in strides for body, count in inner if count == str(stride)]
    if not found:
        sys.exit("The iterations are not in a loop of static length.")
    return kernels(found[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--card", choices=CARDS, default="H100")
    jax.config.update("jax_platforms", "cpu")
    card = absent_card(parser.parse_args().card)
    print("link   training      trials  kernels  on all coefficients  bytes/coefficient  memory MB")
    for antennas, training in [(32, "dft"), (64, "dft"), (32, "random_phase")]:
        trials = CHUNK_COEFFICIENTS["gpu"] // antennas**2
        executable = compiled(workload := Workload(antennas, training, trials=trials), card)
        kernels = iteration_kernels(executable.as_text(), stride(workload.iterations, "gpu"))
        sizes = np.array(list(kernels)) / (trials * antennas**2)
        use = executable.memory_analysis()
        memory = (use.argument_size_in_bytes + use.temp_size_in_bytes) / 1e6
        print(
            f"{antennas}×{antennas}  {training:<12}  {trials:>6}  {len(sizes):>7}  "
            f"{(sizes >= 4).sum():>19}  {sizes.sum():>17.0f}  {memory:>9.0f}"
        )
        if sizes.sum() > MOST_BYTES[training]:
            sys.exit("The iteration is not fused as it should be.")


if __name__ == "__main__":
    main()
