"""The formulas of the paper's section 4, exactly as printed. docs/theory.md says which hold.

`noise_variance` is (1 − p + pΓ)·σ_w², `theta` is Θ, and `spread` is the product γ_o·𝓜.
"""

import numpy as np
from numpy.typing import ArrayLike


def eq21_as_printed(
    squared_error: float,
    step_size: float,
    eigenvalue: float,
    noise_variance: float,
    theta: float = 1.0,
) -> float:
    """One mode's squared error after one more step."""
    step = step_size * eigenvalue
    return squared_error * (1 + step**2 / 4 - 2 * step * theta) + step_size**2 * noise_variance / 4


def eq23_as_printed(largest_eigenvalue: float, theta: float) -> float:
    """The bound on μ for a given Θ."""
    return 8 * theta / largest_eigenvalue


def eq24_as_printed(spread: float) -> tuple[float, float]:
    """The lower and upper bounds on the mean of Θ."""
    return (1 + spread) ** -0.5, 1.0


def eq25_as_printed(largest_eigenvalue: float, spread: float) -> float:
    """The bound on μ with three standard deviations of Θ taken off. It can be negative."""
    variance = max((1 + 4 * spread) ** -0.5 - 1 / (1 + 2 * spread), 0.0)
    return eq23_as_printed(largest_eigenvalue, eq24_as_printed(spread)[0] - 3 * variance**0.5)


def eq27_as_printed(largest_eigenvalue: float) -> float:
    """The bound on μ for Θ = 1."""
    return 8 / largest_eigenvalue


def eq29_as_printed(
    step_size: float, eigenvalue: float, noise_variance: float, theta: float = 1.0
) -> float:
    """One mode's squared error in the steady state."""
    step = step_size * eigenvalue
    return (step_size**2 * noise_variance / 4) / (2 * step * theta - step**2 / 4)


def eq30_first_form_as_printed(
    step_size: float, eigenvalues: ArrayLike, noise_variance: float, theta: float = 1.0
) -> float:
    """The MSD, summed over modes. Divide by their number to compare it with `mse`."""
    values = np.asarray(eigenvalues)
    denominator = 2 * values * theta - step_size * values**2 / 4
    return float(np.sum(step_size * noise_variance / 4 / denominator))


def eq30_second_form_as_printed(
    step_size: float, eigenvalues: ArrayLike, noise_variance: float
) -> float:
    """The MSD that is printed as about equal to the first form, and is a quarter of it."""
    values = np.asarray(eigenvalues)
    return float(np.sum(step_size * noise_variance / 4 / (8 * values - step_size * values**2)))
