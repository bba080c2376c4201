"""A config as a table from dotted keys to values, in which each part's `type` is a class."""

import contextlib
import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from mmw_jax import parts
from mmw_jax.config.experiment import DEFAULT_TRIALS, Experiment
from mmw_jax.config.text import Origin, Problems, origin_of
from mmw_jax.estimators import Estimator, Schedule
from mmw_jax.impairments import Impairment
from mmw_jax.metrics import Metric
from mmw_jax.parts import Part, Setting, type_key, values
from mmw_jax.settings import Faults, InputError, plain, suggest

Keys = tuple[str, ...]

GROUPS: dict[Keys, Any] = {
    ("estimators",): Estimator,
    ("metrics",): Metric,
    ("impairments",): Impairment,
}
"""The sections that hold parts under labels."""
PLACES: dict[str, Any] = {k: s.kind for k, s in parts.settings(Experiment).items() if s.kind} | {
    "estimators.<label>": Estimator,
    "estimators.<label>.schedule": Schedule,
    "metrics.<label>": Metric,
    "impairments.<label>": Impairment,
}


class Change(NamedTuple):
    """A value for a dotted key."""

    keys: Keys
    value: Any
    origin: Origin

    def within(self, keys: Keys) -> bool:
        return self.keys[: len(keys)] == keys

    def precedence(self) -> tuple[int, bool]:
        """Sections before their settings, and a section's type before the rest."""
        return len(self.keys), self.keys[-1] != "type"


