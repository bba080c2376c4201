"""One estimator's error at all points of a sweep, as a function of its arrays."""

import dataclasses
import hashlib
from collections import defaultdict
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import config, driver, held_out
from mmw_jax.engine import samples
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.fingerprint import Fingerprints, Unidentified
from mmw_jax.engine.program import Program, coefficients
from mmw_jax.estimators import parameters
from mmw_jax.parts import Preparer
from mmw_jax.parts.tracing import Structure
from mmw_jax.settings import InputError
from mmw_jax.trial import run_trial

HELD_OUT_TRIALS = 128
HELD_OUT_SHARE = 8
"""One in so many of a file's spare channels is held out."""


class TrainingLoss:
    """The rows of a study that has one estimator. Each trial runs at every point."""

    def __init__(self, study: config.Study, on: Devices) -> None:
        self.rows, self.devices = study.rows, on
        self.estimator = self.rows[0].cell.estimator
        self.start = _common_arrays(self.rows)
        driver.check(study, self.rows, on)
        self.precision = max(row.cell.precision_on(on) for row in self.rows)
        trials, self.channels = _trials(self.rows, on)
        prepare = Preparer()
        scenarios = [held_out.scenario(row.cell.scenario, prepare) for row in self.rows]
        recordings = [samples.recordings(scenario)[:1] for scenario in scenarios]
        self.recordings = np.unique(np.concatenate(recordings), axis=0)
        groups = defaultdict(list)
        for row, scenario, own in zip(self.rows, scenarios, trials, strict=True):
            model = scenario, row.cell.estimator, row.cell.iterations
            groups[own, Structure.of(model)].append(model)
        self.groups = [
            (own, Program(models, coefficients(models[0][0]), on, self.precision))
            for (own, _), models in groups.items()
        ]

    def inputs(self, first: int, count: int, validation: bool = False) -> list[Any]:
        """What `errors` takes for so many trials, from number `first` on."""
        chunk = self.groups[0][1].first_chunk(count, most=count)
        return [
            (program.leaves, program.indices(trials[validation].numbers(first, count), chunk))
            for trials, program in self.groups
        ]

    def errors(self, arrays: Any, inputs: list[Any], count: int) -> jax.Array:
        """The mean `mse` of those trials at each point."""
        pairs = zip(self.groups, inputs, strict=True)
        found = [group[1].mapped(_error, shared=1)(*given, arrays) for group, given in pairs]
        return jnp.concatenate(found, axis=1)[:count].mean(axis=0)

    def identity(self, *more: Any) -> np.ndarray:
        """A hash of all that the errors depend on, and of `more`."""
        hashes = Fingerprints()
        cells = (dataclasses.replace(row.cell, metrics={}) for row in self.rows)
        try:
            words = [hashes.of(cell, self.precision) for cell in cells]
        except Unidentified as reason:
            raise InputError(f"{self.rows[0].label} cannot be trained: {reason}.") from None
        text = repr((words, [trials for trials, _ in self.groups], more))
        return np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8)


def _error(model: Any, trial: jax.Array, arrays: Any) -> jax.Array:
    scenario, estimator, iterations = model
    return run_trial(scenario, parameters.with_arrays(estimator, arrays), trial, iterations).mse


def _common_arrays(rows: list[config.Row]) -> dict[str, Any]:
    label, (first, *others) = rows[0].label, (parameters.named(r.cell.estimator) for r in rows)
    if not first or rows[0].cell.estimator.runs_on_host():
        raise InputError(
            f"{label} has no arrays to train. `train` takes a class of your own, written in JAX, "
            "whose fields hold arrays or Equinox networks. For settings, use `mmw-jax tune`."
        )
    if not parameters.takes_file(cls := rows[0].cell.estimator.named_part().__class__):
        raise InputError(
            f"{cls.__name__} has its own use for the name `weights`, under which a config would "
            "load the trained ones. Rename it."
        )
    if own := list(rows[0].own_values):
        raise InputError(f"One training takes one value of {own[0]}. Choose it with --set.")
    if any(jax.tree.map(np.shape, one) != jax.tree.map(np.shape, first) for one in others):
        raise InputError(
            f"The arrays of {label} have other shapes at some of the sweep's points. Choose points "
            "that share them with --set, and train for each of the others apart."
        )
    return first


def _trials(rows: list[config.Row], on: Devices) -> tuple[list[Any], np.ndarray]:
    """Each row's trials for training and for validation, and the signatures of their channels.

    A file's channel is spare if no row scores it, under any number.
    """
    known: list[tuple[Any, np.ndarray]] = []

    def signatures(row: config.Row) -> np.ndarray:
        source = row.cell.scenario.nominal_channels()
        if not known or not eqx.tree_equal(known[-1][0], source):
            known.append((source, samples.channels(source)))
        return known[-1][1]

    each = list(map(signatures, rows))
    firsts = [own[: row.trials(on.backend)] for row, own in zip(rows, each, strict=True)]
    scored = np.unique(np.concatenate(firsts), axis=0)
    trials, used = [], [each[0][:0]]
    for own in each:
        spare = np.flatnonzero(~samples.are_among(own, scored))
        if len(own) and len(spare) < 2:
            raise InputError(
                f"The sweep scores {len(own) - len(spare):,} of the {len(own):,} channels, and "
                "training needs at least 2 others. Lower `trials`, or train on another file with "
                "--set channel.path=FILE --set trials=1."
            )
        held, rest = np.split(spare, [-(-len(spare) // HELD_OUT_SHARE)])
        first = held_out.FIRST_TRAINED
        later = first + HELD_OUT_TRIALS * max(len(own), 1)
        trials.append(
            tuple(held_out.Trials.of(n, len(own), x) for n, x in ((later, rest), (first, held)))
        )
        used.append(own[spare])
    return trials, np.unique(np.concatenate(used), axis=0)
