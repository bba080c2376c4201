"""Channel estimators, and the weights and schedules of the adaptive filter."""

from mmw_jax.estimators.base import AdaptiveEstimator, BatchEstimator, Estimator
from mmw_jax.estimators.filter import AdaptiveFilter
from mmw_jax.estimators.lmmse import Lmmse
from mmw_jax.estimators.ls import Ls
from mmw_jax.estimators.omp import Omp
from mmw_jax.estimators.oracle_ls import OracleLs
from mmw_jax.estimators.pilots import Oracle, Pilots
from mmw_jax.estimators.robust_nomp import RobustNomp
from mmw_jax.estimators.sbl import RobustSbl, Sbl
from mmw_jax.estimators.schedules import Constant, Exponential, Harmonic, Schedule
from mmw_jax.estimators.weights import (
    AutoMcc,
    ErrorWeight,
    Fit,
    GeneralizedMcc,
    Huber,
    Lms,
    Mcc,
    RffMcc,
    Sign,
    Weight,
)

__all__ = [
    "AdaptiveEstimator",
    "AdaptiveFilter",
    "AutoMcc",
    "BatchEstimator",
    "Constant",
    "ErrorWeight",
    "Estimator",
    "Exponential",
    "Fit",
    "GeneralizedMcc",
    "Harmonic",
    "Huber",
    "Lmmse",
    "Lms",
    "Ls",
    "Mcc",
    "Omp",
    "Oracle",
    "OracleLs",
    "Pilots",
    "RffMcc",
    "RobustNomp",
    "RobustSbl",
    "Sbl",
    "Schedule",
    "Sign",
    "Weight",
]
