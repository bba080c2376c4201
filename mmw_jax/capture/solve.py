"""Runs an estimator on a capture, and gives its findings in the capture's own units."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from mmw_jax.arrays import Link
from mmw_jax.capture.result import Estimate, cosine_columns
from mmw_jax.config.catalog import is_built_in
from mmw_jax.draws import trial_key
from mmw_jax.engine import devices
from mmw_jax.engine.user_code import explain
from mmw_jax.estimators import BatchEstimator, Estimator, Pilots
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.estimators.recorded import estimate_from
from mmw_jax.estimators.robust_nomp import NompFit, RobustNomp
from mmw_jax.operators import KroneckerSensing
from mmw_jax.readers.captures import Capture
from mmw_jax.settings import InputError, SettingError

ADAPTIVE_ITERATIONS = 5000
"""An adaptive estimator cycles through the blocks until it has taken at least this many."""


@np.errstate(invalid="ignore")
def _rms(values: np.ndarray) -> float:
    peak = np.abs(values).max()
    return float(peak and peak * np.sqrt(np.mean(np.abs(values / peak) ** 2)))


def solve(capture: Capture, link: Link, estimator: Estimator, name: str) -> Estimate:
    y, w, f = capture
    wanted = estimator.blocks if isinstance(estimator, BatchEstimator) else None
    if wanted and wanted > len(y):
        raise InputError(f"estimator.blocks: must be at most the capture's {len(y)}, not {wanted}.")
    y = y[:wanted]
    # The estimators expect the simulation's units: beams of norm 1 and entries of power near 1.
    y_unit, w_unit, f_unit = _rms(y), _rms(w) * len(w) ** 0.5, _rms(f) * len(f) ** 0.5
    y, w, f = y / (y_unit or 1), w / w_unit, f / f_unit
    iterations = len(y) * -(-ADAPTIVE_ITERATIONS // len(y))
    channel, fit = _run(Capture(y, w, f), link, estimator, iterations)
    predicted = w.conj().T @ channel @ f
    residual = _rms(y - predicted)
    if not residual < 2:
        step = 0.1 / (np.linalg.norm(w, 2) * np.linalg.norm(f, 2)) ** 2  # A tenth of 1/λ_max.
        raise InputError(
            f"{name} diverged on this capture. If it is an adaptive filter, give it a smaller "
            f"step, as in '{{type: {name}, step_size: {step:.1g}}}'."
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


def _run(
    capture: Capture, link: Link, estimator: Estimator, iterations: int
) -> tuple[np.ndarray, NompFit | None]:
    @jax.jit
    def run(y: jax.Array, w: jax.Array, f: jax.Array) -> tuple[jax.Array, NompFit | None]:
        pilots = Pilots.recorded(y, KroneckerSensing(link, w, f))
        if isinstance(estimator, RobustNomp):
            fit = estimator.fit(pilots)
            return fit.paths.matrix(link), fit
        return estimate_from(estimator, pilots, trial_key(0, 0), iterations), None

    try:
        if isinstance(estimator, NumpyEstimator):
            channel, fit = estimator.call(*capture, seed=0), None
        else:
            with devices.numerics("float32"):
                channel, fit = jax.device_get(run(*(jnp.asarray(a, complex) for a in capture)))
    except SettingError as error:
        raise InputError(f"estimator.{error}") from error
    except Exception as error:
        if is_built_in(type(getattr(estimator, "weight", estimator))):
            raise
        raise InputError(f"The estimator {explain.failure(error)}") from error
    if message := explain.wrong_estimate(channel, link, capture.measurements.shape[1:]):
        raise InputError(f"The estimator {message}")
    return np.asarray(channel, np.complex128), fit


@np.errstate(divide="ignore")
def _decibels(amplitude: Any) -> Any:
    return 20 * np.log10(amplitude)


def _path_table(fit: NompFit, link: Link, unit: float) -> pd.DataFrame:
    found = slice(int(fit.count))
    gains = np.asarray(fit.paths.gains, complex)[found] * unit / np.prod(link.shape) ** 0.5
    columns = {"gain": gains, "power_db": _decibels(abs(gains)), "phase_deg": np.angle(gains, True)}
    ends = ("rx", link.rx, fit.paths.rx_cosines), ("tx", link.tx, fit.paths.tx_cosines)
    for end, geometry, cosines in ends:
        wrapped = (np.asarray(cosines, float)[found] + 1) % 2 - 1
        sizes = geometry.azimuth, geometry.elevation
        for name, values, size in zip(cosine_columns(end), wrapped.T, sizes, strict=True):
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
