"""Impairments: what the radio does to the clean samples, before the noise and the ADC."""

from mmw_jax.impairments.base import Impairment, Slots
from mmw_jax.impairments.frequency_offset import FrequencyOffset
from mmw_jax.impairments.phase_noise import PhaseNoise
