"""A whole config, checked and expanded into its rows."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmw_jax import parts, scenario
from mmw_jax.config import axes, resolved, text
from mmw_jax.config.axes import Axis
from mmw_jax.config.experiment import DEFAULT_TRIALS, Experiment
from mmw_jax.config.overrides import Editor, Overrides
from mmw_jax.config.text import Origin, Problems
from mmw_jax.config.tree import GROUPS, Change, Keys, Tree
from mmw_jax.engine.devices import Backend, claim_cores
from mmw_jax.engine.simulation import Cell
from mmw_jax.estimators.base import prepared
from mmw_jax.metrics import Clipped, SpectralEfficiency
from mmw_jax.settings import shown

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
    tree: Tree
    """Its settings as written, for messages."""

    @property
    def name(self) -> str:
        """The label, with the values that tell this estimator's rows apart."""
        prefix = f"estimators.{self.label}"
        own = [f"{k.removeprefix(prefix)[1:] or 'case'}={v}" for k, v in self.own_values.items()]
        return f"{self.label} ({', '.join(own)})" if own else self.label

    def trials(self, backend: Backend) -> int:
        """The trial count. A TPU with none of its own takes the GPU's, and the reverse."""
        if isinstance(counts := self.trial_counts, int):
            return counts
        accelerators = [count for name, count in counts.items() if "cpu" not in (name, backend)]
        return counts.get(backend, [*accelerators, DEFAULT_TRIALS[backend]][0])


@dataclass(frozen=True)
class Study:
    """A config's axes and rows."""

    name: str
    tree: Tree
    axes: list[Axis]
    rows: list[Row]
    resolved: str
    """The config as YAML, with every default filled in."""
    changed: Callable[[Mapping[str, Any]], "Study"]
    """The study with further overrides."""

    @property
    def shared_axes(self) -> list[Axis]:
        return _own(self.axes, None)


def load(source: Source, set: Overrides = None, untrained: str | None = None) -> Study:
    """Checks a config file, bundled name, mapping or `Experiment`, with `set` applied on top.

    With the label `untrained`, only that estimator is kept, and without its `weights`.

    Raises one `ConfigError` that lists every problem.
    """
    return _load(source, untrained, set if isinstance(set, Mapping | str | None) else list(set))


def _load(source: Source, untrained: str | None, *overrides: Overrides) -> Study:
    claim_cores()  # A plug-in may start JAX as it loads.
    name, problems = "experiment", Problems("The experiment")
    content: Any = vars(source) if isinstance(source, Experiment) else source
    if isinstance(source, str | Path):
        path = text.find(source)
        name, problems = path.stem, Problems(str(source))
        content = text.read(path, problems)
    if not isinstance(content, Mapping):
        found = "is empty" if content is None else f"holds no keys, only {shown(content)}"
        advice = "Write lines such as 'snr_db: 20', with a space after the colon."
        problems.add("", Origin(), f"the config {found}. {advice}")
        raise problems.error()
    tree = Tree(problems)
    tree.fill((), content, Origin())
    _, written, origin = tree.entries.pop(("sweep",), ((), None, Origin()))
    editor = Editor(tree, [*axes.from_lists(tree), *axes.read(written, origin, tree)])
    for changes in overrides:
        editor.apply(changes)
    if untrained is not None:
        editor.keep_untrained(untrained)
    axes.check(tree, sweep := editor.sweep)
    labels = tree.labels("estimators")
    count = _size(sweep, None) * max(1, sum(_size(sweep, label) for label in labels))
    if count > MAX_ROWS:
        rounded = f"{count:,}" if count < 10**15 else "over 1e15"
        message = f"gives {rounded} rows (points × estimators); the limit is {MAX_ROWS:,}."
        longest = max(sweep, key=lambda axis: len(axis.labels), default=None)
        problems.add("sweep", longest.origin if longest else Origin(), message)
        problems.check()
    rows = list(_rows(tree, sweep))
    if len({(row.index, row.name) for row in rows}) < len(rows):
        problems.add("estimators", Origin(), "two rows get the same name.")
    problems.check()
    changed = functools.partial(_load, source, untrained, *overrides)
    return Study(name, tree, sweep, rows, resolved.render(tree, sweep), changed)


