"""The built-in parts and their settings, read off the classes themselves."""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
import re
import typing
from typing import Any, NamedTuple

from mmw_jax.arrays import Dictionary
from mmw_jax.channels import Channel
from mmw_jax.estimators import AdaptiveFilter, Estimator, Schedule, Weight
from mmw_jax.noise import Noise
from mmw_jax.training import Training

KINDS = (Channel, Training, Noise, Estimator, Schedule)
REQUIRED = dataclasses.MISSING


class Setting(NamedTuple):
    hint: Any
    default: Any

    @property
    def kind(self) -> type | None:
        """The base class, if the value is a part with settings of its own."""
        return self.hint if self.hint in (*KINDS, Dictionary) else None


def bases(kind: type) -> tuple[type, ...]:
    """The classes that may stand for `kind`. A weight stands for the filter that uses it."""
    return (Estimator, Weight) if kind is Estimator else (kind,)


def type_name(cls: type) -> str:
    """The `type` of a class in a config.

    >>> from mmw_jax.estimators import RffMcc
    >>> type_name(RffMcc)
    'rff_mcc'
    """
    return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("mmw_jax.")


@functools.cache
def built_in(kind: type) -> dict[str, type]:
    """Every public final class of that kind in its package, by type name."""
    package = importlib.import_module(".".join(kind.__module__.split(".")[:2]))
    found = pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}.")
    modules = [package, *(importlib.import_module(module.name) for module in found)]
    classes = {
        type_name(cls): cls
        for module in modules
        for name, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, bases(kind)) and vars(cls).get("__final__") and name[0] != "_"
        if cls is not AdaptiveFilter
    }
    return dict(sorted(classes.items()))


@functools.cache
def own_settings(cls: type) -> dict[str, Setting]:
    """The arguments of the class's constructor."""
    hints = typing.get_type_hints(cls, include_extras=True)
    return {
        field.name: Setting(
            hints[field.name],
            field.default if field.default_factory is REQUIRED else field.default_factory(),  # type: ignore[misc]
        )
        for field in dataclasses.fields(cls)
        if field.init
    }


@functools.cache
def settings(cls: type) -> dict[str, Setting]:
    """The keys of the class's section. A weight's section also holds those of its filter."""
    own = own_settings(cls)
    if not issubclass(cls, Weight):
        return own
    shared = own_settings(AdaptiveFilter).items()
    return own | {name: setting for name, setting in shared if name not in (*own, "weight")}


def has_plain_constructor(part: Any) -> bool:
    """Whether the part can be made again from its fields."""
    cls: type = type(part)
    return set(inspect.signature(type(part).__init__).parameters) - {"self"} == set(
        own_settings(cls)
    )
