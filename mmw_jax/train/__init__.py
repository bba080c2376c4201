"""Fits the arrays of a user's estimator, with Optax through `simulate`."""

from mmw_jax.train.trainer import Trained, train
