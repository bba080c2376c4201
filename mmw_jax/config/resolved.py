"""The config with every default filled in, as YAML that gives the same experiment again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from mmw_jax import parts
from mmw_jax.config import text
from mmw_jax.config.axes import Axis
from mmw_jax.config.tree import GROUPS, Change, Keys, Tree
from mmw_jax.parts import plugins


def render(tree: Tree, sweep: list[Axis]) -> str:
    retyped = {keys[:-1] for axis in sweep for keys in axis.touches() if keys[-1] == "type"}
    document = _written(tree, (), retyped) | {"sweep": {}}
    for axis in sweep:
        key, found = ".".join(axis.keys) or axis.name, [_case(tree, case) for case in axis.changes]
        if axis.keys:  # What a case gives for the axis's key is a value, or settings of the part.
            inner = [{k.removeprefix(f"{key}."): v for k, v in case.items()} for case in found]
            found = [case.get(key, case) for case in inner]
        # A part is written out in full, which would give it another label.
        labelled = axis.labelled or all(isinstance(value, Mapping) for value in found)
        document["sweep"][key] = dict(zip(axis.labels, found, strict=True)) if labelled else found
    return text.dump(document)


def _case(tree: Tree, changes: list[Change]) -> dict[str, Any]:
    """Each change as the tree takes it, so that files and classes are named in full."""
    tree, case, wholes = tree.changed(changes, quietly=True), {}, list[Keys]()
    for change in sorted(changes, key=Change.precedence):
        if not any(map(change.within, wholes)):
            keys = change.keys
            written = _written(tree, keys, {keys}) if tree.has(keys) else _plain(change.value)
            case[".".join(keys)] = written
            wholes += [keys] * tree.is_section(keys)
    return case


def _written(tree: Tree, at: Keys, sparse: set[Keys]) -> Any:
    """What lies at a key. The sections in `sparse` get no defaults, as their type may change."""
    if at in GROUPS:
        return {label: _written(tree, (*at, label), sparse) for label in tree.labels(at[0])}
    if not tree.is_section(at):
        return _plain(tree.value(at))
    cls = tree.get(*at, "type")
    if not cls or (at in tree.entries and not parts.has_plain_constructor(cls)):
        return _plain(tree.get(*at))
    document = {"type": _plain(cls)} if parts.has_types(cls) else {}
    for name, setting in tree.settings(at).items():
        if (*at, name) in tree.entries or tree.is_section((*at, name)):
            document[name] = _written(tree, (*at, name), sparse)
        elif at not in sparse and _can_be_typed(setting.default):
            document[name] = _plain(setting.default)
    return document


def _can_be_typed(default: Any) -> bool:
    return default is not parts.REQUIRED and not any(map(eqx.is_array, jax.tree.leaves(default)))


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        built_in = parts.is_built_in(value)
        return parts.type_name(value) if built_in else plugins.source_of(value).reference
    if isinstance(value, parts.Part):
        return _plain({"type": type(value)} | parts.settings_of(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if eqx.is_array(value):
        return f"<array of shape {value.shape}>" if value.ndim else _plain(value.item())
    if isinstance(value, Path | str):
        return str(value)
    return value if isinstance(value, bool | int | float | None) else repr(value)
