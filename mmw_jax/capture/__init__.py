"""The channel behind a measured capture of pilots."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import trial as core
from mmw_jax.arrays import Link
from mmw_jax.capture.result import Estimate, decibels, figure_stem, noise_values, path_table, save
from mmw_jax.engine import checks, devices
from mmw_jax.engine.program import Program
from mmw_jax.estimators import Estimator, Pilots, as_estimator
from mmw_jax.operators import KroneckerSensing
from mmw_jax.parts import type_name
from mmw_jax.readers.captures import Capture, read_capture
from mmw_jax.scenario import Antennas, Scenario
from mmw_jax.settings import Faults, InputError
from mmw_jax.tracing import numerics

ADAPTIVE_ITERATIONS = 5000
"""An adaptive estimator cycles through the blocks until it has taken at least this many."""
_ANY_LENGTH = 10**9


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
    source = capture if isinstance(capture, Mapping) else Path(capture).expanduser()
    target = None if out is None else _target(Path(out).expanduser(), source)
    if array is None and None in (rx_array, tx_array):
        raise InputError(
            "Give the antenna layout, which W and F do not reveal: --array 8,4 for 8 columns of 4 "
            "at each end, or --array 32 for linear arrays (`array=` in Python)."
        )
    on, faults = devices.select(), Faults()
    ends = {"array": array, "rx_array": rx_array, "tx_array": tx_array}
    scenario = Scenario.create(**{key: value for key, value in ends.items() if value is not None})
    with faults.under("estimator"):
        chosen = as_estimator(estimator, scenario)
    faults.check()
    result = _solve(read_capture(source, scenario.link.shape), scenario.link, chosen, on)
    if target:
        save(result, target)
    return result


def _target(out: Path, source: Path | Mapping[str, Any]) -> Path:
    if out.suffix.lower() not in (".npy", ".npz", ".mat") or out.is_dir():
        raise InputError(f"The output must be a .npy, .npz or .mat file, not {out}.")
    real = out.resolve()
    if isinstance(source, Path) and source.exists() and real.exists() and real.samefile(source):
        raise InputError(f"{out} is the capture itself. Choose another name for the estimate.")
    return out


@np.errstate(invalid="ignore")
def _rms(values: np.ndarray) -> float:
    peak = np.abs(values).max()
    return float(peak and peak * np.sqrt(np.mean(np.abs(values / peak) ** 2)))


def _solve(capture: Capture, link: Link, estimator: Estimator, on: devices.Devices) -> Estimate:
    """Runs the estimator, and gives its findings in the capture's own units."""
    (y, w, f), name = capture, type_name(type(estimator.named_part()))
    if estimator.uses_oracle:
        raise InputError(f"{name} needs the true paths or noise variance, which a capture lacks.")
    if len(y) < (wanted := estimator.block_count(_ANY_LENGTH)) < _ANY_LENGTH:
        raise InputError(f"estimator.blocks: must be at most the capture's {len(y)}, not {wanted}.")
    y = y[:wanted]
    # The estimators expect the simulation's units: beams of norm 1 and entries of power near 1.
    y_unit, w_unit, f_unit = _rms(y), _rms(w) * len(w) ** 0.5, _rms(f) * len(f) ** 0.5
    y, w, f = y / (y_unit or 1), w / w_unit, f / f_unit
    iterations = len(y) * -(-ADAPTIVE_ITERATIONS // len(y))
    model = estimator, link, Capture(y, w, f), iterations
    with checks.explained("estimator", estimator.named_part()), numerics("float64"):
        if estimator.runs_on_host():
            found, fit = _estimate(model, 0)
        else:
            stacked = Program([model], y.size, on).map(_estimate, np.arange(1))
            found, fit = jax.tree.map(lambda rows: rows[0], stacked)
    channel = np.asarray(found, complex)
    predicted = w.conj().T @ channel @ f
    residual = _rms(y - predicted)
    if not residual < 2:
        step = 0.1 / (np.linalg.norm(w, 2) * np.linalg.norm(f, 2)) ** 2  # A tenth of 1/λ_max.
        raise InputError(
            f"{name} diverged on this capture. If it is an adaptive filter, give it a smaller "
            f"step, as in '{{type: {name}, step_size: {step:.1g}}}'."
        )
    unit = y_unit / w_unit / f_unit
    if estimator.is_adaptive():
        name += f", {iterations} iterations over the blocks"
    description = (
        f"Capture   {len(y)} block{'s' * (len(y) > 1)} of {y.shape[1]} rx × {y.shape[2]} tx beams\n"
        f"Antennas  {link.rx} rx, {link.tx} tx\nEstimator {name}"
    )
    paths = None if fit is None else path_table(fit, link, unit)
    noise = None if fit is None else noise_values(fit, _rms(predicted), y_unit)
    return Estimate(unit * channel, paths, noise, decibels(residual), link, description)


def _estimate(model: tuple[Estimator, Link, Capture, int], trial: Any) -> tuple[jax.Array, Any]:
    """Ĥ, and the paths and noise behind it if the estimator finds such."""
    estimator, link, (y, w, f), iterations = model
    pilots = Pilots.recorded(jnp.asarray(y), KroneckerSensing(link, jnp.asarray(w), jnp.asarray(f)))
    if fit := estimator.fit_paths(pilots):
        return fit.paths.matrix(link), fit
    return core.estimate(estimator, pilots, iterations=iterations), None
