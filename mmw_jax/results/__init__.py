"""Results: their statistics, their layout as an `xarray.Dataset`, and their files."""

from mmw_jax.results.dataset import axes, compare
from mmw_jax.results.files import load
from mmw_jax.results.tables import curves, summary
