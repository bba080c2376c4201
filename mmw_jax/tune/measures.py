"""What the tuner asks of one trial. The engine vmaps, shards and compiles these."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmw_jax.engine import trial
from mmw_jax.engine.trial import Index, Model
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.fastmath import power
from mmw_jax.operators import KroneckerSensing
from mmw_jax.tune.target import Target


def error_and_slope(
    model: Model, index: Index, stops: Int[Array, " stops"], *, target: Target
) -> Float[Array, " 2"]:
    """The mean `mse` at `stops[1:]`, and its derivative by the logarithm of the setting.

    Forward mode keeps no history, where reverse mode would keep every iteration.
    """

    def error(value: Array) -> Array:
        changed = eqx.tree_at(lambda m: m.estimator, model, target.put(model.estimator, value))
        if not model.adaptive:
            return trial.solve(changed, index)[0][1, 0]
        state = trial.start(changed, index)
        return trial.advance(changed, index, state, stops, jnp.int32(len(stops) - 1))[1][
            :, 0
        ].mean()

    value = target.get(model.estimator)
    if isinstance(model.estimator, NumpyEstimator):  # JAX cannot differentiate host code.
        return jnp.stack([error(value), jnp.zeros(())])
    return jnp.stack(jax.jvp(error, (value,), (value,)))


def first_peak(model: Model, index: Index, *, domain: str) -> Float[Array, ""]:
    """The largest |e|² of a filter that starts from zero, leaving out the block's noise."""
    world = model.scenario.init(model.key(index), index)
    return _peak(world.noiseless, world.sensing, domain)


def warmed_peak(model: Model, index: Index, stops: Int[Array, " 2"]) -> Float[Array, ""]:
    """The same, once the filter has run from `stops[0]` to `stops[1]`."""
    (world, state), _ = trial.advance(model, index, trial.start(model, index), stops, jnp.int32(1))
    residual = world.noiseless - world.sensing.apply(state.coefficients)
    return _peak(residual, world.sensing, model.estimator.domain)


def largest_eigenvalue(model: Model, index: Index) -> Float[Array, ""]:
    """λ_max of QᴴQ."""
    sensing = model.scenario.init(model.key(index), index).sensing
    if not isinstance(sensing, KroneckerSensing):
        return jnp.ones(())
    return (jnp.linalg.norm(sensing.left, 2) * jnp.linalg.norm(sensing.right, 2)) ** 2


def _peak(residual: Array, sensing: Any, domain: str) -> Float[Array, ""]:
    return power(sensing.adjoint(residual) if domain == "beamspace" else residual).max()
