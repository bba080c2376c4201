"""Tuned values as lines for the config, and as the whole config with those lines in it."""

import itertools
from typing import Any

from ruamel.yaml import YAML

from mmw_jax.config import text
from mmw_jax.config.axes import Axis, section_of
from mmw_jax.config.tree import Keys
from mmw_jax.tune.tuner import Tuned, Tuner


def config_lines(tuner: Tuner, results: list[Tuned]) -> str:
    """YAML that sets every point's values, with comments that say where it goes."""
    settings: dict[str, Any] = {}
    replaced, sweep = _place(tuner, results, settings)
    names, lines = ", ".join(replaced), ""
    for key, value in tuner.reserved.items():
        lines += f"# Set {key} to {value}, so that the sweep scores nothing that was tuned on.\n"
    if settings:
        removal = f", and take {names} out of the sweep" if replaced and not sweep else ""
        lines += f"# Add to the estimator's settings{removal}.\n{text.dump(settings)}"
    if sweep:
        lines += f"# In the sweep, in place of {names}.\n{text.dump({'sweep': sweep})}"
    return lines


def tuned_config(tuner: Tuner, results: list[Tuned]) -> str:
    """The study's resolved config, with those lines in it."""
    document = YAML(typ="safe").load(tuner.study.resolved)
    replaced, sweep = _place(tuner, results, document)
    document["sweep"] = sweep | {k: v for k, v in document["sweep"].items() if k not in replaced}
    return f"# Tuned on {tuner.trials} trials: {', '.join(tuner.names)}.\n{text.dump(document)}"


def _place(
    tuner: Tuner, results: list[Tuned], document: dict[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """Writes each value that all points share into `document`.

    For the rest, the fewest axes that tell them apart become one axis of cases. Returns the keys
    that leave the sweep, and that axis.
    """
    varying = {}
    for keys in tuner.keys:
        own = [(r.point, r.values[".".join(keys[2:])]) for r in results if r.label == keys[1]]
        if deciding := _deciding_axes(tuner.study.axes, keys, own):
            varying[".".join(keys)] = deciding, {_labels(deciding, p): value for p, value in own}
            continue
        section = document
        for key in keys[:-1]:
            section = section.setdefault(key, {})
        section[keys[-1]] = own[0][1]
    axes = [a for a in tuner.study.axes if any(a is b for own, _ in varying.values() for b in own)]
    written = YAML(typ="safe").load(tuner.study.resolved)["sweep"]
    replaced = [*map(_key, axes), *(name for name in tuner.names if name in written)]
    cases = {}
    for labels in itertools.product(*(axis.labels for axis in axes)):
        point = {axis.name: label for axis, label in zip(axes, labels, strict=True)}
        case: dict[str, Any] = {}
        for axis in axes:
            case |= _changes(axis, point[axis.name], written)
        tuned = {key: table[_labels(own, point)] for key, (own, table) in varying.items()}
        cases[", ".join(map(str, labels))] = case | tuned
    unused = (
        name for name in ("point", *(f"point{n}" for n in range(2, 99))) if name not in written
    )
    name = next((axis.name for axis in axes if not axis.keys), next(unused))
    return replaced, {name: cases} if axes else {}


def _deciding_axes(sweep: list[Axis], keys: Keys, found: list[tuple[Any, float]]) -> list[Axis]:
    """They include any axis that sets the key or replaces its section, as that would undo it."""
    axes = [axis for axis in sweep if axis.name in found[0][0]]
    sections = {keys[:length] for length in range(2, len(keys) + 1)}
    needed = {axis.name for axis in axes if sections & {*map(section_of, axis.touches())}}
    for count in range(len(axes)):
        for chosen in map(list, itertools.combinations(axes, count)):
            pairs = {(_labels(chosen, point), value) for point, value in found}
            if len(dict(pairs)) == len(pairs) and needed <= {axis.name for axis in chosen}:
                return chosen
    return axes


def _labels(axes: list[Axis], point: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(point[axis.name] for axis in axes)


def _key(axis: Axis) -> str:
    return ".".join(axis.keys) or axis.name


def _changes(axis: Axis, label: Any, written: dict[str, Any]) -> dict[str, Any]:
    """What the axis sets at that label, by dotted keys."""
    key = _key(axis)
    entry = written[key][label if isinstance(written[key], dict) else axis.labels.index(label)]
    if not axis.keys:
        return entry
    whole = any(change.keys == axis.keys for change in axis.changes[axis.labels.index(label)])
    return {key: entry} if whole else {f"{key}.{name}": value for name, value in entry.items()}
