"""Channel estimators, and the weights and schedules of the adaptive filter."""

from mmw_jax.estimators.base import AdaptiveEstimator, BatchEstimator, Estimator
from mmw_jax.estimators.filter import AdaptiveFilter
from mmw_jax.estimators.pilots import Oracle, Pilots
from mmw_jax.estimators.schedules import Constant, Schedule
from mmw_jax.estimators.weights import ErrorWeight, Fit, Lms, Mcc, RffMcc, Weight

__all__ = [
    "AdaptiveEstimator",
    "AdaptiveFilter",
    "BatchEstimator",
    "Constant",
    "ErrorWeight",
    "Estimator",
    "Fit",
    "Lms",
    "Mcc",
    "Oracle",
    "Pilots",
    "RffMcc",
    "Schedule",
    "Weight",
]
