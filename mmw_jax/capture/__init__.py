"""The channel behind a measured capture of pilots."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mmw_jax import overwriting
from mmw_jax.arrays import DEFAULT_BANDWIDTH_HZ, DEFAULT_CARRIER_HZ
from mmw_jax.capture import band, cleaning
from mmw_jax.capture.choice import SEARCH, Finding, Noise, choose, measured_noise
from mmw_jax.capture.modes import BeamModes
from mmw_jax.capture.result import Estimate, decibels, figure_stem, outputs, path_table, save
from mmw_jax.capture.running import Runner
from mmw_jax.engine import devices
from mmw_jax.engine.cache import programs_kept
from mmw_jax.estimators import Estimator, as_estimator
from mmw_jax.parts import make, type_name, values
from mmw_jax.parts.tracing import numerics
from mmw_jax.readers.captures import AXES, BLOCKS, Capture, read_capture, read_pilot
from mmw_jax.readers.subcarriers import Subcarriers
from mmw_jax.scenario import Antennas, Scenario
from mmw_jax.settings import Count, Faults, InputError

HELD_OUT = 8
"""One block in so many is left out of a second fit; of a single block, one beam in so many."""
_ANY_LENGTH = 10**9


@programs_kept()
def estimate(
    capture: str | PathLike[str] | Mapping[str, Any],
    array: Antennas | None = None,
    *,
    rx_array: Antennas | None = None,
    tx_array: Antennas | None = None,
    subcarriers: int = 1,
    bandwidth_hz: float = DEFAULT_BANDWIDTH_HZ,
    carrier_hz: float = DEFAULT_CARRIER_HZ,
    fft_order: bool = False,
    select: Mapping[str, int] | None = None,
    estimator: Any = "auto",
    out: str | PathLike[str] | None = None,
    force: bool = False,
) -> Estimate:
    """Estimates H from Y = Wᴴ·H·F + noise, at any physical scale of Y, W and F.

    Args:
        capture: A `.npz` or `.mat` file, or a mapping, that holds `Y`, `W` and `F`.
        array: The antennas at both ends: (azimuth, elevation), or one number for a linear array.
        rx_array: Overrides `array` at the receiver.
        tx_array: Overrides `array` at the transmitter.
        subcarriers: The length of Y's axis of subcarriers, if it has one. Y then holds each one's
            value with the pilot divided out. The capture's `pilot`, if any, is that pilot.
        bandwidth_hz: The subcarriers' number times their spacing. It scales the delays.
        carrier_hz: The frequency of the middle subcarrier. It sets the beam squint.
        fft_order: Whether the middle subcarrier comes first, as from an FFT, and not the lowest.
        select: `{"subcarrier": k}` estimates that one alone, counted from 0.
        estimator: What a config's estimator may be: a type, a mapping, an object or a function.
            With `auto`, the data choose between paths, an H of no structure, and their sum.
        out: A `.npy`, `.npz` or `.mat` file for the estimate. The figure is saved beside it.
        force: Replaces those files even if `estimate` did not write them.
    """
    source = capture if isinstance(capture, Mapping) else Path(capture).expanduser()
    target = None if out is None else _target(Path(out).expanduser(), source)
    files = outputs(target) if target else []
    overwriting.check_replaceable("estimate", files, force)
    if array is None and None in (rx_array, tx_array):
        raise InputError(
            "Give the antenna layout, which W and F do not reveal: --array 8,4 for 8 columns of 4 "
            "at each end, or --array 32 for linear arrays (`array=` in Python)."
        )
    on, faults = devices.select(), Faults()
    if on.backend == "tpu":  # It has no float64.
        on = devices.select("cpu")
    ends = {"array": array, "rx_array": rx_array, "tx_array": tx_array}
    given: dict[str, Any] = {key: value for key, value in ends.items() if value is not None}
    given |= {"bandwidth_hz": bandwidth_hz, "carrier_hz": carrier_hz}
    scenario = Scenario.create(**given, subcarriers=1 if select else subcarriers)
    automatic = isinstance(estimator, str) and estimator == "auto"
    with faults.under("estimator"):
        part = make(Estimator, SEARCH if automatic else estimator)  # type: ignore[type-abstract]
        name = type_name(type(part.named_part()))
        if part.uses_oracle:
            raise InputError(f"{name} needs the true paths or noise, which a capture lacks.")
        chosen = as_estimator(part, scenario)
    with faults.under("select"):
        select = values.check(select, dict[str, int] | None)
    with faults.under("subcarriers"):
        axis = Subcarriers(values.check(subcarriers, Count), select, fft_order)
    faults.check()
    read = read_capture(source, scenario.link.shape, axis)
    pilot = read_pilot(source, axis) if scenario.link.band else None
    link, about_band = band.with_pilot(scenario.link, pilot)
    blocks = len(read.measurements)
    if blocks < (wanted := chosen.block_count(_ANY_LENGTH)) < _ANY_LENGTH:
        raise InputError(f"estimator.blocks: must be at most the capture's {blocks}, not {wanted}.")
    read = read.take(np.arange(min(blocks, wanted)))
    with numerics("float64"):
        runner = Runner(chosen, link, read.measurements.shape, on)
        result = _solve(read, runner, automatic, about_band)
    if link.band:
        result = dataclasses.replace(result, channel=axis.as_given(result.channel))
    if target:
        with overwriting.writing("estimate", files, force):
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
def _rms(numbers: np.ndarray) -> float:
    peak = np.abs(numbers).max()
    return float(peak and peak * np.sqrt(np.mean(np.abs(numbers / peak) ** 2)))


def _solve(capture: Capture, runner: Runner, automatic: bool, about_band: str) -> Estimate:
    """Estimates H, and gives the findings in the capture's own units."""
    (y, w, f), link = capture, runner.link
    if not y.any():
        raise InputError("Y is all zero in the blocks that the estimator uses.")
    y_unit = float(np.median(abs(y[y != 0])))
    w_unit, f_unit = _rms(w) * link.rx.size**0.5, _rms(f) * link.tx.size**0.5
    capture = Capture(link.to_time(_limited(y, 1e40 * y_unit) / y_unit), w / w_unit, f / f_unit)

    def fit(modes: BeamModes) -> Finding:
        return choose(modes, link, runner.search) if automatic else _named(modes, runner)

    found = fit(modes := BeamModes.of(capture))
    aligned, impulses = found.cleaning.samples, found.cleaning.split.impulses
    predicted = capture.measure(found.channel)
    held_out, left_out = _held_out(capture._replace(measurements=aligned), impulses, fit)
    description = (
        f"Capture   {len(y)} block{'s' * (len(y) > 1)} of {y.shape[2]} rx × {y.shape[3]} tx beams"
        f"{', new in each' * capture.redrawn}, which see {len(modes.gains)} of the "
        f"{found.channel.size} dimensions of H\nAntennas  {link.rx} rx, {link.tx} tx{about_band}\n"
        f"Estimator {'auto, which chose: ' * automatic}{found.method}"
    )
    if runner.estimator.is_adaptive():
        description += f", {runner.iterations} iterations over the blocks"
    unit, noise, phases = y_unit / w_unit / f_unit, None, found.cleaning.phases
    if found.noise:
        deviation = found.noise.background_variance**0.5
        noise = found.noise._asdict() | {
            "background_variance": (deviation * y_unit) * (deviation * y_unit),
            "snr_db": float(decibels(_rms(predicted) / deviation)),
        }
    return Estimate(
        channel=unit * link.to_subcarriers(found.channel).reshape(link.channel_shape),
        method=found.method,
        paths=None if found.paths is None else path_table(found.paths.paths, link, unit),
        noise=noise,
        block_phases_deg=None if phases is None else np.degrees(phases),
        residual_db=_residual_db(aligned, predicted, impulses),
        held_out_db=held_out,
        left_out=left_out,
        link=link,
        description=description,
    )


