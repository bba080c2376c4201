"""Which theory applies to an estimator, what it says, and how near a simulation comes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mmw_jax.estimators import Estimator, as_estimator
from mmw_jax.scenario import Scenario
from mmw_jax.theory.bounds import noise_mixture
from mmw_jax.theory.draws import Draws
from mmw_jax.theory.lms import Modes, find_modes, lms_curve, lms_floor
from mmw_jax.theory.printed import eq27_as_printed, eq30_first_form_as_printed
from mmw_jax.theory.weighted import WeightedFilter, coefficient_sizes


class Prediction(NamedTuple):
    """Values of `mse`, in linear units. Each is None where its assumptions fail."""

    curve: np.ndarray | None = None
    """The mean over the draws' trials, at each of the iterations asked for."""
    floor: float | None = None
    """The curve's limit, which a stalled `mcc` may take longer than any run to reach."""
    paper_eq30: float | None = None
    """The first form of Eq. 30 as printed, with Θ = 1, per coefficient."""


def predict(
    scenario: Scenario, estimator: Estimator, draws: Draws, iterations: np.ndarray, blocks: int
) -> Prediction:
    """What the theory expects of `estimator` on the channels and beams of `draws`.

    `iterations` are the block counts at which to give the curve, of `blocks` in all.
    """
    update, iterations = as_estimator(estimator).weighted_update(), np.asarray(iterations)
    link, variance = scenario.link, scenario.noise_variance
    # Eq. 20 takes constant steps on fresh blocks of one channel and one Q.
    changing = scenario.training.redrawn or scenario.channel.moves
    if not (update and update.is_plain) or changing or scenario.observations != "fresh":
        return Prediction()
    if not all(stage.is_transparent() for stage in scenario.stages):
        return Prediction()
    if variance is None or not math.isfinite(variance) or not (modes := find_modes(link, draws)):
        return Prediction()
    step_size, variance, noise = float(update.step_size), float(variance), noise_mixture(scenario)
    printed = _eq30(scenario, modes, step_size, variance)
    if update.weight.is_unweighted() and scenario.noise.is_uncorrelated():
        poles = 1 - step_size * modes.eigenvalues[modes.eigenvalues > 0]
        if not scenario.noise.averages_as_white(scenario.block_shape, poles):
            return Prediction(paper_eq30=printed)
        curve = lms_curve(modes, step_size, variance, iterations)
        return Prediction(curve, lms_floor(modes, step_size, variance), printed)
    if not (noise and scenario.training.is_identity(link) and update.weight.moments(np.ones(1))):
        return Prediction(paper_eq30=printed)
    if link.band and update.domain(link) != "measurement":  # Subcarriers see another noise law.
        return Prediction(paper_eq30=printed)
    model = WeightedFilter(update.weight.moments, step_size, noise)
    sizes, shares = coefficient_sizes(link, draws)
    learning = model.curve(sizes, iterations, update.warm_start, shares)
    # A weight that takes large steps on the way may never arrive at its floor.
    return Prediction(learning, None if learning is None else model.floor(), printed)


def _eq30(scenario: Scenario, modes: Modes, step_size: float, variance: float) -> float | None:
    """Eq. 30 divides by every eigenvalue of C, and turns negative beyond the bound of Eq. 27."""
    values = modes.eigenvalues
    singular = scenario.link.beamspace_shape != scenario.link.shape or values.min() == 0
    if singular or step_size >= eq27_as_printed(values.max()):
        return None
    return eq30_first_form_as_printed(step_size, values, variance) / values.size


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
    simulated_db, predicted_db = (10 * np.log10(np.asarray(x)) for x in (simulated, predicted))
    window = np.interp(count[:, None] * (1 + np.linspace(-shift, shift, 61)), count, predicted_db)
    return float(np.max(np.abs(simulated_db - np.clip(simulated_db, window.min(1), window.max(1)))))
