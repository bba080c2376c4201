"""A config as a tree of sections with resolved types and names, and changes to that tree."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmw_jax.arrays import Dictionary
from mmw_jax.config import catalog, plugins
from mmw_jax.config.problems import Origin, Problems, Section, origin_of, plain, suggest
from mmw_jax.estimators import AdaptiveFilter, Estimator
from mmw_jax.experiment import Experiment
from mmw_jax.settings import InputError

Keys = tuple[str, ...]

# The paper's symbols, which no spelling check would lead to their keys.
_SYMBOLS = {
    "mu": "step_size",
    "μ": "step_size",
    "snr": "snr_db",
    "p": "probability",
    "beta": "kernel_scale",
    "n_g": "features",
}


class Reader:
    """Turns what users write into sections whose `type` is a class and whose keys are exact."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self._plugins: dict[Any, type] = {}

    def experiment(self, value: Any) -> Section:
        origin = value.origin if isinstance(value, Section) else Origin()
        if isinstance(value, Experiment):
            value = vars(value)
        if not isinstance(value, Mapping):
            found = "is empty" if value is None else "is not a mapping"
            self.problems.add("", origin, f"the config {found}. Write lines such as 'snr_db: 20'.")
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
        """A copy of the tree with one value changed. A new `type` drops the settings it lacks."""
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
                entries = dict(known) if isinstance(known, Mapping) else {}
                section.put(name, entries | {".".join(rest): value}, origin)
        return section

    def _retype(self, section: Section, value: Any, origin: Origin, at: Keys) -> None:
        kind = next(k for k in catalog.KINDS if issubclass(section["type"] or k, catalog.bases(k)))
        section.put("type", self._class(value, kind, origin, at), origin)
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
            self.problems.add(".".join((*at, name)), origin, _unknown(name, section["type"]))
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
        value = [value] if isinstance(value, str) else value
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            value = {name.rpartition(":")[2]: name for name in value}
        if not isinstance(value, Mapping) or not value:
            example = "such as 'lms: {type: lms}'"
            self.problems.add("estimators", origin, f"must map labels to settings, {example}.")
            return section
        for label, settings in value.items():
            place = origin_of(value, label, origin)
            section.put(str(label), self._estimator(str(label), settings, place), place)
        return section

    def _estimator(self, label: str, value: Any, origin: Origin) -> Section:
        if not label.strip() or len(label) > 200 or any(ord(c) < 32 for c in label):
            self.problems.add("estimators", origin, "a label is one line of 1 to 200 characters.")
        default = catalog.built_in(Estimator).get(plain(label))
        return self._part(value, Estimator, default, origin, ("estimators", label))

    def _part(self, value: Any, kind: type, default: Any, origin: Origin, at: Keys) -> Section:
        section = Section(origin)
        if isinstance(value, catalog.bases(kind)):
            if not catalog.has_plain_constructor(
                getattr(value, "weight", value) if isinstance(value, AdaptiveFilter) else value
            ):
                section.update(type=None, ready=value)
                return section
            value = _fields(value)
        elif not isinstance(value, Mapping):
            value = {} if value is None else {"type": value}
        entries = self._entries(value, origin, at)
        if kind is Dictionary:
            section["type"] = Dictionary
            if entries.get("type") is Dictionary:
                del entries["type"]
        elif "type" in entries:
            section["type"] = self._class(entries.pop("type"), kind, entries.origins["type"], at)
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
            if callable(value) or (isinstance(value, str) and ":" in value):
                return self._plugin(value, kind, origin)
            squeezed = {name.replace("_", ""): cls for name, cls in known.items()}
            if cls := squeezed.get(plain(value).replace("_", "")):
                return cls
            raise InputError(
                f"unknown type '{value}'. {suggest(value, known)} For your own: ./file.py:Name."
            )
        except InputError as error:
            self.problems.add(".".join((*at, "type")), origin, str(error))
            return None

    def _plugin(self, value: Any, kind: type, origin: Origin) -> type:
        key = (value, origin.folder)
        if key not in self._plugins:
            target = plugins.load(value, origin.folder) if isinstance(value, str) else value
            self._plugins[key] = plugins.as_class(target)
        cls = self._plugins[key]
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
        return cls


def split(key: str, tree: Section) -> Keys:
    """The parts of a dotted key. An estimator's label may hold dots, and keeps its letter case."""
    head, _, rest = key.strip().partition(".")
    if plain(head) != "estimators" or not rest:
        return tuple(map(plain, key.split(".")))
    labels = sorted(tree["estimators"], key=len, reverse=True)
    matches = [label for label in labels if f"{rest}.".startswith(f"{label}.")] or [
        label for label in labels if f"{rest}.".lower().startswith(f"{label}.".lower())
    ]
    label = matches[0] if matches else rest.partition(".")[0]
    return "estimators", label, *map(plain, filter(None, rest[len(label) :].split(".")))


def _fields(part: Any) -> dict[str, Any]:
    values = {name: getattr(part, name) for name in catalog.own_settings(type(part))}
    if isinstance(part, AdaptiveFilter):
        return {k: v for k, v in values.items() if k != "weight"} | _fields(part.weight)
    return {"type": type(part), **values}


def _unknown(name: str, cls: type) -> str:
    allowed = catalog.settings(cls)
    owner = "" if cls in (Experiment, Dictionary) else f" for {catalog.type_name(cls)}"
    text = f"unknown key{owner}. {suggest(_SYMBOLS.get(name, name), allowed)}"
    if ":" in name:
        return f"{text} A colon needs a space after it."
    if name.isdigit():
        return f"{text} A comma is no part of a number: write 0.5, not 0,5."
    if "." in name:
        return f"{text} Dotted keys belong under 'sweep'; here, nest them."
    if name in catalog.settings(Experiment):
        return f"{text} It belongs at the top level."
    for kind in catalog.KINDS if cls is Experiment else ():
        if any(
            _SYMBOLS.get(name, name) in catalog.settings(c) for c in catalog.built_in(kind).values()
        ):
            place = "estimators.<label>" if kind is Estimator else kind.__name__.lower()
            return f"{text} It may belong under '{place}'."
    return text
