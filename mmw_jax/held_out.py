"""The draws that no sweep scores, from which `tune`, `train` and learned priors all take theirs.

A sweep scores trials from 0 up, and so the first of a file's channels, and one half of a recording.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmw_jax import parts
from mmw_jax.scenario import Scenario

FIRST_TUNED, FIRST_TRAINED, END = 10**9, 2**30, 2**31
"""Trial numbers, all far beyond those of any sweep."""


class Trials(NamedTuple):
    """Trial numbers after `first` that meet only these `places` of a file of `period` channels."""

    first: int
    period: int = 1
    places: tuple[int, ...] = (0,)

    @classmethod
    def of(cls, first: int, period: int | None, places: Sequence[int] | np.ndarray) -> "Trials":
        return cls(first, period, tuple(map(int, places))) if period else cls(first)

    def numbers(self, start: int, count: int) -> np.ndarray:
        """So many, from the one at `start` on.

        >>> Trials(100, period=10, places=(9, 8)).numbers(1, 3).tolist()
        [118, 129, 128]
        """
        cycle, place = np.divmod(start + np.arange(count), len(self.places))
        first = self.first // self.period + 1
        return (first + cycle % (END // self.period - first)) * self.period + np.take(
            self.places, place
        )


def last_places(period: int | None, count: int) -> np.ndarray:
    """The trials that a sweep would reach last: of a file's channels, or else of all."""
    return ((period or END) - 1 - np.arange(count)).astype(np.int32)


def scenario(scored: Scenario, prepare: parts.Preparer) -> Scenario:
    """The scenario to learn from. It has the other half of any recording."""
    if not (changes := scored.noise.split()[1]):
        return scored
    noise = type(scored.noise)(**parts.settings_of(scored.noise) | changes)
    return parts.replaced(scored, noise=prepare(noise, scored.link, int(scored.seed)))
