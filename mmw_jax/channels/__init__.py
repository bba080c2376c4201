"""Channel models."""

from mmw_jax.channels.base import Channel
from mmw_jax.channels.geometric import Geometric

__all__ = ["Channel", "Geometric"]
