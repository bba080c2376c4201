"""Searches for the least error: along one setting, and across several by Nelder–Mead."""

import decimal
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import optax
import scipy.optimize

from mmw_jax.tune.scale import RESOLUTION, Scale

DECADE = math.log(10)
SCAN_DECADES = 2
"""To each side of the start, before the scan follows the error outwards."""
MAX_DECADES = 12
LEVEL = 1e-4
"""A fall in the logarithm of the error that is not worth another decade."""
TOLERANCE = 5e-3
"""A rise in the logarithm of the error, 0.02 dB, within which a minimum counts as found."""
DESCENT_STEPS = 10
MAX_BISECTIONS = 40
SIMPLEX_VALUES = 50
"""The most values that Nelder–Mead tries, for each setting."""

# The error is a gentle slope on one side of its minimum and a cliff on the other, so only the
# gradient's sign says anything about the distance. Steps shrink from half a decade to 1%.
_OPTIMIZER = optax.chain(
    optax.scale_by_sign(),
    optax.scale_by_learning_rate(optax.exponential_decay(DECADE / 2, 1, 0.6)),
)


class Point(NamedTuple):
    """The logarithm of the error at a value, and a number with the sign of its derivative."""

    loss: float
    value: float
    slope: float


class Minimum(NamedTuple):
    """The outcome of a search along one setting."""

    loss: float
    value: float
    remark: str
    """What decided the value, if the error does not rise to both sides of it."""
    scale: Scale
    width: float
    """The distance on the scale within which the error rises by 1 dB, up to half a decade."""


class Guard(NamedTuple):
    """An upper bound on a setting."""

    name: str
    bound: float
    usually_binds: bool = False

    @property
    def remark(self) -> str:
        return f"at the {self.name}"

    @property
    def limit(self) -> float:
        """The bound, rounded down to three significant digits."""
        return float(decimal.Context(3, decimal.ROUND_DOWN).create_decimal(str(self.bound)))


class Search:
    """Rounds each value before it tries it, so that what is printed was simulated."""

    def __init__(
        self,
        objective: Callable[[float], tuple[float, float]],
        scale: Scale,
        guard: Guard | None = None,
    ) -> None:
        self.objective, self.scale = objective, scale
        self.guard = guard if guard and scale.low < guard.limit < scale.high else None
        self.tried: dict[float, Point] = {}

    def minimum(self, start: float) -> Minimum:
        """The local minimum to which a scan around `start` leads."""
        guard, first = self.guard, self._at(self.scale.inside(start))
        if guard and guard.usually_binds and self._at(guard.limit).slope < 0:
            return self._found(self._at(guard.limit), guard.remark)
        self._scan(first.value)
        if self._is_level():
            return self._found(first, "no effect on the error")
        self._descend()
        self._bisect()
        best, points = self._best(), self._points()
        if guard and points[-1].value == guard.limit and points[-1].loss - best.loss < LEVEL:
            return self._found(points[-1], guard.remark)
        for outermost, end in ((points[0], self.scale.low), (points[-1], self.scale.high)):
            if outermost.loss - best.loss < LEVEL:
                if end in self.scale.closed and self._at(end).loss - best.loss < LEVEL:
                    return self._found(self._at(end), "at the end of its range")
                return self._found(best, "the error levels off: no minimum")
        return self._found(best)

    def _found(self, point: Point, remark: str = "") -> Minimum:
        worse = (other for other in self.tried.values() if other.loss > point.loss + DECADE / 10)
        distances = (abs(self._position(other) - self._position(point)) for other in worse)
        return Minimum(point.loss, point.value, remark, self.scale, min([DECADE / 2, *distances]))

    def _at(self, value: float) -> Point:
        value = min(value, self.guard.limit) if self.guard else value
        if value not in self.tried:
            loss, slope = self.objective(value)
            self.tried[value] = Point(math.inf if math.isnan(loss) else loss, value, slope)
        return self.tried[value]

    def _beside(self, point: Point, step: float, resolution: float = RESOLUTION) -> Point:
        return self._at(self.scale.value(self._position(point) + step, resolution))

    def _position(self, point: Point) -> float:
        return self.scale.position(point.value)

    def _best(self) -> Point:
        return min(self.tried.values())

    def _points(self) -> list[Point]:
        return [self.tried[value] for value in sorted(self.tried)]

    def _is_level(self, within: float = LEVEL) -> bool:
        """Whether all values gave the same error, or all diverged."""
        return not max(self.tried.values()).loss - self._best().loss >= within

    def _scan(self, start: float) -> None:
        """Tries the decades around `start`, and more while the error is level or falls outwards."""
        for decade in range(1, MAX_DECADES + 1):
            for side in (-1, 1):
                outermost, *inner = self._points()[::-side]
                falls = all(point.loss - outermost.loss >= LEVEL for point in inner)
                if decade <= SCAN_DECADES or falls or self._is_level(10 * LEVEL):
                    self._beside(self.tried[start], side * decade * DECADE)

    def _descend(self) -> None:
        """Follows the gradient from the best point so far."""
        point, state = self._best(), _OPTIMIZER.init(np.float32(0))
        for _ in range(DESCENT_STEPS):
            # A diverged point has no gradient: turn back towards the best.
            usable = math.isfinite(point.loss) and math.isfinite(point.slope)
            slope = point.slope if usable else point.value - self._best().value
            update, state = _OPTIMIZER.update(np.float32(math.copysign(1, slope)), state)
            ahead = self._beside(point, step := float(update))  # type: ignore[arg-type]
            # A threshold has no gradient anywhere: look to both sides.
            point = ahead if slope else min(point, ahead, self._beside(point, -step))

    def _bisect(self) -> None:
        """Closes in on a minimum that is too sharp for the descent, with more digits."""
        for _ in range(MAX_BISECTIONS):
            points = self._points()
            if not 0 < (place := points.index(best := self._best())) < len(points) - 1:
                return
            sides = points[place - 1], points[place + 1]
            gaps = [self._position(side) - self._position(best) for side in sides]
            slopes = [
                (s.loss - best.loss) / (abs(g) or 1) for s, g in zip(sides, gaps, strict=True)
            ]
            step = max(gaps, key=abs) / 2
            if not 2 * abs(step) * max(slopes) >= TOLERANCE:  # The most a convex error could fall.
                return
            self._beside(best, step, abs(step) / 2)


def simplex(objective: Callable[[list[float]], float], start: Sequence[Minimum]) -> list[float]:
    """The best values near `start`. It follows a valley that no one setting could follow alone."""

    def values(steps: np.ndarray) -> list[float]:
        return [
            one.scale.value(one.scale.position(one.value) + step * one.width, one.width / 50)
            if step
            else one.value
            for one, step in zip(start, steps.tolist(), strict=True)
        ]

    corners = np.eye(len(start) + 1, len(start), -1)
    limits = {"xatol": 0.05, "fatol": TOLERANCE / 10, "maxfev": SIMPLEX_VALUES * len(start)}
    with np.errstate(invalid="ignore"):  # A diverged corner has an infinite loss.
        found = scipy.optimize.minimize(
            lambda steps: objective(values(steps)),
            corners[0],
            method="Nelder-Mead",
            options={"initial_simplex": corners, **limits},
        )
    return values(found.x)
