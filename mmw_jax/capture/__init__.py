"""The channel behind a measured capture of pilots."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from mmw_jax import config
from mmw_jax.arrays import Link
from mmw_jax.capture.result import Estimate, figure_stem, save
from mmw_jax.capture.solve import solve
from mmw_jax.config.catalog import type_name
from mmw_jax.engine import devices
from mmw_jax.estimators import Estimator
from mmw_jax.experiment import Antennas
from mmw_jax.readers.captures import read_capture
from mmw_jax.settings import InputError

__all__ = ["Estimate", "estimate", "figure_stem"]

_SUFFIXES = (".npy", ".npz", ".mat")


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
    result = solve(read_capture(source, link.shape), link, chosen, name)
    if target:
        save(result, target)
    return result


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
