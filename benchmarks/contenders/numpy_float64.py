"""NumPy in float64, in one process: a careful research script, with its buffers made once."""

import numpy as np

from benchmarks import workload as w

FEATURES_AT_ONCE = 16
"""Few enough that the buffers stay in the cache."""


def trial(
    workload: w.Workload, seed: int, truth: np.ndarray, left: np.ndarray, right: np.ndarray
) -> list[float]:
    """The error at each recorded iteration, computed in the precision of `truth`."""
    real, identity, count = truth.real.dtype, workload.training == "dft", workload.features
    generator = np.random.Generator(np.random.SFC64(seed))
    clean = truth if identity else left @ truth @ right
    left_adjoint, right_adjoint = left.conj().T.copy(), right.conj().T.copy()
    estimate, errors = np.zeros_like(truth), []
    planes = np.ones((2, 3, truth.size), real)
    angles = np.empty((2, FEATURES_AT_ONCE, truth.size), real)
    theta, ones = np.empty(truth.size, real), np.ones(FEATURES_AT_ONCE, real)
    for iteration in range(1, workload.iterations + 1):
        noise = generator.standard_normal((*clean.shape, 2), real).view(truth.dtype)[..., 0]
        noise[generator.random(clean.shape, real) < w.PROBABILITY] *= w.VARIANCE_RATIO**0.5
        observed, predicted = clean + w.NOISE_DEVIATION * 0.5**0.5 * noise, estimate
        if not identity:
            observed = left_adjoint @ observed @ right_adjoint
            predicted = left_adjoint @ (left @ estimate @ right) @ right_adjoint
        for plane, values in zip(planes, (observed, predicted), strict=True):
            plane[0], plane[1] = values.real.ravel(), values.imag.ravel()
        features = generator.standard_normal((count, 3), real)
        features[:, :2] *= features[:, 2:] ** 2 / 2
        features[:, 2] = 2 * np.pi * generator.random(count, real)
        theta[:] = 0
        for group in features.reshape(-1, FEATURES_AT_ONCE, 3):
            np.cos(np.matmul(group, planes, out=angles), out=angles)
            theta += ones @ np.multiply(angles[0], angles[1], out=angles[0])
        estimate = estimate + (2 * workload.step_size / count * theta).reshape(truth.shape) * (
            observed - predicted
        )
        if iteration % workload.error_every == 0:
            error = estimate - truth
            errors.append(float(np.vdot(error, error).real) / truth.size)
    return errors


def measure(workload: w.Workload, inputs: w.Inputs) -> w.Measurement:
    wide = [array.astype(np.complex128) for array in inputs]
    seconds, errors = w.best_of(
        lambda: [trial(workload, seed, *(a[seed] for a in wide)) for seed in range(workload.trials)]
    )
    return w.Measurement(seconds, 0.0, w.floors(errors))
