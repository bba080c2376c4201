"""What an estimator faces: a channel, the beams that probe it and the noise on each block."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from mmw_jax import parts
from mmw_jax.arrays import DEFAULT_BANDWIDTH_HZ, DEFAULT_CARRIER_HZ, Dictionary, Geometry, Link
from mmw_jax.channels import Channel, Geometric
from mmw_jax.draws import fold_in, stream, trial_key
from mmw_jax.fastmath import scaled
from mmw_jax.frontend import Adc
from mmw_jax.noise import BernoulliGaussian, Gaussian, Noise
from mmw_jax.noise.base import as_matrix
from mmw_jax.operators import Block, Matrix, Measurements, Sensing, to_virtual
from mmw_jax.settings import Count, Faults, SettingError
from mmw_jax.training import Dft, Training
from mmw_jax.values import is_tracer

MAX_ANTENNAS = 1024
MAX_SUBCARRIERS = 16384
MAX_WIDEBAND_ENTRIES = 2**24
ARRAY_KEYS = ("array", "rx_array", "tx_array")
BAND_KEYS = ("subcarriers", "bandwidth_hz", "carrier_hz")
PARTS = ("channel", "training", "noise")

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
    """RF chains at each end. Default: 8, or the smaller end's antennas if that is fewer."""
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
    dictionary: Dictionary = field(default_factory=Dictionary)
    """The beamspace grid."""
    training: Training = field(default_factory=Dft)
    """The pilot beams."""
    noise: Noise = field(default_factory=BernoulliGaussian)
    """The noise model."""
    adc: Adc = field(default_factory=Adc)
    """The receiver's analogue-to-digital converters. Default: none."""


class ScenarioState(NamedTuple):
    """The channel, the noise and the beams between two blocks of one trial."""

    channel: Any
    noise: Any
    sensing: Sensing
    virtual: Matrix
    """The time samples of the virtual channel, which is H in the DFT beams of both ends."""
    constant: Measurements | None
    """The noiseless block, if it is the same for all blocks."""

    @property
    def noiseless(self) -> Measurements:
        """The last block without its noise."""
        return (
            self.sensing.measure_virtual(self.virtual) if self.constant is None else self.constant
        )


