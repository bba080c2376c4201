"""The config with every default filled in, as YAML that gives the same experiment again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmw_jax.arrays import Dictionary, Part
from mmw_jax.config import catalog, plugins, text, values
from mmw_jax.config.axes import Axis, Change, precedence
from mmw_jax.config.problems import Origin, Section, origin_of
from mmw_jax.config.tree import Keys, Reader, section_at
from mmw_jax.experiment import Experiment
from mmw_jax.settings import InputError


def render(reader: Reader, tree: Section, sweep: list[Axis]) -> str:
    retyped = {keys[:-1] for axis in sweep for keys in axis.touches() if keys[-1] == "type"}
    document = _section(tree, (), retyped)
    document["sweep"] = {}
    for axis in sweep:
        cases = [_case(reader.scratch(), tree, changes) for changes in axis.changes]
        key = ".".join(axis.keys) or axis.name
        found = [_value(key, case) for case in cases] if axis.keys else cases
        # A part is written out in full, which would give it another label.
        labelled = axis.labelled or all(isinstance(value, Mapping) for value in found)
        document["sweep"][key] = dict(zip(axis.labels, found, strict=True)) if labelled else found
    return text.dump(document)


def _case(reader: Reader, tree: Section, changes: list[Change]) -> dict[str, Any]:
    """Each change as the tree takes it, so that files and classes are named in full."""
    ordered = sorted(changes, key=precedence)
    for change in ordered:
        tree = reader.assign(tree, *change)
    case, wholes = {}, list[Keys]()
    for change in ordered:
        keys, parent = change.keys, section_at(tree, change.keys[:-1])
        if any(map(change.within, wholes)):
            continue
        if (section := section_at(tree, keys)) is not None:
            case[".".join(keys)] = _section(section, keys, {keys})
            wholes.append(keys)
        elif parent is not None and keys[-1] in parent:
            case[".".join(keys)] = _entry(parent, keys[-1])
        else:
            case[".".join(keys)] = _plain(change.value)
    return case


def _value(key: str, case: dict[str, Any]) -> Any:
    """What the case gives for an axis's key: a value, or settings of the part."""
    return case.get(key, {name.removeprefix(f"{key}."): value for name, value in case.items()})


def _section(section: Section, at: Keys, sparse: set[Keys]) -> Any:
    cls = section["type"]
    if cls is None:
        return _plain(section.get("ready"))
    document = {} if cls in (Experiment, Dictionary) else {"type": _plain(cls)}
    for name, setting in catalog.settings(cls).items():
        if (*at, name) == ("estimators",):
            document[name] = {k: _section(v, (name, k), sparse) for k, v in section[name].items()}
        elif name in section and setting.kind:
            document[name] = _section(section[name], (*at, name), sparse)
        elif name in section:
            document[name] = _entry(section, name)
        elif at not in sparse and setting.default is not catalog.REQUIRED:
            document[name] = _plain(setting.default)
    return document


def _entry(section: Section, name: str) -> Any:
    if name == "type":
        return _plain(section[name])
    origin: Origin = origin_of(section, name)
    try:
        return _plain(
            values.check(section[name], catalog.settings(section["type"])[name].hint, origin)
        )
    except InputError:  # Every point overrides this value, or the config would have been refused.
        return _plain(section[name])


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        return catalog.type_name(value) if catalog.is_built_in(value) else plugins.reference(value)
    if isinstance(value, Part):
        fields = catalog.own_settings(type(value))
        return {"type": _plain(type(value))} | {k: _plain(getattr(value, k)) for k in fields}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | jax.Array | np.generic):
        return f"<array of shape {value.shape}>" if value.ndim else _plain(value.item())
    if isinstance(value, Path):
        return str(value)
    return value if isinstance(value, bool | int | float | str | None) else repr(value)
