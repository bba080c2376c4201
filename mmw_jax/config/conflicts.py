"""Axes that contradict each other, or that could change nothing."""

from mmw_jax.config import catalog
from mmw_jax.config.axes import Axis
from mmw_jax.config.overrides import PLACE
from mmw_jax.config.problems import Problems, Section, origin_of
from mmw_jax.config.tree import Keys


def check(tree: Section, sweep: list[Axis], problems: Problems) -> None:
    _check_overlaps(sweep, problems)
    swept = {keys: axis.origin for axis in sweep for keys in axis.touches()}

    def is_set(section: Section, keys: Keys) -> bool:
        return section.get(keys[-1]) is not None or any(a.keys == keys for a in sweep)

    def refuse(key: str, reason: str) -> None:
        # A file may state a value that it then overrides. To sweep or `--set` that is a slip.
        origin = swept.get((key,), origin_of(tree, key))
        if (key,) in swept or origin.place == PLACE:
            problems.add(key, origin, f"changes nothing, as {reason}. Set those instead.")

    if is_set(tree, ("rx_array",)) and is_set(tree, ("tx_array",)):
        refuse("array", "rx_array and tx_array override it")
    own_steps = [
        is_set(section, ("estimators", label, "step_size"))
        for label, section in tree["estimators"].items()
        if section["type"] and "step_size" in catalog.settings(section["type"])
    ]
    replaced = any(keys[0] == "estimators" and len(keys) == 2 for keys in swept)
    if own_steps and all(own_steps) and not replaced:
        refuse("step_size", "every filter has a step_size of its own")


def _wins(axis: Axis, other: Axis, mark: Keys | str) -> bool:
    """Whether `--set` made the axis, and `other` only names its key within whole parts."""
    return axis.origin.place == PLACE and mark == axis.keys and mark not in other.touches()


def _check_overlaps(sweep: list[Axis], problems: Problems) -> None:
    """Refuses two axes of one name, and two that set the same key."""
    seen: dict[Keys | str, Axis] = {}
    for axis in sweep:
        marks: list[Keys | str] = [*sorted(axis.names()), axis.name]
        for mark in marks:
            other = seen.setdefault(mark, axis)
            if other is not axis and not (_wins(axis, other, mark) or _wins(other, axis, mark)):
                where = other.origin.place or "another axis"
                key = mark if isinstance(mark, str) else ".".join(mark)
                problems.add(key, axis.origin, f"is swept twice: also at {where}. Keep one.")
                break
