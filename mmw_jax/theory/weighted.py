"""The floor and learning curve of a weighted filter with Q = I, for small steps.

Each coefficient is then a filter of its own. Its error is taken as Gaussian, with a mean m that
shrinks by 1 − μ·a(m) in each step and a variance that gathers the step's fluctuation. Since a
depends on m alone, all coefficients travel one path, each from its own starting point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from mmw_jax.arrays import Link
from mmw_jax.noise import Mixture
from mmw_jax.theory.draws import Draws, once_per_draws, slices
from mmw_jax.theory.quadrature import gamma, merge, rice

Moments = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

MAX_STEP_SIZE = 0.1
"""Beyond it, a coefficient's error is too far from Gaussian."""

_NEGLIGIBLE = 1e-4
"""An amplitude ratio whose square does not show in a curve."""
_NEAR = 1 / 64
"""A gap in ln m. Taking two errors so near as one moves a curve by under 0.001 dB."""
_STALLED = 1e-100
"""A gain at which nothing moves, kept above zero for the logarithms."""


class _Path(NamedTuple):
    """The path, tabulated from its end upwards."""

    log_mean: np.ndarray
    clock: np.ndarray
    """The iterations left until the end."""
    gathered: np.ndarray
    """The variance gathered since the top, over m²."""
    fastest: float
    """The most that ln m falls in one iteration."""

    def merged(self, starts: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Joins rising `starts` that stay near each other all the way, and keeps their energy."""
        lag = np.interp(np.log(starts), self.log_mean, self.clock) * self.fastest
        edges = np.flatnonzero(np.diff(np.floor(lag / _NEAR), prepend=-1))
        energies, shares = np.add.reduceat([shares * starts**2, shares], edges, axis=1)
        return np.sqrt(energies / shares), shares

    def squared_error(self, starts: np.ndarray, iterations: np.ndarray) -> np.ndarray:
        """[iterations, starts], for errors of exactly the magnitudes `starts` at iteration 0."""
        first = np.interp(np.log(starts), self.log_mean, self.clock)
        now = first - iterations[:, None]
        gathered = np.interp(now, self.clock, self.gathered)
        gathered -= np.interp(first, self.clock, self.gathered)
        return np.exp(2 * np.interp(now, self.clock, self.log_mean)) * (1 + gathered)


@dataclass(frozen=True)
class WeightedFilter:
    """A weight's `moments`, μ, and the noise with absolute variances."""

    moments: Moments
    step_size: float
    noise: Mixture

    def floor(self) -> float | None:
        """The `mse` once no coefficient is stalled, or None if the steps are too large.

        It is the least s with 2s·Σ π_c·E_c[k·r²]/v_c = μ·Σ π_c·E_c[(k² + Var Θ)·r²], where r² is
        exponential with mean v_c = s + σ_c² under E_c.
        """
        floor = 0.0
        for _ in range(500):
            variances = floor + self.noise.variances
            radius, probability, _ = rice(0.0, variances)
            mean, variance = self.moments(radius)
            energy = self.noise.probabilities[:, None] * probability * radius**2
            gain = np.sum(energy * mean / variances[:, None])
            if not gain > _STALLED:
                return None
            previous = floor
            floor = self.step_size * np.sum(energy * (mean**2 + variance)) / (2 * gain)
            if abs(floor - previous) < 1e-9 * floor:
                return float(floor) if self._is_small(gain) else None
            if floor > 1e100:
                return None
        return None

    def curve(
        self,
        coefficients: np.ndarray,
        iterations: np.ndarray,
        warm_start: int = 0,
        shares: np.ndarray | None = None,
    ) -> np.ndarray | None:
        """The `mse` after each number of `iterations`, for these true beamspace coefficients.

        Each counts equally, unless `shares` says how many it stands for.
        """
        floor = self.floor()
        if floor is None:
            return None
        sizes = np.abs(coefficients)
        shares = np.ones(sizes.shape) if shares is None else shares
        initial = float(np.average(sizes**2, weights=shares))
        least = _NEGLIGIBLE * np.sqrt(min(floor, initial or floor))
        starts, shares = _population(sizes, shares, least)
        if warm_start:
            starts, shares = _population(*self._warmed(starts, shares, warm_start), least)
        path = self._path(floor, _NEGLIGIBLE * least, 1.01 * starts.max())
        if path is None:
            return None
        starts, shares = path.merged(starts, shares)
        later = path.squared_error(starts, np.maximum(iterations - warm_start, 0)) @ shares
        kept, noise = self._as_lms(iterations)
        return np.where(iterations <= warm_start, kept * initial + noise, later)

    def _as_lms(self, iterations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of its first squared error that LMS keeps, and the noise that it gathers."""
        exponent = 2 * np.log1p(-self.step_size) * iterations
        total = self.noise.probabilities @ self.noise.variances
        return np.exp(exponent), -np.expm1(exponent) * total * self.step_size / (2 - self.step_size)

    def _warmed(
        self, starts: np.ndarray, shares: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The error magnitudes that `count` steps of LMS leave, and their shares.

        The noise in one is Gaussian given the impulses that hit it. Its variance exceeds the
        least possible by an amount whose mean and variance are known, and is taken as Gamma.
        """
        probabilities, variances = self.noise
        rates = np.log1p(-self.step_size) * np.array([2, 4])
        first, second = np.expm1(count * rates) / np.expm1(rates)
        extra = variances - variances.min()
        mean = probabilities @ extra
        excess, chances = gamma(first * mean, second * probabilities @ (extra - mean) ** 2)
        noise = self.step_size**2 * (first * variances.min() + excess)
        left = starts * (1 - self.step_size) ** count
        left, shares = _population(left, shares, 1e-2 * np.sqrt(noise.min()))
        radius, probability, _ = rice(left[:, None], noise)
        return radius, shares[:, None, None] * chances[:, None] * probability

    def _is_small(self, gain: float) -> bool:
        return bool(self.step_size * max(gain, 1) <= MAX_STEP_SIZE * (1 + 1e-6))

    def _step(self, means: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
        """At each mean error m: the gain a = E[Θ·e]/m, and the variance left beside a·error."""
        radius, probability, alignment = rice(means[:, None], floor + self.noise.variances)
        mean, variance = self.moments(radius)
        probability = probability * self.noise.probabilities[:, None]
        gain = np.sum(probability * mean * radius * alignment, axis=(1, 2)) / means
        energy = np.sum(probability * (mean**2 + variance) * radius**2, axis=(1, 2))
        return gain, energy - gain**2 * (means**2 + floor)

    def _path(self, floor: float, end: float, top: float) -> _Path | None:
        # Far below the noise, a step no longer depends on m.
        linear = np.log(1e-2 * min(np.sqrt(self.noise.variances.min()), top))
        knots = np.arange(linear, np.log(top) + 0.05, 0.05)
        gain, fluctuation = self._step(np.exp(knots), floor)
        if not self._is_small(gain.max()):
            return None
        shrink = self.step_size * np.maximum(gain, _STALLED)
        local_floor = self.step_size**2 * fluctuation / (shrink * (2 - shrink))
        logs = np.log([-np.log1p(-shrink), np.maximum(local_floor, _NEGLIGIBLE**2 * floor)])
        log_mean = np.arange(np.log(end), np.log(top), 0.002)
        smooth = scipy.interpolate.PchipInterpolator(knots, logs, axis=1)
        speed, local_floor = np.exp(smooth(np.maximum(log_mean, linear)))
        clock = _integral(1 / speed, log_mean)
        gathering = 2 * local_floor * np.exp(-2 * log_mean)
        gathered = -_integral(gathering[::-1], log_mean[::-1])
        return _Path(log_mean, clock, gathered[::-1], speed.max())


def _integral(values: np.ndarray, over: np.ndarray) -> np.ndarray:
    return scipy.integrate.cumulative_trapezoid(values, over, initial=0)


@once_per_draws
def coefficient_sizes(link: Link, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Representative magnitudes of the true coefficients, and their shares of all.

    With several subcarriers, the coefficients are the time samples of X.
    """
    rx, tx = (link.dictionary.atoms(end) for end in (link.rx, link.tx))

    def merged(part: slice) -> tuple[np.ndarray, np.ndarray]:
        energies = np.abs(link.to_time(rx.conj().T @ draws.channels[part] @ tx)) ** 2
        return merge(energies, np.ones(energies.shape))

    parts = map(merged, slices(len(draws.channels), draws.channels[0].size))
    energies, counts = merge(*map(np.concatenate, zip(*parts, strict=True)))
    return np.sqrt(energies), counts / counts.sum()


def _population(
    magnitudes: np.ndarray, weights: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Representative magnitudes of at least `least`, and their shares of the coefficients."""
    magnitudes, weights = merge(np.maximum(magnitudes, least), weights)
    return magnitudes, weights / weights.sum()
