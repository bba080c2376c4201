"""Antenna arrays, their dictionaries (Eq. 2–6) and the link between two of them."""

import functools
import math
from typing import Annotated, Any, Literal, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, Float

from mmw_jax.fastmath import product
from mmw_jax.parts import Part
from mmw_jax.settings import Count, SettingError
from mmw_jax.values import is_tracer

MAX_COEFFICIENTS = 2**22


class Geometry(Part):
    """A half-wavelength planar array, with element index `i_az·elevation + i_el`.

    A linear array has `elevation = 1`.
    """

    azimuth: Count
    elevation: Count = 1

    @property
    def size(self) -> int:
        return self.azimuth * self.elevation

    @property
    def positions(self) -> np.ndarray:
        """Each element's (azimuth, elevation) index."""
        return np.indices((self.azimuth, self.elevation)).reshape(2, -1).T

    @property
    def axes(self) -> dict[int, int]:
        """The number of elements along each axis that can tell angles apart."""
        return {axis: n for axis, n in enumerate((self.azimuth, self.elevation)) if n > 1}

    def steering(self, cosines: Float[Array, "paths 2"]) -> Complex[Array, "elements paths"]:
        """Unit-norm responses (Eq. 2–3) to the cosines of each path's azimuth and elevation."""
        phase = -jnp.pi * product(jnp.asarray(self.positions, float), cosines.T)
        return jnp.exp(1j * phase) / self.size**0.5

    def __str__(self) -> str:
        layout = "linear" if self.elevation == 1 else f"[{self.azimuth}, {self.elevation}] planar"
        return f"{self.size} ({layout})"


@final
class Dictionary(Part):
    """The grid of steering vectors Λ in which the adaptive filters estimate H (Eq. 4–6)."""

    oversampling: Annotated[int, Ge(1), Le(16)] = 1
    """Grid points per element, along each axis that has more than one element."""
    spacing: Literal["cosine", "angle"] = "cosine"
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

    def gain(self, geometry: Geometry) -> float:
        """The largest eigenvalue of ΛΛᴴ. A cosine grid is a tight frame."""
        if self.spacing == "cosine":
            return self.size(geometry) / geometry.size
        return math.prod(
            float(np.linalg.norm(self.atoms(Geometry(n)), 2)) ** 2 for n in geometry.axes.values()
        )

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
    """What both ends know of their hardware. It is static: it holds no JAX array.

    `rf_chains` is at each end. Its default is 8, or the smaller end's antennas if that is fewer.
    """

    rx: Geometry
    tx: Geometry
    rf_chains: int = eqx.field(static=True, default=None)
    dictionary: Dictionary = eqx.field(default_factory=Dictionary)

    def __post_init__(self) -> None:
        fewest, count = min(self.shape), math.prod(self.beamspace_shape)
        self.rf_chains = min(8, fewest) if self.rf_chains is None else self.rf_chains
        if not 1 <= self.rf_chains <= fewest:
            message = f"must be at most the smaller end's {fewest} antennas, not {self.rf_chains}."
            raise SettingError("rf_chains", message)
        if count > MAX_COEFFICIENTS:
            message = f"gives {count:,} coefficients; the limit is {MAX_COEFFICIENTS:,}."
            raise SettingError("dictionary.oversampling", message)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of H."""
        return self.rx.size, self.tx.size

    @property
    def beamspace_shape(self) -> tuple[int, int]:
        """The shape of the coefficients X."""
        return self.dictionary.size(self.rx), self.dictionary.size(self.tx)

    @property
    def dictionary_gain(self) -> float:
        """The largest eigenvalue of ΛΛᴴ at both ends together, which is 1 for a unitary Λ."""
        return self.dictionary.gain(self.rx) * self.dictionary.gain(self.tx)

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


def correlation_root(size: int, correlation: Any) -> Float[Array, "size size"]:
    """R^½ for R[i, k] = ϱ^|i − k| (Eq. 8–9): in float64 on the host, unless ϱ is traced."""
    xp: Any = jnp if is_tracer(correlation) else np
    lags = np.abs(np.arange(size)[:, None] - np.arange(size))
    values, vectors = xp.linalg.eigh(xp.asarray(correlation, float) ** xp.asarray(lags, float))
    rounding = size * xp.finfo(values.dtype).eps * values[-1]
    half = vectors * xp.sqrt(xp.where(values > rounding, values, 0))
    return product(half, vectors.T) if xp is jnp else half @ vectors.T
