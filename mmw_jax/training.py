"""The pilot beams F = F_RF·F_BB and W = W_RF·W_BB."""

import abc
from typing import Annotated, Self, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Complex, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Dictionary, Geometry, Link
from mmw_jax.fastmath import orthogonal_part, power, product
from mmw_jax.operators import IdentitySensing, KroneckerSensing, Sensing
from mmw_jax.parts import Part, for_theory
from mmw_jax.settings import SettingError

Beams = Annotated[int, Ge(1), Le(4096)]


class Training(Part):
    """A way to choose the beams of a pilot block."""

    @property
    def redrawn(self) -> bool:
        """Whether each block has beams of its own, and not each trial."""
        return False

    @abc.abstractmethod
    def shape(self, link: Link) -> tuple[int, int]:
        """The number of receive and of transmit beams."""

    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray, link: Link) -> Sensing:
        """One set of beams."""

    @for_theory
    def is_identity(self, link: Link) -> bool:
        """Whether Q = I in every trial."""
        return False

    def pilot_slots(self, link: Link) -> int:
        """The time slots of one block: a slot sends one beam and hears one per RF chain."""
        rx_beams, tx_beams = self.shape(link)
        return tx_beams * -(-rx_beams // link.rf_chains)


def _dft_beams(geometry: Geometry) -> Complex[Array, "elements elements"]:
    return jnp.asarray(Dictionary().atoms(geometry), complex)


@final
class Dft(Training):
    """Every DFT beam at both ends. With the default dictionary, Q = I."""

    def shape(self, link: Link) -> tuple[int, int]:
        return link.shape

    def is_identity(self, link: Link) -> bool:
        return link.dictionary.unitary

    def draw(self, key: PRNGKeyArray, link: Link) -> Sensing:
        if link.dictionary.unitary:
            return IdentitySensing(link)
        return KroneckerSensing(link, _dft_beams(link.rx), _dft_beams(link.tx))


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
    def _draw_end(
        self, key: PRNGKeyArray, geometry: Geometry, beams: int, rf_chains: int
    ) -> Complex[Array, "elements beams"]: ...

    @property
    def redrawn(self) -> bool:
        return self.redraw

    def shape(self, link: Link) -> tuple[int, int]:
        return (
            self.rx_beams or self.beams or self._default_beams(link.rx.size),
            self.tx_beams or self.beams or self._default_beams(link.tx.size),
        )

    def draw(self, key: PRNGKeyArray, link: Link) -> Sensing:
        rx_beams, tx_beams = self.shape(link)
        combiner = self._draw_end(draws.stream(key, "rx"), link.rx, rx_beams, link.rf_chains)
        precoder = self._draw_end(draws.stream(key, "tx"), link.tx, tx_beams, link.rf_chains)
        return KroneckerSensing(link, combiner, precoder)


@final
class Hybrid(RandomTraining):
    """DFT beams in groups of `rf_chains`, each mixed by random orthonormal baseband columns."""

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

    def _draw_end(
        self, key: PRNGKeyArray, geometry: Geometry, beams: int, rf_chains: int
    ) -> Complex[Array, "elements beams"]:
        group, place = np.divmod(np.arange(geometry.size), rf_chains)
        # The groups take beams in turn, so that they get equal shares where that is possible.
        owner = np.sort(group[np.argsort(place, kind="stable")][:beams])
        mixing = draws.complex_normal(key, (geometry.size, beams)) * (group[:, None] == owner)
        return product(_dft_beams(geometry), _orthonormalize(mixing))


def _orthonormalize(columns: Complex[Array, "rows columns"]) -> Complex[Array, "rows columns"]:
    """Gram–Schmidt, which keeps a block-diagonal pattern and turns Gaussian columns into Haar."""

    def add(index: Array, basis: Array) -> Array:
        column = orthogonal_part(basis, columns[:, index])
        return basis.at[:, index].set(column * lax.rsqrt(power(column).sum()))

    return lax.fori_loop(0, columns.shape[1], add, jnp.zeros_like(columns))


@final
class RandomPhase(RandomTraining):
    """Compressive beams with entries exp(jφ)/√N."""

    phase_bits: Annotated[int, Ge(1), Le(16)] | None = None
    """The resolution of the phase shifters. Default: continuous."""

    def _default_beams(self, antennas: int) -> int:
        return max(1, antennas // 2)

    def _draw_end(
        self, key: PRNGKeyArray, geometry: Geometry, beams: int, rf_chains: int
    ) -> Complex[Array, "elements beams"]:
        turns = draws.uniform(key, (geometry.size, beams))
        if self.phase_bits is not None:
            turns = jnp.floor(turns * 2**self.phase_bits) / 2**self.phase_bits
        return jnp.exp(2j * jnp.pi * turns) / geometry.size**0.5
