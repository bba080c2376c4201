"""The keys of a scenario, and the checked and prepared parts that they give."""

import math
import re
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from mmw_jax import parts
from mmw_jax.adc import Adc
from mmw_jax.arrays import (
    DEFAULT_BANDWIDTH_HZ,
    DEFAULT_CARRIER_HZ,
    Calibration,
    Dictionary,
    Geometry,
    Link,
)
from mmw_jax.channels import Channel, Geometric
from mmw_jax.impairments import Impairment
from mmw_jax.noise import BernoulliGaussian, Noise
from mmw_jax.noise.base import as_matrix
from mmw_jax.parts.failures import explained
from mmw_jax.settings import Count, Faults, InputError, SettingError
from mmw_jax.training import Dft, Training

MAX_ANTENNAS = 1024
MAX_SUBCARRIERS = 16384
MAX_WIDEBAND_ENTRIES = 2**24
ARRAY_KEYS = ("array", "rx_array", "tx_array")
BAND_KEYS = ("subcarriers", "bandwidth_hz", "carrier_hz")
CHAIN_KEYS = ("rx_rf_chains", "tx_rf_chains")
PARTS = ("channel", "calibration", "training", "noise")

Antennas = int | tuple[int, int]
Hertz = Annotated[float, Ge(1e3), Le(1e15)]


@dataclass(frozen=True, kw_only=True)
class ScenarioSettings:
    """The keys of `Scenario.create`, which are also keys of a config."""

    seed: Annotated[int, Ge(0), Le(2**32 - 1)] = 0
    """The source of every random draw."""
    array: Antennas = (8, 4)
    """The antennas at both ends: `[azimuth, elevation]`, or one number for a linear array."""
    tx_array: Antennas | None = None
    """Overrides `array` at the transmitter."""
    rx_array: Antennas | None = None
    """Overrides `array` at the receiver."""
    rf_chains: Count | None = None
    """RF chains at each end, or the end's antennas if those are fewer. Default: 8."""
    tx_rf_chains: Count | None = None
    """Overrides `rf_chains` at the transmitter."""
    rx_rf_chains: Count | None = None
    """Overrides `rf_chains` at the receiver."""
    subcarriers: Annotated[int, Ge(1), Le(MAX_SUBCARRIERS)] = 1
    """K. With more than one, a block is an OFDM symbol for each pair of beams."""
    bandwidth_hz: Hertz = DEFAULT_BANDWIDTH_HZ
    """B, the band that the subcarriers fill."""
    carrier_hz: Hertz = DEFAULT_CARRIER_HZ
    """The centre of that band. Beam squint follows from B over it."""
    snr_db: Annotated[float, Ge(-100), Le(250)] = 20.0
    """Pilot power over noise variance, in dB."""
    snr_reference: Literal["background", "total"] = "background"
    """Whether that variance leaves the impulses out or counts them."""
    observations: Literal["fresh", "fixed"] = "fresh"
    """Whether each iteration sees a new block, or all reuse the first."""
    channel: Channel = field(default_factory=Geometric)
    """The channel model."""
    calibration: Calibration = field(default_factory=Calibration)
    """Errors in the antennas' gains and phases. Default: none."""
    dictionary: Dictionary = field(default_factory=Dictionary)
    """The beamspace grid."""
    training: Training = field(default_factory=Dft)
    """The pilot beams."""
    impairments: Any = field(default_factory=dict)
    """Faults of the radio, each under a label. They act in the order given."""
    noise: Noise = field(default_factory=BernoulliGaussian)
    """The noise model."""
    adc: Adc = field(default_factory=Adc)
    """The receiver's analogue-to-digital converters. Default: none."""


