"""Compiles for an NVIDIA card that is not present, to check fusion and memory.

Without --config it counts the kernels and bytes in an iteration of the benchmark's workload. With
it, it compiles all that a sweep of each config would call, in the chunks that the sweep would take.

It needs JAX's CUDA plug-in and ptxas, but no driver; docs/performance.md has the command.
"""

import argparse
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jax.experimental import topologies
from jax.interpreters import mlir

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from benchmarks.workload import Workload  # noqa: E402
from mmw_jax import config  # noqa: E402
from mmw_jax.driver import Run  # noqa: E402
from mmw_jax.engine.devices import Devices, claim_cores  # noqa: E402
from mmw_jax.engine.simulation import Simulation, stride  # noqa: E402
from mmw_jax.parts.tracing import numerics  # noqa: E402

# Compute capability, multiprocessors, float32 units and threads on each, GB/s, L2 MiB, and GHz.
CARDS = {
    "T4": ((7, 5), 40, 64, 1024, 320, 4, 1.59),
    "H100": ((9, 0), 132, 128, 2048, 3350, 50, 1.98),
}
ALLOCATED = int(0.75 * 15e9)
"""The bytes that JAX takes of a T4's 15 GB."""
WORKLOADS = {
    "headline": (Workload(32, "dft"), 19, 75),
    "large": (Workload(64, "dft"), 19, 75),
    "random_phase": (Workload(32, "random_phase"), 28, 195),
}
"""Each with the most kernels in an iteration, and the most bytes that they move per coefficient."""
_LAUNCH = re.compile(r"%([\w.-]+) = (.*?) (?:fusion|custom-call|copy)\((.*?)\)")
_BYTES = {"pred": 1, "c64": 8, "s8": 0}  # Only the workspace of cuBLAS is s8.


class Card(Devices):
    allocated = ALLOCATED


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
    if jax.__version_info__ < (0, 8):
        # This XLA asks the card itself for the workspace of a Cholesky factorization. So an LU
        # stands in for it, which is also one library call on a batch of the same matrices.
        lowering = mlir.lower_fun(lambda a: jax.lax.linalg.lu(a)[0], multiple_results=False)
        mlir.register_lowering(jax.lax.linalg.cholesky_p, lowering, platform="cuda")
    return Card.of("gpu", found.devices)


def iteration_text(workload: Workload, card: Devices) -> tuple[str, str, int, int]:
    """The optimized HLO and the PTX of the workload's iterations, its trials and its bytes."""
    simulation = Simulation([config.load(workload.config()).rows[0].cell], card)
    advance, *arguments = simulation.calls(trials := simulation.most_trials())[0]
    # For an absent card, JAX 0.7 gives the text only as a dump. Later ones must be asked for PTX.
    with numerics("float32"), tempfile.TemporaryDirectory() as folder:
        dump = {"xla_dump_to": folder}
        dump |= {"xla_dump_emitter_re": "ptx"} if jax.__version_info__ >= (0, 11) else {}
        use = advance.lower(*arguments).compile(dump).memory_analysis()
        (file,) = Path(folder).glob("*gpu_after_optimizations.txt")
        ptx = "".join(path.read_text() for path in Path(folder).glob("*.ptx"))
        return file.read_text(), ptx, trials, use.argument_size_in_bytes + use.temp_size_in_bytes


def fused_multiply_adds(ptx: str) -> int:
    """Their number. It ends the script unless they are at least half as many as plain products."""
    fused, plain = ptx.count("fma.rn.f32"), ptx.count("mul.rn.f32")
    if not fused + plain:
        sys.exit("The compiler gave no PTX with a product in it.")
    if fused < plain / 2:
        sys.exit(f"The cosine is not fused: {fused} multiply-adds beside {plain} plain products.")
    return fused


def _sizes(shapes: str) -> list[int]:
    """The bytes of an array, or of each in a tuple."""
    return [
        _BYTES.get(kind, 4) * math.prod(map(int, re.findall(r"\d+", lengths)))
        for kind, lengths in re.findall(r"(\w+)\[([\d,]*)\]", shapes)
    ]


