"""Draws combinations of the built-in parts, and holds each to what physics demands.

python scripts/across_features.py 0 200      the combinations with the seeds 0 to 199
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmw_jax import config, parts, trial
from mmw_jax.adc import Adc
from mmw_jax.channels import Channel, Geometric
from mmw_jax.driver import Run
from mmw_jax.engine import devices
from mmw_jax.engine.simulation import Cell
from mmw_jax.estimators import Estimator
from mmw_jax.impairments import Impairment
from mmw_jax.metrics import Metric
from mmw_jax.noise import Noise
from mmw_jax.parts import values
from mmw_jax.results.outcomes import Outcomes
from mmw_jax.scenario import Scenario
from mmw_jax.settings import InputError
from mmw_jax.training import Training

TRIALS = 8
ARRAYS = [((2, 2), 3), (4, 1), (1, 4), (3, 3), (2, (3, 2))]
SETTINGS = {"rank": 16, "max_paths": 4, "max_atoms": 16, "symbols": 64, "coefficient": 0.99}
"""For each part that has one of them: small sizes, and a channel that moves noticeably."""
STRONG = 500
"""An impairment's real settings are multiplied by this to see whether it reaches a metric."""


def draw(random: np.random.Generator, folder: Path) -> dict[str, Any]:
    """A config. Each flag or choice of words leaves its default one time in four."""

    def pick(options: Any) -> Any:
        return (listed := list(options))[random.integers(len(listed))]

    def part(kind: type, samples: tuple[int, ...] = ()) -> dict[str, Any]:
        name, cls = pick(parts.built_in(kind).items())
        chosen = {"type": name} | {k: v for k, v in SETTINGS.items() if k in parts.settings(cls)}
        if "path" in (known := parts.settings(cls)):
            path = folder / f"{kind.__name__}.npy"
            np.save(path, random.standard_t(5, (*samples, 2)) @ [1, 1j])
            axes = {"axes": "sample subcarrier rx tx"} if "axes" in known else {}
            return chosen | {"path": str(path)} | axes
        for key, setting in known.items():
            members = (True, False) if setting.hint is bool else values.members(setting.hint)
            if (
                words := [x for x in members if isinstance(x, str | bool)]
            ) and random.random() < 0.25:
                chosen[key] = pick(words)
        return chosen

    (rx, tx), subcarriers = pick(ARRAYS), pick([1, 1, 4])
    adc = {"bits": pick([1, 2, 4, 8]), "agc": pick(values.members(parts.settings(Adc)["agc"].hint))}
    return {
        "seed": int(random.integers(2**31)),
        "trials": TRIALS,
        "keep_estimates": TRIALS,
        "iterations": pick([1, 3, 20]),
        "step_size": 0.1,
        "rx_array": rx,
        "tx_array": tx,
        "rf_chains": pick([1, 2, 8]),
        "subcarriers": subcarriers,
        "snr_db": pick([10, 25, 50]),
        "channel": part(Channel, (40, subcarriers, int(np.prod(rx)), int(np.prod(tx)))),
        "calibration": pick([{}, {}, {"gain_db": 0.5, "phase_deg": 5}]),
        "training": part(Training),
        "impairments": {f"number{n}": part(Impairment) for n in range(pick([0, 1, 1, 2]))},
        "noise": part(Noise, (5000,)),
        "adc": pick([{}, adc]),
        "estimators": {"estimator": part(Estimator)},
        "metrics": {"metric": part(Metric)},
    }


def accepted(seed: int, folder: Path) -> tuple[dict[str, Any], Run]:
    """The seed's first config that the package takes. Any other error than a refusal is raised."""
    random = np.random.default_rng(seed)
    for _ in range(50):
        try:
            return (drawn := draw(random, folder)), Run(config.load(drawn), devices.select())
        except InputError:
            continue
    raise AssertionError("Fifty combinations in a row were refused.")


