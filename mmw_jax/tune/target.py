"""The setting that is tuned: where it lies in an estimator, and the values that it may take."""

import dataclasses
import functools
from typing import Any, NamedTuple, get_args

import equinox as eqx
from annotated_types import Ge, Gt, Le, Lt

from mmw_jax.config import catalog, values
from mmw_jax.config.problems import suggest
from mmw_jax.estimators import AdaptiveFilter, Estimator

_WIDEST = (1e-30, 1e30)


class Target(NamedTuple):
    """A float field of an estimator or of one of its parts."""

    path: tuple[str, ...]
    low: float
    high: float

    def get(self, estimator: Estimator) -> Any:
        return functools.reduce(getattr, self.path, estimator)

    def put(self, estimator: Estimator, value: Any) -> Estimator:
        return eqx.tree_at(self.get, estimator, value, is_leaf=lambda leaf: leaf is None)


def find(estimator: Estimator, name: str) -> Target:
    """The setting that the estimator's section calls `name`. Raises `LookupError` with advice."""
    known = _targets(estimator, ())
    if name not in known:
        advice = suggest(name, known) if known else "This estimator has none."
        raise LookupError(f"only a setting that takes a real number can be tuned. {advice}")
    return known[name]


def _targets(part: Any, path: tuple[str, ...], prefix: str = "") -> dict[str, Target]:
    found: dict[str, Target] = {}
    for name, setting in catalog.own_settings(part.__class__).items():
        value = getattr(part, name)
        if dataclasses.is_dataclass(value):
            # A weight's settings stand in its filter's section.
            inline = isinstance(part, AdaptiveFilter) and name == "weight"
            found |= _targets(value, (*path, name), prefix if inline else f"{prefix}{name}.")
        for option in values.options(setting.hint):
            kind, *limits = get_args(option) or (option,)
            if kind is float and (value is None or isinstance(value, float)):
                found[prefix + name] = Target((*path, name), *_range(limits))
    return found


def _range(limits: list[Any]) -> tuple[float, float]:
    """The positive part of a field's range, since the search runs in the logarithm."""
    low, high = _WIDEST
    for limit in limits:
        match limit:
            case Ge(ge=int(edge) | float(edge)):
                low = max(low, edge)
            case Gt(gt=int(edge) | float(edge)):
                low = max(low, 1.001 * edge)
            case Le(le=int(edge) | float(edge)):
                high = min(high, edge)
            case Lt(lt=int(edge) | float(edge)):
                high = min(high, 0.999 * edge)
    return low, high
