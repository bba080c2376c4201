"""How much any weight can gain over LMS in a given noise."""

import numpy as np
from scipy import special

from mmw_jax.noise import Mixture


def fisher_information(noise: Mixture) -> float:
    """J, for the location of one complex sample. Gaussian noise has J = 1/σ².

    >>> round(fisher_information(Mixture(np.array([0.9, 0.1]), np.array([1.0, 10.0]))), 4)
    0.8317
    """
    present = noise.probabilities > 0
    probabilities, variances = noise.probabilities[present], noise.variances[present]
    # The integrand is smooth in ln|w|² and vanishes at both ends, so a plain sum converges fast.
    step = 0.02
    energy = np.exp(np.arange(np.log(variances.min()) - 15, np.log(variances.max()) + 4, step))
    log_parts = np.log(probabilities / variances) - energy[:, None] / variances
    density = np.exp(special.logsumexp(log_parts, axis=1))
    precision = special.softmax(log_parts, axis=1) @ (1 / variances)
    return float(step * np.sum(density * (energy * precision) ** 2))


def fisher_limit(step_size: float, noise: Mixture) -> float:
    """μ/((2 − μ)·J): the least floor of any weight that converges as fast as LMS, with Q = I."""
    return step_size / ((2 - step_size) * fisher_information(noise))
