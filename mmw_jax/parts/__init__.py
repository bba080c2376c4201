"""The base of every part of the model, and how a part is made from a name and settings.

A part's fields are the only statement of its settings, defaults and ranges. Fields of type
`float` are traced, so a sweep over them compiles once; arrays are data; all else is static.
A string under a field documents it in the config reference.
"""

import contextlib
import copy
import dataclasses
import functools
import importlib
import inspect
import pkgutil
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import equinox as eqx
import jax

from mmw_jax.parts import plugins, values
from mmw_jax.settings import Faults, InputError, SettingError, plain, shown, suggest

REQUIRED = dataclasses.MISSING
FROM_FUNCTION: dict[type, Callable[[Any], type]] = {}
"""For each kind that a plain function can stand for, what makes a class of the function."""

# The paper's symbols and other tools' names, which no spelling check would lead to their keys.
_SYNONYMS = {
    "step_size": ("mu", "μ", "learning_rate"),
    "snr_db": ("snr",),
    "probability": ("p",),
    "variance_ratio": ("gamma", "γ"),
    "kernel_gamma": ("gamma", "γ"),
    "kernel_scale": ("beta", "β"),
    "paths": ("eta",),
    "features": ("n_g",),
    "array": ("antennas",),
    "trials": ("runs",),
}


def for_theory[T](method: T) -> T:
    """Marks a base class's method through which a part offers a fact to the theory.

    A subclass that replaces any of a part's behaviour does not inherit that part's answer.
    """
    vars(method)["for_theory"] = True
    return method


class Part(eqx.Module):
    """A piece of the model, written for one trial. Its settings are checked when it is made."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _declare_fields(cls)
        _withdraw_theory(cls)

    def __new__(cls, /, *arguments: Any, **given: Any) -> Self:
        if unknown := [name for name in given if name not in settings(cls)]:  # noqa: SIM102
            if has_plain_constructor(cls):
                raise SettingError(unknown[0], unknown_key(unknown[0], cls))
        return super().__new__(cls)

    def __check_init__(self) -> None:
        if has_plain_constructor(type(self)):
            checked, faults = check_settings(type(self), settings_of(self))
            faults.check()
            vars(self).update(checked)
        self._check_together()

    def _check_together(self) -> None:
        """Raises `SettingError` for settings that are in range but contradict each other."""

    def prepare(self, link: Any, seed: int) -> "Self | Part":
        """The part that is simulated: this one, or one that holds data made on the host.

        Runs before anything is computed. Raise `SettingError` if a setting does not fit the link.
        """
        return self

    def describe(self) -> str | None:
        """What a prepared part wants the run to print and record, such as how it read a file."""
        return None


def _declare_fields(cls: type) -> None:
    """Makes whole numbers, flags and text static, so that `jax.jit` takes a part as it is."""
    hints = {}
    with contextlib.suppress(NameError):  # `find_type` reports it.
        hints = typing.get_type_hints(cls, include_extras=True)
    for name in inspect.get_annotations(cls):
        if any(inspect.isfunction(vars(base).get(name)) for base in filter(is_built_in, cls.mro())):
            raise InputError(f"{cls.__name__} has a setting `{name}`, a method's name. Rename it.")
        field: Any = getattr(cls, name, REQUIRED)
        if name in hints and values.is_static(hints[name]):
            if not isinstance(field, dataclasses.Field):
                field = dataclasses.field(default=field)
            marks = {"converter": functools.partial(_static, name), **field.metadata}
            field.metadata = types.MappingProxyType(marks | {"static": True})
            setattr(cls, name, field)


def _static(name: str, value: Any) -> Any:
    if values.is_tracer(value):
        raise SettingError(name, "cannot be traced. Only a real number can.")
    return value.tolist() if eqx.is_array(value) else value


def _withdraw_theory(cls: type) -> None:
    defaults = {k: v for b in cls.mro() for k, v in vars(b).items() if hasattr(v, "for_theory")}
    own = [k for k, v in vars(cls).items() if inspect.isfunction(v) and not k.startswith("__")]
    for name in defaults.keys() - vars(cls):
        owner = next(base for base in cls.mro() if name in vars(base))
        inherited = (getattr(owner, k, None) for k in own if k not in (*defaults, "describe"))
        if any(old and not getattr(old, "__isabstractmethod__", False) for old in inherited):
            setattr(cls, name, defaults[name])


class Setting(NamedTuple):
    """One field of a part."""

    hint: Any
    default: Any
    shared: bool
    """Whether a base class declares it for all its subclasses, whatever their constructors."""

    @property
    def kind(self) -> type | None:
        """The base class, if the value is a part with settings of its own."""
        return self.hint if inspect.isclass(self.hint) and Part in self.hint.__mro__ else None


@functools.cache
def settings(cls: type) -> dict[str, Setting]:
    """The arguments of a dataclass's constructor: its own, then the shared ones."""
    hints = typing.get_type_hints(cls, include_extras=True)
    found = {
        field.name: Setting(
            hints[field.name],
            field.default if field.default_factory is REQUIRED else field.default_factory(),  # type: ignore[misc]
            field.metadata.get("shared", False),
        )
        for field in dataclasses.fields(cls)
        if field.init
    }
    return dict(sorted(found.items(), key=lambda item: item[1].shared))


