"""Metrics: what an estimate does for the link, beside its squared error."""

from mmw_jax.metrics.base import Metric, columns
from mmw_jax.metrics.ber import Ber
from mmw_jax.metrics.clipped import Clipped
from mmw_jax.metrics.spectral_efficiency import SpectralEfficiency