class Tree:
    """Each part has an entry `type`, which is None if it was refused.

    A part that came as an object also has an entry of its own, until one of its settings changes.
    """

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.entries: dict[Keys, Change] = {("type",): Change(("type",), Experiment, Origin())}
        self.listed: list[Change] = []
        """Lists that stood for a part or a type. They become axes."""
        self._classes: dict[Any, tuple[type, Any]] = {}
        for name, setting in parts.settings(Experiment).items():
            if setting.kind or (name,) in GROUPS:
                self.assign((name,), setting.default, Origin())

    def changed(self, changes: Iterable[Change], quietly: bool = False) -> "Tree":
        """A copy with the changes. Nobody sees the problems of one that is made quietly."""
        other = copy.copy(self)
        other.entries, other.listed = dict(self.entries), []
        other.problems = Problems("", math.inf) if quietly else self.problems
        for change in sorted(changes, key=Change.precedence):
            other.assign(*change)
        for keys, _, origin in other.listed:
            message = "takes one value here; several make an axis of their own."
            other.problems.add(".".join(keys), origin, message)
        return other

    def get(self, *keys: str) -> Any:
        return self.entries[keys].value if keys in self.entries else None

    def is_section(self, keys: Keys) -> bool:
        return keys in GROUPS or (*keys, "type") in self.entries

    def sections(self) -> list[Keys]:
        return [keys[:-1] for keys in self.entries if keys[-1] == "type"]

    def labels(self, group: str) -> list[str]:
        return [at[1] for at in self.sections() if len(at) == 2 and at[0] == group]

    def settings(self, at: Keys) -> dict[str, Setting]:
        return parts.settings(cls) if at not in GROUPS and (cls := self.get(*at, "type")) else {}

    def plain_settings(self) -> Iterator[tuple[Keys, Setting]]:
        """Every setting that is no section, given or not."""
        for at in self.sections():
            for name, setting in self.settings(at).items():
                if not setting.kind and (*at, name) not in (*GROUPS, ("sweep",)):
                    yield (*at, name), setting

    def value(self, keys: Keys) -> Any:
        """A plain setting as its type, or a part as `parts.make` takes it. A bad one is kept."""
        if self.is_section(keys) and keys not in self.entries:
            given = [name for name in self.settings(keys) if self.has((*keys, name))]
            return {"type": self.get(*keys, "type")} | {n: self.value((*keys, n)) for n in given}
        _, value, origin = self.entries[keys]
        if not self.is_section(keys) and (setting := self.settings(keys[:-1]).get(keys[-1])):
            with contextlib.suppress(InputError):
                return values.check(value, setting.hint, origin.home)
        return value

    def has(self, keys: Keys) -> bool:
        """Whether a value is given for the key, and is no part whose type was refused."""
        return keys in self.entries or self.get(*keys, "type") is not None

    def origin(self, keys: Keys) -> Origin:
        """Where the key was set, or else the section that lacks it."""
        found = self.entries.get(keys) or self.entries.get((*keys, "type"))
        return found.origin if found else self.origin(keys[:-1])

    @contextlib.contextmanager
    def reporting(self, at: Keys = (), origin: Origin | None = None) -> Iterator[None]:
        """Takes the block's input error as problems of the section or setting `at`."""
        faults = Faults()
        with faults.under():
            yield
        self.report(at, faults, origin)

    def report(
        self, at: Keys, faults: Iterable[tuple[str, str]], origin: Origin | None = None
    ) -> None:
        for key, message in faults:
            keys = (*at, *filter(None, key.split(".")))
            sentence = message if message.endswith((".", "?")) else f"{message}."
            self.problems.add(".".join(keys), origin or self.origin(keys), sentence)

    def split(self, key: str) -> Keys:
        """The parts of a dotted key. A label may hold dots, and keeps its letter case."""
        head, _, rest = key.strip().partition(".")
        if (plain(head),) not in GROUPS or not rest:
            return tuple(map(plain, key.split(".")))
        words, labels = rest.split("."), self.labels(plain(head))
        starts = [".".join(words[:count]) for count in range(min(len(words), 100), 0, -1)]
        folded = {label.lower(): label for label in labels}
        alike = [folded[start.lower()] for start in starts if start.lower() in folded]
        label = [*(start for start in starts if start in labels), *alike, words[0]][0]
        return plain(head), label, *map(plain, filter(None, words[label.count(".") + 1 :]))

    def remove(self, at: Keys) -> None:
        """Takes out what lies at or below `at`, but for the entry that holds a section's place."""
        for keys in [k for k in self.entries if k[: len(at)] == at and k != (*at, "type")]:
            del self.entries[keys]
        self.listed = [change for change in self.listed if not change.within(at)]

    def drop(self, at: Keys) -> None:
        self.remove(at)
        self.entries.pop((*at, "type"), None)

    def fill(self, at: Keys, mapping: Mapping[Any, Any], origin: Origin) -> None:
        """Assigns each key of a section but its type."""
        seen: dict[str, Origin] = {}
        for key, value in mapping.items():
            name, place = plain(key), origin_of(key, origin)
            if name in seen:
                message = f"is a duplicate of {seen[name].place or 'an earlier key'}. Keep one."
                self.problems.add(".".join((*at, name)), place, message)
            seen[name] = place
            if name != "type" or not self._has_types(at):
                self.assign((name,), value, place, at)

    def assign(self, keys: Keys, value: Any, origin: Origin, at: Keys = ()) -> None:
        """Changes one value. A new `type` keeps the settings that it shares with the old."""
        name, rest = keys[0], keys[1:]
        with self.reporting((*at, *(keys if at in GROUPS else [name])), origin):
            held = self.entries.pop(at, None)
            if held and not parts.has_plain_constructor(held.value.__class__):
                self.entries[at] = held
                raise InputError("cannot be set on an object whose class has its own __init__.")
            if at in GROUPS:
                if rest and self.is_section((*at, name)):
                    return self.assign(rest, value, origin, (*at, name))
                if rest not in ((), ("type",)):
                    raise InputError(f"no such label. {suggest(name, self.labels(at[0]))}")
                return self._labelled_part(at, name, value, origin)
            if keys == ("type",) and self._has_types(at):
                return self._retype(at, value, origin)
            if cls := self.get(*at, "type"):
                if (name := parts.setting_name(cls, name)) not in self.settings(at):
                    raise InputError(parts.unknown_key(name, cls, _other_place(name)))
                self._set((*at, name), rest, value, origin)

    def _set(self, keys: Keys, rest: Keys, value: Any, origin: Origin) -> None:
        setting = self.settings(keys[:-1])[keys[-1]]
        if setting.kind and not (rest and self.is_section(keys)):
            self._part(keys, setting.default if rest else value, origin)
        if rest and self.is_section(keys):
            self.assign(rest, value, origin, keys)
        elif keys in GROUPS:
            self._group(keys, value, origin)
        elif rest:  # One entry of a mapping.
            known = self.get(*keys) if keys in self.entries else setting.default
            if keys == ("trials",) and not isinstance(known, Mapping):
                known = dict.fromkeys(DEFAULT_TRIALS, known)
            given = {plain(k): v for k, v in known.items()} if isinstance(known, Mapping) else {}
            self.entries[keys] = Change(keys, given | {".".join(rest): value}, origin)
        elif not setting.kind:
            self.entries[keys] = Change(keys, value, origin)

    def _kind(self, at: Keys) -> tuple[Any, Any]:
        """A part's base class, and its default. That of a labelled part is the label's type."""
        if kind := GROUPS.get(at[:-1]):
            return kind, parts.built_in(kind).get(plain(at[-1]))
        setting = self.settings(at[:-1])[at[-1]]
        return setting.kind, type(setting.default) if isinstance(setting.default, Part) else None

    def _has_types(self, at: Keys) -> bool:
        return bool(at) and parts.has_types(self._kind(at)[0])

    def _part(self, at: Keys, value: Any, origin: Origin) -> None:
        kind, default = self._kind(at)
        if isinstance(value, list | tuple):
            self._part(at, value[0] if value and default is None else None, origin)
            self.listed.append(Change(at, list(value), origin))
            return
        self.remove(at)
        self._put_type(at, type(value) if isinstance(value, kind) else default, origin)
        if isinstance(value, kind):
            if parts.has_plain_constructor(value.__class__):
                self.fill(at, parts.settings_of(value), origin)
            self.entries[at] = Change(at, value, origin)
            return
        with self.reporting(at, origin):
            given = parts.as_mapping(kind, value)
            if parts.has_types(kind) and (key := type_key(given)):
                self._retype(at, given[key], origin_of(key, origin), given)
            elif default is None:
                raise InputError(f"needs a 'type'. {suggest(at[-1], parts.built_in(kind))}")
            self.fill(at, given, origin)

    def _put_type(self, at: Keys, cls: type | None, origin: Origin) -> None:
        self.entries[*at, "type"] = Change((*at, "type"), cls, origin)

    def _retype(self, at: Keys, value: Any, origin: Origin, given: Iterable[Any] = ()) -> None:
        if several := isinstance(value, list | tuple) and (value or not given):
            self.listed.append(Change((*at, "type"), list(value), origin))
            if not given:
                return
        found, kind = [], self._kind(at)[0]
        for one in value if several else [value]:
            with self.reporting((*at, "type"), origin):
                key = kind, one if isinstance(one, str) else id(one), origin.home
                if key not in self._classes:  # The value is kept, so that its id stays its own.
                    self._classes[key] = parts.find_type(kind, one, origin.home), one
                found.append(self._classes[key][0])
        # Of several types, the one that has most of the given settings holds them for the others.
        names, old = set(map(plain, given)), self.settings(at)
        best = max(found, key=lambda cls: len(names & set(parts.settings(cls))), default=None)
        self._put_type(at, best, origin)
        for name in old.keys() - self.settings(at):
            self.drop((*at, name))

    def _group(self, at: Keys, value: Any, origin: Origin) -> None:
        """Replaces all the parts of a group. In a list, a part's label is its type's name."""
        for label in self.labels(at[0]):
            self.drop((*at, label))
        for label, settings in parts.labelled(value):
            place = origin_of(label, origin)
            if self.is_section((*at, str(label))):
                example = f"'a: {{type: {parts.name_of(settings) or label}}}'"
                message = f"lists {label} twice. Give each a label, as in {example}."
                self.problems.add(at[0], place, message)
            self._labelled_part(at, str(label), settings, place)
        if at == ("estimators",) and not self.labels(at[0]):
            raise InputError("must map labels to settings, such as 'lms: {type: lms}'.")

    def _labelled_part(self, at: Keys, label: str, value: Any, origin: Origin) -> None:
        if not label.strip() or len(label) > 200 or any(ord(c) < 32 for c in label):
            self.problems.add(at[0], origin, "a label is one line of 1 to 200 characters.")
        self._part((*at, label), value, origin)


def _other_place(name: str) -> str:
    if name in parts.settings(Experiment):
        return "It belongs at the top level."
    places = [place for place, kind in PLACES.items() if parts.owners(name, kind)]
    return f"It may belong under '{places[0]}'." if places else ""
