"""The axes of a sweep: their values, and the changes that each value makes to the config."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mmw_jax.arrays import Part
from mmw_jax.config import catalog, unknown, values
from mmw_jax.config.problems import Origin, Problems, Section, nearest, origin_of, plain, suggest
from mmw_jax.config.tree import Keys, has_type, name_of, section_at, split
from mmw_jax.experiment import Experiment
from mmw_jax.results.schema import RESERVED_NAMES
from mmw_jax.settings import InputError

ARRAY_KEYS = (("array",), ("rx_array",), ("tx_array",))


class Change(NamedTuple):
    keys: Keys
    value: Any
    origin: Origin

    def within(self, keys: Keys) -> bool:
        return self.keys[: len(keys)] == keys

    def names(self) -> set[Keys]:
        """The keys to which it gives values. For a whole part, those are the ones written in it."""
        if isinstance(self.value, Mapping) and has_type(self.value):
            return {self.keys, *((*self.keys, plain(key)) for key in self.value)}
        return {self.keys, (*self.keys, "type")}


def precedence(change: Change) -> tuple[int, bool]:
    """Sections before their settings, and a section's type before the rest."""
    return len(change.keys), change.keys[-1] != "type"


def spread(keys: Keys, value: Any, origin: Origin, tree: Section) -> list[Change]:
    """The changes that a value makes. A part's mapping with no `type` changes only its keys."""
    if not isinstance(value, Mapping) or has_type(value) or section_at(tree, keys) is None:
        return [Change(keys, value, origin)]
    changes = [
        change
        for key, item in value.items()
        for change in spread(
            split(".".join((*keys, str(key))), tree), item, origin_of(value, key, origin), tree
        )
    ]
    if twice := _repeated([".".join(change.keys) for change in changes]):
        raise InputError(f"sets {twice[0]} twice.")
    return changes


def _repeated(items: list[Any]) -> list[Any]:
    return [item for item, count in Counter(items).items() if count > 1]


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
        return {keys for changes in self.changes for change in changes for keys in change.names()}


def read(sweep: Any, origin: Origin, tree: Section, problems: Problems) -> list[Axis]:
    """The axes of a `sweep` section."""
    if not isinstance(sweep, Mapping | None) and not (isinstance(sweep, list) and not sweep):
        problems.add("sweep", origin, "must map keys to values, as in 'snr_db: [10, 20]'.")
        return []
    axes = []
    for key, given in sweep.items() if isinstance(sweep, Mapping) else ():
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
        if isinstance(given, Mapping) and all(
            isinstance(c, Mapping | None) for c in given.values()
        ):
            return [_cases(key, given, origin, tree)]
        known = sweepable(tree)
        raise InputError(
            f"unknown key. {nearest(unknown.meant(keys[0], known), known)}An axis is a dotted key "
            f"under {', '.join(name for name in settings if name != 'sweep')}; or a name of your "
            "own with labelled cases, as in {mild: {snr_db: 30}, harsh: {snr_db: 0}}."
        )
    if not isinstance(given, Mapping):
        listed = values.as_list(given)
        pair = listed if listed and len(listed) == 2 and not isinstance(given, str | range) else []
        if keys in ARRAY_KEYS and _is_shape(pair):
            first, second = pair
            raise InputError(
                f"is ambiguous. Write [[{first}, {second}]] for one planar array, "
                f"or [[{first}, 1], [{second}, 1]] for two linear ones."
            )
        return [over(keys, [given] if listed is None else listed, origin, tree)]
    section = section_at(tree, keys)
    if keys in ARRAY_KEYS or values.is_scalar(_hint(tree, keys)):
        raise InputError("must be a list, or a range such as 0:5:30. Only cases have labels.")
    own = catalog.settings(section["type"]) if section and section.kind is not object else {}
    labelled = all(isinstance(item, Mapping | Part) for item in given.values())
    if keys == ("estimators",) or not labelled or (given and set(map(plain, given)) <= set(own)):
        nested = ((f"{key}.{k}", v, origin_of(given, k, origin)) for k, v in given.items())
        return [axis for name, value, place in nested for axis in _axes(name, value, place, tree)]
    return [over(keys, list(given.values()), origin, tree, list(map(str, given)))]


def _is_shape(value: Any) -> bool:
    """Whether it reads as an array's sides, and not as a rising series of linear arrays."""
    whole = isinstance(value, list | tuple) and all(isinstance(item, int) for item in value)
    return whole and len(value) > 1 and value[0] >= value[1]


