"""Which theory applies to a cell, and what it says."""

from typing import NamedTuple, cast

import numpy as np

from mmw_jax.estimators import AdaptiveFilter, Constant, Estimator, Lms
from mmw_jax.noise import Mixture
from mmw_jax.scenario import Scenario
from mmw_jax.theory.draws import Draws
from mmw_jax.theory.lms import lms_curve, lms_floor
from mmw_jax.theory.modes import Modes, find_modes
from mmw_jax.theory.printed import eq27_as_printed, eq30_first_form_as_printed
from mmw_jax.theory.weighted import Moments, WeightedFilter
from mmw_jax.training import Dft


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
    if not (isinstance(estimator, AdaptiveFilter) and _is_plain(scenario, estimator)):
        return Prediction()
    step_size, iterations = cast(float, estimator.step_size), np.asarray(iterations)
    modes, variance = find_modes(scenario.link, draws), _noise_variance(scenario)
    if modes is None or variance is None:
        return Prediction()
    printed = _eq30(scenario, modes, step_size, variance)
    if isinstance(estimator.weight, Lms):
        curve = lms_curve(modes, step_size, variance, iterations)
        return Prediction(curve, lms_floor(modes, step_size, variance), printed)
    model = _weighted_filter(scenario, estimator)
    if model is None:
        return Prediction(paper_eq30=printed)
    rx, tx = (scenario.link.dictionary.atoms(end) for end in (scenario.link.rx, scenario.link.tx))
    coefficients = rx.conj().T @ draws.channels @ tx
    learning = model.curve(coefficients, iterations, estimator.warm_start)
    # A weight that takes large steps on the way may never arrive at its floor.
    return Prediction(learning, None if learning is None else model.floor(), printed)


def _weighted_filter(scenario: Scenario, estimator: AdaptiveFilter) -> WeightedFilter | None:
    """The filter's model, if Q = I and the laws of both the noise and the weight are known."""
    noise = noise_mixture(scenario)
    identity = isinstance(scenario.training, Dft) and scenario.link.dictionary.unitary
    if noise is None or not identity or estimator.weight.moments(np.ones(1)) is None:
        return None
    moments = cast(Moments, estimator.weight.moments)
    return WeightedFilter(moments, cast(float, estimator.step_size), noise)


def noise_mixture(scenario: Scenario) -> Mixture | None:
    """The law of the scenario's noise with absolute variances, if it is a Gaussian mixture."""
    mixture = scenario.noise.mixture()
    if mixture is None:
        return None
    return Mixture(mixture.probabilities, mixture.variances * float(scenario.background_variance))


def _is_plain(scenario: Scenario, estimator: AdaptiveFilter) -> bool:
    """Whether the update is Eq. 20: constant steps on fresh blocks of one channel and one Q."""
    return (
        scenario.observations == "fresh"
        and not scenario.training.redrawn
        and not scenario.channel.moves
        and isinstance(estimator.schedule, Constant)
        and not estimator.momentum
        and not estimator.zero_attraction
    )


def _noise_variance(scenario: Scenario) -> float | None:
    total = scenario.noise.total_variance()
    if total is None or not np.isfinite(total):
        return None
    return float(total * scenario.background_variance)


def _eq30(scenario: Scenario, modes: Modes, step_size: float, variance: float) -> float | None:
    """Eq. 30 divides by every eigenvalue of C, and turns negative beyond the bound of Eq. 27."""
    values = modes.eigenvalues
    singular = scenario.link.beamspace_shape != scenario.link.shape or values.min() == 0
    if singular or step_size >= eq27_as_printed(values.max()):
        return None
    return eq30_first_form_as_printed(step_size, values, variance) / values.size
