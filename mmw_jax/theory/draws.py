"""The part of a run that the theory may read: its channels and beams, never its errors."""

from dataclasses import dataclass

import numpy as np

from mmw_jax.arrays import Paths


@dataclass(frozen=True, eq=False)
class Draws:
    """A run's first trials, along a leading axis. The beams are those of the first block."""

    channels: np.ndarray
    """H, [trials, rx, tx]."""
    combiners: np.ndarray
    """W, [trials, rx, rx_beams]."""
    precoders: np.ndarray
    """F, [trials, tx, tx_beams]."""
    paths: Paths | None = None
    """The true paths, with NumPy leaves, if the channel model has such."""