def over(
    keys: Keys, given: list[Any], origin: Origin, tree: Section, own_labels: list[str] | None = None
) -> Axis:
    """The axis on which one setting takes the given values."""
    _check_sweepable(keys, tree)
    if not given:
        raise InputError("has no values.")
    labels: list[Any] = own_labels or [_label(value, keys, origin, tree) for value in given]
    if not all(isinstance(label, int | float) for label in labels):
        labels = list(map(str, labels))
    if twice := _repeated(labels):
        raise InputError(f"lists {twice[0]} twice.")
    name = "requested_trials" if keys == ("trials",) else ".".join(keys)
    changes = [spread(keys, value, origin, tree) for value in given]
    return Axis(name, keys, labels, changes, origin, labelled=bool(own_labels))


def _cases(name: str, cases: Mapping[Any, Any], origin: Origin, tree: Section) -> Axis:
    if not re.fullmatch(r"[^\W\d]\w{0,63}", name):
        raise InputError("an axis of cases needs a name of one word, such as noise_model.")
    if name in RESERVED_NAMES:
        raise InputError("is the name of a result. Give the axis another, such as case.")
    if not cases:
        raise InputError("has no cases.")
    if any(case and has_type(case) for case in cases.values()):
        raise InputError("a case says whose type it sets, as in {mild: {noise.type: gaussian}}.")
    changes = [spread((), case or {}, origin, tree) for case in cases.values()]
    for case in changes:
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


def _hint(tree: Section, keys: Keys) -> Any:
    """The annotation of a plain setting, or None."""
    section = section_at(tree, keys[:-1])
    cls = section.get("type") if section else None
    setting = catalog.settings(cls).get(keys[-1]) if isinstance(cls, type) else None
    return setting.hint if setting and not setting.kind else None


def _label(value: Any, keys: Keys, origin: Origin, tree: Section) -> Any:
    """A value as the results show it: a number, or short text."""
    if isinstance(value, Part):
        return _described(value)
    if callable(value) or (keys[-1] == "type" and isinstance(value, str)):
        return name_of(value) if callable(value) or ":" in value else plain(value)
    if (hint := _hint(tree, keys)) is not None:
        try:
            checked = values.check(value, hint, origin)
        except InputError:  # Reported when the point is built.
            checked = value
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
    fields = (
        (name, getattr(part, name), setting.default)
        for name, setting in catalog.own_settings(type(part)).items()
    )
    differing = [
        _described(value) if isinstance(value, Part) else f"{name}={value}"
        for name, value, default in fields
        if repr(value) != repr(default)
    ]
    return ", ".join(differing if hasattr(part, "weight") else [name_of(part), *differing])


def parts(section: Section, at: Keys = ()) -> Iterator[tuple[Keys, Section]]:
    """The section and every part within it."""
    yield at, section
    for name in section:
        if (child := section_at(section, (name,))) is not None:
            yield from parts(child, (*at, name))


def walk(tree: Section) -> Iterator[tuple[Keys, Section, catalog.Setting]]:
    """Every plain setting of the tree, given or not, with the section that holds it."""
    for at, section in list(parts(tree)):
        if at != ("estimators",) and section["type"]:
            for name, setting in catalog.settings(section["type"]).items():
                if not setting.kind and (*at, name) not in (("sweep",), ("estimators",)):
                    yield (*at, name), section, setting


def sweepable(tree: Section) -> list[str]:
    return [".".join(keys) for keys, _, _ in walk(tree)]


def several(keys: Keys, value: Any, hint: Any) -> list[Any] | None:
    """The values, if a list or range was given where the setting takes one value."""
    listed = values.as_list(value)
    if keys in ARRAY_KEYS:
        if not listed or isinstance(value, str) or any(isinstance(v, list | tuple) for v in listed):
            return listed
        return None if len(listed) == 2 or _is_shape(listed) else listed
    return listed if keys == ("trials",) or values.is_scalar(hint) else None


def hoist(tree: Section, problems: Problems) -> list[Axis]:
    """An axis for each list that stands outside `sweep`. The list leaves the tree."""
    axes = []
    for at, section in list(parts(tree)):
        if section.listed:
            (inner, given, origin), section.listed = section.listed, None
            try:
                axes.append(over((*at, *inner), given, origin, tree))
            except InputError as error:
                problems.add(".".join((*at, *inner)), origin, str(error))
    for keys, section, setting in walk(tree):
        origin, value = origin_of(section, keys[-1]), section.get(keys[-1])
        if keys in (*ARRAY_KEYS, ("trials",)) or values.is_scalar(setting.hint):
            try:
                if (listed := several(keys, value, setting.hint)) is not None:
                    axes.append(over(keys, listed, origin, tree))
                    del section[keys[-1]]
            except InputError as error:
                problems.add(".".join(keys), origin, str(error))
                del section[keys[-1]]
    return axes
