"""How far a simulated learning curve lies from a predicted one."""

import numpy as np
from numpy.typing import ArrayLike


def curve_gap_db(
    iterations: ArrayLike, simulated: ArrayLike, predicted: ArrayLike, shift: float = 0.03
) -> float:
    """The largest distance in dB from a simulated point to the prediction, both in linear units.

    A point at iteration n may match the prediction anywhere within `shift`·n of it: on a steep
    knee, a small delay would otherwise count as a large error.

    >>> n = np.arange(100)
    >>> round(curve_gap_db(n, 2 * np.ones(100), np.ones(100)), 2)
    3.01
    >>> curve_gap_db(n[:90], 0.9 ** (0.98 * n[:90]), 0.9 ** n[:90])
    0.0
    """
    count = np.asarray(iterations, float)
    simulated_db, predicted_db = 10 * np.log10(simulated), 10 * np.log10(predicted)
    window = np.interp(count[:, None] * (1 + np.linspace(-shift, shift, 61)), count, predicted_db)
    return float(np.max(np.abs(simulated_db - np.clip(simulated_db, window.min(1), window.max(1)))))