def _limited(samples: np.ndarray, most: float) -> np.ndarray:
    """The samples, with amplitudes that arithmetic can still hold beside the others."""
    return np.where(abs(samples) > most, most * np.exp(1j * np.angle(samples)), samples)


def _named(modes: BeamModes, runner: Runner) -> Finding:
    """The user's estimator. It gets the impulses too, in units that they do not move."""
    capture, found = modes.capture, cleaning.clean(modes, runner.link)
    name = type_name(type(runner.estimator.named_part()))
    # The estimators expect the simulation's units: beams of norm 1 and entries of power near 1.
    unit = _rms(found.split.cleaned) or 1
    y, cleaned = _limited(found.samples / unit, 1e9), found.split.cleaned / unit
    if runner.estimator.is_adaptive():  # It would meet an impulse again in every cycle.
        y = np.where(abs(y - cleaned) > abs(cleaned).max(), cleaned, y)
    channel, paths, fit = runner.run(capture._replace(measurements=y))
    if not _rms(y - capture.measure(channel)) < 2 * _rms(y):
        rx, tx = (np.linalg.norm(beams, 2, axis=(-2, -1)) for beams in capture[1:])
        step = 0.1 / np.max(rx * tx) ** 2  # A tenth of 1/λ_max.
        raise InputError(
            f"{name} diverged on this capture. If it is an adaptive filter, give it a smaller "
            f"step, as in '{{type: {name}, step_size: {step:.1g}}}'."
        )
    if paths is None:
        return Finding(unit * channel, name, None, measured_noise(modes, found), found)
    variance = float(fit.background_variance) * unit**2
    noise = Noise(variance, float(fit.probability), float(fit.variance_ratio))
    return Finding(unit * channel, name, paths.with_gains(unit * paths.gains), noise, found)


def _held_out(
    capture: Capture, impulses: np.ndarray, fit: Callable[[BeamModes], Finding]
) -> tuple[float | None, str]:
    """How well a second fit predicts pilots that it has not seen, and which those are."""
    shape = capture.measurements.shape
    axis = BLOCKS if shape[BLOCKS] > 1 else max(AXES, key=shape.__getitem__)
    held = np.arange(shape[axis])[::-HELD_OUT]
    rest, unseen = np.delete(np.arange(shape[axis]), held), capture.take(held, axis)
    left_out = f"{len(held)} of {shape[axis]} {AXES[axis]}"
    if all(array.any() for array in (*capture.take(rest, axis), unseen.measurements)):
        with contextlib.suppress(InputError):  # A user's function may need every beam.
            predicted = unseen.measure(fit(BeamModes.of(capture.take(rest, axis))).channel)
            return _residual_db(unseen.measurements, predicted, impulses.take(held, axis)), left_out
    return None, left_out


def _residual_db(samples: np.ndarray, predicted: np.ndarray, impulses: np.ndarray) -> float:
    left, whole = (_rms(np.where(impulses, 0, x)) for x in (samples - predicted, samples))
    return float(decibels(left / whole)) if whole else 0.0
