"""Noise models. Each yields samples whose background variance is 1; the scenario scales them."""

from mmw_jax.noise.alpha_stable import AlphaStable
from mmw_jax.noise.base import Mixture, Noise, WhiteNoise
from mmw_jax.noise.gaussian import BernoulliGaussian, Gaussian
from mmw_jax.noise.markov import MarkovBursts
from mmw_jax.noise.middleton import MiddletonClassA
from mmw_jax.noise.recording import Recording