def settings_of(part: Any) -> dict[str, Any]:
    return {name: getattr(part, name) for name in settings(part.__class__)}


def replaced[T](part: T, **changes: Any) -> T:
    """A copy with other fields, unchecked, which keeps the data that `prepare` added."""
    other = copy.copy(part)
    vars(other).update(changes)
    return other


def derived() -> Any:
    """Declares a field that is no setting, and that `prepare` fills."""
    return eqx.field(init=False, default=None, repr=False)


def shared(default: Any, optional: bool = False) -> Any:
    """Declares a setting that a base class gives all its subclasses, by keyword and last.

    A constructor that lacks only `optional` ones still counts as plain.
    """
    return eqx.field(default=default, kw_only=True, metadata={"shared": True, "optional": optional})


@functools.cache
def has_plain_constructor(cls: Any) -> bool:
    """Whether a part can be made again from its settings."""
    optional = {field.name for field in dataclasses.fields(cls) if field.metadata.get("optional")}
    return _arguments(cls) | optional == set(settings(cls))


@functools.cache
def _arguments(cls: Any) -> frozenset[str]:
    return frozenset(inspect.signature(cls.__init__).parameters) - {"self"}


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("mmw_jax.")


def type_name(cls: type) -> str:
    """The `type` of a class in a config: `rff_mcc` for `RffMcc`."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()


def kind_of(cls: type) -> type:
    """Its base class just below `Part`, such as `Noise`."""
    return next((base for base in cls.mro() if Part in base.__bases__), cls)


def has_types(cls: type) -> bool:
    """Whether a config chooses among subclasses. For the dictionary, it only gives settings."""
    return issubclass(cls, Part) and "__final__" not in vars(kind_of(cls))


@functools.cache
def built_in(kind: type) -> dict[str, type]:
    """Every final class of that kind in its package, by type name."""
    package = importlib.import_module(".".join(kind.__module__.split(".")[:2]))
    found = pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}.")
    classes = {
        type_name(cls): cls
        for module in (package, *(importlib.import_module(module.name) for module in found))
        for _, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, kind) and "__final__" in vars(cls)
    }
    return dict(sorted(classes.items()))


def find_type(kind: Any, value: Any, folder: Path = Path()) -> type:
    """The class that a `type` names. A file is relative to `folder`."""
    source = None
    if isinstance(value, Part):
        raise InputError(f"{type(value).__name__} is not of the kind {kind.__name__}.")
    if isinstance(value, str) and ":" in value[1:]:
        value, source = plugins.load(value, folder)
    elif not callable(value):
        squeezed = {name.replace("_", ""): cls for name, cls in built_in(kind).items()}
        if cls := squeezed.get(plain(value).replace("_", "")):
            return cls
        fault = "is empty" if value is None else f"unknown type {shown(value)}"
        listed = "," in str(value)
        advice = "A list goes in [brackets]." if listed else "For your own: ./file.py:Name."
        known = suggest(value, built_in(kind)) if squeezed else f"No built-in is a {kind.__name__}."
        raise InputError(f"{fault}. {known} {advice}")
    if not inspect.isclass(value) and kind not in FROM_FUNCTION:
        raise InputError(f"must be a subclass of mmw_jax's {kind.__name__}, not a function.")
    found: Any = value if inspect.isclass(value) else FROM_FUNCTION[kind](value)
    if not issubclass(found, kind):
        raise InputError(f"{found.__name__} must be a subclass of mmw_jax's {kind.__name__}.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(found.__abstractmethods__))
        raise InputError(f"{found.__name__} must define {missing}.")
    try:
        settings(found)
    except NameError as error:
        raise InputError(f"a setting of {found.__name__} has an unknown type: {error}.") from None
    if source:
        plugins.sources[found] = source
    return found


def meant(name: str, allowed: list[str]) -> str:
    """The allowed key, dotted or not, that `name` is a spelling or synonym of; or else `name`."""
    same = [key for key in allowed if plain(key) == plain(name)]
    synonyms = [key for key in allowed if plain(name) in _SYNONYMS.get(key.split(".")[-1], ())]
    return [*same, *synonyms, name][0]


def owners(name: str, kind: type) -> list[str]:
    """The built-in types that have a key like `name`."""
    keys = {typed: list(settings(cls)) for typed, cls in built_in(kind).items()}
    return [typed for typed, allowed in keys.items() if meant(name, allowed) in allowed]


def unknown_key(name: str, cls: type, where: str = "") -> str:
    """What to say about a key that `cls` lacks. `where` names another place that it may belong."""
    allowed = list(settings(cls))
    if name in vars(cls) and not is_built_in(cls):
        return f"is no setting of {cls.__name__} until it is annotated, as in '{name}: float = 1'."
    owner = f" for {type_name(cls)}" if has_types(cls) else ""
    if meant(name, allowed) in allowed:
        where = ""
    elif ":" in name:
        where = "A colon needs a space after it."
    elif name.isdigit():
        where = "A comma is no part of a number: write 0.5, not 0,5."
    elif "." in name:
        where = "Dotted keys belong under 'sweep'; here, nest them."
    elif owner and (others := owners(name, kind_of(cls))):
        where = f"It is a key of {', '.join(others)}."
    return f"unknown key{owner}. {suggest(meant(name, allowed), allowed)} {where}".strip()


def setting_name(cls: type, key: Any) -> str:
    """The setting that a key names, in any letter case; or else the key."""
    return next((name for name in settings(cls) if plain(name) == plain(key)), plain(key))


def check_settings(cls: type, given: Mapping[str, Any]) -> tuple[dict[str, Any], Faults]:
    """The given settings that pass, each as its field's type, and the faults of the rest."""
    checked, faults, known = {}, Faults(), settings(cls)
    for key, value in given.items():
        name = key if key in known else setting_name(cls, key)
        with faults.under(name):
            if name not in known:
                raise InputError(unknown_key(name, cls))
            checked[name] = _check_setting(known[name], value)
    for name in (name for name in known if name in _arguments(cls)):
        if (setting := known[name]).default is REQUIRED and name not in (*checked, *dict(faults)):
            faults.append((name, f"is required: {values.describe(setting.hint)}."))
    return checked, faults


