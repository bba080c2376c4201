"""A config as a tree of sections with resolved types and names, and changes to that tree."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

from mmw_jax.arrays import Dictionary, Part
from mmw_jax.config import catalog, plugins, unknown
from mmw_jax.config.problems import Origin, Problems, Section, origin_of, plain, shown, suggest
from mmw_jax.estimators import AdaptiveFilter, Estimator, Weight
from mmw_jax.experiment import DEFAULT_TRIALS, Experiment
from mmw_jax.settings import InputError

Keys = tuple[str, ...]


class Reader:
    """Turns what users write into sections whose `type` is a class and whose keys are exact."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self._plugins: dict[Any, type] = {}

    def scratch(self) -> "Reader":
        """A reader for trying changes, whose problems nobody sees."""
        other = Reader(Problems("", most=math.inf))
        other._plugins = self._plugins
        return other

    def experiment(self, value: Any) -> Section:
        origin = value.origin if isinstance(value, Section) else Origin()
        if isinstance(value, Experiment):
            value = vars(value)
        if not isinstance(value, Mapping):
            found = "is empty" if value is None else f"holds no keys, only {shown(value)}"
            advice = "Write lines such as 'snr_db: 20', with a space after the colon."
            self.problems.add("", origin, f"the config {found}. {advice}")
            raise self.problems.error()
        section = Section(origin)
        section["type"] = Experiment
        for name, setting in catalog.settings(Experiment).items():
            if setting.kind or name == "estimators":
                self._put(section, name, setting.default, Origin(folder=origin.folder), ())
        self._fill(section, self._entries(value, origin, ()), ())
        return section

    def assign(
        self, section: Section, keys: Keys, value: Any, origin: Origin, at: Keys = ()
    ) -> Section:
        """A copy of the tree with one value changed. A new `type` keeps the settings it shares."""
        section, name, rest = section.copy(), keys[0], keys[1:]
        child = section.get(name)
        if at == ("estimators",):
            if rest in ((), ("type",)) and (not rest or child is None):
                section.put(name, self._estimator(name, value, origin), origin)
            elif child is None:
                self.problems.add(
                    ".".join(at + keys), origin, f"no such label. {suggest(name, section)}"
                )
            else:
                section[name] = self.assign(child, rest, value, origin, (*at, name))
        elif keys == ("type",) and at not in ((), ("dictionary",)):
            self._retype(section, value, origin, at)
        elif not rest:
            self._put(section, name, value, origin, at)
        elif section.get("type") and (setting := self._setting(section, name, origin, at)):
            if child is None and setting.kind:
                child = self._part(
                    setting.default, setting.kind, setting.default, origin, (*at, name)
                )
            if isinstance(child, Section) and (setting.kind or name == "estimators"):
                section[name] = self.assign(child, rest, value, origin, (*at, name))
            else:
                known = section.get(name, setting.default)
                if (*at, name) == ("trials",) and not isinstance(known, Mapping):
                    known = dict.fromkeys(DEFAULT_TRIALS, known)
                given = known.items() if isinstance(known, Mapping) else ()
                entries = {plain(key): item for key, item in given}
                section.put(name, entries | {".".join(rest): value}, origin)
        return section

    def _retype(self, section: Section, value: Any, origin: Origin, at: Keys) -> None:
        if isinstance(value, list | tuple):
            section.listed = ("type",), list(value), origin
            return
        section.put("type", self._class(value, section.kind, origin, at), origin)
        kept = catalog.settings(section["type"]) if section["type"] else {}
        for name in [name for name in section if name not in (*kept, "type")]:
            del section[name]

    def _entries(self, mapping: Mapping[Any, Any], origin: Origin, at: Keys) -> Section:
        entries = Section(origin)
        for key, value in mapping.items():
            name, place = plain(key), origin_of(mapping, key, origin)
            if name in entries:
                first = entries.origins[name].place or "an earlier key"
                self.problems.add(
                    ".".join((*at, name)), place, f"is a duplicate of {first}. Keep one."
                )
            entries.put(name, value, place)
        return entries

    def _fill(self, section: Section, entries: Section, at: Keys) -> None:
        for name, value in entries.items():
            self._put(section, name, value, entries.origins[name], at)

    def _setting(
        self, section: Section, name: str, origin: Origin, at: Keys
    ) -> catalog.Setting | None:
        allowed = catalog.settings(section["type"])
        if name not in allowed:
            message = unknown.message(name, section["type"], section.kind)
            self.problems.add(".".join((*at, name)), origin, message)
        return allowed.get(name)

    def _put(self, section: Section, name: str, value: Any, origin: Origin, at: Keys) -> None:
        if not section["type"]:
            return
        name = next((n for n in catalog.settings(section["type"]) if plain(n) == name), name)
        if not (setting := self._setting(section, name, origin, at)):
            return
        if setting.kind:
            value = self._part(value, setting.kind, setting.default, origin, (*at, name))
        elif (*at, name) == ("estimators",):
            value = self._estimators(value, origin)
        section.put(name, value, origin)

    def _estimators(self, value: Any, origin: Origin) -> Section:
        section = Section(origin)
        if value is not None and (not isinstance(value, Mapping) or _is_one_part(value)):
            value = self._labelled(value if isinstance(value, list | tuple) else [value], origin)
        if not isinstance(value, Mapping) or not value:
            example = "such as 'lms: {type: lms}'"
            self.problems.add("estimators", origin, f"must map labels to settings, {example}.")
            return section
        for label, settings in value.items():
            place = origin_of(value, label, origin)
            section.put(str(label), self._estimator(str(label), settings, place), place)
        return section

    def _labelled(self, items: Sequence[Any], origin: Origin) -> Section:
        """Estimators that came as a list, each under its own label or else its type's name."""
        section = Section(origin)
        for item in items:
            has_label = isinstance(item, Mapping) and not _is_one_part(item)
            for label, settings in item.items() if has_label else [(name_of(item), item)]:
                place = origin_of(item, label, origin)
                if label in section:
                    message = f"lists {label} twice. Give each a label, as in 'a: {{type: lms}}'."
                    self.problems.add("estimators", place, message)
                section.put(label, settings, place)
        return section

    def _estimator(self, label: str, value: Any, origin: Origin) -> Section:
        if not label.strip() or len(label) > 200 or any(ord(c) < 32 for c in label):
            self.problems.add("estimators", origin, "a label is one line of 1 to 200 characters.")
        default = catalog.built_in(Estimator).get(plain(label))
        return self._part(value, Estimator, default, origin, ("estimators", label))

    def _part(self, value: Any, kind: type, default: Any, origin: Origin, at: Keys) -> Section:
        if isinstance(value, list | tuple):
            stand_in = value[0] if value and default is None else None
            section = self._part(stand_in, kind, default, origin, at)
            section.listed = (), list(value), origin
            return section
        section = Section(origin)
        section.kind = kind
        if isinstance(value, catalog.bases(kind)):
            own: Any = value.weight if isinstance(value, AdaptiveFilter) else value
            if isinstance(value, AdaptiveFilter) and not isinstance(own, Weight):
                message = f"the weight must be an object such as Lms(), not {shown(own)}."
                self.problems.add(".".join(at), origin, message)
                section["type"] = None
                return section
            if not catalog.has_plain_constructor(own):
                section.update(type=None, ready=value)
                return section
            value = _fields(value)
        elif kind is Dictionary and not isinstance(value, Mapping | None):
            message = f"must hold settings, as in {{oversampling: 2}}, not {shown(value)}."
            self.problems.add(".".join(at), origin, message)
            value = {}
        elif not isinstance(value, Mapping):
            value = {} if value is None else {"type": value}
        entries = self._entries(value, origin, at)
        if kind is Dictionary:
            section["type"] = Dictionary
            if entries.get("type") is Dictionary:
                del entries["type"]
        elif "type" in entries:
            given, place = entries.pop("type"), entries.origins["type"]
            if isinstance(given, list | tuple) and given:
                section.listed = ("type",), list(given), place
                found = [cls for one in given if (cls := self._class(one, kind, place, at))]
                # The type that has most of the given settings holds them for the others.
                section["type"] = max(
                    found, key=lambda cls: len(entries.keys() & catalog.settings(cls)), default=None
                )
            else:
                section["type"] = self._class(given, kind, place, at)
        elif default is None:
            allowed = suggest(at[-1], catalog.built_in(kind))
            self.problems.add(".".join(at), origin, f"needs a 'type'. {allowed}")
            section["type"] = None
        else:
            section["type"] = default if inspect.isclass(default) else type(default)
        self._fill(section, entries, at)
        return section

    def _class(self, value: Any, kind: type, origin: Origin, at: Keys) -> type | None:
        known = catalog.built_in(kind)
        try:
            if isinstance(value, Part):
                raise InputError(f"{type(value).__name__} is not of the kind {kind.__name__}.")
            if callable(value) or (isinstance(value, str) and ":" in value[1:]):
                return self._plugin(value, kind, origin)
            squeezed = {name.replace("_", ""): cls for name, cls in known.items()}
            if cls := squeezed.get(plain(value).replace("_", "")):
                return cls
            fault = "is empty" if value is None else f"unknown type {shown(value)}"
            advice = (
                "A list goes in [brackets]."
                if "," in str(value)
                else "For your own: ./file.py:Name."
            )
            raise InputError(f"{fault}. {suggest(value, known)} {advice}")
        except InputError as error:
            self.problems.add(".".join((*at, "type")), origin, str(error))
            return None

    def _plugin(self, value: Any, kind: type, origin: Origin) -> type:
        key = (value, origin.folder)
        if key not in self._plugins:
            named = isinstance(value, str)
            self._plugins[key] = plugins.load(*key) if named else plugins.as_class(value)
        cls: Any = self._plugins[key]
        if not issubclass(cls, catalog.bases(kind)):
            wanted = (
                "BatchEstimator, AdaptiveEstimator or Weight"
                if kind is Estimator
                else kind.__name__
            )
            raise InputError(f"{cls.__name__} must be a subclass of mmw_jax's {wanted}.")
        if inspect.isabstract(cls):
            raise InputError(
                f"{cls.__name__} must define {', '.join(sorted(cls.__abstractmethods__))}."
            )
        try:
            catalog.settings(cls)
        except NameError as error:
            raise InputError(f"a setting of {cls.__name__} has an unknown type: {error}.") from None
        return cls


