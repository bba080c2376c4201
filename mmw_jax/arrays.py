"""Antenna arrays, their dictionaries (Eq. 2–6) and the link between two of them."""

import functools
from typing import Annotated, Literal, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, Float

from mmw_jax.fastmath import product


class Geometry(eqx.Module):
    """A half-wavelength planar array, with element index `i_az·elevation + i_el`.

    A linear array has `elevation = 1`.
    """

    azimuth: int = eqx.field(static=True)
    elevation: int = eqx.field(static=True, default=1)

    @property
    def size(self) -> int:
        return self.azimuth * self.elevation

    @property
    def positions(self) -> np.ndarray:
        """Each element's (azimuth, elevation) index."""
        return np.indices((self.azimuth, self.elevation)).reshape(2, -1).T

    def steering(self, cosines: Float[Array, "paths 2"]) -> Complex[Array, "elements paths"]:
        """Unit-norm responses (Eq. 2–3) to the cosines of each path's azimuth and elevation."""
        phase = -jnp.pi * product(jnp.asarray(self.positions, float), cosines.T)
        return jnp.exp(1j * phase) / self.size**0.5

    def __str__(self) -> str:
        layout = "linear" if self.elevation == 1 else f"[{self.azimuth}, {self.elevation}] planar"
        return f"{self.size} ({layout})"


class Dictionary(eqx.Module):
    """The grid of steering vectors Λ in which the adaptive filters estimate H (Eq. 4–6)."""

    oversampling: Annotated[int, Ge(1), Le(16)] = eqx.field(static=True, default=1)
    """Grid points per element, along each axis that has more than one element."""
    spacing: Literal["cosine", "angle"] = eqx.field(static=True, default="cosine")
    """Uniform in the cosine, or in the angle as printed, which is badly conditioned."""

    @property
    def unitary(self) -> bool:
        return self.oversampling == 1 and self.spacing == "cosine"

    def size(self, geometry: Geometry) -> int:
        """The number of atoms."""
        return len(self._axis(geometry.azimuth)) * len(self._axis(geometry.elevation))

    def cosines(self, geometry: Geometry) -> np.ndarray:
        """Each atom's (azimuth, elevation) cosines."""
        axes = self._axis(geometry.azimuth), self._axis(geometry.elevation)
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)

    def atoms(self, geometry: Geometry) -> np.ndarray:
        """Λ, elements × atoms, on the host in float64."""
        return _atoms(self, geometry)

    def _axis(self, elements: int) -> np.ndarray:
        points = self.oversampling * elements if elements > 1 else 1
        grid = np.arange(points) / points
        return 2 * grid - 1 if self.spacing == "cosine" else np.cos(np.pi * grid)


@functools.lru_cache(maxsize=32)
def _atoms(dictionary: Dictionary, geometry: Geometry) -> np.ndarray:
    phase = -np.pi * geometry.positions @ dictionary.cosines(geometry).T
    atoms = np.exp(1j * phase) / np.sqrt(geometry.size)
    atoms.flags.writeable = False
    return atoms


class Link(eqx.Module):
    """What both ends know of their hardware. It is static: it holds no JAX array."""

    rx: Geometry
    tx: Geometry
    rf_chains: int = eqx.field(static=True, default=1)
    dictionary: Dictionary = eqx.field(default_factory=Dictionary)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of H."""
        return self.rx.size, self.tx.size

    @property
    def beamspace_shape(self) -> tuple[int, int]:
        """The shape of the coefficients X."""
        return self.dictionary.size(self.rx), self.dictionary.size(self.tx)

    def atoms(self) -> tuple[Complex[Array, "rx rx_atoms"], Complex[Array, "tx tx_atoms"]]:
        """Λ_rx and Λ_tx."""
        rx, tx = (jnp.asarray(self.dictionary.atoms(end), complex) for end in (self.rx, self.tx))
        return rx, tx

    def synthesize(self, beamspace: Complex[Array, "rx_atoms tx_atoms"]) -> Complex[Array, "rx tx"]:
        """H = Λ_rx·X·Λ_txᴴ (Eq. 6)."""
        rx, tx = self.atoms()
        return product(rx, beamspace, tx.conj().T)

    def analyze(self, channel: Complex[Array, "rx tx"]) -> Complex[Array, "rx_atoms tx_atoms"]:
        """Λ_rxᴴ·H·Λ_tx: the adjoint of `synthesize`, and its inverse if Λ is unitary."""
        rx, tx = self.atoms()
        return product(rx.conj().T, channel, tx)


class Paths(eqx.Module):
    """The paths of Eq. 1. The gains include its factor √(N_rx·N_tx/η)."""

    gains: Complex[Array, " paths"]
    rx_cosines: Float[Array, "paths 2"]
    tx_cosines: Float[Array, "paths 2"]

    def matrix(self, link: Link) -> Complex[Array, "rx tx"]:
        """H = Σ gain·ζ_rx·ζ_txᴴ."""
        rx, tx = link.rx.steering(self.rx_cosines), link.tx.steering(self.tx_cosines)
        return product(rx * self.gains, tx.conj().T)


class Part(eqx.Module):
    """A piece of the model that a config chooses by `type`, written for one trial."""

    def prepare(self, link: Link, seed: int) -> "Self | Part":
        """The part that is simulated: this one, or one that holds data made on the host.

        Runs before anything is computed. Raise `SettingError` if a setting does not fit the link.
        """
        return self

    def describe(self) -> str | None:
        """What a prepared part wants the run to print and record, such as how it read a file."""
        return None
