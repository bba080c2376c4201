"""Any estimator on a capture and on parts of it, compiled once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import trial as core
from mmw_jax.arrays import Link, Paths
from mmw_jax.engine import checks
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.program import Program
from mmw_jax.estimators import Estimator, Pilots
from mmw_jax.estimators.pooling import MAX_MEASUREMENTS, MAX_REDRAWN_MEASUREMENTS
from mmw_jax.estimators.robust_nomp import PathFit
from mmw_jax.operators import KroneckerSensing
from mmw_jax.readers.captures import Capture

ADAPTIVE_ITERATIONS = 5000
"""An adaptive estimator cycles through the blocks until it has taken at least this many."""


class Runner(NamedTuple):
    estimator: Estimator
    link: Link
    shape: tuple[int, ...]
    """That of the whole capture. A part repeats blocks or beams to fill it."""
    devices: Devices

    @property
    def iterations(self) -> int:
        return self.shape[0] * -(-ADAPTIVE_ITERATIONS // self.shape[0])

    def run(self, capture: Capture) -> tuple[np.ndarray, PathFit | None]:
        """Ĥ, and the paths and noise behind it if the estimator finds such."""
        on_host = self.estimator.runs_on_host()
        for axis, size in enumerate(() if on_host else self.shape):
            capture = capture.take(np.arange(size) % capture.measurements.shape[axis], axis)
        model = self.estimator, self.link, capture, self.iterations
        with checks.explained("estimator", self.estimator.named_part()):
            if on_host:
                found, fit = _estimate(model, 0)
            else:
                program = Program([model], capture.measurements.size, self.devices, "float64")
                found, fit = jax.tree.map(lambda x: x[0], program.map(_estimate, np.arange(1)))
        return np.asarray(found, complex), fit

    def search(self, capture: Capture) -> Paths:
        """The paths in a capture of any length: a long one is averaged, or cut if beams change."""
        limit = MAX_REDRAWN_MEASUREMENTS if capture.redrawn else MAX_MEASUREMENTS
        blocks = min(self.shape[0], max(1, limit // (self.shape[1] * self.shape[2])))
        if len(y := capture.measurements) > blocks and not capture.redrawn:
            means = np.stack([group.mean(0) for group in np.array_split(y, blocks)])
            capture = capture._replace(measurements=means)
        return found_paths(self._replace(shape=(blocks, *self.shape[1:])).run(capture)[1])


def found_paths(fit: Any, unit: float = 1) -> Paths:
    """Those of a `PathFit`, on the host and without the padding, with gains times `unit`."""
    paths = jax.tree.map(lambda x: np.asarray(x)[: int(fit.count)], fit.paths)
    return Paths(unit * paths.gains, paths.rx_cosines, paths.tx_cosines)


def _estimate(model: tuple[Estimator, Link, Capture, int], trial: Any) -> tuple[jax.Array, Any]:
    estimator, link, capture, iterations = model
    y, w, f = map(jnp.asarray, capture)

    def sensing(w: jax.Array, f: jax.Array) -> KroneckerSensing:
        return KroneckerSensing(link, w, f)

    pilots = Pilots.recorded(y, (jax.vmap(sensing) if capture.redrawn else sensing)(w, f))
    if fit := estimator.fit_paths(pilots):
        return fit.paths.matrix(link), fit
    return core.estimate(estimator, pilots, iterations=iterations), None
