"""The breadth benchmark's records as Markdown. Of two figures for one cell, the later stands."""

from typing import Any

import numpy as np

Record = dict[str, Any]

_COLUMNS = {
    "map_trials_ratio": "`map_trials` over that",
    "simulate_ratio": "Plain `jit` over that",
    "run_seconds": "`run`, s",
    "command_seconds": "Command, s",
    "compile_seconds": "Compile, s",
    "peak_megabytes": "Peak, MB",
}
_TABLES = {"Filter": ("times_lms", "Times `lms`"), "One block": ("milliseconds", "ms a trial")}


def merged(records: list[Record]) -> dict[str, dict[str, dict[str, Record]]]:
    """The figures by machine, row and size."""
    found: dict[str, dict[str, dict[str, Record]]] = {}
    for record in records:
        machine = found.setdefault(f"{record['machine']}, JAX {record['versions']['jax']}", {})
        for row in record["rows"]:
            sizes = machine.setdefault(row["row"], {})
            sizes[row["size"]] = sizes.get(row["size"], {}) | row
    return found


def table(records: list[Record]) -> str:
    texts = []
    for machine, rows in merged(records).items():
        sizes = list(dict.fromkeys(size for row in rows.values() for size in row))
        filters = {k: row for k, row in rows.items() if any("times_lms" in x for x in row.values())}
        others = {name: row for name, row in rows.items() if name not in filters}
        texts.append(
            f"{machine}. Each cell gives the arrays {' / '.join(sizes)}. Plain `lms` takes "
            f"{_cell(rows.get('lms', {}), sizes, 'nanoseconds')} ns per entry of H and iteration."
        )
        for (title, first), own in zip(_TABLES.items(), (filters, others), strict=True):
            texts += [_markdown(title, own, sizes, dict([first]) | _COLUMNS)] * bool(own)
    if imports := [record["import_seconds"] for record in records if "import_seconds" in record]:
        texts.append(f"Starting Python and importing add {imports[-1]:.1f} s to each command.")
    return "\n\n".join(texts)


def _markdown(title: str, rows: dict[str, Any], sizes: list[str], columns: dict[str, str]) -> str:
    held = {key for row in rows.values() for figures in row.values() for key in figures}
    keys = [key for key in columns if key in held]
    lines = [[title, *(columns[key] for key in keys)]]
    lines += [[f"`{name}`", *(_cell(row, sizes, k) for k in keys)] for name, row in rows.items()]
    texts = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([texts[0], "|" + "---|" * len(lines[0]), *texts[1:]])


def _cell(row: dict[str, Record], sizes: list[str], key: str) -> str:
    numbers = [row.get(size, {}).get(key) for size in sizes]
    return " / ".join(map(_rounded, numbers)) if any(numbers) else ""


def _rounded(number: float | None) -> str:
    """Whole from 10 up, and with two digits below."""
    if not number:
        return "–"
    return f"{number:,.{max(0, 1 - int(np.floor(np.log10(float(f'{number:.2g}')))))}f}"