def _check_setting(setting: Setting, value: Any) -> Any:
    if setting.kind:
        return make(setting.kind, value, setting.default)
    try:
        return values.check(value, setting.hint)
    except InputError:
        if value is not setting.default:  # As in `width: float = None`, which is no fault of ours.
            raise
        return value


def type_key(mapping: Mapping[Any, Any]) -> Any:
    """The key `type`, as the mapping spells it."""
    return next((key for key in mapping if plain(key) == "type"), None)


def as_mapping(kind: type, value: Any) -> Mapping[Any, Any]:
    """A part's type and settings, from any of the forms in which it is written."""
    if isinstance(value, Mapping | None):
        return value or {}
    if has_types(kind):
        return {"type": value}
    if plain(value) == "none":
        return {}
    example = f"{{{next(iter(settings(kind)))}: 2}}"
    raise InputError(f"must hold settings, as in {example}, not {shown(value)}.")


def name_of(part: Any) -> str:
    """The short name of a part's type, however the part is given."""
    if isinstance(part, Mapping):
        part = part.get(type_key(part), "")
    part = type(part) if isinstance(part, Part) else part
    if inspect.isclass(part) and is_built_in(part):
        return type_name(part)
    part = getattr(part, "func", part)  # A functools.partial.
    return getattr(part, "__name__", str(part).rpartition(":")[2])


def labelled(group: Any) -> Iterator[tuple[Any, Any]]:
    """Each part of a group with its label. In a list, that is the name of its type.

    >>> list(labelled(["lms", {"fast": {"type": "lms"}}]))
    [('lms', 'lms'), ('fast', {'type': 'lms'})]
    """
    for item in group if isinstance(group, list | tuple) else [] if group is None else [group]:
        key = type_key(item) if isinstance(item, Mapping) else None
        has_labels = isinstance(item, Mapping) and (not key or isinstance(item[key], Mapping))
        yield from item.items() if has_labels else [(name_of(item), item)]


def make[T](kind: type[T], value: Any, default: Any = REQUIRED) -> T:
    """A part, from an object, a class, a type's name, or a mapping of a `type` and settings.

    A mapping with no `type` takes that of `default`, which is a part or a type's name.
    """
    if isinstance(value, kind):
        return value
    given, faults = dict(as_mapping(kind, value)), Faults()
    fallback = (
        type(default) if isinstance(default, kind) else None if default is REQUIRED else default
    )
    with faults.under("type"):
        cls: Any = find_type(kind, given.pop(type_key(given), fallback))
    faults.check()
    checked, faults = check_settings(cls, given)
    faults.check()
    common = {name: checked.pop(name) for name in list(checked) if settings(cls)[name].shared}
    try:
        return replaced(cls(**checked), **common)
    except dataclasses.FrozenInstanceError:
        advice = "Declare settings as fields, as in 'width: float = 1', and drop __init__."
        raise InputError(f"{cls.__name__} sets an attribute that is no field. {advice}") from None
    except (ValueError, TypeError) as error:
        raise error if isinstance(error, InputError) else InputError(str(error)) from None


class Preparer:
    """Calls `prepare` once for equal parts, so that a sweep reads and holds a file's data once."""

    def __init__(self) -> None:
        self._known: dict[Any, tuple[Part, Any]] = {}

    def __call__(self, part: Part, link: Any, seed: int) -> Any:
        leaves, tree = jax.tree.flatten(part)
        # Arrays and functions are told apart by identity, which lasts while `part` is kept.
        numbers = tuple(x if isinstance(x, float | int | str) else id(x) for x in leaves)
        key = tree, numbers, link, seed
        if key not in self._known:
            try:
                self._known[key] = part, part.prepare(link, seed)
            except (InputError, OSError) as error:
                self._known[key] = part, error
        if isinstance(prepared := self._known[key][1], Exception):
            raise prepared
        return prepared
