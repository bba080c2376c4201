"""The pilot beams F = F_RF·F_BB and W = W_RF·W_BB."""

import abc
from typing import Annotated, Any, Self, cast, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Complex, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link
from mmw_jax.fastmath import exact_phasor, power, scaled, stored
from mmw_jax.operators import IdentitySensing, KroneckerSensing, MixedDftSensing, Sensing
from mmw_jax.operators.baseband import Baseband
from mmw_jax.parts import Part, for_theory, is_built_in
from mmw_jax.parts.values import is_tracer
from mmw_jax.settings import SettingError

Beams = Annotated[int, Ge(1), Le(4096)]

NORM_TOLERANCE = 1e-3


class Training(Part):
    """A way to choose the beams of a pilot block."""

    @property
    def redrawn(self) -> bool:
        """Whether each block has beams of its own, and not each trial."""
        return False

    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray, link: Link) -> Any:
        """One set of beams: the pair (W, F), antennas × beams, or a `Sensing`.

        Each beam must have a norm of 1, on which the definition of the SNR rests.
        """

    def sensing(self, key: PRNGKeyArray, link: Link) -> Sensing:
        """`draw`, as a `Sensing`."""
        if isinstance(drawn := self.draw(key, link), eqx.Module):
            return cast(Sensing, drawn)
        shapes = [np.shape(end) for end in drawn] if isinstance(drawn, tuple | list) else []
        if [shape[:-1] for shape in shapes] != [(size,) for size in link.shape]:
            raise SettingError(
                "training",
                f"{type(self).__name__} gives {shapes or type(drawn).__name__}. Return the pair "
                f"(W, F), with {link.rx.size} and {link.tx.size} rows and a column for each beam.",
            )
        return KroneckerSensing(link, *(jnp.asarray(end, complex) for end in drawn))

    def shape(self, link: Link) -> tuple[int, int]:
        """The number of receive and of transmit beams. By default, `draw` is traced for them."""
        return jax.eval_shape(lambda: self.sensing(draws.trial_key(0, 0), link)).shape

    def check_norms(self, link: Link) -> None:
        """Refuses a user's beams if they would add a gain that the SNR does not count."""
        if is_built_in(type(self)) or any(map(is_tracer, jax.tree.leaves(self))):
            return
        with jax.core.eval_context():
            drawn = self.sensing(draws.trial_key(0, 0), link)
            ends = {"W": np.asarray(drawn.combiner), "F": np.asarray(drawn.precoder)}
        for name, beams in ends.items():
            norms = np.linalg.norm(beams, axis=0)
            if not abs(norms[worst := abs(norms - 1).argmax()] - 1) < NORM_TOLERANCE:
                raise SettingError(
                    "training",
                    f"{type(self).__name__} gives a beam of norm {norms[worst]:.3g}, in column "
                    f"{worst} of {name}, and the SNR holds for beams of norm 1. Divide by "
                    f"jnp.linalg.norm({name}, axis=0).",
                )

    @for_theory
    def is_identity(self, link: Link) -> bool:
        """Whether Q = I in every trial."""
        return False

    def pilot_slots(self, link: Link) -> int:
        """The time slots of one block: a slot sends one beam and hears one per RF chain."""
        rx_beams, tx_beams = self.shape(link)
        return tx_beams * -(-rx_beams // link.rx_rf_chains)


@final
class Dft(Training):
    """Every DFT beam at both ends. With the default dictionary, Q = I."""

    def shape(self, link: Link) -> tuple[int, int]:
        return link.shape

    def is_identity(self, link: Link) -> bool:
        return link.dictionary.unitary

    def draw(self, key: PRNGKeyArray, link: Link) -> Sensing:
        return IdentitySensing(link)


class RandomTraining(Training):
    """Beams drawn independently for the two ends."""

    beams: Beams | None = None
    """Beams at each end. Default: 3/4 of the end's antennas (`hybrid`) or 1/2 (`random_phase`)."""
    rx_beams: Beams | None = None
    """Overrides `beams` at the receiver."""
    tx_beams: Beams | None = None
    """Overrides `beams` at the transmitter."""
    redraw: bool = False
    """Draw new beams for every block, and not once per trial."""

    @abc.abstractmethod
    def _default_beams(self, antennas: int) -> int: ...

    @abc.abstractmethod
    def _draw_end(self, key: PRNGKeyArray, antennas: int, beams: int, rf_chains: int) -> Any: ...

    @property
    def redrawn(self) -> bool:
        return self.redraw

    def shape(self, link: Link) -> tuple[int, int]:
        return (
            self.rx_beams or self.beams or self._default_beams(link.rx.size),
            self.tx_beams or self.beams or self._default_beams(link.tx.size),
        )

    def _draw_ends(self, key: PRNGKeyArray, link: Link) -> list[Any]:
        ends = zip(("rx", "tx"), link.shape, self.shape(link), link.chains, strict=True)
        return [self._draw_end(draws.stream(key, end), *sizes) for end, *sizes in ends]


@final
class Hybrid(RandomTraining):
    """DFT beams in groups of an end's RF chains, mixed by random orthonormal baseband columns."""

    def prepare(self, link: Link, seed: int) -> Self:
        for end, beams, antennas in zip(("rx", "tx"), self.shape(link), link.shape, strict=True):
            if beams > antennas:
                key = f"{end}_beams" if getattr(self, f"{end}_beams") else "beams"
                raise SettingError(
                    key, f"must be at most the {antennas} {end} antennas, not {beams}"
                )
        return self

    def _default_beams(self, antennas: int) -> int:
        return max(1, 3 * antennas // 4)

    def draw(self, key: PRNGKeyArray, link: Link) -> Sensing:
        return MixedDftSensing(link, *self._draw_ends(key, link))

    def _draw_end(self, key: PRNGKeyArray, antennas: int, beams: int, rf_chains: int) -> Baseband:
        group, place = np.divmod(np.arange(antennas), rf_chains)
        # The groups take beams in turn, so that they get equal shares where that is possible.
        owner = np.sort(group[np.argsort(place, kind="stable")][:beams])
        first, share = np.searchsorted(owner, np.unique(owner)), np.bincount(owner)
        column, row, block = np.indices([int(share.max()), rf_chains, len(share)])
        row += block * rf_chains
        blocks = draws.complex_normal_at(key, row * beams + first[block] + column)
        blocks = _orthonormalize(jnp.where((row < antennas) & (column < share[block]), blocks, 0))
        columns = owner * share.max() + np.arange(beams) - first[owner]
        return Baseband(stored(jnp.transpose, blocks), antennas, tuple(columns.tolist()))


def _orthonormalize(
    blocks: Complex[Array, "columns rows blocks"],
) -> Complex[Array, "columns rows blocks"]:
    """Modified Gram–Schmidt on all blocks. Gaussian columns become Haar, and zero ones stay so."""
    numbers = np.arange(len(blocks))[:, None, None]

    def take(index: Array, blocks: Array) -> Array:
        energy = power(blocks[index]).sum(0)
        column = scaled(lax.rsqrt(jnp.where(energy > 0, energy, 1)), blocks[index])
        rest = blocks - column * (column.conj() * blocks).sum(1, keepdims=True)
        return jnp.where(numbers > index, rest, jnp.where(numbers == index, column, blocks))

    return lax.fori_loop(0, len(blocks), take, blocks)


@final
class RandomPhase(RandomTraining):
    """Compressive beams with entries exp(jφ)/√N."""

    phase_bits: Annotated[int, Ge(1), Le(16)] | None = None
    """The resolution of the phase shifters. Default: continuous."""

    def _default_beams(self, antennas: int) -> int:
        return max(1, antennas // 2)

    def draw(self, key: PRNGKeyArray, link: Link) -> Sensing:
        return KroneckerSensing(link, *self._draw_ends(key, link))

    def _draw_end(
        self, key: PRNGKeyArray, antennas: int, beams: int, rf_chains: int
    ) -> Complex[Array, "elements beams"]:
        turns = draws.uniform(key, (antennas, beams))
        if self.phase_bits is not None:
            turns = jnp.floor(turns * 2**self.phase_bits) / 2**self.phase_bits
        return stored(lambda turns: scaled(antennas**-0.5, exact_phasor(turns)), turns)
