"""Times every built-in part, and every setting that changes a program, at two sizes.

python benchmarks/breadth.py                            all of it
python benchmarks/breadth.py --list                     the rows' names
python benchmarks/breadth.py --only redraw alpha        the rows whose names hold these texts
python benchmarks/breadth.py --sizes 5,3x12 --through   other arrays, and only the sweep's own time
python benchmarks/breadth.py --merge *.json             one table from several runs

Each row and size has a new process, with the libraries already imported. There the command runs
cold, and so gives the compile time; `run`, `map_trials` and a plain jit(vmap(simulate)) are timed
warm. The first column is the sweep's simulation alone: for a filter, per entry of H and iteration,
over that of plain `lms` in the same run. The row `estimate` is the command on one capture, and then
a call on another. A row with K subcarriers has arrays of half as many columns.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
# The workers need the accelerator's memory, so this process must not reserve it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

from benchmarks import breadth_rows, breadth_table, breadth_worker, machine
from benchmarks.breadth_rows import BASELINE, CAPTURE, SIZES, Row, Size
from benchmarks.breadth_worker import INTERFACES, LIBRARIES
from mmw_jax.engine import devices


def measure(row: Row, size: Size, interfaces: list[str], backend: str) -> dict[str, Any]:
    """The figures of one row at one size, from a process that has compiled nothing."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(LIBRARIES)
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, context) as process:
        settings = row.config(size, folder := Path(name), backend)
        if row.name != CAPTURE:
            return process.submit(breadth_worker.experiment, settings, folder, interfaces).result()
        first, second = folder / "first.npz", folder / "second.npz"
        for trial, path in enumerate((first, second)):
            breadth_rows.write_capture(settings, path, trial)
        return process.submit(breadth_worker.captures, settings, first, second).result()


def measure_all(
    rows: list[Row], sizes: list[Size], interfaces: list[str], backend: str
) -> Iterator[dict[str, Any]]:
    """Each row at each size. One that fails has an `error`, and the others go on."""
    for size in sizes:
        baseline = None
        for row in rows:
            began = time.perf_counter()
            try:
                found = measure(row, size, interfaces, backend)
            except Exception as error:
                found = {"error": f"{type(error).__name__}: {error}"}
            if row.name == BASELINE:
                baseline = found.get("nanoseconds")
            if baseline and found.get("nanoseconds"):
                found["times_lms"] = found["nanoseconds"] / baseline
            took = found.get("error", f"{time.perf_counter() - began:.0f} s")
            print(f"{row.name} at {size}: {took}", file=sys.stderr)
            yield {"row": row.name, "size": str(size)} | found


def _import_seconds() -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", f"import {', '.join(LIBRARIES)}"], check=True)
    return time.perf_counter() - began


def _size(text: str) -> Size:
    if text in SIZES:
        return SIZES[text]
    ends = [list(map(int, end.split(","))) for end in text.split("x", 1)]
    return Size(ends[0], ends[-1])


def main(given: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--list", action="store_true", help="measure nothing")
    add("--only", nargs="*", metavar="TEXT", help="plain lms always runs")
    arrays = "small, large, an array such as 5,3, or rx by tx such as 5,3x12"
    add("--sizes", nargs="+", type=_size, default=list(SIZES.values()), help=arrays)
    add("--through", nargs="*", choices=INTERFACES, default=list(INTERFACES))
    add("--merge", nargs="+", type=Path, metavar="JSON", help="measure nothing")
    out = Path("results/breadth/breadth.json")
    add("--out", type=Path, default=out, metavar="JSON", help="each run is added to it")
    arguments = parser.parse_args(given)
    if arguments.merge:
        records = [record for path in arguments.merge for record in json.loads(path.read_text())]
        print(breadth_table.table(records))
        return
    chosen = devices.select()
    rows = breadth_rows.rows(arguments.only)
    if unmatched := [t for t in arguments.only or () if not any(t in row.name for row in rows)]:
        parser.error(f"no row's name holds {' or '.join(unmatched)}. --list gives the names.")
    if arguments.list:
        print(*(row.name for row in rows), sep="\n")
        return
    record: dict[str, Any] = machine.identify(chosen) | {"rows": []}
    if "command" in arguments.through:
        record["import_seconds"] = _import_seconds()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    earlier = json.loads(arguments.out.read_text()) if arguments.out.exists() else []
    for found in measure_all(rows, arguments.sizes, arguments.through, chosen.backend):
        record["rows"].append(found)
        arguments.out.write_text(json.dumps([*earlier, record], indent=1))
    print(breadth_table.table([record]))
    if failed := [found["row"] for found in record["rows"] if "error" in found]:
        sys.exit(f"These rows failed: {'; '.join(dict.fromkeys(failed))}.")


if __name__ == "__main__":
    main()
