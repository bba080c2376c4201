"""Which of a file's samples an estimator was trained on, so that no sweep scores those.

A sample is known by a few projections of its direction. They outlast another seed, name, order,
scale or precision of the file.
"""

import math
from typing import Any

import equinox as eqx
import jax
import numpy as np
from scipy import spatial

from mmw_jax.estimators import parameters
from mmw_jax.parts import Part, tracing
from mmw_jax.scenario import Scenario
from mmw_jax.settings import SettingError

PROJECTIONS = 4
_TOLERANCE = 1e-4


def _signatures(samples: np.ndarray) -> np.ndarray:
    rows = samples.reshape(len(samples), math.prod(samples.shape[1:]))
    directions = np.random.RandomState(0).normal(size=(rows.shape[1], PROJECTIONS))
    sizes = np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-30)
    return (rows @ directions / sizes).astype(complex).view(float)


def channels(scenario: Scenario, most: int | None = None) -> np.ndarray:
    """The signatures of the first trials' channels, and none if each trial draws a new one."""
    count = scenario.channel.distinct_channels() or 0
    trials = np.arange(min(count, most or count), dtype=np.int32)
    if not count:
        return np.zeros((0, 2 * PROJECTIONS))
    return _signatures(np.asarray(_channels(scenario.nominal_channels(), trials)))


@eqx.filter_jit
def _channels(scenario: Scenario, trials: Any) -> jax.Array:
    return jax.vmap(lambda trial: scenario.truth(scenario.init(trial)))(trials)


def recordings(scenario: Scenario) -> np.ndarray:
    """The signature of the noise that every trial replays, if any, then of all that overlaps it."""
    marks = [_signatures(samples[None]) for samples in scenario.noise.recorded()]
    return np.concatenate([np.zeros((0, 2 * PROJECTIONS)), *marks])


def are_among(signatures: np.ndarray, others: np.ndarray) -> np.ndarray:
    return spatial.KDTree(others).query(signatures, distance_upper_bound=_TOLERANCE)[0] < np.inf


def check_unseen(scenario: Scenario, estimator: Any, trials: int) -> None:
    """Raises `SettingError` if those trials would score a sample that was trained on."""
    parts = (node for node in tracing.nodes(estimator) if isinstance(node, Part))
    for path in filter(None, map(parameters.file_of, parts)):
        stored = parameters.read(path)
        if are_among(recordings(scenario), stored["recordings"]).any():
            raise SettingError(
                "estimator.weights",
                f"{path.name} was trained on the noise recording that this sweep would score. "
                "Score the half that it has not seen, by default --set noise.part=first_half, "
                "or train on another with --set noise.path=FILE.",
            )
        if not len(stored["channels"]):
            continue
        if (seen := are_among(channels(scenario, trials), stored["channels"])).any():
            raise SettingError(
                "estimator.weights",
                f"{path.name} was trained on {seen.sum():,} of the {len(seen):,} channels that "
                f"this sweep would score, first in trial {seen.argmax():,}. Keep the seed and at "
                "most the trials that it was trained with, score another file, or train again.",
            )
