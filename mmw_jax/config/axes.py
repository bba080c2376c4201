"""The axes of a sweep: their values, and the changes that each value makes to the config."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mmw_jax.config import catalog, values
from mmw_jax.config.problems import Origin, Problems, Section, origin_of, plain, suggest
from mmw_jax.config.tree import Keys, split
from mmw_jax.experiment import Experiment
from mmw_jax.results.schema import RESERVED_NAMES
from mmw_jax.settings import InputError

ARRAY_KEYS = (("array",), ("rx_array",), ("tx_array",))


class Change(NamedTuple):
    keys: Keys
    value: Any
    origin: Origin


@dataclass
class Axis:
    """One axis. `keys` is the setting that it sweeps, or empty for labelled cases."""

    name: str
    keys: Keys
    labels: list[Any]
    changes: list[list[Change]]
    origin: Origin
    labelled: bool = False

    @property
    def estimator(self) -> str | None:
        """The label of the one estimator whose rows this axis multiplies, if it is such an axis."""
        return self.keys[1] if self.keys[:1] == ("estimators",) else None

    def touches(self) -> set[Keys]:
        return {change.keys for changes in self.changes for change in changes}


def read(sweep: Any, origin: Origin, tree: Section, problems: Problems) -> list[Axis]:
    """The axes of a `sweep` section."""
    if not isinstance(sweep or {}, Mapping):
        problems.add("sweep", origin, "must map keys to values, as in 'snr_db: [10, 20]'.")
        return []
    axes = []
    for key, given in (sweep or {}).items():
        place = origin_of(sweep, key, origin)
        try:
            axes += _axes(str(key), given, place, tree)
        except InputError as error:
            problems.add(f"sweep.{key}", place, str(error))
    return axes


def _axes(key: str, given: Any, origin: Origin, tree: Section) -> list[Axis]:
    keys = split(key, tree)
    settings = catalog.settings(Experiment)
    if keys[0] not in settings:
        if isinstance(given, Mapping) and all(isinstance(c or {}, Mapping) for c in given.values()):
            return [_cases(key, given, origin, tree)]
        cases = "An axis of another name holds labelled cases, as in {mild: {snr_db: 30}}."
        raise InputError(f"unknown key. {suggest(key, sweepable(tree))} {cases}")
    if not isinstance(given, Mapping):
        listed = values.as_list(given)
        if keys in ARRAY_KEYS and listed and is_planar(listed) and listed[0] >= listed[1]:
            first, second = listed
            raise InputError(
                f"is ambiguous. Write [[{first}, {second}]] for one planar array, "
                f"or [[{first}, 1], [{second}, 1]] for two linear ones."
            )
        return [over(keys, [given] if listed is None else listed, origin, tree)]
    if keys == ("estimators",) or not all(isinstance(v, Mapping) for v in given.values()):
        nested = ((f"{key}.{k}", v, origin_of(given, k, origin)) for k, v in given.items())
        return [axis for name, value, place in nested for axis in _axes(name, value, place, tree)]
    axis = over(keys, list(given.values()), origin, tree)
    axis.labels, axis.labelled = list(map(str, given)), True
    return [axis]


def is_planar(value: Any) -> bool:
    return len(value) == 2 and all(isinstance(item, int) for item in value)


def over(keys: Keys, given: list[Any], origin: Origin, tree: Section) -> Axis:
    """The axis on which one setting takes the given values."""
    _check_sweepable(keys, tree)
    if not given:
        raise InputError("has no values.")
    labels = [_label(value, _hint(tree, keys), origin) for value in given]
    if not all(isinstance(label, int | float) for label in labels):
        labels = list(map(str, labels))
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise InputError(f"lists {twice} twice.")
    name = "requested_trials" if keys == ("trials",) else ".".join(keys)
    return Axis(name, keys, labels, [[Change(keys, value, origin)] for value in given], origin)


def _cases(name: str, cases: Mapping[Any, Any], origin: Origin, tree: Section) -> Axis:
    if not re.fullmatch(r"[^\W\d]\w{0,63}", name) or name in RESERVED_NAMES or not cases:
        raise InputError("an axis of cases needs a case, and a one-word name that no result has.")
    changes = [
        [
            Change(split(str(k), tree), v, origin_of(case, k, origin))
            for k, v in (case or {}).items()
        ]
        for case in cases.values()
    ]
    for case in changes:
        if len({change.keys for change in case}) < len(case):
            raise InputError("a case sets one key twice.")
        for change in case:
            _check_sweepable(change.keys, tree)
    return Axis(name, (), list(map(str, cases)), changes, origin, labelled=True)


def _check_sweepable(keys: Keys, tree: Section) -> None:
    if keys[0] == "sweep" or keys == ("estimators",):
        raise InputError(f"'{keys[0]}' as a whole cannot be swept. Sweep one of its settings.")
    if keys[0] == "estimators" and keys[1] not in tree["estimators"]:
        raise InputError(
            f"no estimator has the label '{keys[1]}'. {suggest(keys[1], tree['estimators'])}"
        )


def _hint(tree: Any, keys: Keys) -> Any:
    for key in keys[:-1]:
        tree = tree.get(key) if isinstance(tree, Section) else None
    cls = tree.get("type") if isinstance(tree, Section) else None
    setting = catalog.settings(cls).get(keys[-1]) if isinstance(cls, type) else None
    return setting.hint if setting and not setting.kind else None


def _label(value: Any, hint: Any, origin: Origin) -> Any:
    """A value as the results show it: a number, or short text."""
    if hint is not None:
        try:
            checked = values.check(value, hint, origin)
        except InputError:  # Reported when the point is built.
            checked = value
        value = checked if isinstance(checked, int | float | str | tuple) else value
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "none"}[value]
    if isinstance(value, Mapping):
        return ", ".join(str(v) if plain(k) == "type" else f"{k}={v}" for k, v in value.items())
    if isinstance(value, list | tuple):
        return str(list(value))
    return value if isinstance(value, int | float) else " ".join(str(value).split())


def walk(section: Section, at: Keys = ()) -> Iterator[tuple[Keys, Section, catalog.Setting]]:
    """Every plain setting of the tree, given or not, with the section that holds it."""
    for name, setting in catalog.settings(section["type"]).items() if section["type"] else ():
        if setting.kind and name in section:
            yield from walk(section[name], (*at, name))
        elif (*at, name) == ("estimators",):
            for label, estimator in section[name].items():
                yield from walk(estimator, (name, label))
        elif not setting.kind and (*at, name) != ("sweep",):
            yield (*at, name), section, setting


def sweepable(tree: Section) -> list[str]:
    return [".".join(keys) for keys, _, _ in walk(tree)]


def several(keys: Keys, value: Any, hint: Any) -> list[Any] | None:
    """The values, if a list or range was given where the setting takes one value."""
    if keys in ARRAY_KEYS:
        nested = isinstance(value, list | tuple) and any(isinstance(v, list | tuple) for v in value)
        return list(value) if nested else None
    return values.as_list(value) if keys == ("trials",) or values.is_scalar(hint) else None


def hoist(tree: Section, problems: Problems) -> list[Axis]:
    """An axis for each list that stands outside `sweep`. The list leaves the tree."""
    axes = []
    for keys, section, setting in walk(tree):
        origin = origin_of(section, keys[-1])
        try:
            if (listed := several(keys, section.get(keys[-1]), setting.hint)) is not None:
                axes.append(over(keys, listed, origin, tree))
                del section[keys[-1]]
        except InputError as error:
            problems.add(".".join(keys), origin, str(error))
            del section[keys[-1]]
    return axes


def check_overlaps(axes: list[Axis], problems: Problems) -> None:
    """Refuses two axes of one name, and two that set the same key."""
    seen: dict[Keys | str, Axis] = {}
    for axis in axes:
        for mark in (axis.name, *axis.touches()):
            if (other := seen.setdefault(mark, axis)) is not axis:
                where = other.origin.place or "another axis"
                key = mark if isinstance(mark, str) else ".".join(mark)
                problems.add(key, axis.origin, f"is swept twice: also at {where}. Keep one.")
