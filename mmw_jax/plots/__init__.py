"""Figures from a results Dataset, sized for an IEEE column."""

from mmw_jax.plots.automatic import save_figures
from mmw_jax.plots.figure import plot
from mmw_jax.plots.names import file_name
from mmw_jax.plots.options import Options
from mmw_jax.plots.rows import select
from mmw_jax.plots.style import save
