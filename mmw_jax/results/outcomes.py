"""What is kept of each trial of one estimator at one sweep point."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

CURVE_TRIALS = 2048
"""Learning curves are kept for the trials below this index."""

WINDOWS = 10


@dataclass(frozen=True)
class Outcomes:
    """A row per trial, in the order of the trial index. Errors are `mse`, in linear units."""

    trial: np.ndarray
    initial: np.ndarray
    lowest: np.ndarray
    """The least error at any recorded iteration."""
    jump: np.ndarray
    """The largest factor by which the error rose from one recorded iteration to the next."""
    windows: np.ndarray
    """The means over `WINDOWS` equal parts of the last two fifths; NaN if the run is too short."""
    steady: np.ndarray
    """The mean over the last fifth."""
    final: np.ndarray
    normalized: np.ndarray
    """`steady`, with each error divided by the channel's own power."""
    metrics: np.ndarray
    """A column for each value of each metric."""
    curves: np.ndarray
    """The error at each recorded iteration, for the first rows only: those below `CURVE_TRIALS`."""
    matrices: np.ndarray
    """H and Ĥ, for the first rows only: those below `keep_estimates`."""

    @classmethod
    def union(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        """Each trial once, from the first part that has it."""

        def joined(name: str) -> np.ndarray:
            trials = np.concatenate([part.trial[: len(vars(part)[name])] for part in parts])
            rows = np.unique(trials, return_index=True)[1]
            return np.concatenate([vars(part)[name] for part in parts])[rows]

        return cls(*(joined(field.name) for field in fields(cls)))

    def usable(self, trials: int, keep_estimates: int) -> "Outcomes":
        """What a run of so many trials needs of these, less the rows that lack a wanted matrix."""
        whole = (np.arange(len(self)) < len(self.matrices)) | (self.trial >= keep_estimates)
        chosen = whole & (self.trial < trials)
        kept = {name: rows[chosen[: len(rows)]] for name, rows in vars(self).items()}
        kept["matrices"] = kept["matrices"][: np.sum(kept["trial"] < keep_estimates)]
        return Outcomes(**kept)

    def __len__(self) -> int:
        return len(self.trial)
