"""Any estimator on a capture and on parts of it, compiled once."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import trial as core
from mmw_jax.arrays import Link, Paths
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.program import Program
from mmw_jax.estimators import Estimator, Pilots
from mmw_jax.estimators.per_subcarrier import for_link
from mmw_jax.inference.observations import most_measurements
from mmw_jax.operators import KroneckerSensing
from mmw_jax.parts import failures, replaced
from mmw_jax.readers.captures import AXES, Capture

ADAPTIVE_ITERATIONS = 5000
"""An adaptive estimator cycles through the blocks until it has taken at least this many."""


class FoundPaths(NamedTuple):
    """Paths on the host, with each one's `Paths.responses` on all K subcarriers."""

    paths: Paths
    rx: np.ndarray
    tx: np.ndarray

    @property
    def gains(self) -> np.ndarray:
        return np.asarray(self.paths.gains)

    def take(self, kept: slice) -> "FoundPaths":
        paths = jax.tree.map(lambda values: values[kept], self.paths)
        return FoundPaths(paths, self.rx[..., kept], self.tx[..., kept])

    def with_gains(self, gains: np.ndarray) -> "FoundPaths":
        return self._replace(paths=replaced(self.paths, gains=gains))

    def matrix(self, link: Link) -> np.ndarray:
        """H in time, K × rx × tx."""
        return link.to_time((self.rx * self.paths.gains) @ self.tx.conj().mT)


class Outcome(NamedTuple):
    channel: np.ndarray
    """Ĥ in time, K × rx × tx."""
    paths: FoundPaths | None
    fit: Any
    """The estimator's `PathFit`, if it finds paths."""


class Runner(NamedTuple):
    estimator: Estimator
    link: Link
    shape: tuple[int, ...]
    """That of the whole capture. A part repeats blocks or beams to fill it."""
    devices: Devices

    @property
    def iterations(self) -> int:
        return self.shape[0] * -(-ADAPTIVE_ITERATIONS // self.shape[0])

    def run(self, capture: Capture) -> Outcome:
        with failures.explained("estimator", self.estimator.named_part()):
            on_host = self.estimator.runs_on_host()
            solve: Any = self._on_host if on_host else self._compiled
            channel, paths, fit = solve(capture)
        channel = self.link.to_time(np.asarray(channel, complex).reshape(-1, *self.link.shape))
        return Outcome(channel, fit and paths.take(slice(int(fit.count))), fit)

    def _compiled(self, capture: Capture) -> tuple[Any, Any, Any]:
        for axis in AXES:
            filled = np.arange(self.shape[axis]) % capture.measurements.shape[axis]
            capture = capture.take(filled, axis)
        model = self.estimator, self.link, capture, self.iterations
        program = Program([model], capture.measurements.size, self.devices, "float64")
        return jax.tree.map(lambda x: x[0], program.map(_estimate, np.arange(1)))

    def _on_host(self, capture: Capture) -> tuple[Any, None, None]:
        """One subcarrier after another, so that an exception keeps its traceback."""
        link, values = self.link.narrowband, self.link.to_subcarriers(capture.measurements)
        each = (capture._replace(measurements=y) for y in np.split(values, values.shape[1], 1))
        found = [_estimate((self.estimator, link, one, self.iterations), 0)[0] for one in each]
        return found, None, None

    def search(self, capture: Capture) -> FoundPaths:
        """The paths in a capture of any length: a long one is averaged, or cut if beams change."""
        limit = most_measurements(self.link, capture.redrawn)
        blocks = min(self.shape[0], max(1, limit // math.prod(self.shape[1:])))
        if len(y := capture.measurements) > blocks and not capture.redrawn:
            means = np.stack([group.mean(0) for group in np.array_split(y, blocks)])
            capture = capture._replace(measurements=means)
        return self._replace(shape=(blocks, *self.shape[1:])).run(capture).paths  # type: ignore[return-value]


def _estimate(model: tuple[Estimator, Link, Capture, int], trial: Any) -> tuple[Any, Any, Any]:
    estimator, link, capture, iterations = model
    y, w, f = map(jnp.asarray, capture)

    def sensing(w: jax.Array, f: jax.Array) -> KroneckerSensing:
        return KroneckerSensing(link, w, f)

    beams = (jax.vmap(sensing) if capture.redrawn else sensing)(w, f)
    pilots = Pilots.recorded(y if link.band else y[:, 0], beams)
    if fit := for_link(estimator, link).fit_paths(pilots):
        ends = (end.reshape(-1, *end.shape[-2:]) for end in fit.paths.responses(link))
        return fit.paths.matrix(link), FoundPaths(fit.paths, *ends), fit
    return core.estimate(estimator, pilots, iterations=iterations), None, None
