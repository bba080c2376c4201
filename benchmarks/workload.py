"""The work that every contender does, and what each reports."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

PROBABILITY, VARIANCE_RATIO, NOISE_DEVIATION = 0.01, 100.0, 0.1
RECORDED = 500
"""The engine's `CURVE_POINTS`. Importing that would count its libraries in the rivals' memory."""
REPEATS = 5


@dataclass(frozen=True)
class Workload:
    """`rff_mcc` at 20 dB in Scenario 2's noise, with features redrawn at every iteration."""

    antennas: int = 32
    training: str = "dft"
    features: int = 64
    trials: int = 32
    iterations: int = 5000

    @property
    def step_size(self) -> float:
        """0.007 at 5,000 iterations. A shorter run takes longer steps, and so settles as well."""
        return 35 / self.iterations

    @property
    def error_every(self) -> int:
        """The error is taken at 500 iterations, as the engine takes it."""
        return self.iterations // RECORDED

    @property
    def coefficients(self) -> int:
        return self.antennas**2

    def config(self) -> dict[str, Any]:
        return {
            "trials": self.trials,
            "iterations": self.iterations,
            "array": [8, self.antennas // 8],
            "snr_db": -20 * math.log10(NOISE_DEVIATION),
            "step_size": self.step_size,
            "training": {"type": self.training},
            "noise": {"probability": PROBABILITY, "variance_ratio": VARIANCE_RATIO},
            "estimators": {"rff_mcc": {"features": self.features}},
        }


class Inputs(NamedTuple):
    """The engine's own channels and beams, which the others are given ready-made, per trial."""

    truth: np.ndarray
    """The beamspace channel X."""
    left: np.ndarray
    right: np.ndarray
    """Y = left·X·right. Under `dft` both are the identity, and every contender skips them."""


class Measurement(NamedTuple):
    seconds: float
    compile_seconds: float
    floors: list[float]
    """Each trial's steady-state `mse`."""


def floors(errors: np.ndarray) -> list[float]:
    """The mean over the last fifth of errors, trials × recorded iterations."""
    errors = np.asarray(errors, float)
    return errors[:, -errors.shape[1] // 5 :].mean(axis=1).tolist()


def best_of(run: Callable[[], Any]) -> tuple[float, Any]:
    """The shortest of up to five runs, and a result. It stops early after ten seconds."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < 10:
        began = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - began)
    return min(times), result
