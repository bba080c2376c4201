"""Antenna arrays, their dictionaries (Eq. 2–6) and the link between two of them."""

import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, Float

from mmw_jax.fastmath import complex_product, exact_phasor, product, scaled
from mmw_jax.parts import Part, replaced
from mmw_jax.settings import Count, SettingError
from mmw_jax.values import is_tracer

MAX_COEFFICIENTS = 2**22
DEFAULT_BANDWIDTH_HZ, DEFAULT_CARRIER_HZ = 100e6, 28e9
_SHORT_DFT = 128
"""Up to this length, a product is faster than XLA's FFT, which must first move its axis last."""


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

    def steering(self, cosines: Float[Array, "... paths 2"]) -> Complex[Array, "... size paths"]:
        """Unit-norm responses (Eq. 2–3) to the cosines of each path's azimuth and elevation."""
        turns = product(jnp.asarray(-self.positions / 2, float), cosines.mT)
        return scaled(self.size**-0.5, exact_phasor(turns))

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
    With several `subcarriers`, H, X and Y have a leading axis for them, and with one they do not.
    """

    rx: Geometry
    tx: Geometry
    rf_chains: int = eqx.field(static=True, default=None)
    dictionary: Dictionary = eqx.field(default_factory=Dictionary)
    subcarriers: int = eqx.field(static=True, default=1)
    bandwidth_hz: float = eqx.field(static=True, default=DEFAULT_BANDWIDTH_HZ)
    carrier_hz: float = eqx.field(static=True, default=DEFAULT_CARRIER_HZ)

    def __post_init__(self) -> None:
        for name in ("bandwidth_hz", "carrier_hz"):
            if is_tracer(getattr(self, name)):
                raise SettingError(name, "cannot be traced, as it belongs to the link.")
        if self.bandwidth_hz > self.carrier_hz:
            raise SettingError(
                "bandwidth_hz",
                f"must be at most carrier_hz, {self.carrier_hz:g}, not {self.bandwidth_hz:g}. "
                "Both are in Hz: 28 GHz is 28e9.",
            )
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
        """The shape of H on one subcarrier."""
        return self.rx.size, self.tx.size

    @property
    def band(self) -> tuple[int, ...]:
        """The leading axes of H, X and Y: (K,) with several subcarriers, and () with one."""
        return (self.subcarriers,) if self.subcarriers > 1 else ()

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The shape of H."""
        return *self.band, *self.shape

    @property
    def layout(self) -> str:
        """The shape of H and its axes, for messages."""
        return f"{self.channel_shape}, {'subcarriers × ' * len(self.band)}rx × tx"

    @property
    def narrowband(self) -> "Link":
        """The same link with one subcarrier."""
        return replaced(self, subcarriers=1)

    @property
    def frequencies(self) -> np.ndarray:
        """ν_k, each subcarrier's distance from the carrier, in bandwidths.

        >>> Link(Geometry(2), Geometry(2), subcarriers=4).frequencies.tolist()
        [-0.5, -0.25, 0.0, 0.25]
        """
        return np.arange(self.subcarriers) / self.subcarriers - self._centre

    @property
    def _centre(self) -> float:
        return self.subcarriers // 2 / self.subcarriers

    @property
    def squint(self) -> np.ndarray:
        """s_k, each subcarrier's frequency over the carrier, which scales a path's cosines."""
        return 1 + self.frequencies * (self.bandwidth_hz / self.carrier_hz)

    @property
    def pilot(self) -> np.ndarray:
        """c_k, a Zadoff–Chu sequence. It and its time samples all have a magnitude of 1."""
        index, count = np.arange(self.subcarriers), self.subcarriers
        return np.exp(-1j * np.pi * (index * (index + count % 2) % (2 * count)) / count)

    def to_time(self, values: Any) -> Any:
        """K^(−½)·Σ c_k·values[k]·exp(j2π·ν_k·t) along axis −3, which is unitary.

        It takes NumPy and JAX arrays. With one subcarrier it changes nothing.
        """
        if not self.band:
            return values
        if self._is_short(values):
            return _along_band(self.to_time, values)
        fft, (pilot, shift) = values.__array_namespace__().fft, self._phases()
        return fft.ifft(values * pilot, axis=-3, norm="ortho") * shift

    def to_subcarriers(self, samples: Any) -> Any:
        """The inverse of `to_time`: each subcarrier's value, with its pilot divided out."""
        if not self.band:
            return samples
        if self._is_short(samples):
            return _along_band(self.to_subcarriers, samples)
        fft, (pilot, shift) = samples.__array_namespace__().fft, self._phases().conj()
        return fft.fft(samples * shift, axis=-3, norm="ortho") * pilot

    def _is_short(self, values: Any) -> bool:
        return isinstance(values, jax.Array) and self.subcarriers <= _SHORT_DFT

    def _phases(self) -> np.ndarray:
        shift = np.exp(-2j * np.pi * self._centre * np.arange(self.subcarriers))
        return np.stack([self.pilot, shift])[..., None, None]

    def over_band[T](self, function: Callable[..., T], in_axes: Any = 0) -> Callable[..., T]:
        """`function` of one subcarrier or time sample, vmapped over all if there are several."""
        return jax.vmap(function, in_axes, axis_size=self.subcarriers) if self.band else function

    @property
    def beamspace_shape(self) -> tuple[int, int]:
        """The shape of the coefficients X on one subcarrier."""
        return self.dictionary.size(self.rx), self.dictionary.size(self.tx)

    @property
    def dictionary_gain(self) -> float:
        """The largest eigenvalue of ΛΛᴴ at both ends together, which is 1 for a unitary Λ."""
        return self.dictionary.gain(self.rx) * self.dictionary.gain(self.tx)

    def atoms(self) -> tuple[Complex[Array, "rx rx_atoms"], Complex[Array, "tx tx_atoms"]]:
        """Λ_rx and Λ_tx."""
        rx, tx = (jnp.asarray(self.dictionary.atoms(end), complex) for end in (self.rx, self.tx))
        return rx, tx

    def synthesize(
        self, beamspace: Complex[Array, "*band rx_atoms tx_atoms"]
    ) -> Complex[Array, "*band rx tx"]:
        """H = Λ_rx·X·Λ_txᴴ (Eq. 6)."""
        rx, tx = self.atoms()
        return product(rx, beamspace, tx.conj().T)

    def analyze(
        self, channel: Complex[Array, "*band rx tx"]
    ) -> Complex[Array, "*band rx_atoms tx_atoms"]:
        """Λ_rxᴴ·H·Λ_tx: the adjoint of `synthesize`, and its inverse if Λ is unitary."""
        rx, tx = self.atoms()
        return product(rx.conj().T, channel, tx)


