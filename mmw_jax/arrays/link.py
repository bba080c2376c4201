"""The link between two arrays, with its subcarriers, and the paths across it."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from mmw_jax.arrays.geometry import Dictionary, Geometry
from mmw_jax.fastmath import complex_product, exact_phasor, product
from mmw_jax.parts import replaced
from mmw_jax.parts.values import is_tracer
from mmw_jax.settings import SettingError

MAX_COEFFICIENTS = 2**22
DEFAULT_BANDWIDTH_HZ, DEFAULT_CARRIER_HZ = 100e6, 28e9
DEFAULT_RF_CHAINS = 8
_SHORT_DFT = 128
"""Up to this length, a product is faster than XLA's FFT, which must first move its axis last."""


class Link(eqx.Module):
    """What both ends know of their hardware. It is static: it holds no JAX array.

    An end has `rf_chains`, or as many as it has antennas, unless its own number is given.
    With several `subcarriers`, H, X and Y have a leading axis for them, and with one they do not.
    """

    rx: Geometry
    tx: Geometry
    rf_chains: int = eqx.field(static=True, default=DEFAULT_RF_CHAINS)
    dictionary: Dictionary = eqx.field(default_factory=Dictionary)
    subcarriers: int = eqx.field(static=True, default=1)
    bandwidth_hz: float = eqx.field(static=True, default=DEFAULT_BANDWIDTH_HZ)
    carrier_hz: float = eqx.field(static=True, default=DEFAULT_CARRIER_HZ)
    rx_rf_chains: int = eqx.field(static=True, default=None)
    tx_rf_chains: int = eqx.field(static=True, default=None)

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
        self.rf_chains = min(self.rf_chains or DEFAULT_RF_CHAINS, max(self.shape))
        for key, antennas in zip(("rx_rf_chains", "tx_rf_chains"), self.shape, strict=True):
            setattr(self, key, chains := getattr(self, key) or min(self.rf_chains, antennas))
            if chains > antennas:
                raise SettingError(key, f"must be at most the {antennas} antennas, not {chains}.")
        if (count := math.prod(self.beamspace_shape)) > MAX_COEFFICIENTS:
            message = f"gives {count:,} coefficients; the limit is {MAX_COEFFICIENTS:,}."
            raise SettingError("dictionary.oversampling", message)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of H on one subcarrier."""
        return self.rx.size, self.tx.size

    @property
    def chains(self) -> tuple[int, int]:
        """The RF chains of the receiver and of the transmitter."""
        return self.rx_rf_chains, self.tx_rf_chains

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
    def turns_per_ns(self) -> np.ndarray:
        """The phase of each subcarrier, in turns, for each nanosecond of a path's delay."""
        return self.frequencies * (-1e-9 * self.bandwidth_hz)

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
    """Without delays, the paths are the same on all subcarriers. With them, the gains and cosines
    are those at the carrier."""

    def responses(
        self, link: Link
    ) -> tuple[Complex[Array, "*band rx paths"], Complex[Array, "*band tx paths"]]:
        """ζ_rx and ζ_tx of each path, on each subcarrier. ζ_rx holds the phase of the delay."""
        own = self.on_subcarrier(link, np.arange(link.subcarriers).reshape(*link.band, 1, 1), 1)
        return link.rx.steering(own.rx_cosines) * own.gains, link.tx.steering(own.tx_cosines)

    def on_subcarrier(self, link: Link, index: Any, gains: Any = None) -> "Paths":
        """The paths as one subcarrier sees them: turned by their delays, and squinted."""
        gains = self.gains if gains is None else gains
        if self.delays_ns is None:
            return Paths(gains, jnp.asarray(self.rx_cosines), jnp.asarray(self.tx_cosines))
        turns, squint = (jnp.asarray(x, float)[index] for x in (link.turns_per_ns, link.squint))
        gains = gains * exact_phasor(turns * self.delays_ns)
        return Paths(gains, squint * self.rx_cosines, squint * self.tx_cosines)

    def matrix(self, link: Link) -> Complex[Array, "*band rx tx"]:
        """H = Σ gain·ζ_rx·ζ_txᴴ."""
        rx, tx = self.responses(link)
        return product(rx * self.gains, tx.conj().mT)
