"""The exact mean error of LMS with fixed beams, in uncorrelated noise of finite variance.

The modes are the eigenvectors of C = QᴴQ, as directions in H, where the error is measured. A mode
keeps ρ²ⁿ of its first squared error, with ρ = 1 − μλ, and gathers the noise of each step, μ²σ²
times its gain, as the geometric sum 1 + ρ² + … + ρ²⁽ⁿ⁻¹⁾.

All subcarriers have the same modes. The map to time samples is unitary, so it keeps uncorrelated
noise as it is, and LMS is the same filter on either side of it.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from mmw_jax.arrays import Link
from mmw_jax.theory.draws import Draws, once_per_draws, slices
from mmw_jax.theory.quadrature import merge

_ROUNDING = 1e-14
"""An end's eigenvalue below this share of its largest is zero."""
_RESOLVED = 1e-11
"""Below this share, rounding may as well have made it."""


class Modes(NamedTuple):
    """Orthonormal directions in H that LMS learns independently of one another.

    Arrays are [trials, rx, tx], with a single row where all trials share their beams.
    """

    eigenvalues: np.ndarray
    """λ. It is exactly 0 for what the beams do not see."""
    noise_gains: np.ndarray
    """The variance that unit noise adds to the mode in one step of size 1."""
    energies: np.ndarray
    """The squared error of Ĥ = 0: the mean over subcarriers, and over trials that share a row."""
    resolved: bool
    """Whether every eigenvalue is clearly zero or clearly not."""

    @property
    def stability_limit(self) -> float:
        """2/λ_max: LMS converges in every trial if and only if μ is below it."""
        return float(2 / self.eigenvalues.max())


class _End(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray | None
    """None where all values are equal, and so any basis will do."""
    noise_gains: np.ndarray


@once_per_draws
def find_modes(link: Link, draws: Draws) -> Modes | None:
    """The modes, or None if they are not orthogonal in H (random beams on an angle-spaced grid).

    With G = ΛΛᴴ at each end, LMS moves the error E = H − Ĥ by −μ·G·WWᴴ·E·FFᴴ·G and by noise.
    """
    rx = _end(link.dictionary.atoms(link.rx), draws.combiners)
    tx = _end(link.dictionary.atoms(link.tx), draws.precoders)
    if rx is None or tx is None:
        return None
    shares = np.concatenate(
        [end.values / end.values.max(-1, keepdims=True) for end in (rx, tx)], axis=None
    )
    return Modes(
        rx.values[:, :, None] * tx.values[:, None, :],
        rx.noise_gains[:, :, None] * tx.noise_gains[:, None, :],
        _energies(draws.channels.reshape(len(draws.channels), -1, *link.shape), rx, tx),
        resolved=not np.any((shares > 0) & (shares < _RESOLVED)),
    )


def _energies(channels: np.ndarray, rx: _End, tx: _End) -> np.ndarray:
    def of(part: slice) -> np.ndarray:
        left, right = (v if v is None or len(v) == 1 else v[part] for v in (rx.vectors, tx.vectors))
        found = channels[part].astype(complex)
        found = found if left is None else _adjoint(left)[:, None] @ found
        found = found if right is None else found @ right[:, None]
        return np.sum(found.real**2 + found.imag**2, axis=1)

    each = map(of, slices(len(channels), channels[0].size))
    if len(rx.values) == len(tx.values) == 1:
        return np.sum([part.sum(0) for part in each], 0)[None] / np.prod(channels.shape[:2])
    return np.concatenate(list(each)) / channels.shape[1]


def _end(atoms: np.ndarray, beams: np.ndarray) -> _End | None:
    beams = np.asarray(beams[:1] if np.all(beams == beams[0]) else beams, np.complex128)
    frame, reach = atoms @ _adjoint(atoms), beams @ _adjoint(beams)
    if _is_scalar(reach) and _is_scalar(frame):
        levels, vectors = frame[0, 0].real, None
        values = levels * reach[:, :1, 0].real * np.ones(len(frame))
    elif _is_scalar(reach):
        levels, vectors = np.linalg.eigh(frame[None])
        values = levels * reach[:, :1, 0].real
    elif _is_scalar(frame):
        levels = frame[0, 0].real
        parts = [np.linalg.eigh(levels * reach[part]) for part in slices(len(reach), frame.size)]
        values, vectors = map(np.concatenate, zip(*parts, strict=True))
    else:
        return None
    values[values < _ROUNDING * values.max(-1, keepdims=True)] = 0
    return _End(values, vectors, values * levels)


def _is_scalar(matrices: np.ndarray) -> bool:
    """Whether each is a multiple of the identity, to the rounding of float32 beams."""
    scale = matrices[..., :1, :1].real
    return bool(np.all(np.abs(matrices - scale * np.eye(matrices.shape[-1])) <= 1e-5 * scale))


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


def lms_floor(modes: Modes, step_size: float, noise_variance: float) -> float | None:
    """The `mse` as n → ∞, with the error of what the beams do not see.

    None if LMS is unstable, or if rounding hides which modes it would learn in the end.
    """
    # Beams are drawn in float32, so the limit itself is known no better than this.
    if step_size >= modes.stability_limit * (1 - 1e-5) or not modes.resolved:
        return None
    seen = modes.eigenvalues > 0
    restoring = np.where(seen, modes.eigenvalues, 1) * (2 - step_size * modes.eigenvalues)
    noise = step_size * noise_variance * modes.noise_gains / restoring
    return float(noise.mean() + np.mean(modes.energies * ~seen))


def lms_curve(
    modes: Modes, step_size: float, noise_variance: float, iterations: np.ndarray
) -> np.ndarray:
    """The `mse` after each number of `iterations`. An unstable one overflows to infinity."""
    steps = step_size * modes.eigenvalues
    log_ratio = np.log(np.maximum((1 - steps) ** 2, 1e-300))
    count = np.asarray(iterations, float)[:, None]
    with np.errstate(over="ignore"):
        rate, share = merge(log_ratio, modes.energies / steps.size)
        bias = np.exp(count * rate) @ share
        rate, share = merge(log_ratio, modes.noise_gains / steps.size)
        gathered = (count * special.exprel(count * rate)) @ (share / special.exprel(rate))
        return bias + step_size**2 * noise_variance * gathered
