"""Eq. 1–18 of the paper in float64 NumPy, with every matrix formed. It imports nothing of ours."""

import numpy as np
from scipy import linalg


def response(elements, cosine):
    return np.exp(-1j * np.pi * np.arange(elements) * cosine) / np.sqrt(elements)


def steering(array, cosines):
    """Eq. 2–3."""
    return np.kron(response(array[0], cosines[0]), response(array[1], cosines[1]))


def channel(rx, tx, gains, rx_cosines, tx_cosines, correlation=0.0):
    """Eq. 1 from CN(0, 1) gains, then Eq. 7–9."""
    paths = zip(gains, rx_cosines, tx_cosines, strict=True)
    h = sum(g * np.outer(steering(rx, a), steering(tx, b).conj()) for g, a, b in paths)
    left, right = (linalg.sqrtm(linalg.toeplitz(correlation ** np.arange(n))) for n in h.shape)
    return np.sqrt(h.size / len(gains)) * left @ h @ right


def dictionary(array, oversampling=1, spacing="cosine"):
    """Eq. 4–6."""

    def axis(elements):
        points = oversampling * elements if elements > 1 else 1
        grid = np.arange(points) / points
        cosines = 2 * grid - 1 if spacing == "cosine" else np.cos(np.pi * grid)
        return np.column_stack([response(elements, cosine) for cosine in cosines])

    return np.kron(axis(array[0]), axis(array[1]))


def vec(matrix):
    return matrix.ravel(order="F")


def sensing(combiner, precoder, rx_atoms, tx_atoms):
    """Q of Eq. 11."""
    return np.kron(precoder.T @ tx_atoms.conj(), combiner.conj().T @ rx_atoms)


def feature_map(values, frequencies, phases):
    """Eq. 15, for each of the complex `values`."""
    points = np.column_stack([values.real, values.imag])
    return np.sqrt(2 / len(phases)) * np.cos(points @ frequencies.T + phases)


def rff_weight(observed, predicted, frequencies, phases):
    """Eq. 16."""
    first, second = (feature_map(z, frequencies, phases) for z in (observed, predicted))
    return (first * second).sum(axis=1)


def mcc_weight(observed, predicted, gamma):
    """Eq. 14."""
    return np.exp(-gamma * abs(observed - predicted) ** 2)


def update(estimate, q, y, weight, step_size, domain="beamspace"):
    """Eq. 18."""
    if domain == "measurement":
        return estimate + step_size * q.conj().T @ (weight(y, q @ estimate) * (y - q @ estimate))
    observed, predicted = q.conj().T @ y, q.conj().T @ q @ estimate
    return estimate + step_size * weight(observed, predicted) * (observed - predicted)
