"""Whether float32 rounding would show in a cell's result."""

import math

import numpy as np

from mmw_jax.estimators import AdaptiveFilter, Ls, RffMcc
from mmw_jax.experiment import Cell

# The three limits are in docs/long-runs.md, with the measurements behind them.
SMALLEST_UPDATE = 2.0**-25
SMALLEST_ERROR = 1e-11
LARGEST_PHASE = 2.0**15


def float64_reason(cell: Cell) -> str | None:
    """Why the cell must be computed in float64, if it must."""
    if cell.precision == "float64":
        return "the config asks for it"
    scenario, estimator = cell.scenario, cell.estimator
    variance, peak = float(scenario.background_variance), math.sqrt(math.prod(scenario.link.shape))
    if scenario.observations == "fixed" or not hasattr(estimator, "step_size"):
        blocks = 1 if scenario.observations == "fixed" else cell.blocks
        best = variance / blocks
        if not isinstance(estimator, Ls):  # A prior can pool all the measurements of a block.
            best /= math.prod(scenario.training.shape(scenario.link))
        if best < SMALLEST_ERROR:
            return "the error could fall to the rounding of float32"
    if not hasattr(estimator, "step_size"):
        return None
    step = estimator.step_size
    if isinstance(estimator, AdaptiveFilter):
        weight = estimator.weight
        sampled = isinstance(weight, RffMcc) and weight.features != "exact"
        if sampled and weight.kernel_scale * peak > LARGEST_PHASE:  # type: ignore[attr-defined]
            return "float32 cannot hold the phases of features at this kernel_scale"
        step = float(estimator.schedule.build(step)(cell.iterations))
        if moments := weight.moments(np.sqrt([variance])):
            step *= min(1.0, max(float(moments[0][0]), 1e-3))
    if step * math.sqrt(variance) < SMALLEST_UPDATE * peak or step * variance < SMALLEST_ERROR:
        return "float32 would round away the filter's updates at this SNR and step size"
    return None
