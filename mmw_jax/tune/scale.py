"""The scale on which a setting is searched, which follows from its range."""

import itertools
import math
from typing import Any, NamedTuple

from scipy.special import expit

from mmw_jax.parts import values

UNBOUNDED = 1e30
RESOLUTION = 0.01
"""A step on the scale that three significant digits can show."""


class Scale(NamedTuple):
    """A range of one sign, with the position log((value − low)/(high − value)) along it.

    That is the logarithm of the distance to the nearer end: of μ for a step size, whose other end
    is 1e30, and of 1 − λ for a forgetting factor.

    >>> scale = Scale(0, 1)
    >>> [scale.value(scale.position(0.99) + n * math.log(10)) for n in (-4, 0, 1)]
    [0.0098, 0.99, 0.99899]
    """

    low: float
    high: float
    closed: tuple[float, ...] = ()
    """The ends that the setting may take."""

    def position(self, value: float) -> float:
        above = max(value - self.low, self._least_distance(self.low))
        return math.log(above / max(self.high - value, self._least_distance(self.high)))

    def value(self, position: float, resolution: float = RESOLUTION) -> float:
        """The value there, with just the digits that `resolution` needs. It is never an end."""
        end, inwards = (self.low, 1) if position < 0 else (self.high, -1)
        distance = (self.high - self.low) * float(expit(-abs(position)))
        distance = max(distance, self._least_distance(end))
        decimals = math.ceil(-math.log10(min(max(resolution, 1e-6), RESOLUTION)))
        return round(end + inwards * distance, decimals - math.floor(math.log10(distance)))

    def inside(self, value: float) -> float:
        """`value` if it lies between the ends, or else one a little way in from the nearer."""
        margin = 0.1 * min(1, self.high - self.low)
        if self.low < value < self.high:
            return value
        moved = self.low + margin if value <= self.low else self.high - margin
        return self.value(self.position(moved))

    def _least_distance(self, end: float) -> float:
        """The least by which float32 tells a value from that end."""
        return max(1 / UNBOUNDED, 1e-6 * min(abs(end), self.high - self.low))


def scales(hint: Any) -> list[Scale]:
    """The range of an annotated float, as one scale for each sign that it allows."""
    edge = values.bounds(hint)
    low = max(-UNBOUNDED, edge.get("ge", -UNBOUNDED), edge.get("gt", -UNBOUNDED))
    high = min(UNBOUNDED, edge.get("le", UNBOUNDED), edge.get("lt", UNBOUNDED))
    ends = [float(end) for end in ((low, 0, high) if low < 0 < high else (low, high))]
    # A bound such as 1e15 only keeps a number within float32, and is no value to offer.
    stated = (end for end in ends if end == 0 or 1e-12 < abs(end) < 1e12)
    closed = tuple(end for end in stated if end not in (edge.get("gt"), edge.get("lt")))
    return [Scale(*pair, closed) for pair in itertools.pairwise(ends) if pair[0] < pair[1]]
