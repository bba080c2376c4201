"""Compares the engine with other implementations of the same workload, in one run.

python benchmarks/throughput.py                  the headline workload
python benchmarks/throughput.py --all            also sizes, training, features and trials
python benchmarks/throughput.py --merge *.json   one table and plot for several machines
"""

import argparse
import importlib.util
import json
import math
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
# The workers need the accelerator's memory, so this process must not reserve it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

from benchmarks import machine, report, worker
from benchmarks.workload import Inputs, Workload
from mmw_jax import config
from mmw_jax.engine import devices, predictions

FLOOR_TOLERANCE_DB = 0.3

# The coefficient-feature-iterations that a CPU core of each contender is given at most: a few
# seconds' worth. Their speed per trial does not change once every core has a trial.
BUDGETS = {"numba_kernel": 6e9, "numpy_float32": 7e8, "plain_jax": 3e8, "numpy_float64": 0}
RIVALS = "cuda_kernel", *BUDGETS
LIBRARIES = {"numba_kernel": "numba", "cuda_kernel": "cupy"}


def cases(everything: bool, trials: int) -> dict[str, Workload]:
    short = Workload(iterations=500, trials=trials)
    more = {
        "500 iterations": short,
        "64×64": replace(short, antennas=64),
        "104×104": replace(short, antennas=104),
        "random_phase": replace(short, training="random_phase"),
        "64×64 random_phase": replace(short, antennas=64, training="random_phase"),
        **{f"{count} features": replace(short, features=count) for count in (16, 256, 1024)},
        **{
            f"{count} trial{'s' * (count > 1)}": replace(short, trials=count)
            for count in (1, 320, 4096)
        },
    }
    return {"headline": Workload(trials=trials)} | (more if everything else {})


def trial_count(name: str, workload: Workload, chosen: devices.Devices) -> int:
    if name not in BUDGETS or (name == "plain_jax" and chosen.backend != "cpu"):
        return workload.trials
    work = workload.coefficients * workload.features * workload.iterations
    cores = 1 if name == "numpy_float64" else devices.cores()
    return min(workload.trials, cores * max(1, int(BUDGETS[name] / work)))


def inputs_of(workload: Workload, trials: int, chosen: devices.Devices) -> Inputs:
    cell = config.load(workload.config()).rows[0].cell
    drawn, link = predictions.draw(cell.scenario, trials, chosen), cell.scenario.link
    atoms = link.dictionary.atoms(link.rx)
    truth = atoms.conj().T @ drawn.channels @ atoms
    left, right = drawn.combiners.conj().swapaxes(1, 2) @ atoms, atoms.conj().T @ drawn.precoders
    return Inputs(*(np.ascontiguousarray(array, np.complex64) for array in (truth, left, right)))


def compare(
    case: str, workload: Workload, names: list[str], chosen: devices.Devices, peak: float
) -> list[dict[str, Any]]:
    """A row for each contender. The first must be the engine."""
    counts = {name: trial_count(name, workload, chosen) for name in names}
    inputs = inputs_of(workload, max(counts.get(name, 1) for name in RIVALS), chosen)
    rows: list[dict[str, Any]] = []
    for name, count in counts.items():
        print(f"{case}: {name}", file=sys.stderr)
        own = replace(workload, trials=count)
        row = worker.run(name, own, inputs, devices.cores())
        floors = row.pop("floors")
        if not rows:
            reference = floors
        each = row["seconds"] / (count * own.iterations)
        on_device = chosen.backend == "cpu" or name in ("engine", "plain_jax", "cuda_kernel")
        share = machine.multiply_adds(own) * own.coefficients / each / peak
        row |= {
            "trials_per_second": 1 / (5000 * each),
            "nanoseconds": 1e9 * each / own.coefficients,
            "peak_share": share if on_device and name != "engine_sweep" else None,
            "floor_gap_db": 10 * math.log10(sum(floors) / sum(reference[:count])),
        }
        row["engine_ratio"] = row["nanoseconds"] / (rows[0] if rows else row)["nanoseconds"]
        rows.append({"case": case, "contender": name} | asdict(own) | row)
    return rows


def measure(everything: bool, only: list[str] | None) -> dict[str, Any]:
    chosen = devices.select()
    offered = "engine_sweep", *(RIVALS if chosen.backend == "gpu" else BUDGETS)
    names = [name for name in offered if only is None or name in only]
    for name, library in LIBRARIES.items():
        if name in names and not importlib.util.find_spec(library):
            print(f"{name} is left out, as {library} is not installed.", file=sys.stderr)
            names.remove(name)
    record: dict[str, Any] = machine.describe(chosen) | {"rows": []}
    trials = 16 * chosen.count if chosen.backend == "cpu" else 4096
    for case, workload in cases(everything, trials).items():
        takes = {"engine_sweep": case == "headline", "cuda_kernel": workload.training == "dft"}
        entrants = ["engine", *(name for name in names if takes.get(name, True))]
        record["rows"] += compare(case, workload, entrants, chosen, record["peak_multiply_adds"])
    return record


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--all", action="store_true", help="run every case")
    parser.add_argument(
        "--only", nargs="*", choices=["engine_sweep", *RIVALS], help="the engine's rivals"
    )
    parser.add_argument("--merge", nargs="+", type=Path, metavar="JSON", help="measure nothing")
    parser.add_argument("--out", type=Path, default=Path("results/throughput"), metavar="DIR")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.merge:
        records = [record for path in arguments.merge for record in json.loads(path.read_text())]
    else:
        records = [measure(arguments.all, arguments.only)]
    name = "merged" if arguments.merge else "throughput"
    (arguments.out / f"{name}.json").write_text(json.dumps(records, indent=1))
    report.plot(records, arguments.out / f"{name}.png")
    print(report.table(records))
    if not (report.frame(records).floor_gap_db.abs() <= FLOOR_TOLERANCE_DB).all():
        sys.exit(f"A contender's floor is more than {FLOOR_TOLERANCE_DB} dB from the engine's.")


if __name__ == "__main__":
    main()
