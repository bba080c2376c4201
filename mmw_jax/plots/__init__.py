"""Figures from a results Dataset, sized for an IEEE column."""

from mmw_jax.plots.figure import plot
from mmw_jax.plots.gallery import save_figures
from mmw_jax.plots.style import save

__all__ = ["plot", "save", "save_figures"]
