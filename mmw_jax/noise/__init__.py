"""Noise models. Each yields samples whose background variance is 1; the scenario scales them."""

from mmw_jax.noise.base import Mixture, Noise, WhiteNoise
from mmw_jax.noise.gaussian import BernoulliGaussian, Gaussian

__all__ = ["BernoulliGaussian", "Gaussian", "Mixture", "Noise", "WhiteNoise"]