class Scenario(eqx.Module):
    """A link with its channel, beams, noise and seed. It is a pytree, which `jax.jit` takes.

    Block n of a trial is Y = Wᴴ·H·F + σ_w·noise (Eq. 10), with σ_w² set by `snr_db`. With
    several subcarriers, the noise is added to the time samples of Wᴴ·H·F. The ADC comes last.
    """

    link: Link
    channel: Channel
    training: Training
    noise: Noise
    snr_db: float = 20.0
    snr_reference: str = eqx.field(static=True, default="background")
    observations: str = eqx.field(static=True, default="fresh")
    seed: Any = eqx.field(default=0, converter=lambda s: s if is_tracer(s) else np.uint32(s))
    adc: Adc = eqx.field(default_factory=Adc)

    @staticmethod
    def create(**settings: Any) -> "Scenario":
        """The scenario with a config's keys and defaults. It reads files and takes matrix roots.

        The keys are `seed`, `array`, `tx_array`, `rx_array`, `rf_chains`, `subcarriers`,
        `bandwidth_hz`, `carrier_hz`, `snr_db`, `snr_reference`, `observations`, `channel`,
        `dictionary`, `training`, `noise` and `adc`. A part is an object, a type's name or a
        mapping. One `SettingError` lists all that is wrong.

        >>> scenario = Scenario.create(array=(4, 2), noise={"type": "alpha_stable", "alpha": 1.2})
        >>> scenario.link.shape, scenario.link.rf_chains, scenario.noise.alpha
        ((8, 8), 8, 1.2)
        """
        return build(settings, lambda part, link, seed: part.prepare(link, seed))

    def replace(self, **settings: Any) -> "Scenario":
        """A copy with other values for keys of `create`. Real numbers may be traced.

        A part that is given replaces the old one whole. With another link or seed, every part is
        prepared again.

        >>> Scenario.create(array=4).replace(snr_db=10).background_variance
        0.1
        """
        kept = {k: v for k, v in vars(self).items() if k in parts.settings(ScenarioSettings)}
        kept |= {name: getattr(self.link, name) for name in ("dictionary", *BAND_KEYS)}
        for name, end in (("rx_array", self.link.rx), ("tx_array", self.link.tx)):
            kept[name] = None if "array" in settings else (end.azimuth, end.elevation)
        if self.link.rf_chains != min(8, *self.link.shape):
            kept["rf_chains"] = self.link.rf_chains

        def prepare(part: parts.Part, link: Link, seed: int) -> parts.Part:
            old = any(part is kept[name] for name in PARTS) and "seed" not in settings
            return part if old and link == self.link else part.prepare(link, seed)

        return build(kept | settings, prepare)

    @property
    def background_variance(self) -> Float[Array, ""] | float:
        """σ_w², for a pilot power of 1."""
        variance = 10 ** (-self.snr_db / 10)
        return variance / self.noise.total_variance() if self.snr_reference == "total" else variance

    @property
    def noise_variance(self) -> Float[Array, ""] | float | None:
        """The total variance of the noise, impulses included, if it is finite and known."""
        total = self.noise.total_variance()
        return None if total is None else total * self.background_variance

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The shape of Y."""
        return *self.link.band, *self.training.shape(self.link)

    def channels_and_beams(self) -> "Scenario":
        """The scenario without all that its channels and beams do not depend on."""
        return Scenario(self.link, self.channel, self.training, Gaussian(), seed=self.seed)

    def distinct_blocks(self, blocks: int) -> int:
        """How many of so many blocks have noise of their own."""
        return 1 if self.observations == "fixed" else blocks

    def key(self, trial: ArrayLike, name: str) -> PRNGKeyArray:
        """The key of a trial's draws that go by `name`. It depends on nothing else but the seed."""
        return stream(trial_key(self.seed, trial), name)

    def init(self, trial: ArrayLike) -> ScenarioState:
        """The state before the first block of trial number `trial`."""
        channel = self.channel.init(self.key(trial, "channel"), self.link, jnp.asarray(trial))
        sensing = self.training.draw(fold_in(self.key(trial, "beams"), 0), self.link)
        noise = self.noise.start(self.key(trial, "noise state"), self.block_shape, self.link)
        varies = self.channel.moves or self.training.redrawn
        constant = None if varies else self.link.to_time(sensing.measure(self._matrix(channel)))
        return ScenarioState(channel, noise, sensing, self._virtual(channel), constant)

    def source(
        self, trial: ArrayLike
    ) -> Callable[[ScenarioState, Any], tuple[ScenarioState, Block]]:
        """A trial's blocks, as a function of the state and of the block's number, counted from 0.

        That function returns the state in which the block is taken, and the block.
        """
        motion, beams, noises = (self.key(trial, name) for name in ("motion", "beams", "noise"))
        fresh, deviation = self.observations == "fresh", jnp.sqrt(self.background_variance)

        def step(state: ScenarioState, index: Any) -> tuple[ScenarioState, Block]:
            if self.channel.moves:
                channel = self.channel.step(state.channel, fold_in(motion, index), self.link)
                state = state._replace(channel=channel, virtual=self._virtual(channel))
            if self.training.redrawn:
                state = state._replace(sensing=self.training.draw(fold_in(beams, index), self.link))
            key = fold_in(noises, index * fresh)
            samples, after = self.noise.block(state.noise, key, self.block_shape, self.link)
            noisy = state.noiseless + scaled(deviation, samples)
            quantiser = self.adc.quantiser(noisy)
            block = Block(quantiser(noisy) if quantiser else noisy, state.sensing, quantiser)
            return state._replace(noise=after) if fresh else state, block

        return step

    def with_noise(self, signal: Array, key: PRNGKeyArray) -> Array:
        """Time samples, laid out as a block's are, plus noise that is drawn afresh from `key`."""
        state = self.noise.start(stream(key, "noise state"), signal.shape, self.link)
        samples, _ = self.noise.block(state, stream(key, "noise"), signal.shape, self.link)
        return signal + scaled(jnp.sqrt(self.background_variance), samples)

    def truth(self, state: ScenarioState) -> Matrix:
        """The H that is to be estimated, of the shape `link.channel_shape`."""
        return self._matrix(state.channel)

    def _virtual(self, state: Any) -> Matrix:
        if (own := self.channel.virtual_samples(state)) is not None:
            return own
        return self.link.to_time(to_virtual(self.link, self._matrix(state)))

    def _matrix(self, state: Any) -> Matrix:
        matrix = self.channel.matrix(state)
        wanted = self.link.channel_shape
        if (shape := getattr(matrix, "shape", None)) not in (wanted, self.link.shape):
            found = f"a {type(matrix).__name__}" if shape is None else f"the shape {shape}"
            raise SettingError(
                "channel",
                f"{type(self.channel).__name__} gives {found}, and H is {self.link.layout}. Take "
                f"the sizes from link.{'channel_' * len(self.link.band)}shape. If the state holds "
                "more than H, define matrix(state).",
            )
        return matrix if shape == wanted else jnp.broadcast_to(matrix, wanted)


