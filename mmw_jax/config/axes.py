"""The axes of a sweep: their values, and the changes that each value makes to the config."""

import contextlib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmw_jax import parts
from mmw_jax.config.text import Origin, as_list, origin_of
from mmw_jax.config.tree import GROUPS, Change, Keys, Tree
from mmw_jax.parts import Part, name_of, type_key, values
from mmw_jax.results.schema import RESERVED_NAMES
from mmw_jax.scenario import ARRAY_KEYS
from mmw_jax.settings import InputError, nearest, plain, suggest

SET = "--set"
WORD = re.compile(r"[^\W\d]\w{0,63}")
"""What may name a dimension or a variable of the results."""
ARRAYS: list[Keys] = [(key,) for key in ARRAY_KEYS]
_FIRST = [("seed",), ("trials",), ("iterations",)]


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

    def names(self) -> set[Keys]:
        """The keys to which it gives values. For a whole part, those are the ones written in it."""
        found = self.touches()
        for keys, value, _ in (change for changes in self.changes for change in changes):
            written = value if isinstance(value, Mapping) and type_key(value) else ["type"]
            found |= {(*keys, plain(key)) for key in written}
        return found


def spread(keys: Keys, value: Any, origin: Origin, tree: Tree) -> list[Change]:
    """The changes that a value makes. A part's mapping with no `type` changes only its keys."""
    if not isinstance(value, Mapping) or type_key(value) or not tree.is_section(keys):
        return [Change(keys, value, origin)]
    changes = []
    for key, item in value.items():
        changes += spread(
            tree.split(".".join((*keys, str(key)))), item, origin_of(key, origin), tree
        )
    if twice := _repeated([".".join(change.keys) for change in changes]):
        raise InputError(f"sets {twice[0]} twice.")
    return changes


def _repeated(items: list[Any]) -> list[Any]:
    return [item for item, count in Counter(items).items() if count > 1]


def read(sweep: Any, origin: Origin, tree: Tree) -> list[Axis]:
    """The axes of a `sweep` section."""
    axes = []
    if isinstance(sweep, Mapping):
        for key, given in sweep.items():
            with tree.reporting(("sweep", str(key)), place := origin_of(key, origin)):
                axes += _axes(str(key), given, place, tree)
    elif sweep is not None and not (isinstance(sweep, list) and not sweep):
        tree.problems.add("sweep", origin, "must map keys to values, as in 'snr_db: [10, 20]'.")
    return axes


def _axes(key: str, given: Any, origin: Origin, tree: Tree) -> list[Axis]:
    keys, mapped = tree.split(key), isinstance(given, Mapping)
    if keys[0] not in (top := tree.settings(())):
        if mapped and all(isinstance(case, Mapping | None) for case in given.values()):
            return [_cases(key, given, origin, tree)]
        known = [".".join(keys) for keys, _ in tree.plain_settings()]
        raise InputError(
            f"unknown key. {nearest(parts.meant(keys[0], known), known)}An axis is a dotted key "
            f"under {', '.join(name for name in top if name != 'sweep')}; or a name of your "
            "own with labelled cases, as in {mild: {snr_db: 30}, harsh: {snr_db: 0}}."
        )
    if not mapped:
        listed = as_list(given)
        if keys in ARRAYS and not isinstance(given, str | range) and _is_shape(listed, most=2):
            first, second = listed or []
            raise InputError(
                f"is ambiguous. Write [[{first}, {second}]] for one planar array, "
                f"or [[{first}, 1], [{second}, 1]] for two linear ones."
            )
        return [over(keys, [given] if listed is None else listed, origin, tree)]
    if keys in ARRAYS or values.is_scalar(_hint(tree, keys)):
        raise InputError("must be a list, or a range such as 0:5:30. Only cases have labels.")
    labelled = all(isinstance(item, Mapping | Part) for item in given.values())
    if keys in GROUPS or not labelled or (given and {*map(plain, given)} <= {*tree.settings(keys)}):
        nested = ((f"{key}.{k}", v, origin_of(k, origin)) for k, v in given.items())
        return [axis for name, value, place in nested for axis in _axes(name, value, place, tree)]
    return [over(keys, list(given.values()), origin, tree, list(map(str, given)))]


def _is_shape(value: Any, most: float = float("inf")) -> bool:
    """Whether it reads as an array's sides, and not as a rising series of linear arrays."""
    whole = value and all(isinstance(item, int) for item in value)
    return bool(whole and 1 < len(value) <= most and value[0] >= value[1])


def over(
    keys: Keys, given: list[Any], origin: Origin, tree: Tree, own_labels: list[str] | None = None
) -> Axis:
    """The axis on which one setting takes the given values."""
    _check_sweepable(keys, tree)
    if not given:
        raise InputError("has no values.")
    labels: list[Any] = own_labels or [_label(value, keys, tree) for value in given]
    if not all(isinstance(label, int | float) for label in labels):
        labels = list(map(str, labels))
    if twice := _repeated(labels):
        raise InputError(f"lists {twice[0]} twice.")
    name = "requested_trials" if keys == ("trials",) else ".".join(keys)
    changes = [spread(keys, value, origin, tree) for value in given]
    return Axis(name, keys, labels, changes, origin, labelled=bool(own_labels))


