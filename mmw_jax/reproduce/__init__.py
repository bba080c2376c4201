"""The paper's eleven figures and two more, with a report on which of its claims hold."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from mmw_jax import config, overwriting
from mmw_jax.driver import Run
from mmw_jax.engine import devices
from mmw_jax.engine.cache import programs_kept
from mmw_jax.plots import style
from mmw_jax.reproduce import report
from mmw_jax.reproduce.figures import FIGURES, stem
from mmw_jax.reproduce.rows import collect
from mmw_jax.settings import InputError

REPORT = "report.md"


def study(number: int, overrides: Sequence[str]) -> config.Study:
    """A figure's config, with its own overrides and the user's."""
    if number not in FIGURES:
        raise InputError(f"There is no figure {number}. They run from 1 to {len(FIGURES)}.")
    found = config.load(FIGURES[number].config, FIGURES[number].settings(overrides))
    if not any(row.cell.estimator.is_adaptive() for row in found.rows):
        raise InputError(f"Figure {number} draws adaptive filters, and --set leaves it none.")
    return found


@programs_kept()
def simulate(
    numbers: Iterable[int],
    out: Path,
    overrides: Sequence[str] = (),
    backend: str | None = None,
    fresh: bool = False,
    force: bool = False,
) -> dict[int, xr.Dataset]:
    """The results of each figure. Configs and files are checked before anything is computed."""
    studies = {number: study(number, overrides) for number in sorted(numbers)}
    overwriting.check_replaceable("reproduce", _files(studies, out), force)
    runs = {n: Run(s, devices.select(backend), out / stem(n), fresh) for n, s in studies.items()}
    results = {}
    for number, run in runs.items():
        print(f"\nFigure {number}: {FIGURES[number].subject}", flush=True)
        results[number] = run.execute(figures=False)
    return results


def publish(
    results: Mapping[int, xr.Dataset], out: Path, overrides: Sequence[str] = (), force: bool = False
) -> pd.DataFrame:
    """Writes the figures and the report for what `simulate` gave, and returns all their rows."""
    tables = [collect(n, study(n, overrides), data) for n, data in results.items()]
    for number, table in zip(results, tables, strict=True):
        with overwriting.writing("reproduce", style.files(out / stem(number)), force):
            style.save(FIGURES[number].draw(table), out / stem(number))
    rows, path = pd.concat(tables, ignore_index=True), out / report_name(results)
    with overwriting.writing("reproduce", [path], force):
        path.write_text(report.render(rows, results, overrides), "utf-8")
    return rows


def _files(numbers: Collection[int], out: Path) -> list[Path]:
    figures = [path for number in numbers for path in style.files(out / stem(number))]
    return [*figures, out / report_name(numbers)]


def report_name(numbers: Iterable[int]) -> str:
    """A report on some of the figures does not replace the one on all of them."""
    chosen = sorted(set(numbers))
    return REPORT if chosen == list(FIGURES) else f"report_{'_'.join(map(str, chosen))}.md"