def iteration_kernels(text: str, stride: int) -> list[int]:
    """The bytes that each kernel of one iteration reads and writes."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%([\w.-]+) \(.*?\{\n(.*?)^\}", text, re.M | re.S))
    shapes = dict(re.findall(r"%([\w.-]+) = (.*?) [\w-]+\(", text))

    def read(operand: str, index: str) -> int:
        """`%name#index` is one array of a tuple."""
        sizes = _sizes(shapes[operand])
        return sizes[int(index)] if index else sum(sizes)

    def loops(name: str) -> list[tuple[str, str]]:
        return re.findall(r'body=%([\w.-]+)(?:.*?"known_trip_count":\{"n":"(\d+)")?', bodies[name])

    def kernels(name: str) -> Iterator[int]:
        for _, result, operands in _LAUNCH.findall(bodies[name]):
            inputs = re.findall(r"%([\w.-]+)(?:#(\d+))?", operands)
            yield sum(_sizes(result)) + sum(read(*one) for one in inputs)
        for inner, count in loops(name):
            yield from list(kernels(inner)) * int(count)

    ((stop, _),) = loops(re.findall(r"^ENTRY %([\w.-]+)", text, re.M)[0])
    strides = (loops(loop) for loop, count in loops(stop) if not count)
    found = [body for inner in strides for body, count in inner if count == str(stride)]
    if not found:
        sys.exit("The iterations are not in a loop of static length.")
    if not any(sizes := list(kernels(found[0]))):
        sys.exit("No kernel was found in an iteration.")
    return sizes


def count_kernels(names: list[str], card: Devices) -> Iterator[str]:
    """Prints a line for each workload, and yields its faults."""
    print("workload      trials  kernels  on all coefficients  bytes/coefficient  memory MB  fused")
    for name in names:
        workload, most_kernels, most_bytes = WORKLOADS[name]
        text, ptx, trials, memory = iteration_text(workload, card)
        kernels = iteration_kernels(text, stride(workload.iterations, "gpu"))
        sizes = np.array(kernels) / (trials * workload.coefficients)
        print(
            f"{name:<12}  {trials:>6}  {len(sizes):>7}  {(sizes >= 4).sum():>19}  "
            f"{sizes.sum():>17.0f}  {memory / 1e6:>9.0f}  {fused_multiply_adds(ptx):>5}"
        )
        if not (sizes >= 4).any():
            yield f"No kernel of {name} was seen to touch its coefficients."
        if len(sizes) > most_kernels or sizes.sum() > most_bytes:
            yield f"{name} may take {most_kernels} kernels and {most_bytes} bytes per coefficient."


def compile_configs(names: list[str], card: Devices) -> Iterator[str]:
    """Prints each config's largest program, and yields those whose first chunk is too large."""
    print("config              batches  largest, MB  in trials of")
    for name in names:
        plan, found = Run(config.load(name), card).plan, []
        for batch in plan.batches:
            simulation, label = plan.simulation(batch), batch[0].rows[0].label
            first = simulation.first_chunk(batch[0].trials)
            for future in plan.prepare(batch):
                future.result()
            found.append((size := simulation.memory(first), first, label))
            if not 0 < size <= card.memory:
                yield f"The first chunk of {label} in {name} takes {size} of {card.memory} bytes."
        memory, trials, label = max(found)
        print(f"{name:<20} {len(found):>6}  {memory / 1e6:>11.0f}  {trials} {label}", flush=True)


def main() -> None:
    bundled = sorted(path.stem for path in (ROOT / "configs").glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--card", choices=CARDS, default="H100")
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=[])
    parser.add_argument(
        "--config", nargs="+", action="extend", default=[], help="Configs, or `all` bundled ones."
    )
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)  # A kept program leaves no dump.
    claim_cores()  # As a sweep does. It also sets the flag for fused multiply-adds.
    card, faults = absent_card(options.card), list[str]()
    if options.workload or not options.config:
        faults += count_kernels(options.workload or list(WORKLOADS), card)
    if options.config:
        faults += compile_configs(bundled if options.config == ["all"] else options.config, card)
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
