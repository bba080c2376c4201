"""Channel models."""

from mmw_jax.channels.base import Channel
from mmw_jax.channels.cdl import Cdl
from mmw_jax.channels.file import File
from mmw_jax.channels.geometric import GaussMarkov, Geometric
