"""How figures and their files name settings and results."""

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.ticker import EngFormatter

QUANTITIES = {
    "mse_db": "MSE (dB)",
    "median_db": "Median MSE (dB)",
    "final_mse_db": "MSE at the last block (dB)",
    "nmse_db": "NMSE (dB)",
    "difference_db": "MSE over the first estimator's (dB)",
    "settling_iterations": "Iterations to settle",
    "measurements": "Measurements",
    "pilot_slots": "Pilot slots",
}
"""The results that an axis of a figure can show, beside the metrics."""

_SETTINGS = {
    "iteration": ("Iteration", "n"),
    "iterations": ("Pilot blocks", "blocks"),
    "blocks": ("Pilot blocks", "blocks"),
    "snr_db": ("SNR (dB)", "SNR"),
    "step_size": ("Step size μ", "μ"),
    "probability": ("Impulse probability p", "p"),
    "variance_ratio": ("Impulse variance ratio Γ", "Γ"),
    "kernel_gamma": ("Kernel parameter γ", "γ"),
    "kernel_scale": ("Kernel scale β", "β"),
    "features": ("Random features", "features"),
    "paths": ("Paths", "paths"),
    "beams": ("Beams", "beams"),
    "subcarriers": ("Subcarriers K", "K"),
    "bandwidth_hz": ("Bandwidth B (Hz)", "B"),
    "carrier_hz": ("Carrier (Hz)", "carrier"),
    "max_delay_ns": ("Longest delay (ns)", "longest delay"),
    "delay_spread_ns": ("Delay spread (ns)", "delay spread"),
    "bits": ("ADC resolution (bits)", "bits"),
    "ber": ("Bit error rate", "BER"),
    "clipped": ("Share of clipped samples", "clipped"),
    "spectral_efficiency": ("Spectral efficiency (bit/s/Hz)", "rate"),
}
_UNITS = {"snr_db": " dB", "max_delay_ns": " ns", "delay_spread_ns": " ns"}


def title(key: str) -> str:
    """The title of a figure's axis.

    >>> title("noise.probability"), title("channel.k_factor_db")
    ('Impulse probability p', 'channel.k_factor (dB)')
    """
    plain = re.sub(r"_db$", " (dB)", key)
    return QUANTITIES.get(key) or _SETTINGS.get(key.rpartition(".")[2], (plain,))[0]


def describe(values: Mapping[str, Any], labels: Mapping[str, str] | None = None) -> str:
    """A line's or panel's name. Settings that do not apply to it are left out.

    >>> describe({"estimator": "mine", "snr_db": 20.0, "noise.probability": 0.1, "case": "mild"})
    'mine, SNR = 20 dB, p = 0.1, mild'
    >>> describe({"estimator": "mine", "noise.probability": 0.1}, {"mine": "A", "probability": "ε"})
    'A, ε = 0.1'
    >>> describe({"channel.model": "C", "bandwidth_hz": 4e8, "channel.delay_spread_ns": 30})
    'model = C, B = 400 MHz, delay spread = 30 ns'
    """
    parts = [_one(k, v, labels or {}) for k, v in values.items() if not pd.isna(v) and v != ""]
    return ", ".join(filter(None, parts))


def _one(key: str, value: Any, labels: Mapping[str, str]) -> str:
    last = key.rpartition(".")[2]
    symbol = labels.get(key, labels.get(last, _SETTINGS.get(last, (last, last))[1]))
    if not isinstance(value, str):
        if last.endswith("_hz"):
            return f"{symbol} = {EngFormatter('Hz')(value)}"
        return f"{symbol} = {value:.10g}{_UNITS.get(last, '')}"
    if value in labels:
        return labels[value]
    if last.endswith("array"):
        return f"{symbol} {value}"
    unclear = last == "model" or value in ("true", "false", "none", "exact")
    return f"{symbol} = {value}" if unclear else value


def file_name(key: str) -> str:
    """A name that every file system takes, and that stays in its folder.

    >>> file_name("estimators.../μ $x$.step_size")
    'μ_x_step_size'
    """
    writable = os.fsdecode(key.encode(sys.getfilesystemencoding(), "backslashreplace"))
    return re.sub(r"\W+", "_", writable.removeprefix("estimators.")).strip("_")[-50:]
