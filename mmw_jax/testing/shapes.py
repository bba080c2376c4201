"""Whether each of an estimator's methods returns the right shapes and types."""

from typing import Any

import jax
import jax.numpy as jnp

from mmw_jax.arrays import Link
from mmw_jax.draws import trial_key
from mmw_jax.engine.user_code.explain import wrong_estimate
from mmw_jax.estimators import AdaptiveEstimator, AdaptiveFilter, Estimator, Fit
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.operators import Block
from mmw_jax.testing.problem import BEAMS, EstimatorError, Problem


def check_shapes(estimator: Estimator, problem: Problem) -> None:
    """Looks at each method alone, where a fault is easier to name than inside a loop."""
    key, sensing = trial_key(0, 0), problem.sensing()
    if isinstance(estimator, NumpyEstimator):
        # On the host, an exception still has its traceback.
        arrays = problem.quiet, problem.combiner, problem.precoder, jax.random.key_data(key)
        check_matrix(estimator.call(*arrays), problem.link)
    if isinstance(estimator, AdaptiveFilter):
        weight, fit = estimator.weight, Fit(*jnp.ones((2, *BEAMS), complex))
        result = jax.eval_shape(lambda: weight.step(weight.init(key, BEAMS), fit, key))
        _check_weight(result)
    if isinstance(estimator, AdaptiveEstimator):
        block = Block(jnp.asarray(problem.quiet[0], complex), sensing)
        before = jax.eval_shape(lambda: estimator.init(sensing, key))
        after = jax.eval_shape(lambda: estimator.step(estimator.init(sensing, key), block, key))
        if _layout(before) != _layout(after):
            raise EstimatorError(
                f"starts with the state {_layout(before)}, and `step` returns {_layout(after)}. "
                "The two must agree: start a matrix as jnp.zeros(sensing.link.shape, complex), "
                "and return the whole new state from `step`."
            )


def _layout(state: Any) -> str:
    described = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", state)
    return str(described).replace("'", "")


def _check_weight(result: Any) -> None:
    if not isinstance(result, tuple) or len(result) != 2 or not hasattr(result[0], "shape"):
        raise EstimatorError("must return Θ from `weigh`, or the pair (Θ, state) from `step`.")
    if jnp.iscomplexobj(result[0]):
        raise EstimatorError(
            "gives a complex weight, and Θ must be real. A conjugate is probably missing: "
            "|e|² is jnp.abs(e) ** 2 or (e * e.conj()).real, not e ** 2."
        )
    if result[0].shape not in (BEAMS, ()):
        raise EstimatorError(
            f"gives a weight of shape {result[0].shape} for an error of shape {BEAMS}. Return one "
            "weight for each entry of the error."
        )


def check_matrix(estimate: Any, link: Link) -> None:
    if message := wrong_estimate(estimate, link, BEAMS):
        raise EstimatorError(message)
    if not jnp.iscomplexobj(estimate):
        raise EstimatorError(
            f"returns {estimate.dtype} numbers, and H is complex. Look for an abs or a .real too "
            "many, or an array that was started without dtype=complex."
        )
