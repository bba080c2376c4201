"""`--set KEY=VALUE`, which wins over everything in the file, the sweep included."""

from collections.abc import Iterable, Mapping
from typing import Any

from mmw_jax.config import axes, catalog, text, values
from mmw_jax.config.axes import Axis, Change
from mmw_jax.config.problems import Origin, Problems, Section, plain, suggest
from mmw_jax.config.tree import Keys, Reader, section_at, split
from mmw_jax.settings import InputError

Overrides = Mapping[str, Any] | Iterable[str] | None

PLACE = "--set"


def apply(
    reader: Reader, tree: Section, sweep: list[Axis], overrides: Overrides
) -> tuple[Section, list[Axis]]:
    """The tree and the axes after all overrides: sections first, then types, then settings."""
    editor, origin = _Editor(reader, tree, sweep), Origin(PLACE)
    entries = _parse(overrides, sweep, origin, reader.problems)
    for key, value in sorted(entries, key=lambda e: (e[0].count("."), plain(e[0][-5:]) != ".type")):
        try:
            editor.override(key, value, origin)
        except InputError as error:
            reader.problems.add(key, origin, str(error))
    return editor.tree, editor.sweep


def _parse(
    overrides: Overrides, sweep: list[Axis], origin: Origin, problems: Problems
) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return [(str(key), value) for key, value in overrides.items()]
    entries = []
    for item in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, typed = (part.strip() for part in item.partition("="))
        if not equals or not key:
            problems.add(item, origin, "must be KEY=VALUE, as in snr_db=25.")
        elif any(a.labelled and plain(a.name) == plain(key) and typed in a.labels for a in sweep):
            entries.append((key, typed))  # A label is text, whatever it looks like.
        else:
            entries.append((key, text.parse_value(typed, origin, problems, key)))
    return entries


class _Editor:
    def __init__(self, reader: Reader, tree: Section, sweep: list[Axis]) -> None:
        self.reader, self.tree, self.sweep = reader, tree, sweep

    def override(self, key: str, value: Any, origin: Origin) -> None:
        head, dot, rest = key.partition(".")
        if plain(head) == "sweep" and not dot:
            self.sweep = axes.read(value, origin, self.tree, self.reader.problems)
            return
        keys = split(rest if plain(head) == "sweep" else key, self.tree)
        swept = self._axis(keys)
        if swept and (narrowed := _narrowed(swept, value)):
            self._add(swept, [narrowed])
        elif plain(head) == "sweep":
            self._add(swept, axes.read({rest: value}, origin, self.tree, self.reader.problems))
        elif swept and not swept.keys:
            raise InputError(f"no such case. {suggest(value, swept.labels)}")
        elif keys == ("estimators",):
            self._choose(value, origin)
        else:
            whole = [Change(keys, value, origin)]
            for change in whole if swept else axes.spread(keys, value, origin, self.tree):
                self._set(change)

    def _axis(self, keys: Keys) -> Axis | None:
        return next((a for a in self.sweep if keys in (a.keys, (plain(a.name),))), None)

    def _set(self, change: Change) -> None:
        keys, value, origin = change
        if swept := self._axis(keys):
            is_array = keys in axes.ARRAY_KEYS
            listed = axes.several(keys, value, None) if is_array else values.as_list(value)
            given = [value] if listed is None else listed
            self._add(swept, [axes.over(keys, given, origin, self.tree)])
            return
        self._refuse_false_labels(keys)
        fitting = [
            case
            for axis in self.sweep
            if axis.keys[-1:] != ("type",)
            for case in axis.changes
            if any(_replaces_section_of(other, keys) for other in case) and self._fits(change, case)
        ]
        self._overrule(keys)
        if not fitting or self._fits(change, []):
            self._assign(change)
        elif values.as_list(value) is not None:
            raise InputError("only some cases have this key, so it takes one value.")
        if hoisted := axes.hoist(self.tree, self.reader.problems):
            self.sweep += hoisted
        if all(axis.keys != keys for axis in hoisted):
            for case in fitting:
                case.append(change)

    def _assign(self, change: Change) -> None:
        """Changes the tree. A new `type` starts from its own defaults."""
        at = change.keys[:-1]
        old = section_at(self.tree, at)
        self.tree = self.reader.assign(self.tree, *change)
        new = section_at(self.tree, at)
        if change.keys[-1] == "type" and old and new and new["type"] not in (old["type"], None):
            for name in set(new) - {"type"}:
                del new[name]
            for name in set(catalog.settings(old["type"]) if old["type"] else ()):
                if name not in catalog.settings(new["type"]):
                    self._overrule((*at, name))

    def _choose(self, value: Any, origin: Origin) -> None:
        """Sets `estimators`. A name that is one of the labels keeps its settings and axes."""
        old = self.tree["estimators"]
        items = value if isinstance(value, list | tuple) else [value]
        folded = {label.lower(): label for label in old} | {label: label for label in old}
        entries, kept = [], []
        for item in items:
            label = folded.get(item, folded.get(item.lower())) if isinstance(item, str) else None
            entries.append(item if label is None else {label: {"type": "lms"}})  # Holds its place.
            kept += [] if label is None else [label]
        self.tree = self.reader.assign(self.tree, ("estimators",), entries, origin)
        self.tree["estimators"].update({label: old[label] for label in kept})
        for label in old.keys() - kept:
            self._overrule(("estimators", label))
        self.sweep += axes.hoist(self.tree, self.reader.problems)

    def _add(self, old: Axis | None, new: list[Axis]) -> None:
        """Puts axes in the place of `old`, or last. They win over the cases of other axes."""
        position = self.sweep.index(old) if old else len(self.sweep)
        self.sweep[position : position + 1] = new
        for axis in new:
            if axis.keys and not old:
                self._refuse_false_labels(axis.keys)
                self._overrule(axis.keys, spare=axis)

    def _overrule(self, keys: Keys, spare: Axis | None = None) -> None:
        """Takes the key, and all below it, out of the sweep. Cases keep their lists."""
        self.sweep = [a for a in self.sweep if a is spare or a.keys[: len(keys)] != keys]
        for axis in self.sweep:
            for case in () if axis is spare else axis.changes:
                case[:] = [change for change in case if not change.within(keys)]

    def _fits(self, change: Change, case: list[Change]) -> bool:
        """Whether the key exists once the case has chosen its types."""
        reader, tree = self.reader.scratch(), self.tree
        for other in sorted(case, key=axes.precedence):
            tree = reader.assign(tree, *other)
        before = reader.problems.count
        reader.assign(tree, *change)
        return reader.problems.count == before

    def _refuse_false_labels(self, keys: Keys) -> None:
        """An axis that lists whole parts shows their settings in its labels."""
        for axis in self.sweep:
            above = axis.keys and len(axis.keys) < len(keys)
            if above and not axis.labelled and keys in axis.names():
                raise InputError(f"the axis '{axis.name}' lists values of it. Set that instead.")


def _replaces_section_of(change: Change, keys: Keys) -> bool:
    section = change.keys[:-1] if change.keys[-1] == "type" else change.keys
    return change.keys != keys and len(section) < len(keys) and keys[: len(section)] == section


def _narrowed(axis: Axis, value: Any) -> Axis | None:
    """The axis with only the named cases, if the value names cases."""
    given = value if isinstance(value, list | tuple) else [value]
    names = list(dict.fromkeys(map(str, given)))
    if not (axis.labelled and names and all(name in axis.labels for name in names)):
        return None
    changes = [axis.changes[axis.labels.index(name)] for name in names]
    return Axis(axis.name, axis.keys, names, changes, axis.origin, labelled=True)
