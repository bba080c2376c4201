"""The settings of an estimator that can be tuned, and the estimator with other values for them."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mmw_jax import parts
from mmw_jax.config import Row
from mmw_jax.config.text import Origin
from mmw_jax.config.tree import Change
from mmw_jax.estimators import Estimator, base
from mmw_jax.parts import values
from mmw_jax.settings import plain
from mmw_jax.tune.scale import Scale, scales

Path = tuple[str, ...]


class Target(NamedTuple):
    """A float field: where it lies in an estimator, its value, and its range."""

    path: Path
    value: float | None
    scales: list[Scale]


def targets(estimator: Any, path: Path = (), prefix: str = "") -> Iterator[tuple[str, Target]]:
    """Each float field by its name in the estimator's section, as a weight's fields are too."""
    part = get(estimator, path)
    for name, setting in parts.settings(part.__class__).items():
        value = getattr(part, name)
        if isinstance(value, parts.Part):
            inner = prefix if value is estimator.named_part() else f"{prefix}{name}."
            yield from targets(estimator, (*path, name), inner)
        for option in values.options(setting.hint):
            is_real = [*values.members(option)] == [float] and values.is_scalar(option)
            if is_real and isinstance(value, float | None) and (found := scales(option)):
                yield plain(prefix + name), Target((*path, name), value, found)


def written(row: Row, settings: Mapping[str, float]) -> Any:
    """The row's estimator, not yet prepared, as a config with these settings would make it."""
    at, tree = ("estimators", row.label), row.tree
    step_size = tree.value(("step_size",)) if tree.has(("step_size",)) else None

    def made(value: Any) -> Any:
        return parts.make(Estimator, value).for_scenario(row.cell.scenario, step_size)  # type: ignore[type-abstract]

    if at not in tree.entries:
        changes = [Change((*at, *name.split(".")), v, Origin()) for name, v in settings.items()]
        return made(tree.changed(changes, quietly=True).value(at))
    estimator = made(tree.value(at))
    for name, value in settings.items():  # An object's class may have an __init__ of its own.
        estimator = put(estimator, dict(targets(estimator))[name].path, value)
    return estimator


def prepared(row: Row, settings: Mapping[str, float]) -> Any:
    """The row's estimator with these settings, ready to run."""
    return base.prepared(written(row, settings), row.cell.scenario)


def get(part: Any, path: Path) -> Any:
    return functools.reduce(getattr, path, part)


def put(part: Any, path: Path, value: Any) -> Any:
    inner = put(getattr(part, path[0]), path[1:], value) if path[1:] else value
    return parts.replaced(part, **{path[0]: inner})
