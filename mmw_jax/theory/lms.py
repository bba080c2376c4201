"""The exact mean error of LMS with fixed beams, in uncorrelated noise of finite variance.

A mode keeps ρ²ⁿ of its first squared error, with ρ = 1 − μλ, and gathers the noise of each step,
μ²σ² times its gain, as the geometric sum 1 + ρ² + … + ρ²⁽ⁿ⁻¹⁾.
"""

import numpy as np
from scipy import special

from mmw_jax.theory.binning import merge
from mmw_jax.theory.modes import Modes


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
    energies = modes.energies.mean(0) if len(steps) == 1 else modes.energies
    count = np.asarray(iterations, float)[:, None]
    with np.errstate(over="ignore"):
        rate, share = merge(log_ratio, energies / steps.size)
        bias = np.exp(count * rate) @ share
        rate, share = merge(log_ratio, modes.noise_gains / steps.size)
        gathered = (count * special.exprel(count * rate)) @ (share / special.exprel(rate))
        return bias + step_size**2 * noise_variance * gathered
