"""Finds the value of an estimator's setting that minimises the steady-state error."""

from mmw_jax.tune.lines import config_lines
from mmw_jax.tune.tuner import Tuned, Tuner, tune
