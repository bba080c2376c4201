"""The channel behind a measured capture of pilots."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.io
from matplotlib.figure import Figure

from mmw_jax import config
from mmw_jax.arrays import Link
from mmw_jax.config.catalog import type_name
from mmw_jax.draws import trial_key
from mmw_jax.engine import devices
from mmw_jax.estimators import BatchEstimator, Estimator, Pilots
from mmw_jax.estimators.recorded import estimate_from
from mmw_jax.estimators.robust_nomp import NompFit, RobustNomp
from mmw_jax.experiment import Antennas
from mmw_jax.operators import KroneckerSensing
from mmw_jax.plots import style
from mmw_jax.plots.beamspace import beamspace
from mmw_jax.readers.captures import Capture, read_capture
from mmw_jax.settings import InputError, SettingError

ADAPTIVE_ITERATIONS = 5000
"""An adaptive estimator cycles through the blocks until it has taken at least this many."""

_SUFFIXES = (".npy", ".npz", ".mat")


@dataclass(frozen=True, repr=False)
class Estimate:
    """What `estimate` found, in the capture's own units."""

    channel: np.ndarray
    """Ĥ, rx × tx, such that Y ≈ Wᴴ·Ĥ·F."""
    paths: pd.DataFrame | None
    """A row per path, strongest first, if the estimator finds paths. `gain` is per entry of H."""
    noise: dict[str, float] | None
    """`background_variance`, `probability`, `variance_ratio` and `snr_db`, if it fits the noise."""
    residual_db: float
    """The power of Y − Wᴴ·Ĥ·F over that of Y."""
    link: Link
    description: str

    def figure(self) -> Figure:
        """The beamspace of Ĥ."""
        if self.paths is None:
            return beamspace(self.channel, self.link)
        rx, tx = (
            self.paths.reindex(columns=_cosine_columns(end), fill_value=0).to_numpy(float)
            for end in ("rx", "tx")
        )
        return beamspace(self.channel, self.link, (rx, tx))

    def __repr__(self) -> str:
        lines = [self.description, f"Residual  {self.residual_db:.1f} dB relative to Y"]
        if self.noise is not None:
            impulses = "impulses with probability {probability:.2g} and variance ratio "
            impulses += "{variance_ratio:.3g}"
            lines.append(
                "Noise     background variance {background_variance:.3g} "
                "(SNR {snr_db:.1f} dB per measurement); ".format(**self.noise)
                + (impulses.format(**self.noise) if self.noise["probability"] else "no impulses")
            )
        if self.paths is not None:
            lines.append(f"Paths     {len(self.paths) or 'none above the noise'}")
            if len(self.paths):
                lines.append(self.paths.drop(columns="gain").to_string(float_format="%.3f"))
        return "\n".join(lines)


def estimate(
    capture: str | PathLike[str] | Mapping[str, Any],
    array: Antennas | None = None,
    *,
    rx_array: Antennas | None = None,
    tx_array: Antennas | None = None,
    estimator: Any = "robust_nomp",
    out: str | PathLike[str] | None = None,
) -> Estimate:
    """Estimates H from Y = Wᴴ·H·F + noise, at any physical scale of Y, W and F.

    Args:
        capture: A `.npz` or `.mat` file, or a mapping, that holds `Y`, `W` and `F`.
        array: The antennas at both ends: (azimuth, elevation), or one number for a linear array.
        rx_array: Overrides `array` at the receiver.
        tx_array: Overrides `array` at the transmitter.
        estimator: What a config's estimator may be: a type, a mapping, an object or a function.
        out: A `.npy`, `.npz` or `.mat` file for the estimate. The figure is saved beside it.
    """
    devices.claim_cores()  # A run that follows in this process could not, once JAX has started.
    source = capture if isinstance(capture, Mapping) else Path(capture).expanduser()
    target = None if out is None else _target(Path(out).expanduser(), source)
    link, chosen, name = _resolve(array, rx_array, tx_array, estimator)
    result = _estimate(read_capture(source, link.shape), link, chosen, name)
    if target:
        _save(result, target)
    return result


def figure_stem(out: Path) -> Path:
    """Where the figure of an estimate goes, less `.png` and `.pdf`."""
    return out.with_name(f"{out.stem}_beamspace")


def _target(out: Path, source: Path | Mapping[str, Any]) -> Path:
    if out.suffix.lower() not in _SUFFIXES or out.is_dir():
        raise InputError(f"The output must be a .npy, .npz or .mat file, not {out}.")
    real = out.resolve()
    if isinstance(source, Path) and source.exists() and real.exists() and real.samefile(source):
        raise InputError(f"{out} is the capture itself. Choose another name for the estimate.")
    return out


def _resolve(array: Any, rx: Any, tx: Any, estimator: Any) -> tuple[Link, Estimator, str]:
    if array is None and None in (rx, tx):
        raise InputError(
            "Give the antenna layout, which W and F do not reveal: --array 8,4 for 8 columns of 4 "
            "at each end, or --array 32 for linear arrays (`array=` in Python)."
        )
    ends = {"array": array, "rx_array": rx, "tx_array": tx}
    settings = {key: value for key, value in ends.items() if value is not None}
    try:
        study = config.load(
            settings | {"iterations": 10**9, "estimators": {"estimator": estimator}}
        )
    except config.ConfigError as error:
        problems = str(error).replace("estimators.", "").splitlines()[1:]
        raise InputError("\n".join(map(str.strip, problems))) from error
    if len(study.rows) > 1:
        raise InputError("Each of the estimator's settings takes one value here, not a list.")
    cell = study.rows[0].cell
    name = type_name(type(getattr(cell.estimator, "weight", cell.estimator)))
    if cell.estimator.uses_oracle:
        raise InputError(f"{name} needs the true paths or noise variance, which a capture lacks.")
    return cell.scenario.link, cell.estimator, name


