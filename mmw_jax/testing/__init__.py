"""A quick check of a new estimator, before hours are spent on it."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import config
from mmw_jax.draws import trial_key
from mmw_jax.engine import devices
from mmw_jax.engine.user_code import explain
from mmw_jax.estimators import BatchEstimator, Estimator, Oracle, Pilots
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.estimators.recorded import estimate_from
from mmw_jax.settings import InputError
from mmw_jax.testing.accuracy import check_channel, check_phase, distance
from mmw_jax.testing.problem import ARRAYS, BEAMS, QUIET_VARIANCE, EstimatorError, Problem
from mmw_jax.testing.shapes import check_matrix, check_shapes

__all__ = ["EstimatorError", "check_estimator"]

_SETTINGS = ARRAYS | {"step_size": 0.05, "iterations": 10**9}
_ITERATIONS = 1000
_BLOCKS = 4
_OR_NUMPY = "Or write it as a plain NumPy function of (Y, W, F), which may do all this."
_SIZES = (
    f"In this check H is 8×6, W is 8×{BEAMS[0]}, F is 6×{BEAMS[1]}, and Y = Wᴴ·H·F + noise is "
    f"{BEAMS[0]}×{BEAMS[1]} in each block. Do not assume square matrices."
)


def check_estimator(estimator: Any, *, phase_symmetric: bool = True) -> str:
    """Runs an estimator on a small, easy problem, the way the engine would.

    Raises `EstimatorError` if it does not compile under vmap, returns the wrong shape, misses the
    channel or lacks a conjugate. Otherwise it returns a line that gives the error reached.

    Args:
        estimator: Whatever a config takes: an estimator or a weight (class or object), a NumPy
            function of (Y, W, F), a `type` such as `./mine.py:Mine`, or a mapping of settings.
        phase_symmetric: Whether pilots times j must give the estimate times j. Turn it off for an
            estimator that need not obey this, such as a neural network.
    """
    devices.claim_cores()  # A run that follows in this process could not, once JAX has started.
    try:
        cell = config.load(_SETTINGS | {"estimators": {"yours": estimator}}).rows[0].cell
    except config.ConfigError as error:
        problems = re.sub(r"estimators\.yours(\.type: |: |\.)", "", str(error)).splitlines()[1:]
        raise EstimatorError("\n".join(map(str.strip, problems))) from None
    chosen = cell.estimator
    name = type(getattr(chosen, "weight", chosen)).__name__
    batch = isinstance(chosen, BatchEstimator)
    blocks = min(getattr(chosen, "blocks", None) or _BLOCKS, 64) if batch else _ITERATIONS
    with devices.numerics("float32"), _explained(name):
        problem = Problem.make(cell.scenario.link, blocks)
        check_shapes(chosen, problem)
        quiet, *noisy = _run(chosen, problem)
        check_channel(quiet, problem, batch)
        if phase_symmetric:
            check_phase(*noisy)
    error_db = 20 * np.log10(distance(quiet, problem.channel))
    return f"{name} passes, with an NMSE of {error_db:.1f} dB on the test channel."


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except EstimatorError as error:
        raise EstimatorError(f"{name} {error}") from None
    except Exception as error:
        lines = [f"{name} {explain.failure(error)}"]
        if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
            lines.append(_OR_NUMPY)
        elif not explain.mend(error) and not isinstance(error, InputError):
            lines.append(_SIZES)
        raise EstimatorError("\n".join(lines)) from error


def _run(estimator: Estimator, problem: Problem) -> np.ndarray:
    """The estimates from quiet pilots, noisy ones, those with another key, and those times j."""
    floats, rest = eqx.partition(estimator, lambda leaf: isinstance(leaf, float))

    def trial(floats: Estimator, measurements: jax.Array, index: jax.Array, turn: Any) -> jax.Array:
        paths = eqx.tree_at(lambda paths: paths.gains, problem.paths, turn * problem.paths.gains)
        oracle = Oracle(paths, QUIET_VARIANCE) if estimator.uses_oracle else None
        pilots = Pilots.recorded(turn * measurements, problem.sensing(), oracle)
        key = trial_key(0, index)
        estimate = estimate_from(eqx.combine(floats, rest), pilots, key, _ITERATIONS)
        check_matrix(estimate, problem.link)
        return estimate

    measurements = jnp.asarray(np.stack([problem.quiet, *[problem.noisy] * 3]), complex)
    arguments = measurements, jnp.array([0, 0, 1, 0]), jnp.array([1, 1, 1, 1j])
    trials = jax.vmap(trial, (None, 0, 0, 0))
    calls_back = isinstance(estimator, NumpyEstimator)
    if not calls_back and explain.has_frozen_draws(trials, floats, *arguments):
        raise EstimatorError(explain.FROZEN_DRAWS)
    return np.asarray(jax.jit(trials)(floats, *arguments), complex)
