import jax.numpy as jnp

from mmw_jax.estimators import ErrorWeight
from mmw_jax.settings import Positive


class Cauchy(ErrorWeight):
    """Θ = 1 / (1 + |e|²/width²): errors well beyond `width` count for little."""

    width: Positive = 8.0

    def weigh(self, error):
        return 1 / (1 + jnp.abs(error / self.width) ** 2)
