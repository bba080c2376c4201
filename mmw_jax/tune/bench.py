"""Runs a function of one trial on many, through the engine's programs."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mmw_jax.engine import program
from mmw_jax.engine.devices import Devices, numerics
from mmw_jax.engine.precision import float64_reason
from mmw_jax.engine.program import Program, Structure
from mmw_jax.engine.simulate import CHUNK_COEFFICIENTS, coefficients
from mmw_jax.engine.trial import Model
from mmw_jax.experiment import Cell
from mmw_jax.settings import InputError


class Bench:
    """Compiles each function once for each structure of cell."""

    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self._compiled: dict[Any, Any] = {}

    def measure(
        self,
        function: Callable[..., Any],
        cell: Cell,
        trials: np.ndarray,
        *shared: np.ndarray,
        **static: Any,
    ) -> np.ndarray:
        """`function(model, trial, *shared, **static)` for each of `trials`, stacked."""
        devices, model = self.devices, Model.of(cell)
        leaves, varying = program.stack([model])
        key = (function, Structure.of(model), *static.items())
        if key not in self._compiled:
            self._compiled[key] = Program(Structure.of(model), varying, 1, devices).compile(
                functools.partial(function, **static), shared=len(shared)
            )
        most = max(1, CHUNK_COEFFICIENTS[devices.backend] // coefficients(cell)) * devices.count
        chunks = math.ceil(len(trials) / most)
        size = math.ceil(len(trials) / (chunks * devices.count)) * devices.count
        padded = np.resize(trials, (chunks, size)).astype(np.int32)
        with numerics(self._precision(cell)):
            placed, rest = [devices.put(leaf) for leaf in leaves], [devices.put(s) for s in shared]
            found = [
                devices.fetch(self._compiled[key](placed, devices.put(chunk, by_trial=True), *rest))
                for chunk in padded
            ]
        return np.concatenate(found)[: len(trials), 0].astype(float)

    def _precision(self, cell: Cell) -> str:
        reason = float64_reason(cell)
        if reason and self.devices.backend == "tpu":
            raise InputError(
                f"The search needs float64, which a TPU lacks: {reason}. Use --backend cpu or gpu."
            )
        return "float64" if reason else "float32"
