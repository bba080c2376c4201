"""The one signal path: beams → channel → impairments → noise → ADC, for pilots and for data."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Complex, Float, Int, PRNGKeyArray

from mmw_jax import parts
from mmw_jax.adc import Adc, Quantiser
from mmw_jax.arrays import Calibration, Link, Paths
from mmw_jax.arrays.link import DEFAULT_RF_CHAINS
from mmw_jax.channels import Channel
from mmw_jax.draws import fold_in, stream, trial_key
from mmw_jax.fastmath import choose, hermitian, product, scaled, short_product
from mmw_jax.impairments import Impairment, Slots
from mmw_jax.noise import Gaussian, Noise
from mmw_jax.operators import Block, Matrix, Measurements, Sensing, to_virtual
from mmw_jax.parts.values import is_tracer
from mmw_jax.scenario.settings import BAND_KEYS, CHAIN_KEYS, PARTS, ScenarioSettings, build
from mmw_jax.settings import InputError, SettingError
from mmw_jax.training import Dft, Training


class ScenarioState(NamedTuple):
    """Each stage of the signal path between two blocks of one trial."""

    channel: Any
    calibration: Matrix | None
    """The factor on each entry of H, if the arrays have errors."""
    impairments: dict[str, Any]
    noise: Any
    sensing: Sensing
    virtual: Matrix
    """The time samples of the virtual channel, which is H in the DFT beams of both ends."""
    constant: Measurements | None
    """The clean block, if it is the same for all blocks."""

    @property
    def noiseless(self) -> Measurements:
        """The last block, before any impairment and noise."""
        return (
            self.sensing.measure_virtual(self.virtual) if self.constant is None else self.constant
        )


class Clock(NamedTuple):
    """How far a trial has gone when its data are sent."""

    trial: Any
    blocks: Any
    """Of pilots."""
    slots: Int[Array, ""]
    """Of data."""
    state: ScenarioState


class Received(NamedTuple):
    """What comes out of the signal path."""

    samples: Measurements
    """The time samples, after any ADC. `link.to_subcarriers` takes them to the subcarriers."""
    analog: Measurements
    """The same before the ADC."""
    quantiser: Quantiser | None
    """What the gain control has set, if there is an ADC."""
    clock: Clock | None = None
    """Pass it to the next `send`, to go on where this one ended."""


class Scenario(eqx.Module):
    """A link with its channel, beams, noise and seed. It is a pytree, which `jax.jit` takes.

    Block n of a trial is Y = Wᴴ·H·F + σ_w·noise (Eq. 10), with σ_w² set by `snr_db`. Any
    impairments act on the time samples of Wᴴ·H·F, before the noise. The ADC comes last.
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
    calibration: Calibration = eqx.field(default_factory=Calibration)
    impairments: Mapping[str, Impairment] = eqx.field(default_factory=OrderedDict)
    clock: Clock | None = None
    """Set in the scenario that a metric gets."""

    @staticmethod
    def create(**settings: Any) -> "Scenario":
        """The scenario with a config's keys and defaults. It reads files and takes matrix roots.

        The keys are those of a config's top level, from `seed` to `adc`. A part is an object, a
        type's name or a mapping. One `SettingError` lists all that is wrong.

        >>> scenario = Scenario.create(array=(4, 2), noise={"type": "alpha_stable", "alpha": 1.2})
        >>> scenario.link.shape, scenario.link.rf_chains, scenario.noise.alpha
        ((8, 8), 8, 1.2)
        """
        return _made(settings, lambda part, link, seed: part.prepare(link, seed))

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
        if self.link.rf_chains != min(DEFAULT_RF_CHAINS, max(self.link.shape)):
            kept["rf_chains"] = self.link.rf_chains
        for key, chains, size in zip(CHAIN_KEYS, self.link.chains, self.link.shape, strict=True):
            if chains != min(self.link.rf_chains, size) and "rf_chains" not in settings:
                kept[key] = chains
        own = [*(kept[name] for name in PARTS), *self.impairments.values()]

        def prepare(part: parts.Part, link: Link, seed: int) -> parts.Part:
            old = any(part is one for one in own) and "seed" not in settings
            return part if old and link == self.link else part.prepare(link, seed)

        return _made(kept | settings, prepare)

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

    @property
    def stages(self) -> list[Any]:
        """Those beyond Eq. 10. The theory holds only if each says that it `is_transparent`."""
        return [*self.impairments.values(), self.adc]

    def nominal_channels(self) -> "Scenario":
        """The channel model alone, between arrays without errors."""
        return Scenario(self.link, self.channel, Dft(), Gaussian(), seed=self.seed)

    def channels_and_beams(self) -> "Scenario":
        """The scenario without all that its channels and beams do not depend on."""
        kept = {"training": self.training, "calibration": self.calibration}
        return parts.replaced(self.nominal_channels(), **kept)

    def ideal_receiver(self) -> "Scenario":
        """The scenario without its impairments and its ADC."""
        return parts.replaced(self, impairments=OrderedDict(), adc=Adc())

    def distinct_blocks(self, blocks: int) -> int:
        """How many of so many blocks have noise of their own."""
        return 1 if self.observations == "fixed" else blocks

    def key(self, trial: ArrayLike, name: str) -> PRNGKeyArray:
        """The key of a trial's draws that go by `name`. It depends on nothing else but the seed."""
        return stream(trial_key(self.seed, trial), name)

    def init(self, trial: ArrayLike) -> ScenarioState:
        """The state before the first block of trial number `trial`."""
        key, link = functools.partial(self.key, trial), self.link
        state = ScenarioState(
            self.channel.init(key("channel"), link, jnp.asarray(trial)),
            self.calibration.factors(key("calibration"), link),
            {k: one.init(key(f"impairment state {k}")) for k, one in self.impairments.items()},
            self.noise.start(key("noise state"), self.block_shape, link),
            self.training.sensing(fold_in(key("beams"), 0), link),
            virtual=jnp.zeros(()),
            constant=None,
        )
        varies = self.channel.moves or self.training.redrawn
        constant = None if varies else link.to_time(state.sensing.measure(self.truth(state)))
        return state._replace(virtual=self._virtual(state), constant=constant)

    def source(
        self, trial: ArrayLike
    ) -> Callable[[ScenarioState, Any], tuple[ScenarioState, Block]]:
        """A trial's blocks, as a function of the state and of the block's number, counted from 0.

        That function returns the state in which the block is taken, and the block.
        """
        names = "motion", "beams", "noise", *(f"impairment {label}" for label in self.impairments)
        streams, fresh = {k: self.key(trial, k) for k in names}, self.observations == "fresh"

        def step(state: ScenarioState, index: Any) -> tuple[ScenarioState, Block]:
            def key(name: str) -> PRNGKeyArray:
                return fold_in(streams[name], index * fresh)

            if self.channel.moves:
                state = self._moved(state, key("motion"))
                state = state._replace(virtual=self._virtual(state))
            if self.training.redrawn:
                state = state._replace(sensing=self.training.sensing(key("beams"), self.link))
            after, out = self._receive(state, state.noiseless, self._slot(index * fresh), key)
            return after if fresh else state, Block(out.samples, state.sensing, out.quantiser)

        return step

    def send(
        self,
        channel: Matrix,
        combiner: Complex[Array, "... rx streams"],
        precoder: Complex[Array, "... tx streams"],
        symbols: Complex[Array, "*band streams count"],
        key: PRNGKeyArray,
        clock: Clock | None = None,
    ) -> Received:
        """Sends data after the pilots, through the same stages, and gives what is received.

        `channel` is the H that the metric was given. A model that moves goes on from there, with a
        step in the time of each pilot block, and the impairments go on too. The beams are
        antennas × streams, and `symbols` is streams × count. With several subcarriers, `symbols`
        has a leading axis for them, and the beams may have one. The noise is drawn from `key`.
        """
        clock, link = clock or self.now, self.link

        def through(matrix: Matrix) -> Array:
            return short_product(product(hermitian(combiner), matrix, precoder), symbols)

        signal, slot = through(channel), self._slot(clock.blocks) + clock.slots
        slots, state = Slots.of(slot, signal.shape, link), clock.state
        if self.channel.moves:
            state, signal = self._while_moving(clock, slots, through)
        noise = self.noise.start(stream(key, "noise state"), signal.shape, link)
        keys = functools.partial(stream, key)
        state, out = self._receive(state._replace(noise=noise), link.to_time(signal), slot, keys)
        later = clock._replace(slots=clock.slots + slots.length, state=state._replace(noise=None))
        return out._replace(clock=later)

    def _receive(
        self, state: ScenarioState, signal: Array, slot: Any, key: Callable[[str], PRNGKeyArray]
    ) -> tuple[ScenarioState, Received]:
        """The impairments, the noise and the ADC, on clean time samples that begin at `slot`."""
        impairments = dict(state.impairments)
        for label, part in self.impairments.items():
            given = signal, Slots.of(slot, signal.shape, self.link), key(f"impairment {label}")
            signal, impairments[label] = part.block(impairments[label], *given)
        noise, following = self.noise.block(state.noise, key("noise"), signal.shape, self.link)
        analog = signal + scaled(jnp.sqrt(self.background_variance), noise)
        quantiser = self.adc.quantiser(analog, signal)
        out = Received(quantiser(analog) if quantiser else analog, analog, quantiser)
        return state._replace(impairments=impairments, noise=following), out

    def after_pilots(self, trial: ArrayLike, blocks: Any) -> "Scenario":
        """The scenario as it stands after so many blocks of a trial, ready to `send`."""
        replay = parts.replaced(self, noise=Gaussian(), adc=Adc(), observations="fresh")
        first, source, count = (
            replay.init(trial),
            replay.source(trial),
            self.distinct_blocks(blocks),
        )

        def step(index: Array, kept: dict[str, Any]) -> dict[str, Any]:
            state = source(first._replace(**kept), index)[0]
            return {name: getattr(state, name) for name in kept}

        kept = {"channel": first.channel, "impairments": first.impairments}
        if self.channel.moves or self.impairments:
            kept = lax.fori_loop(0, count, step, kept)
        state = _NO_STATE._replace(calibration=first.calibration, **kept)
        return parts.replaced(
            self, clock=Clock(jnp.asarray(trial), jnp.asarray(count), jnp.int32(0), state)
        )

    @property
    def now(self) -> Clock:
        """The time at which the data begin."""
        if self.clock:
            return self.clock
        if self.channel.moves or self.impairments:
            raise InputError(
                "With a moving channel or an impairment, the data depend on when they are sent. "
                "Give trial.measure the number of pilot `blocks` that the estimate has taken."
            )
        return Clock(jnp.int32(0), jnp.int32(0), jnp.int32(0), _NO_STATE)

    def _while_moving(
        self, clock: Clock, slots: Slots, through: Callable[[Matrix], Array]
    ) -> tuple[ScenarioState, Array]:
        """Each symbol through the H of its block. The first data come one step after the pilots."""
        length, motion = self.training.pilot_slots(self.link), self.key(clock.trial, "motion")
        blocks = (clock.slots + slots.ticks // slots.per_slot) // length

        def step(n: Array, carry: tuple[ScenarioState, Array]) -> tuple[ScenarioState, Array]:
            block = clock.slots // length + n
            is_due = (block * length >= clock.slots) & (block <= blocks.max())
            moved = self._moved(carry[0], fold_in(motion, clock.blocks + block))
            state = choose(is_due, moved, carry[0])
            return state, jnp.where(blocks == block, through(self.truth(state)), carry[1])

        start = clock.state, jnp.zeros(blocks.shape, complex)
        return lax.fori_loop(0, -(-(slots.length - 1) // length) + 1, step, start)

    def _moved(self, state: ScenarioState, key: PRNGKeyArray) -> ScenarioState:
        return state._replace(channel=self.channel.step(state.channel, key, self.link))

    def _slot(self, blocks: Any) -> Float[Array, ""]:
        return jnp.asarray(blocks, float) * self.training.pilot_slots(self.link)

    def with_noise(self, signal: Array, key: PRNGKeyArray) -> Array:
        """Time samples plus noise from `key`, and nothing else. `send` has all the stages."""
        noise = self.noise.start(stream(key, "noise state"), signal.shape, self.link)
        state, keys = _NO_STATE._replace(noise=noise), functools.partial(stream, key)
        return self.ideal_receiver()._receive(state, signal, 0, keys)[1].samples

    def truth(self, state: ScenarioState) -> Matrix:
        """The H that is to be estimated, of the shape `link.channel_shape`."""
        nominal = self._matrix(state.channel)
        return nominal if state.calibration is None else nominal * state.calibration

    def true_paths(self, state: ScenarioState) -> Paths | None:
        """The paths whose sum, between the nominal arrays, is exactly H, if there are such."""
        return self.channel.true_paths(state.channel) if state.calibration is None else None

    def _virtual(self, state: ScenarioState) -> Matrix:
        own = self.channel.virtual_samples(state.channel) if state.calibration is None else None
        return self.link.to_time(to_virtual(self.link, self.truth(state))) if own is None else own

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


_NO_STATE: Any = ScenarioState(None, None, {}, None, None, None, None)  # type: ignore[arg-type]


def _made(settings: Mapping[str, Any], prepare: Callable[..., Any]) -> Scenario:
    scenario = Scenario(**build(settings, prepare))
    scenario.training.check_norms(scenario.link)
    return scenario
