"""Tuned values as lines for the config."""

import itertools
from typing import Any

from ruamel.yaml import YAML

from mmw_jax.config import text
from mmw_jax.config.axes import Axis
from mmw_jax.tune.tuner import Tuned, Tuner


def config_lines(tuner: Tuner, results: list[Tuned]) -> str:
    """YAML that sets every point's value, with a comment that says where it goes.

    Where the values differ, the fewest axes that tell them apart become one axis of cases.
    """
    axes = _deciding_axes(tuner, results)
    swept = [tuner.key] * any(axis.keys == tuner.keys for axis in tuner.study.axes)
    replaced = ", ".join([axis.name for axis in axes] + swept)
    if not axes:
        setting: Any = results[0].value
        for key in reversed(tuner.keys):
            setting = {key: setting}
        removal = f", and take {replaced} out of the sweep" if swept else ""
        return f"# Add to the estimator's settings{removal}.\n{text.dump(setting)}"
    written = YAML(typ="safe").load(tuner.study.resolved)["sweep"]
    cases = {}
    for result in results:
        labels = [result.point[axis.name] for axis in axes]
        case: dict[str, Any] = {}
        for axis, label in zip(axes, labels, strict=True):
            case |= _changes(axis, label, written)
        cases[", ".join(map(str, labels))] = case | {tuner.key: result.value}
    name = next((axis.name for axis in axes if not axis.keys), "point")
    return f"# In the sweep, in place of {replaced}.\n{text.dump({'sweep': {name: cases}})}"


def _deciding_axes(tuner: Tuner, results: list[Tuned]) -> list[Axis]:
    """They include any axis whose cases set the key, as two axes cannot both set it."""
    axes = [axis for axis in tuner.study.axes if axis.name in results[0].point]
    needed = {axis.name for axis in axes if tuner.keys in axis.touches()}
    for count in range(len(axes)):
        for chosen in itertools.combinations(axes, count):
            pairs = {(tuple(r.point[axis.name] for axis in chosen), r.value) for r in results}
            if len(dict(pairs)) == len(pairs) and needed <= {axis.name for axis in chosen}:
                return list(chosen)
    return axes


def _changes(axis: Axis, label: Any, written: dict[str, Any]) -> dict[str, Any]:
    key = ".".join(axis.keys) or axis.name
    entries = written[key]
    entry = entries[label if isinstance(entries, dict) else axis.labels.index(label)]
    return {key: entry} if axis.keys else entry
