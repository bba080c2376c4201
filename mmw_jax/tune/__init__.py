"""Finds the values of estimators' settings that minimise the steady-state error."""

from mmw_jax.tune.lines import config_lines
from mmw_jax.tune.sweeping import TunedSweep, run_tuned
from mmw_jax.tune.tuner import Tuned, Tuner, tune