def split(key: str, tree: Section) -> Keys:
    """The parts of a dotted key. An estimator's label may hold dots, and keeps its letter case."""
    head, _, rest = key.strip().partition(".")
    if plain(head) != "estimators" or not rest:
        return tuple(map(plain, key.split(".")))
    words, labels = rest.split("."), tree["estimators"]
    starts = [".".join(words[:count]) for count in range(min(len(words), 100), 0, -1)]
    label = next((start for start in starts if start in labels), None)
    if label is None:
        folded = {label.lower(): label for label in labels}
        label = next((folded[s.lower()] for s in starts if s.lower() in folded), words[0])
    return "estimators", label, *map(plain, filter(None, words[label.count(".") + 1 :]))


def section_at(tree: Section, keys: Keys) -> Section | None:
    """The part that the keys lead to, or the estimators, if they lead to either."""
    for key in keys:
        child = tree.get(key)
        if not isinstance(child, Section) or (child.kind is object and key != "estimators"):
            return None
        tree = child
    return tree


def has_type(mapping: Mapping[Any, Any]) -> bool:
    return "type" in map(plain, mapping)


def _is_one_part(mapping: Mapping[Any, Any]) -> bool:
    """Whether the mapping is an estimator's settings, and not labels with theirs."""
    return any(plain(k) == "type" and not isinstance(v, Mapping) for k, v in mapping.items())


def name_of(part: Any) -> str:
    """The short name of a part's type, however the part is given."""
    if isinstance(part, Mapping):
        part = next((value for key, value in part.items() if plain(key) == "type"), "")
    part = part.weight if isinstance(part, AdaptiveFilter) else part
    part = type(part) if isinstance(part, Part) else part
    if inspect.isclass(part) and catalog.is_built_in(part):
        return catalog.type_name(part)
    part = getattr(part, "func", part)  # A functools.partial.
    return getattr(part, "__name__", str(part).rpartition(":")[2])


def _fields(part: Any) -> dict[str, Any]:
    cls: type = type(part)
    values = {name: getattr(part, name) for name in catalog.own_settings(cls)}
    if isinstance(part, AdaptiveFilter):
        return {k: v for k, v in values.items() if k != "weight"} | _fields(part.weight)
    return {"type": type(part), **values}
