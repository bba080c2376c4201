"""The small, easy problem on which an estimator is checked."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from mmw_jax.arrays import Dictionary, Link, Paths
from mmw_jax.operators import KroneckerSensing

# Antennas and beams all differ in number, so that any transposed product has the wrong shape.
ARRAYS = {"rx_array": (4, 2), "tx_array": (3, 2)}
BEAMS = (10, 7)
QUIET_VARIANCE = 1e-3


class EstimatorError(AssertionError):
    """A fault in an estimator. The message says how to mend it."""


class Problem(NamedTuple):
    """A two-path channel on the grid, seen through complex beams with W·Wᴴ = I and F·Fᴴ = I."""

    link: Link
    paths: Paths
    channel: np.ndarray
    combiner: np.ndarray
    precoder: np.ndarray
    quiet: np.ndarray
    noisy: np.ndarray

    @classmethod
    def make(cls, link: Link, blocks: int) -> "Problem":
        random = np.random.RandomState(0)

        def normal(*shape: int) -> np.ndarray:
            return random.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5

        rx, tx = (Dictionary().cosines(end) for end in (link.rx, link.tx))
        paths = Paths(jnp.array([4 + 4j, -1 + 3j]), jnp.array(rx[[2, 7]]), jnp.array(tx[[3, 4]]))
        channel = np.asarray(paths.matrix(link))
        w, f = (np.linalg.qr(normal(*pair))[0].T for pair in zip(BEAMS, link.shape, strict=True))
        clean, noise = w.conj().T @ channel @ f, normal(blocks, *BEAMS)
        impulses = np.where(random.uniform(size=noise.shape) < 0.1, 10, 1)
        quiet, noisy = clean + QUIET_VARIANCE**0.5 * noise, clean + 0.3 * impulses * noise
        return cls(link, paths, channel, w, f, quiet, noisy)

    def sensing(self) -> KroneckerSensing:
        beams = (jnp.asarray(beams, complex) for beams in (self.combiner, self.precoder))
        return KroneckerSensing(self.link, *beams)
