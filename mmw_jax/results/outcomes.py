"""What is kept of each trial of one cell."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

CURVE_TRIALS = 2048
"""Learning curves are kept for the trials below this index."""
CURVE_POINTS = 500


def recorded_iterations(iterations: int) -> np.ndarray:
    """The iteration counts at which the error is taken: 0, then at most 500 at even steps.

    >>> recorded_iterations(5000)[:3].tolist(), recorded_iterations(3).tolist()
    ([0, 10, 20], [0, 1, 2, 3])
    """
    return np.unique(np.arange(CURVE_POINTS + 1) * iterations // CURVE_POINTS)


@dataclass(frozen=True)
class Outcomes:
    """A row per trial, in the order of the trial index. Errors are `mse`, in linear units."""

    trial: np.ndarray
    initial: np.ndarray
    earlier: np.ndarray
    """The mean over the fifth of the iterations before the last; NaN if there is none."""
    steady: np.ndarray
    """The mean over the last fifth."""
    final: np.ndarray
    normalized: np.ndarray
    """`steady`, with each error divided by the channel's own power."""
    rates: np.ndarray
    """Spectral efficiency from the estimate and from the channel; no columns unless asked for."""
    curves: np.ndarray
    """The error at each recorded iteration, for the rows below `CURVE_TRIALS`."""

    @classmethod
    def from_errors(
        cls,
        trial: np.ndarray,
        iterations: np.ndarray,
        errors: np.ndarray,
        powers: np.ndarray,
        rates: np.ndarray,
    ) -> "Outcomes":
        """Reduces errors and channel powers, each trials × recorded iterations."""
        errors = np.where(np.isfinite(errors), errors, np.inf).astype(float)
        last = 5 * iterations > 4 * iterations[-1]
        before = (5 * iterations > 3 * iterations[-1]) & ~last
        with np.errstate(divide="ignore", invalid="ignore"):
            earlier = errors[:, before].sum(axis=1) / before.sum()
            normalized = (errors / powers)[:, last].mean(axis=1)
        steady, curves = errors[:, last].mean(axis=1), errors[trial < CURVE_TRIALS]
        initial, final = errors[:, 0].copy(), errors[:, -1].copy()
        return cls(trial, initial, earlier, steady, final, normalized, rates.astype(float), curves)

    @classmethod
    def union(cls, parts: Sequence["Outcomes"], below: int | None = None) -> "Outcomes":
        """Each trial below `below` once, from the first part that has it."""
        joined = {f.name: np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)}
        trial, rows = np.unique(joined["trial"], return_index=True)
        rows = rows if below is None else rows[trial < below]
        has_curve = joined["trial"] < CURVE_TRIALS
        curves = joined.pop("curves")[(np.cumsum(has_curve) - 1)[rows[has_curve[rows]]]]
        return cls(**{name: values[rows] for name, values in joined.items()}, curves=curves)

    def __len__(self) -> int:
        return len(self.trial)
