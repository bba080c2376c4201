"""The theory's columns for a cell, from the same channels and beams that its trials saw."""

import math
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmw_jax import theory
from mmw_jax.engine import program
from mmw_jax.engine.devices import Devices, numerics
from mmw_jax.engine.fingerprint import has_user_code
from mmw_jax.engine.program import Program, Structure
from mmw_jax.engine.trial import Model
from mmw_jax.experiment import Cell
from mmw_jax.noise import Gaussian
from mmw_jax.results.outcomes import CURVE_TRIALS
from mmw_jax.results.statistics import decibels
from mmw_jax.scenario import Scenario
from mmw_jax.theory.crb import cramer_rao_bound

MAX_ENTRIES = 2**24
_CHUNK_ENTRIES = 2**18


def draw(cell: Cell, trials: int, devices: Devices) -> theory.Draws:
    """The channels and beams of trials 0 to `trials` − 1, on the host."""
    model, devices = _bare(cell), devices.local()
    leaves, varying = program.stack([model])
    drawing = Program(Structure.of(model), varying, 1, devices)
    drawing = drawing if has_user_code(cell) else program.shared(drawing)
    each = min(math.ceil(trials / devices.count), max(1, _CHUNK_ENTRIES // _entries(cell)))
    indices = np.arange(
        math.ceil(trials / (each * devices.count)) * each * devices.count, dtype=np.int32
    )
    with numerics("float32"):
        placed = [devices.put(leaf) for leaf in leaves]
        chunks = [
            devices.fetch(drawing.drawn(placed, devices.put(chunk, by_trial=True)))
            for chunk in indices.reshape(-1, each * devices.count)
        ]

    def joined(*parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts)[:trials, 0].astype(np.result_type(parts[0], float))

    return theory.Draws(*jax.tree.map(joined, *chunks))


def _entries(cell: Cell) -> int:
    link = cell.scenario.link
    return max(*link.shape, *cell.scenario.training.shape(link)) ** 2


def _bare(cell: Cell) -> Model:
    """The cell without all that its channels and beams do not depend on."""
    scenario = Scenario(
        cell.scenario.link, cell.scenario.channel, cell.scenario.training, Gaussian()
    )
    return Model(scenario, None, np.array(cell.seed, np.uint32))


class Predictor:
    """Keeps the latest draws, which neighbouring cells mostly share."""

    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self._latest: tuple[Any, theory.Draws] | None = None

    def columns(self, cell: Cell, trials: int, iterations: np.ndarray) -> dict[str, Any]:
        count = min(trials, CURVE_TRIALS, max(1, MAX_ENTRIES // _entries(cell)))
        if self._latest is None or not eqx.tree_equal(self._latest[0], (_bare(cell), count)):
            self._latest = (_bare(cell), count), draw(cell, count, self.devices)
        draws = self._latest[1]
        found = theory.predict(cell.scenario, cell.estimator, draws, iterations, cell.blocks)
        columns = {
            "curve_theory_db": found.curve,
            "theory_db": found.floor,
            "paper_eq30_db": found.paper_eq30,
            "crb_db": cramer_rao_bound(cell.scenario, draws, cell.blocks),
        }
        return {name: decibels(value) for name, value in columns.items() if value is not None}