def violations(run: Run) -> Iterator[str]:
    """What the run's one cell does that physics forbids."""
    (batch,) = run.plan.batches
    cell, simulation, trials = batch[0].cell, run.plan.simulation(batch), np.arange(TRIALS)
    one, other = (
        Outcomes.union([cells[0] for cells in simulation.run(trials, chunk)])
        for chunk in (TRIALS, 2)
    )
    scenario, columns = cell.scenario, dict(zip(cell.metric_columns(), one.metrics.T, strict=True))
    if not np.isfinite([*one.steady, *one.metrics.ravel()]).all():
        yield "a result is not finite"
    # Rounding can tip a threshold in a rare trial, which then differs by more.
    if np.sum(~np.isclose(one.steady, other.steady, rtol=0.02, atol=1e-9)) > 1:
        yield f"the error depends on the chunks: {one.steady} and {other.steady}"
    if np.sum(~np.isclose(one.metrics, other.metrics, rtol=0.02, atol=0.02).all(axis=1)) > 1:
        yield f"the metric depends on the chunks: {one.metrics} and {other.metrics}"
    mean: Any = np.median if scenario.noise.has_infinite_variance() else np.mean
    if cell.estimator.uses_oracle and (ratio := mean(one.steady) / mean(one.initial)) > 1:
        yield f"an oracle has {ratio:.3g} times the error of zero"
    streams = getattr(cell.metrics["metric"], "data_streams", None)
    if streams and (bits := scenario.adc.bits):
        rates = np.array([columns["metric"], columns["perfect_metric"]])
        if rates.max() > 2 * bits * streams:
            yield f"a rate of {rates.max():.3g} passes {bits:g} bits"
    yield from (f"{stage} has no effect on the metric" for stage in _without_effect(cell, one))


def _without_effect(cell: Cell, outcomes: Outcomes) -> list[str]:
    """The stages without which the metric stays the same, with H as its own estimate."""
    metric, given = cell.metrics["metric"], cell.scenario
    if "modulation" in parts.settings(type(metric)):  # QPSK reads signs, which an ADC keeps.
        metric = parts.replaced(metric, modulation="64qam")
    if given.adc.is_transparent() and not outcomes.metrics.any():  # It counts what an ADC does.
        return []
    strong = jax.tree.map(lambda value: STRONG * value, given.impairments)
    full = parts.replaced(given, snr_db=0.0, impairments=strong)
    changes: dict[str, dict[str, Any]] = {"the noise": {"snr_db": 30.0}}
    changes |= {k: {"impairments": {j: x for j, x in strong.items() if j != k}} for k in strong}
    changes |= {} if given.adc.is_transparent() else {"the ADC": {"adc": Adc(bits=12.0)}}
    changes |= {"the motion": {"channel": Geometric()}} if given.channel.moves else {}

    @eqx.filter_jit
    def measured(scenario: Scenario) -> Any:
        def one(number: Any, matrices: Any) -> Any:
            channel = matrices[0]
            return trial.measure(scenario, metric, number, channel, channel, cell.blocks)["value"]

        return jax.vmap(one)(np.arange(TRIALS), outcomes.matrices)

    def values_of(scenario: Scenario) -> np.ndarray:
        return np.asarray(measured(jax.tree.map(np.asarray, scenario)))

    if not (reference := values_of(full)).any():
        return []
    return [
        k
        for k, change in changes.items()
        if (values_of(parts.replaced(full, **change)) == reference).all()
    ]


def main(first: int, end: int) -> None:
    failures = 0
    for seed in range(first, end):
        with tempfile.TemporaryDirectory() as folder:
            drawn, run = accepted(seed, Path(folder))
            found = list(violations(run))
        print(
            seed,
            *(itertools.chain(found, [drawn]) if found else ["holds"]),
            sep="\n  " if found else " ",
            flush=True,
        )
        failures += bool(found)
        jax.clear_caches()
    if failures or first >= end:
        sys.exit(f"{failures} of {end - first} combinations fail.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