@np.errstate(invalid="ignore")
def _rms(values: np.ndarray) -> float:
    peak = np.abs(values).max()
    return float(peak and peak * np.sqrt(np.mean(np.abs(values / peak) ** 2)))


def _estimate(capture: Capture, link: Link, estimator: Estimator, name: str) -> Estimate:
    y, w, f = capture
    wanted = estimator.blocks if isinstance(estimator, BatchEstimator) else None
    if wanted and wanted > len(y):
        raise InputError(f"estimator.blocks: must be at most the capture's {len(y)}, not {wanted}.")
    y = y[:wanted]
    # The estimators expect the simulation's units: beams of norm 1 and entries of power near 1.
    y_unit, w_unit, f_unit = _rms(y), _rms(w) * len(w) ** 0.5, _rms(f) * len(f) ** 0.5
    y, w, f = y / (y_unit or 1), w / w_unit, f / f_unit
    iterations = len(y) * -(-ADAPTIVE_ITERATIONS // len(y))
    channel, fit = _solve(Capture(y, w, f), link, estimator, iterations)
    predicted = w.conj().T @ channel @ f
    residual = _rms(y - predicted)
    if not residual < 2:
        raise InputError(
            f"{name} diverged on this capture. If it is an adaptive filter, give it a smaller "
            f"step, as in '{{type: {name}, step_size: 1e-4}}'."
        )
    unit = y_unit / w_unit / f_unit
    if not isinstance(estimator, BatchEstimator):
        name += f", {iterations} iterations over the blocks"
    description = (
        f"Capture   {len(y)} block{'s' * (len(y) > 1)} of {y.shape[1]} rx × {y.shape[2]} tx beams\n"
        f"Antennas  {link.rx} rx, {link.tx} tx\nEstimator {name}"
    )
    paths = None if fit is None else _path_table(fit, link, unit)
    noise = None if fit is None else _noise(fit, _rms(predicted), y_unit)
    return Estimate(unit * channel, paths, noise, _decibels(residual), link, description)


def _solve(
    capture: Capture, link: Link, estimator: Estimator, iterations: int
) -> tuple[np.ndarray, NompFit | None]:
    @jax.jit
    def solve(y: jax.Array, w: jax.Array, f: jax.Array) -> tuple[jax.Array, NompFit | None]:
        pilots = Pilots.recorded(y, KroneckerSensing(link, w, f))
        if isinstance(estimator, RobustNomp):
            fit = estimator.fit(pilots)
            return fit.paths.matrix(link), fit
        return estimate_from(estimator, pilots, trial_key(0, 0), iterations), None

    try:
        channel, fit = jax.device_get(solve(*(jnp.asarray(array, complex) for array in capture)))
    except SettingError as error:
        raise InputError(f"estimator.{error}") from error
    if np.shape(channel) != link.shape:
        raise InputError(
            f"The estimate has the shape {np.shape(channel)}, and H has {link.shape}. "
            "mmw_jax.testing.check_estimator helps to find the cause."
        )
    return channel.astype(np.complex128), fit


@np.errstate(divide="ignore")
def _decibels(amplitude: Any) -> Any:
    return 20 * np.log10(amplitude)


def _cosine_columns(end: str) -> list[str]:
    return [f"{end}_cos_azimuth", f"{end}_cos_elevation"]


def _path_table(fit: NompFit, link: Link, unit: float) -> pd.DataFrame:
    found = slice(int(fit.count))
    gains = np.asarray(fit.paths.gains, complex)[found] * unit / np.prod(link.shape) ** 0.5
    columns = {"gain": gains, "power_db": _decibels(abs(gains)), "phase_deg": np.angle(gains, True)}
    ends = ("rx", link.rx, fit.paths.rx_cosines), ("tx", link.tx, fit.paths.tx_cosines)
    for end, geometry, cosines in ends:
        wrapped = (np.asarray(cosines, float)[found] + 1) % 2 - 1
        sizes = geometry.azimuth, geometry.elevation
        for name, values, size in zip(_cosine_columns(end), wrapped.T, sizes, strict=True):
            if size > 1:
                columns[name] = values
    return pd.DataFrame(columns, pd.RangeIndex(1, len(gains) + 1))


def _noise(fit: NompFit, signal: float, unit: float) -> dict[str, float]:
    deviation = float(fit.background_variance) ** 0.5
    return {
        "background_variance": (deviation * unit) * (deviation * unit),
        "probability": float(fit.probability),
        "variance_ratio": float(fit.variance_ratio),
        "snr_db": float(_decibels(signal) - _decibels(deviation)),
    }


def _save(result: Estimate, out: Path) -> None:
    variables: dict[str, Any] = {"H": result.channel} | (result.noise or {})
    if result.paths is not None:
        variables |= {f"path_{name}": column.to_numpy() for name, column in result.paths.items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("wb") as file:  # Given a name, NumPy would append a suffix of its own to `.NPY`.
        match out.suffix.lower():
            case ".npy":
                np.save(file, result.channel)
            case ".npz":
                np.savez(file, **variables)
            case _:
                scipy.io.savemat(file, variables, oned_as="column")
    style.save(result.figure(), figure_stem(out))
