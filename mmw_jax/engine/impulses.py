"""Whether a row's mean error lies in impulses that its trials are too few to sample.

No statistic of the trials can show that. It takes a noise whose power lies in such impulses, and an
estimator that lets them through. The noise says so itself; the estimator is tried.
"""

import dataclasses
import math
from typing import Any

from mmw_jax.engine.simulation import Cell
from mmw_jax.noise import BernoulliGaussian
from mmw_jax.results.outcomes import Outcomes

FEW_IMPULSES = 8
RARE_SHARE = 2 / 3
_PROBABILITY = 0.02
_VARIANCE_RATIOS = 1e8, 1e12
_GROWTH = 10.0


def are_unsampled(cell: Cell, trials: int) -> bool:
    """Whether the noise's variance is infinite, or lies mostly in impulses that seldom occur."""
    noise: Any = cell.scenario.noise
    link = cell.scenario.link
    if noise.mixture() is None and noise.is_uncorrelated():
        # Impulses between samples are as rare and as strong as those on them.
        noise = noise.prepare(link.narrowband, cell.scenario.seed)
    if noise.has_infinite_variance() or (mixture := noise.mixture()) is None:
        return noise.has_infinite_variance()
    beams = cell.scenario.block_shape[-2]
    draws = trials * _samples(cell) / beams * math.ceil(beams / noise.shared_chains(link))
    powers = mixture.probabilities * mixture.variances
    rare = mixture.probabilities * draws < FEW_IMPULSES
    impulsive = mixture.variances > _GROWTH * mixture.variances.min()
    return bool(powers[rare & impulsive].sum() > RARE_SHARE * powers.sum())


def probes(cell: Cell) -> list[tuple[Cell, int]]:
    """The cell under huge impulses and under larger ones, with enough trials to meet a few.

    An impulse reaches every subcarrier of its beams, so they are as rare per symbol for any K.
    """
    chance = _PROBABILITY / cell.scenario.link.subcarriers
    trials = max(2, math.ceil(FEW_IMPULSES / chance / _samples(cell)))
    noises = (BernoulliGaussian(probability=chance, variance_ratio=r) for r in _VARIANCE_RATIOS)
    scenarios = (
        dataclasses.replace(cell.scenario, noise=noise, snr_db=20.0, snr_reference="background")
        for noise in noises
    )
    return [(Cell(scenario, cell.estimator, cell.iterations), trials) for scenario in scenarios]


def pass_through(huge: Outcomes, larger: Outcomes) -> bool:
    """Whether the error in the `probes` grows with the impulses, beyond the error of Ĥ = 0."""
    return bool(larger.steady.mean() > _GROWTH * max(huge.steady.mean(), huge.initial.mean()))


def _samples(cell: Cell) -> float:
    """The noise samples behind one trial's `mse`: for a filter, those of the last fifth."""
    blocks = math.ceil(cell.blocks / 5) if cell.estimator.is_adaptive() else cell.blocks
    return cell.scenario.distinct_blocks(blocks) * math.prod(cell.scenario.block_shape)
