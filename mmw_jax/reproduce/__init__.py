"""The paper's eleven figures and two more, with a report on which of its claims hold."""

from mmw_jax.reproduce.figures import FIGURES
from mmw_jax.reproduce.running import publish, simulate

__all__ = ["FIGURES", "publish", "simulate"]