def _cases(name: str, cases: Mapping[Any, Any], origin: Origin, tree: Tree) -> Axis:
    if not WORD.fullmatch(name):
        raise InputError("an axis of cases needs a name of one word, such as noise_model.")
    if name in RESERVED_NAMES:
        raise InputError("is the name of a result. Give the axis another, such as case.")
    if not cases:
        raise InputError("has no cases.")
    if any(case and type_key(case) for case in cases.values()):
        raise InputError("a case says whose type it sets, as in {mild: {noise.type: gaussian}}.")
    changes = [spread((), case or {}, origin, tree) for case in cases.values()]
    axis = Axis(name, (), list(map(str, cases)), changes, origin, labelled=True)
    for keys in sorted(axis.touches()):
        _check_sweepable(keys, tree)
    return axis


def _check_sweepable(keys: Keys, tree: Tree) -> None:
    if keys[0] == "sweep" or keys in GROUPS:
        raise InputError(f"'{keys[0]}' as a whole cannot be swept. Sweep one of its settings.")
    if keys[:1] in GROUPS and keys[1] not in (labels := tree.labels(keys[0])):
        raise InputError(f"no {keys[0][:-1]} has the label '{keys[1]}'. {suggest(keys[1], labels)}")


def _hint(tree: Tree, keys: Keys) -> Any:
    """The annotation of a plain setting."""
    setting = tree.settings(keys[:-1]).get(keys[-1])
    return setting.hint if setting and not setting.kind else Any


def _label(value: Any, keys: Keys, tree: Tree) -> Any:
    """A value as the results show it: a number, or short text."""
    if isinstance(value, Part):
        return _described(value)
    if callable(value) or (keys[-1] == "type" and isinstance(value, str)):
        return name_of(value) if callable(value) or ":" in value else plain(value)
    value = value.item() if getattr(value, "shape", None) == () else value
    with contextlib.suppress(InputError):  # It is reported when the point is built.
        checked = values.check(value, hint := _hint(tree, keys))
        checked = checked and int(checked) if values.is_whole(hint) else checked
        value = checked if isinstance(checked, int | float | str | tuple | None) else value
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "none"}[value]
    if isinstance(value, Mapping):
        return ", ".join(str(v) if plain(k) == "type" else f"{k}={v}" for k, v in value.items())
    if isinstance(value, list | tuple):
        return str(list(value))
    return value if isinstance(value, int | float) else " ".join(str(value).split())


def _described(part: Part) -> str:
    """An object's type, and the settings in which it differs from the defaults."""
    differing = [
        _described(value) if isinstance(value, Part) else f"{name}={value}"
        for name, value in parts.settings_of(part).items()
        if repr(value) != repr(parts.settings(type(part))[name].default)
    ]
    return ", ".join([name_of(part), *differing])


def several(keys: Keys, value: Any) -> list[Any] | None:
    """The values, if a list or range was given for a setting that takes one value."""
    listed = as_list(value)
    if keys in ARRAYS and listed and not isinstance(value, str):
        flat = not any(isinstance(item, list | tuple) for item in listed)
        return None if flat and (len(listed) == 2 or _is_shape(listed)) else listed
    return listed


def from_lists(tree: Tree) -> list[Axis]:
    """An axis for each list that stands outside `sweep`. The list leaves the tree."""
    axes, order = [], tree.sections()
    listed, tree.listed = tree.listed, []
    for keys, given, origin in sorted(listed, key=lambda one: order.index(section_of(one.keys))):
        with tree.reporting(keys, origin):
            axes.append(over(keys, given, origin, tree))
    for keys, setting in sorted(tree.plain_settings(), key=lambda one: one[0] not in _FIRST):
        if keys in tree.entries and (keys in (*ARRAYS, *_FIRST) or values.is_scalar(setting.hint)):
            change = tree.entries.pop(keys)
            with tree.reporting(keys, change.origin):
                if (given := several(keys, change.value)) is None:
                    tree.entries[keys] = change
                else:
                    axes.append(over(keys, given, change.origin, tree))
    return axes


def section_of(keys: Keys) -> Keys:
    """The part that a change to a `type`, or to a whole part, replaces."""
    return keys[:-1] if keys[-1] == "type" else keys


def check(tree: Tree, sweep: list[Axis]) -> None:
    """Refuses axes that set the same key or have one name, and what could change nothing."""

    def wins(axis: Axis, other: Axis, mark: Keys | str) -> bool:
        """Whether `--set` made the axis, and `other` only names its key within whole parts."""
        return axis.origin.place == SET and mark == axis.keys and mark not in other.touches()

    seen: dict[Keys | str, Axis] = {}
    for axis in sweep:
        for mark in list[Keys | str]([*sorted(axis.names()), axis.name]):
            other = seen.setdefault(mark, axis)
            if other is not axis and not (wins(axis, other, mark) or wins(other, axis, mark)):
                message = (
                    f"is swept twice: also at {other.origin.place or 'another axis'}. Keep one."
                )
                key = mark if isinstance(mark, str) else ".".join(mark)
                tree.problems.add(key, axis.origin, message)
                break
    swept = {keys: axis.origin for axis in sweep for keys in axis.touches()}

    def refuse(key: str, overriding: list[Keys], reason: str) -> None:
        # A file may state a value that it then overrides. To sweep or `--set` that is a slip.
        origin, axes = swept.get((key,), tree.origin((key,))), [axis.keys for axis in sweep]
        are_set = [tree.get(*keys) is not None or keys in axes for keys in overriding]
        if are_set and all(are_set) and ((key,) in swept or origin.place == SET):
            tree.problems.add(key, origin, f"changes nothing, as {reason}. Set those instead.")

    refuse("array", ARRAYS[1:], "rx_array and tx_array override it")
    if not any(keys[0] == "estimators" and len(keys) == 2 for keys in swept):
        steps = [k for k, _ in tree.plain_settings() if k[::2] == ("estimators", "step_size")]
        refuse("step_size", steps, "every filter has a step_size of its own")