def build(given: Mapping[str, Any], prepare: Callable[..., Any]) -> dict[str, Any]:
    """A scenario's fields. `prepare(part, link, seed)` may reuse what it has prepared before.

    A check is left out if it rests on a value that was refused, so that each fault is a real one.
    """
    checked, faults = parts.check_settings(ScenarioSettings, given)
    faults = Faults((key, _two_readings(key, given.get(key)) or text) for key, text in faults)
    refused = {key.partition(".")[0] for key, _ in faults}
    chosen = ScenarioSettings(**checked)
    link, ready, impairments = None, {}, OrderedDict[str, Impairment]()
    if not refused & {*ARRAY_KEYS, *BAND_KEYS}:
        with faults.under():
            ends = _geometry(chosen, "rx_array"), _geometry(chosen, "tx_array")
            keys = ("rf_chains", "dictionary", *BAND_KEYS, *CHAIN_KEYS)
            made = Link(*ends, **{k: getattr(chosen, k) for k in keys})
            _within_limit(made, made.beamspace_shape)
            link = made
    for name in PARTS:
        with faults.under(name):
            if link and name not in refused:
                ready[name] = prepare(getattr(chosen, name), link, chosen.seed)
    shape = None
    if link and "training" in ready:
        with faults.under(), explained("training", ready["training"]):
            shape = ready["training"].shape(link)
        with faults.under():
            _within_limit(link, shape or (1, 1))
    for label, written in parts.labelled(chosen.impairments):
        with faults.under(f"impairments.{label}"):
            if str(label) in impairments:
                raise InputError("is listed twice. Give each a label of its own.")
            part = parts.make(Impairment, written, label)
            impairments[str(label)] = prepare(part, link, chosen.seed) if link else part
    if link and "noise" in ready and shape:
        with faults.under("noise"):
            ready["noise"].check_block(as_matrix((*link.band, *shape)))
    unknown = "noise" in ready and ready["noise"].total_variance() is None
    if chosen.snr_reference == "total" and unknown:
        message = "cannot be total for a noise with no known, finite variance. Use background."
        faults.append(("snr_reference", message))
    moves = ready.get("channel", chosen.channel).moves
    if chosen.observations == "fixed" and (moves or chosen.training.redrawn):
        message = "cannot be fixed with redrawn beams or a moving channel. Use fresh."
        faults.append(("observations", message))
    faults.check()
    others = ("snr_db", "snr_reference", "observations", "seed", "adc")
    return (
        {"link": link, "impairments": impairments} | ready | {k: getattr(chosen, k) for k in others}
    )


def _within_limit(link: Link, shape: tuple[int, int]) -> None:
    each = math.prod(shape)
    if link.band and link.subcarriers * each > MAX_WIDEBAND_ENTRIES:
        raise SettingError(
            "subcarriers",
            f"must be at most {max(1, MAX_WIDEBAND_ENTRIES // each):,}, not {link.subcarriers:,}: "
            f"array, dictionary and training give each {each:,} coefficients or measurements, and "
            f"the limit for all together is {MAX_WIDEBAND_ENTRIES:,}.",
        )


def _geometry(chosen: ScenarioSettings, key: str) -> Geometry:
    key = "array" if getattr(chosen, key) is None else key
    sides = np.atleast_1d(getattr(chosen, key)).tolist()
    if min(sides) < 1 or math.prod(sides) > MAX_ANTENNAS:
        written = sides if len(sides) > 1 else sides[0]
        raise SettingError(key, f"must have 1 to {MAX_ANTENNAS} antennas, not {written}.")
    return Geometry(*sides)


def _two_readings(key: str, value: Any) -> str | None:
    match = key in ARRAY_KEYS and re.fullmatch(r"\s*(\d{1,9})\s*[xX×*]\s*(\d{1,9})\s*", str(value))
    if not match:
        return None
    first, second = map(int, match.groups())
    return (
        f"'{value}' has two readings. For a link of {first} receive and {second} transmit "
        f"antennas, write rx_array: {first} and tx_array: {second} (linear; the paper's 32 is "
        "array: [8, 4], and its 64 is [8, 8]). For a planar array of "
        f"{first * second} elements at each end, write array: [{first}, {second}]."
    )
