"""The one adaptive filter behind LMS and the whole correntropy family."""

from typing import Annotated, Any, Literal, NamedTuple, final

import equinox as eqx
import jax.numpy as jnp
import optax
from annotated_types import Ge, Le, Lt
from jaxtyping import Array, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import AdaptiveEstimator
from mmw_jax.estimators.schedules import Constant, Schedule
from mmw_jax.estimators.weights import Fit, Weight
from mmw_jax.estimators.weights.sign import inverse_magnitude
from mmw_jax.fastmath import scaled
from mmw_jax.operators import Beamspace, Block, Matrix, Sensing
from mmw_jax.settings import NonNegative, Positive


class FilterState(NamedTuple):
    coefficients: Beamspace
    weight: Any
    optimizer: optax.OptState
    blocks: Int[Array, ""]


@final
class AdaptiveFilter(AdaptiveEstimator):
    """ĥ ← ĥ + μ·Θ⊙e from ĥ = 0, with b = Qᴴy, l = QᴴQ·ĥ and e = b − l (Eq. 14 and 18).

    In the measurement domain, ĥ ← ĥ + μ·Qᴴ(Θ⊙e) with b = y and l = Q·ĥ. The two agree when
    Q = I; the second stays robust under beams that spread an impulse over all coefficients.
    """

    weight: Weight
    step_size: Positive | None = None
    """μ. Default: the experiment's `step_size`."""
    schedule: Schedule = eqx.field(default_factory=Constant)
    """How μ changes from block to block."""
    momentum: Annotated[float, Ge(0), Lt(1)] | None = None
    """The share of the previous update that is added to each new one. Default: none."""
    zero_attraction: NonNegative | None = None
    """ρ of an ℓ₁ penalty: each step also moves a coefficient by μρ towards zero. Default: none."""
    warm_start: Annotated[int, Ge(0), Le(10**9)] = 0
    """The number of first iterations that run as LMS."""
    error_domain: Literal["beamspace", "measurement"] | None = None
    """Where Θ weights the error. Default: `measurement` for `auto_mcc`, else `beamspace`."""

    @property
    def domain(self) -> str:
        return self.error_domain or self.weight.error_domain

    def init(self, sensing: Sensing, key: PRNGKeyArray) -> FilterState:
        coefficients = jnp.zeros(sensing.link.beamspace_shape, complex)
        shape = sensing.shape if self.domain == "measurement" else coefficients.shape
        weight = self.weight.init(key, shape)
        return FilterState(coefficients, weight, self._optimizer().init(coefficients), jnp.int32(0))

    def step(self, state: FilterState, block: Block, key: PRNGKeyArray) -> FilterState:
        sensing = block.sensing
        predicted = sensing.apply(state.coefficients)
        fit = Fit(predicted, block.measurements - predicted)
        if self.domain == "beamspace":
            fit = Fit(sensing.adjoint(fit.predicted), sensing.adjoint(fit.error))
        theta, weight = self.weight.step(state.weight, fit, key)
        if self.warm_start:
            theta = jnp.where(state.blocks < self.warm_start, 1, theta)
        direction = scaled(theta, fit.error)
        if self.domain == "measurement":
            direction = sensing.adjoint(direction)
        if self.zero_attraction is not None:
            pull = self.zero_attraction * inverse_magnitude(state.coefficients)
            direction = direction - scaled(pull, state.coefficients)
        update, optimizer = self._optimizer().update(direction, state.optimizer)
        return FilterState(state.coefficients + update, weight, optimizer, state.blocks + 1)

    def estimate(self, state: FilterState, link: Link) -> Matrix:
        return link.synthesize(state.coefficients)

    def beamspace(self, state: FilterState) -> Beamspace:
        return state.coefficients

    def _optimizer(self) -> optax.GradientTransformation:
        if self.step_size is None:
            raise ValueError("A filter outside an experiment needs a step_size of its own.")
        step = optax.scale_by_schedule(self.schedule.build(self.step_size))
        return step if self.momentum is None else optax.chain(optax.trace(self.momentum), step)
