"""The weights Θ of the adaptive filter. In a config, each is an estimator `type`."""

from mmw_jax.estimators.weights.base import ErrorWeight, Fit, Weight
from mmw_jax.estimators.weights.correntropy import Lms, Mcc
from mmw_jax.estimators.weights.random_features import RffMcc

__all__ = ["ErrorWeight", "Fit", "Lms", "Mcc", "RffMcc", "Weight"]
