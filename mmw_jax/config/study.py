"""A whole config, checked and expanded into its rows."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmw_jax.config import axes, conflicts, overrides, resolved, text
from mmw_jax.config.axes import Axis, Change
from mmw_jax.config.build import Builder
from mmw_jax.config.problems import Problems, Section, origin_of
from mmw_jax.config.tree import Reader
from mmw_jax.experiment import DEFAULT_TRIALS, Backend, Cell, Experiment

Source = str | Path | Experiment | Mapping[str, Any]

MAX_ROWS = 10_000
_ENOUGH_REPORTS = 5_000
"""A fault is found again at every point, so the rest of a large sweep is then skipped."""


@dataclass(frozen=True, eq=False)
class Row:
    """One line of the results: an estimator at a sweep point."""

    index: tuple[int, ...]
    """The position on each of the study's shared axes."""
    label: str
    own_values: dict[str, Any]
    """The values of the axes that belong to this estimator alone."""
    cell: Cell
    trial_counts: int | dict[Backend, int]
    section: Section
    """The estimator's settings as written, for messages."""

    @property
    def name(self) -> str:
        """The label, with the values that tell this estimator's rows apart."""
        prefix = f"estimators.{self.label}"
        shown = [
            f"{key.removeprefix(prefix)[1:] or 'case'}={value}"
            for key, value in self.own_values.items()
        ]
        return f"{self.label} ({', '.join(shown)})" if shown else self.label

    def trials(self, backend: Backend) -> int:
        """The trial count. A TPU with none of its own takes the GPU's, and the reverse."""
        if isinstance(self.trial_counts, int):
            return self.trial_counts
        sibling: Backend = {"cpu": "cpu", "gpu": "tpu", "tpu": "gpu"}[backend]  # type: ignore[assignment]
        return self.trial_counts.get(
            backend, self.trial_counts.get(sibling, DEFAULT_TRIALS[backend])
        )


@dataclass(frozen=True)
class Study:
    """What the engine runs."""

    name: str
    source: str
    """How messages name the config."""
    axes: list[Axis]
    rows: list[Row]
    resolved: str
    """The config as YAML, with every default filled in."""

    @property
    def shared_axes(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.estimator is None]

    def with_trials(self, trials: Mapping[Row, int]) -> "Study":
        return replace(self, rows=[replace(row, trial_counts=trials[row]) for row in self.rows])


def load(source: Source, set: overrides.Overrides = None) -> Study:
    """Checks a config file, bundled name, mapping or `Experiment`, with `set` applied on top.

    Raises one `ConfigError` that lists every problem.
    """
    name, content = "experiment", source
    problems = Problems("The experiment")
    if isinstance(source, str | Path):
        path = text.find(source)
        name, problems = path.stem, Problems(str(source))
        content = text.read(path, problems)
    reader = Reader(problems)
    tree = reader.experiment(content)
    sweep = axes.hoist(tree, problems)
    sweep += axes.read(tree.pop("sweep", None), origin_of(tree, "sweep"), tree, problems)
    tree, sweep = overrides.apply(reader, tree, sweep, set)
    conflicts.check(tree, sweep, problems)
    count = _row_count(tree, sweep)
    if count > MAX_ROWS:
        shown = f"{count:,}" if count < 10**15 else "over 1e15"
        message = f"gives {shown} rows (points × estimators); the limit is {MAX_ROWS:,}."
        longest = max(sweep, key=lambda axis: len(axis.labels), default=None)
        problems.add("sweep", longest.origin if longest else tree.origin, message)
        problems.check()
    rows = _rows(reader, tree, sweep)
    problems.check()
    if len({(row.index, row.name) for row in rows}) < len(rows):
        problems.add("estimators", origin_of(tree, "estimators"), "two rows get the same name.")
        problems.check()
    return Study(name, problems.source, sweep, rows, resolved.render(reader, tree, sweep))


def _own(sweep: list[Axis], label: str | None) -> list[Axis]:
    return [axis for axis in sweep if axis.estimator == label]


def _row_count(tree: Section, sweep: list[Axis]) -> int:
    def size(label: str | None) -> int:
        return math.prod(len(axis.labels) for axis in _own(sweep, label))

    return size(None) * max(1, sum(map(size, tree["estimators"])))


def _positions(sweep: list[Axis]) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(len(axis.labels)) for axis in sweep)))


def _changes(sweep: list[Axis], index: Sequence[int]) -> list[Change]:
    return [change for axis, i in zip(sweep, index, strict=True) for change in axis.changes[i]]


def _changed(reader: Reader, tree: Section, changes: list[Change]) -> Section:
    for change in sorted(changes, key=axes.precedence):
        tree = reader.assign(tree, *change)
    return tree


def _rows(reader: Reader, tree: Section, sweep: list[Axis]) -> list[Row]:
    builder, shared = Builder(reader.problems), _own(sweep, None)
    rows: list[Row] = []
    own_axes = {label: _own(sweep, label) for label in tree["estimators"]}
    for index in _positions(shared):
        changes = _changes(shared, index)
        point = _changed(reader, tree, [c for c in changes if c.keys[0] != "estimators"])
        experiment, scenario = builder.point(point)
        for label, own in own_axes.items():
            common = [change for change in changes if change.within(("estimators", label))]
            for position in _positions(own):
                if reader.problems.count > _ENOUGH_REPORTS:
                    return rows
                changed = _changed(reader, tree, common + _changes(own, position))
                section = changed["estimators"][label]
                if cell := builder.cell(experiment, scenario, section, label):
                    values = {a.name: a.labels[i] for a, i in zip(own, position, strict=True)}
                    rows.append(Row(index, label, values, cell, experiment.trials, section))
    return rows
