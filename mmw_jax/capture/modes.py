"""The singular vectors of a capture's beams, in which least squares is one division per mode."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmw_jax.readers.captures import Capture
from mmw_jax.settings import InputError

MAX_BASIS = 2**24
"""The entries of the singular vectors, where each block has its own beams."""
SMALLEST_GAIN = 1e-6
"""Relative to the largest. A fainter mode counts as not measured."""


class BeamModes(NamedTuple):
    """Orthonormal components of H. Each reaches the samples of all blocks with its own gain.

    Here H is K × rx × tx, in time as the samples are. Each of the K has the same modes.
    """

    capture: Capture
    gains: np.ndarray
    analyze: Callable[[np.ndarray], np.ndarray]
    """The components of H, or of a stack of them."""
    synthesize: Callable[[np.ndarray], np.ndarray]
    """The smallest H that has these components."""

    @classmethod
    def of(cls, capture: Capture) -> "BeamModes":
        gains, analyze, synthesize = (_joint if capture.redrawn else _separable)(capture)
        count = capture.measurements.shape[1]
        return cls(
            capture,
            np.tile(gains, count),
            lambda h: analyze(h).reshape(*h.shape[:-3], count * len(gains)),
            lambda components: synthesize(components.reshape(count, -1)),
        )

    @property
    def spare(self) -> int:
        """The samples beyond those that an H of no structure can match."""
        return self.capture.measurements.size - len(self.gains)

    @property
    def redundant(self) -> bool:
        """Whether enough are spare that the samples check each other."""
        return 2 * self.spare >= len(self.gains)

    def project(self, samples: np.ndarray) -> np.ndarray:
        """The samples' coordinates in the modes. Over `gains`, they are least squares."""
        summed = samples if self.capture.redrawn else samples.sum(0, keepdims=True)
        return self.analyze(self.capture.backproject(summed).sum(0)) / self.gains

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        """The adjoint of `project`. Blocks with the same beams share one row."""
        samples = self.capture.measure(self.synthesize(coordinates / self.gains))
        return samples.reshape(-1, *samples.shape[-3:])


def _separable(capture: Capture) -> tuple[np.ndarray, Callable, Callable]:
    y, w, f = capture
    (rx, rx_gains, _), (tx, tx_gains, _) = (np.linalg.svd(x, full_matrices=False) for x in (w, f))
    gains = np.outer(rx_gains, tx_gains) * len(y) ** 0.5
    seen = gains > SMALLEST_GAIN * gains.max()

    def synthesize(components: np.ndarray) -> np.ndarray:
        full = np.zeros((len(components), *seen.shape), complex)
        full[:, seen] = components
        return rx @ full @ tx.conj().T

    return gains[seen], lambda h: (rx.conj().T @ h @ tx)[..., seen], synthesize


def _joint(capture: Capture) -> tuple[np.ndarray, Callable, Callable]:
    y, w, f = capture
    shape = w.shape[1], f.shape[1]
    entries, samples = shape[0] * shape[1], y[:, 0].size
    if min(samples, entries) * entries > MAX_BASIS:
        raise InputError(
            f"With new beams in each block, a {shape[0]}×{shape[1]} channel can have at most "
            f"{MAX_BASIS // entries:,} samples, not {samples:,}. Use fewer blocks."
        )
    if samples < entries:
        rows = np.einsum("bri,btj->bijrt", w.conj(), f).reshape(-1, entries)
        _, gains, basis = np.linalg.svd(rows, full_matrices=False)
    else:
        gram = np.tensordot(w @ w.conj().mT, f.conj() @ f.mT, (0, 0)).swapaxes(1, 2)
        powers, vectors = np.linalg.eigh(gram.reshape(entries, entries))
        gains, basis = np.sqrt(powers.clip(0)), vectors.conj().T
    seen = gains > SMALLEST_GAIN * gains.max()
    basis = basis[seen]
    return (
        gains[seen],
        lambda h: h.reshape(*h.shape[:-2], entries) @ basis.T,
        lambda components: (components.conj() @ basis).conj().reshape(-1, *shape),
    )
