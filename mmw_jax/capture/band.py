"""A capture's band. Impulses are sought in time, which only the pilot that was sent reveals."""

from typing import final

import equinox as eqx
import numpy as np

from mmw_jax.arrays import Link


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


def from_taps(values: np.ndarray, link: Link) -> np.ndarray:
    """The inverse of `taps`."""
    return link.to_time(np.fft.fft(values, axis=-3, norm="ortho"))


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
