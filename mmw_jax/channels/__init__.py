"""Channel models."""

from mmw_jax.channels.base import Channel
from mmw_jax.channels.file import File
from mmw_jax.channels.gauss_markov import GaussMarkov
from mmw_jax.channels.geometric import Geometric

__all__ = ["Channel", "File", "GaussMarkov", "Geometric"]
