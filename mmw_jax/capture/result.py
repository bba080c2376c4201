"""An estimated channel, as text, as a figure and as a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from matplotlib.figure import Figure

from mmw_jax.arrays import Link, Paths
from mmw_jax.plots import style
from mmw_jax.plots.beamspace import beamspace


@dataclass(frozen=True, repr=False)
class Estimate:
    """What `estimate` found, in the capture's own units."""

    channel: np.ndarray
    """Ĥ, such that Y ≈ Wᴴ·Ĥ·F: rx × tx, or K × rx × tx with the subcarriers in Y's order."""
    method: str
    """What `auto` chose (`paths`, `paths and scatter` or `unstructured`), or the type given."""
    paths: pd.DataFrame | None
    """A row per path, strongest first, if the estimator finds paths. `gain` is per entry of H."""
    noise: dict[str, float] | None
    """`background_variance`, `probability`, `variance_ratio` and `snr_db`, if Y shows them."""
    block_phases_deg: np.ndarray | None
    """Each block's carrier phase about their mean, if they drift. Ĥ is fitted without them."""
    residual_db: float
    """The power of Y − Wᴴ·Ĥ·F over that of Y, both without the impulses."""
    held_out_db: float | None
    """The same on the pilots `left_out` of a second fit, if the others suffice for one."""
    left_out: str
    link: Link
    description: str

    def figure(self) -> Figure:
        """The beamspace of Ĥ, as the mean power over any subcarriers."""
        if self.paths is None:
            return beamspace(self.channel, self.link)
        rx, tx = (
            self.paths.reindex(columns=cosine_columns(end), fill_value=0).to_numpy(float)
            for end in ("rx", "tx")
        )
        return beamspace(self.channel, self.link, (rx, tx))

    def __repr__(self) -> str:
        lines = [self.description, f"Residual  {self.residual_db:.1f} dB relative to Y"]
        if self.held_out_db is None:
            lines.append(f"Held out  unknown: there is no fit without {self.left_out}")
        else:
            lines.append(f"Held out  {self.held_out_db:.1f} dB on {self.left_out}, fitted without")
        if (phases := self.block_phases_deg) is not None:
            spread = np.sqrt(np.mean(phases**2))
            lines.append(f"Drift     removed a phase from each block, {spread:.1f}° RMS")
        if self.noise is None:
            lines.append("Noise     unknown: it takes more blocks to tell it from the channel")
        else:
            impulses = "impulses with probability {probability:.2g} and variance ratio "
            impulses += "{variance_ratio:.3g}"
            noise = "Noise     background variance {background_variance:.3g}"
            noise += " (SNR {snr_db:.1f} dB per measurement)" if self.channel.any() else ""
            noise += f"; {impulses if self.noise['probability'] else 'no impulses'}"
            lines.append(noise.format(**self.noise))
        if self.paths is not None:
            lines.append(f"Paths     {len(self.paths) or 'none above the noise'}")
            if len(self.paths):
                lines.append(self.paths.drop(columns="gain").to_string(float_format="%.3f"))
        return "\n".join(lines)


def cosine_columns(end: str) -> list[str]:
    return [f"{end}_cos_azimuth", f"{end}_cos_elevation"]


@np.errstate(divide="ignore")
def decibels(amplitude: Any) -> Any:
    return 20 * np.log10(amplitude)


def path_table(paths: Paths, link: Link, unit: float) -> pd.DataFrame:
    found = np.argsort(-abs(paths.gains))
    gains = np.asarray(paths.gains, complex)[found] * unit / np.prod(link.shape) ** 0.5
    columns = {"gain": gains, "power_db": decibels(abs(gains)), "phase_deg": np.angle(gains, True)}
    ends = ("rx", link.rx, paths.rx_cosines), ("tx", link.tx, paths.tx_cosines)
    for end, geometry, cosines in ends:
        wrapped = np.asarray(cosines, float)[found]
        if not link.band:  # Squint tells a cosine of −1 from one of 1.
            wrapped = (wrapped + 1) % 2 - 1
        sizes = geometry.azimuth, geometry.elevation
        for name, values, size in zip(cosine_columns(end), wrapped.T, sizes, strict=True):
            if size > 1:
                columns[name] = values
    if paths.delays_ns is not None:
        columns["delay_ns"] = np.asarray(paths.delays_ns, float)[found]
    return pd.DataFrame(columns, pd.RangeIndex(1, len(gains) + 1))


def figure_stem(out: Path) -> Path:
    """Where the figure of an estimate goes, less `.png` and `.pdf`."""
    return out.with_name(f"{out.stem}_beamspace")


def outputs(out: Path) -> list[Path]:
    """The files that `save` writes."""
    return [out, *style.files(figure_stem(out))]


def save(result: Estimate, out: Path) -> None:
    variables: dict[str, Any] = {"H": result.channel} | (result.noise or {})
    if result.paths is not None:
        variables |= {f"path_{name}": column.to_numpy() for name, column in result.paths.items()}
    others = {name: getattr(result, name) for name in ("method", "held_out_db", "block_phases_deg")}
    variables |= {name: value for name, value in others.items() if value is not None}
    with out.open("wb") as file:  # Given a name, NumPy would append a suffix of its own to `.NPY`.
        match out.suffix.lower():
            case ".npy":
                np.save(file, result.channel)
            case ".npz":
                np.savez(file, **variables)
            case _:
                scipy.io.savemat(file, variables, oned_as="column")
    style.save(result.figure(), figure_stem(out))