def build(given: Mapping[str, Any], prepare: Callable[..., Any]) -> Scenario:
    """`Scenario.create`, where `prepare(part, link, seed)` may reuse what it has prepared before.

    A check is left out if it rests on a value that was refused, so that each fault is a real one.
    """
    checked, faults = parts.check_settings(ScenarioSettings, given)
    faults = Faults((key, _two_readings(key, given.get(key)) or text) for key, text in faults)
    refused = {key.partition(".")[0] for key, _ in faults}
    chosen = ScenarioSettings(**checked)
    link, ready = None, {}
    if not refused & {*ARRAY_KEYS, *BAND_KEYS}:
        with faults.under():
            ends = _geometry(chosen, "rx_array"), _geometry(chosen, "tx_array")
            band = {name: getattr(chosen, name) for name in BAND_KEYS}
            link = _within_limit(Link(*ends, chosen.rf_chains, chosen.dictionary, **band), chosen)  # type: ignore[arg-type]
    for name in PARTS:
        with faults.under(name):
            if link and name not in refused:
                ready[name] = prepare(getattr(chosen, name), link, chosen.seed)
    if link and "noise" in ready and "training" in ready:
        with faults.under("noise"):
            ready["noise"].check_block(as_matrix((*link.band, *ready["training"].shape(link))))
    unknown = "noise" in ready and ready["noise"].total_variance() is None
    if chosen.snr_reference == "total" and unknown:
        message = "cannot be total for a noise with no known, finite variance. Use background."
        faults.append(("snr_reference", message))
    moves = ready.get("channel", chosen.channel).moves
    if chosen.observations == "fixed" and (moves or chosen.training.redrawn):
        message = "cannot be fixed with redrawn beams or a moving channel. Use fresh."
        faults.append(("observations", message))
    faults.check()
    others = chosen.snr_db, chosen.snr_reference, chosen.observations, chosen.seed, chosen.adc
    return Scenario(link, *ready.values(), *others)  # type: ignore[arg-type, call-arg]


def _within_limit(link: Link, chosen: ScenarioSettings) -> Link:
    each = max(math.prod(link.beamspace_shape), math.prod(chosen.training.shape(link)))
    if link.band and link.subcarriers * each > MAX_WIDEBAND_ENTRIES:
        raise SettingError(
            "subcarriers",
            f"must be at most {max(1, MAX_WIDEBAND_ENTRIES // each):,}, not {link.subcarriers:,}: "
            f"array, dictionary and training give each {each:,} coefficients or measurements, and "
            f"the limit for all together is {MAX_WIDEBAND_ENTRIES:,}.",
        )
    return link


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
