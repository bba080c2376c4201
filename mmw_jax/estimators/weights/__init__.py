"""The weights Θ of the adaptive filter. In a config, each is an estimator `type`."""

from mmw_jax.estimators.weights.auto_mcc import AutoMcc
from mmw_jax.estimators.weights.base import ErrorWeight, Fit, Weight
from mmw_jax.estimators.weights.correntropy import Lms, Mcc
from mmw_jax.estimators.weights.generalized_mcc import GeneralizedMcc
from mmw_jax.estimators.weights.huber import Huber
from mmw_jax.estimators.weights.random_features import RffMcc
from mmw_jax.estimators.weights.sign import Sign

__all__ = [
    "AutoMcc",
    "ErrorWeight",
    "Fit",
    "GeneralizedMcc",
    "Huber",
    "Lms",
    "Mcc",
    "RffMcc",
    "Sign",
    "Weight",
]
