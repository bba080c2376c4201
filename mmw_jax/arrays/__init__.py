"""Antenna arrays, their dictionaries (Eq. 2–6), the link between two, and the paths across it."""

from mmw_jax.arrays.calibration import Calibration
from mmw_jax.arrays.geometry import Dictionary, Geometry, correlation_root
from mmw_jax.arrays.link import DEFAULT_BANDWIDTH_HZ, DEFAULT_CARRIER_HZ, Link, Paths
