"""`--set KEY=VALUE`, which wins over everything in the file, the sweep included."""

from collections.abc import Iterable, Mapping
from typing import Any

from mmw_jax.config import axes, catalog, text, values
from mmw_jax.config.axes import Axis
from mmw_jax.config.problems import Origin, Problems, Section, plain, suggest
from mmw_jax.config.tree import Keys, Reader, split
from mmw_jax.settings import InputError

Overrides = Mapping[str, Any] | Iterable[str] | None


def parse(overrides: Overrides, problems: Problems) -> list[tuple[str, Any, Origin]]:
    """Each key with its value, from a mapping or from `KEY=VALUE` texts. Types come first."""
    origin = Origin("--set")
    if isinstance(overrides, Mapping):
        found = [(str(key), value, origin) for key, value in overrides.items()]
    else:
        found = []
        for item in [overrides] if isinstance(overrides, str) else overrides or ():
            key, equals, value = item.partition("=")
            if equals and key.strip():
                found.append((key.strip(), text.parse_value(value, origin, problems), origin))
            else:
                problems.add(item, origin, "must be KEY=VALUE, as in snr_db=25.")
    return sorted(found, key=lambda entry: ("." in entry[0], not plain(entry[0]).endswith(".type")))


def apply(
    reader: Reader, tree: Section, sweep: list[Axis], key: str, value: Any, origin: Origin
) -> tuple[Section, list[Axis]]:
    """The tree and the axes after one override."""
    problems = reader.problems
    if plain(key) == "sweep":
        return tree, axes.read(value, origin, tree, problems)
    head, _, rest = key.partition(".")
    keys = split(rest if plain(head) == "sweep" else key, tree)
    swept = next((a for a in sweep if a.keys == keys or (plain(a.name),) == keys), None)
    if plain(head) == "sweep":
        return tree, _replace(sweep, swept, axes.read({rest: value}, origin, tree, problems))
    if swept:
        try:
            return tree, _replace(sweep, swept, [_narrow(swept, value, origin, tree)])
        except InputError as error:
            problems.add(key, origin, str(error))
            return tree, sweep
    tree = reader.assign(tree, keys, value, origin)
    kept = [axis for axis in sweep if not axis.keys or not _overruled(axis.keys, keys, tree)]
    for axis in kept:
        axis.changes = [
            [c for c in case if not _overruled(c.keys, keys, tree)] for case in axis.changes
        ]
        _carry_into_parents(axis, axes.Change(keys, value, origin))
    return tree, _replace(kept, None, axes.hoist(tree, problems))


def _carry_into_parents(axis: Axis, change: axes.Change) -> None:
    """Repeats the change after each case that replaces a whole section around it."""
    for case in axis.changes:
        if any(change.keys[: len(other.keys)] == other.keys for other in case):
            case.append(change)


def _replace(sweep: list[Axis], old: Axis | None, new: list[Axis]) -> list[Axis]:
    position = sweep.index(old) if old else len(sweep)
    return sweep[:position] + new + sweep[position + 1 :]


def _narrow(axis: Axis, value: Any, origin: Origin, tree: Section) -> Axis:
    """The axis with new values, or with only the named cases."""
    if axis.keys in axes.ARRAY_KEYS:
        given = axes.several(axis.keys, value, None) or [value]
    else:
        listed = values.as_list(value)
        given = [value] if listed is None else listed
    names = list(dict.fromkeys(map(str, given)))
    if axis.labelled and names and all(name in axis.labels for name in names):
        changes = [axis.changes[axis.labels.index(name)] for name in names]
        return Axis(axis.name, axis.keys, names, changes, origin, labelled=True)
    if not axis.keys:
        raise InputError(f"no such case. {suggest(value, axis.labels)}")
    return axes.over(axis.keys, given, origin, tree)


def _overruled(swept: Keys, keys: Keys, tree: Section) -> bool:
    """Whether setting `keys` leaves the swept setting nothing to change."""
    if keys == ("estimators",):
        return swept[0] == "estimators" and swept[1] not in tree["estimators"]
    if swept[: len(keys)] == keys:
        return True
    if keys[-1] != "type" or swept[: len(keys) - 1] != keys[:-1] or len(swept) < len(keys):
        return False
    section: Any = tree
    for key in keys[:-1]:
        section = section.get(key) or {}
    cls = section.get("type")
    return bool(cls) and swept[len(keys) - 1] not in catalog.settings(cls)
