"""A one-dimensional search over positive values: a scan by decades, then gradient descent."""

import decimal
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import optax

SCAN_DECADES = 2
"""To each side of the start, before the scan follows the error outwards."""
MAX_DECADES = 12
LEVEL = 1e-4
"""A fall in the logarithm of the error that is not worth another decade."""
DESCENT_STEPS = 10

# The error is a gentle slope on one side of its minimum and a cliff on the other, so only the
# gradient's sign says anything about the distance. Steps shrink from half a decade to 1%.
_OPTIMIZER = optax.chain(
    optax.scale_by_sign(),
    optax.scale_by_learning_rate(optax.exponential_decay(math.log(10) / 2, 1, 0.6)),
)


class Point(NamedTuple):
    """The logarithm of the error at a value, and its derivative by the value's logarithm."""

    loss: float
    value: float
    slope: float


class Search:
    """Tries only values of three significant digits, so that what is printed was simulated."""

    def __init__(
        self, objective: Callable[[float], tuple[float, float]], low: float, high: float
    ) -> None:
        self.objective = objective
        self.low, self.high = _rounded(low, decimal.ROUND_UP), _rounded(high, decimal.ROUND_DOWN)
        self.tried: dict[float, Point] = {}

    @property
    def best(self) -> Point:
        return min(self.tried.values())

    def at(self, value: float) -> Point:
        value = min(max(_rounded(value), self.low), self.high)
        if value not in self.tried:
            loss, slope = self.objective(value)
            self.tried[value] = Point(math.inf if math.isnan(loss) else loss, value, slope)
        return self.tried[value]

    def scan(self, start: float) -> None:
        """Tries the decades around `start`, and more while the error falls towards an end."""
        start = self.at(start).value
        for decade in range(-SCAN_DECADES, SCAN_DECADES + 1):
            self.at(start * 10.0**decade)
        for _ in range(MAX_DECADES - SCAN_DECADES):
            best, values = self.best, sorted(self.tried)
            if len(values) < 2 or values[0] < best.value < values[-1]:
                return
            factor, neighbour = (0.1, values[1]) if best.value == values[0] else (10, values[-2])
            if self.tried[neighbour].loss - best.loss < LEVEL:
                return
            self.at(best.value * factor)

    def descend(self) -> None:
        """Follows the gradient from the best point so far."""
        point = self.best
        state = _OPTIMIZER.init(np.float32(0))
        for _ in range(DESCENT_STEPS):
            # A diverged point has no gradient: turn back towards the best.
            usable = math.isfinite(point.loss) and math.isfinite(point.slope)
            slope = point.slope if usable else point.value - self.best.value
            update, state = _OPTIMIZER.update(np.float32(slope or 1), state)
            factor = math.exp(update)
            ahead = self.at(point.value * factor)
            # A threshold has no gradient anywhere: look to both sides.
            point = ahead if slope else min(point, ahead, self.at(point.value / factor))


def _rounded(value: float, rounding: str = decimal.ROUND_HALF_EVEN) -> float:
    return float(decimal.Context(3, rounding).create_decimal(str(value)))