def _own(sweep: list[Axis], label: str | None) -> list[Axis]:
    return [axis for axis in sweep if axis.estimator == label]


def _size(sweep: list[Axis], label: str | None) -> int:
    return math.prod(len(axis.labels) for axis in _own(sweep, label))


def _points(sweep: Sequence[Axis]) -> Iterator[tuple[tuple[int, ...], list[Change]]]:
    """Each combination of positions on the axes, with the changes that it makes."""
    for index in itertools.product(*(range(len(axis.labels)) for axis in sweep)):
        yield index, [c for axis, i in zip(sweep, index, strict=True) for c in axis.changes[i]]


def _rows(tree: Tree, sweep: list[Axis]) -> Iterator[Row]:
    """Calls the real constructors. No check rests on a value that was refused."""
    prepare = parts.Preparer()
    own_axes = {label: _own(sweep, label) for label in tree.labels("estimators")}
    for index, changes in _points(_own(sweep, None)):
        point = tree.changed(c for c in changes if c.keys[0] != "estimators")
        names = [name for name in point.settings(()) if point.has((name,))]
        given = {name: point.value((name,)) for name in names}
        shared = {k: given.pop(k) for k in names if k in parts.settings(scenario.ScenarioSettings)}
        shared["impairments"] = {at[1]: point.value(at) for at in _places(point, "impairments")}
        checked, faults = parts.check_settings(Experiment, given)
        point.report((), faults)
        chosen, built = Experiment(**checked), None
        with point.reporting():
            built = scenario.Scenario(**scenario.build(shared, prepare))
        metrics = _metrics(point, chosen.data_streams, built, prepare)
        for label, own in own_axes.items():
            at = ("estimators", label)
            common = [change for change in changes if change.within(at)]
            for position, more in _points(own):
                if tree.problems.count > _ENOUGH_REPORTS:
                    return
                changed = point.changed(common + more) if common or more else point
                if not changed.has(at):
                    continue
                with changed.reporting(at):
                    estimator = parts.make(GROUPS[at[:1]], changed.value(at))
                    if "iterations" not in dict(faults):
                        estimator.block_count(chosen.iterations)
                    if built:
                        ready = prepared(
                            estimator.for_scenario(built, chosen.step_size), built, prepare
                        )
                        rest = metrics, chosen.keep_estimates, chosen.precision
                        cell = Cell(built, ready, chosen.iterations, *rest)
                        values = {a.name: a.labels[i] for a, i in zip(own, position, strict=True)}
                        yield Row(index, label, values, cell, chosen.trials, changed)


def _places(tree: Tree, group: str) -> list[Keys]:
    """Where the group's parts are, but for those whose type was refused."""
    return [(group, label) for label in tree.labels(group) if tree.has((group, label))]


def _metrics(
    tree: Tree, streams: int | None, built: Any, prepare: parts.Preparer
) -> dict[str, Any]:
    given = {at[1]: (at, tree.value(at)) for at in _places(tree, "metrics")}
    if streams:  # The top-level key stands for this metric.
        given.setdefault("spectral_efficiency", ((), {"type": SpectralEfficiency}))
    if built and not built.adc.is_transparent():
        given.setdefault("clipped", ((), {"type": Clipped}))
    found = {}
    for label, (at, value) in given.items():
        with tree.reporting(at):
            if streams and isinstance(value, dict) and label == "spectral_efficiency":
                value = {"data_streams": streams} | value
            metric = parts.make(GROUPS["metrics",], value)
            found[label] = prepare(metric, built.link, int(built.seed)) if built else metric
    return found
