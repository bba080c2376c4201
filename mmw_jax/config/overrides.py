"""`--set KEY=VALUE`, which wins over everything in the file, the sweep included."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from mmw_jax import parts
from mmw_jax.config import axes, text
from mmw_jax.config.axes import Axis
from mmw_jax.config.tree import GROUPS, Change, Keys, Tree
from mmw_jax.estimators import parameters
from mmw_jax.settings import InputError, plain, suggest

Overrides = Mapping[str, Any] | Iterable[str] | None

_ORIGIN = text.Origin(axes.SET)


class Editor:
    """Changes a tree and its axes."""

    def __init__(self, tree: Tree, sweep: list[Axis]) -> None:
        self.tree, self.sweep = tree, sweep

    def apply(self, overrides: Overrides) -> None:
        """Takes sections first, then types, then settings."""
        entries = list(self._parse(overrides))
        entries.sort(key=lambda entry: (entry[0].count("."), plain(entry[0][-5:]) != ".type"))
        for key, value in entries:
            with self.tree.reporting((key,), _ORIGIN):
                self._override(key, value)

    def keep_untrained(self, label: str) -> None:
        """Drops the other estimators, and this one's `weights`, whose files may not exist yet."""
        tree, keys = self.tree, ("estimators", label, parameters.SETTING)
        with tree.reporting(keys[:1], text.Origin("--estimator")):
            if label not in (labels := tree.labels("estimators")):
                raise InputError(f"none has the label '{label}'. {suggest(label, labels)}")
            self._choose(keys[:1], [label])
            if (cls := tree.get(*keys[:2], "type")) and parameters.takes_file(cls):
                self._overrule(keys)
                if tree.get(*keys):
                    tree.assign(keys, None, _ORIGIN)

    def _parse(self, overrides: Overrides) -> Iterator[tuple[str, Any]]:
        if isinstance(overrides, Mapping):
            yield from ((str(key), value) for key, value in overrides.items())
            return
        for item in [overrides] if isinstance(overrides, str) else overrides or ():
            key, equals, typed = (part.strip() for part in item.partition("="))
            labels = [a.labels for a in self.sweep if a.labelled and plain(a.name) == plain(key)]
            if not equals or not key:
                self.tree.problems.add(item, _ORIGIN, "must be KEY=VALUE, as in snr_db=25.")
            elif any(typed in own for own in labels):
                yield key, typed  # A label is text, whatever it looks like.
            else:
                yield key, text.parse_value(typed, _ORIGIN, self.tree.problems, key)

    def _override(self, key: str, value: Any) -> None:
        head, dot, rest = key.partition(".")
        if plain(head) == "sweep" and not dot:
            self.sweep = axes.read(value, _ORIGIN, self.tree)
            return
        keys = self.tree.split(rest if plain(head) == "sweep" else key)
        swept = self._axis(keys)
        if swept and (narrowed := _narrowed(swept, value)):
            self._add(swept, [narrowed])
        elif plain(head) == "sweep":
            self._add(swept, axes.read({rest: value}, _ORIGIN, self.tree))
        elif swept and not swept.keys:
            raise InputError(f"no such case. {suggest(value, swept.labels)}")
        elif keys in GROUPS:
            self._choose(keys, value)
        else:
            whole = [Change(keys, value, _ORIGIN)]
            for change in whole if swept else axes.spread(keys, value, _ORIGIN, self.tree):
                self._set(change)

    def _axis(self, keys: Keys) -> Axis | None:
        return next((a for a in self.sweep if keys in (a.keys, (plain(a.name),))), None)

    def _set(self, change: Change) -> None:
        keys, value, origin = change
        if swept := self._axis(keys):
            listed = axes.several(keys, value)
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
        elif text.as_list(value) is not None:
            raise InputError("only some cases have this key, so it takes one value.")
        self.sweep += (new := axes.from_lists(self.tree))
        for case in fitting if all(axis.keys != keys for axis in new) else ():
            case.append(change)

    def _assign(self, change: Change) -> None:
        """Changes the tree. A new `type` starts from its own defaults."""
        tree, at = self.tree, change.keys[:-1]
        old, names = tree.get(*at, "type"), set(tree.settings(at))
        tree.assign(*change)
        if change.keys[-1] == "type" and tree.get(*at, "type") not in (old, None) and names:
            tree.remove(at)
            for name in names - set(tree.settings(at)):
                self._overrule((*at, name))

    def _choose(self, group: Keys, value: Any) -> None:
        """Sets `estimators` or `metrics`. A name that is a label keeps its settings and axes."""
        tree, old = self.tree, self.tree.labels(group[0])
        folded = {label.lower(): label for label in old} | {label: label for label in old}
        items = list(value) if isinstance(value, list | tuple) else [value]
        kept = {}
        for place, item in enumerate(items):
            if isinstance(item, str) and (label := folded.get(item, folded.get(item.lower()))):
                kept[label] = {k: v for k, v in tree.entries.items() if v.within((*group, label))}
                items[place] = {
                    label: next(iter(parts.built_in(GROUPS[group])))
                }  # Holds its place.
        tree.assign(group, None if value is None else items, _ORIGIN)
        for label in old:
            if label in kept:
                tree.remove((*group, label))
                tree.entries |= kept[label]
            else:
                self._overrule((*group, label))
        self.sweep += axes.from_lists(tree)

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
        tree = self.tree.changed(case, quietly=True)
        before = tree.problems.count
        tree.assign(*change)
        return tree.problems.count == before

    def _refuse_false_labels(self, keys: Keys) -> None:
        """An axis that lists whole parts shows their settings in its labels."""
        for axis in self.sweep:
            if 0 < len(axis.keys) < len(keys) and not axis.labelled and keys in axis.names():
                raise InputError(f"the axis '{axis.name}' lists values of it. Set that instead.")


def _replaces_section_of(change: Change, keys: Keys) -> bool:
    section = axes.section_of(change.keys)
    return change.keys != keys and len(section) < len(keys) and keys[: len(section)] == section


def _narrowed(axis: Axis, value: Any) -> Axis | None:
    """The axis with only the named cases, if the value names cases."""
    names = list(dict.fromkeys(map(str, value if isinstance(value, list | tuple) else [value])))
    if not (axis.labelled and names and all(name in axis.labels for name in names)):
        return None
    return replace(axis, labels=names, changes=[axis.changes[axis.labels.index(n)] for n in names])
