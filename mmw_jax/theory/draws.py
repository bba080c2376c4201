"""The part of a run that the theory may read: its channels and beams, never its errors."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from mmw_jax import host
from mmw_jax.arrays import Paths

_SLICE_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Draws:
    """A run's first trials, along a leading axis. The beams are those of the first block."""

    channels: np.ndarray
    """H, [trials, rx, tx], or [trials, K, rx, tx] with several subcarriers."""
    combiners: np.ndarray
    """W, [trials, rx, rx_beams]."""
    precoders: np.ndarray
    """F, [trials, tx, tx_beams]."""
    paths: Paths | None = None
    """The true paths, with NumPy leaves, if the channel model has such."""


def once_per_draws[F: Callable[..., Any]](function: F) -> F:
    """Caches `function(link, draws, ...)` while the draws live. A sweep's cells share most."""
    known = WeakKeyDictionary[Draws, dict[Any, Any]]()

    @functools.wraps(function)
    def cached(link: Any, draws: Draws, *more: Any) -> Any:
        own, key = known.setdefault(draws, {}), (link, *more)
        if key not in own:
            own[key] = function(link, draws, *more)
        return own[key]

    return cast(F, cached)


def slices(count: int, entries: int) -> Iterator[slice]:
    """Splits `count` items of so many entries each into runs that fit a processor's cache.

    A long loop over them shows its progress, and stops on Ctrl-C.
    """
    step = max(1, _SLICE_ENTRIES // entries)
    return host.steps([slice(start, start + step) for start in range(0, count, step)], "theory")
