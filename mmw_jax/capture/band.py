"""A capture's band. Impulses are sought in time, which only the pilot that was sent reveals."""

from collections.abc import Callable
from typing import final

import equinox as eqx
import numpy as np
from scipy import linalg

from mmw_jax.arrays import Link

MANY_SUBCARRIERS = 16
"""With so many, no channel fills all delays evenly, so what does is noise."""
_MOST_JOINED = 256
"""More subcarriers are filtered in segments, as the cost grows with the cube of their number."""


@final
class MeasuredLink(Link):
    """A link whose time samples are those of a capture's own pilot."""

    phases: tuple[float, ...] = eqx.field(static=True, default=())

    @property
    def pilot(self) -> np.ndarray:
        return np.exp(1j * np.array(self.phases))


def with_pilot(link: Link, pilot: np.ndarray | None) -> tuple[Link, str]:
    """The link on which the capture is estimated, and the lines that describe its band.

    Any pilot maps the subcarriers to time without loss, so the simulation's stands in for one that
    is unknown. It also does for one that is itself a pulse, as paths would pass for impulses.
    """
    if not link.band:
        return link, ""
    band = (
        f"\nBand      {link.subcarriers} subcarriers over {link.bandwidth_hz / 1e6:g} MHz, at "
        f"{link.carrier_hz / 1e9:g} GHz; delays repeat every "
        f"{1e9 * link.subcarriers / link.bandwidth_hz:,.6g} ns\nPilot     "
    )
    if pilot is None:
        return link, f"{band}not in the capture, so impulses cannot be located in time"
    phases = np.angle(pilot)
    if abs(np.exp(1j * np.diff(phases)).mean()) > 0.9:
        return link, f"{band}a single pulse in time, so impulses cannot be told from paths"
    own = MeasuredLink(**vars(link), phases=tuple(phases.tolist()))
    return own, f"{band}from the capture"


def taps(samples: np.ndarray, link: Link) -> np.ndarray:
    """Time samples as delay taps, along axis −3. The map is unitary."""
    return np.fft.ifft(link.to_subcarriers(samples), axis=-3, norm="ortho")


def filtered(
    samples: np.ndarray, link: Link, shrink: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Samples, with time first, after `shrink`. It gets rows, of which a channel fills few.

    A path between two taps leaks into all, so taps will not do. The rows are along the eigenvectors
    of the correlation between subcarriers, which is measured under a taper.
    """
    values, segments = link.to_subcarriers(samples.reshape(len(samples), 1, -1))[:, 0], []
    for segment in np.array_split(values, -(-link.subcarriers // _MOST_JOINED)):
        count = len(segment)
        profile = abs(np.fft.fft(np.hanning(count + 2)[1:-1, None] * segment, 2 * count, 0)) ** 2
        _, basis = np.linalg.eigh(linalg.toeplitz(np.fft.ifft(profile.sum(1))[:count]))
        segments.append(basis @ shrink(basis.conj().T @ segment))
    return link.to_time(np.concatenate(segments)[:, None]).reshape(samples.shape)


def is_flat_in_delay(samples: np.ndarray, link: Link) -> bool:
    """Whether all delay taps hold the same power, as far as they do in white noise.

    Each pair of beams may have a level of its own, which impulses give it.
    """
    powers = np.moveaxis(abs(taps(samples, link)) ** 2, -3, 0).reshape(link.subcarriers, -1)
    levels = powers.mean(0) / (powers.mean() + 1e-200)
    profile = powers.sum(1) / (powers.mean() + 1e-200)
    second, fourth = np.sum(levels**2) + 1e-200, np.sum(levels**4)
    # Over its variance in noise, the profile's has the mean 1 and this standard deviation.
    spread = np.sqrt((2 + 6 * fourth / second / second) / link.subcarriers)
    return bool(profile.var() < (1 + 5 * spread) * second)