def _along_band(transform: Callable[[np.ndarray], np.ndarray], values: Array) -> Array:
    """A linear `transform` of axis −3, as a product with its matrix."""
    *others, count, _, _ = values.shape
    matrix = jnp.asarray(transform(np.eye(count)[..., None])[..., 0], complex)
    return complex_product(matrix, values.reshape(*others, count, -1)).reshape(values.shape)


class Paths(eqx.Module):
    """The paths of Eq. 1. The gains include its factor √(N_rx·N_tx/η)."""

    gains: Complex[Array, " paths"]
    rx_cosines: Float[Array, "paths 2"]
    tx_cosines: Float[Array, "paths 2"]
    delays_ns: Float[Array, " paths"] | None = None
    """Only with several subcarriers. The gains and cosines are then those at the carrier."""

    def responses(
        self, link: Link
    ) -> tuple[Complex[Array, "*band rx paths"], Complex[Array, "*band tx paths"]]:
        """ζ_rx and ζ_tx of each path, on each subcarrier. ζ_rx holds the phase of the delay."""
        if self.delays_ns is None:
            return link.rx.steering(self.rx_cosines), link.tx.steering(self.tx_cosines)
        unit = replaced(self, gains=jnp.ones_like(self.gains))
        each = link.over_band(unit.on_subcarrier, (None, 0))(link, jnp.arange(link.subcarriers))
        rx, tx = each.responses(link)
        return rx * each.gains[..., None, :], tx

    def on_subcarrier(self, link: Link, index: Any) -> "Paths":
        """The paths as one subcarrier sees them: turned by their delays, and squinted."""
        if self.delays_ns is None or not link.band:
            return replaced(self, delays_ns=None)
        turns_per_ns, squint = (
            jnp.asarray(values, float)[index]
            for values in (link.frequencies * link.bandwidth_hz * 1e-9, link.squint)
        )
        gains = self.gains * exact_phasor(-turns_per_ns * self.delays_ns)
        return Paths(gains, squint * self.rx_cosines, squint * self.tx_cosines)

    def matrix(self, link: Link) -> Complex[Array, "*band rx tx"]:
        """H = Σ gain·ζ_rx·ζ_txᴴ."""
        rx, tx = self.responses(link)
        return product(rx * self.gains, tx.conj().mT)


def correlation_root(size: int, correlation: Any) -> Float[Array, "size size"]:
    """R^½ for R[i, k] = ϱ^|i − k| (Eq. 8–9): in float64 on the host, unless ϱ is traced."""
    xp: Any = jnp if is_tracer(correlation) else np
    lags = np.abs(np.arange(size)[:, None] - np.arange(size))
    values, vectors = xp.linalg.eigh(xp.asarray(correlation, float) ** xp.asarray(lags, float))
    rounding = size * xp.finfo(values.dtype).eps * values[-1]
    half = vectors * xp.sqrt(xp.where(values > rounding, values, 0))
    return product(half, vectors.T) if xp is jnp else half @ vectors.T
