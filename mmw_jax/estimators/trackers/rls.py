"""Recursive least squares for fixed beams, with no covariance matrix.

The beams being the same in each block, the weighted squares of all blocks are least where each
measurement's prediction is its own weighted mean. So the recursion keeps those means, and Ĥ is
solved from them. With weights, and more beams than antennas, that is an approximation.
"""

from typing import Annotated, Any, ClassVar, NamedTuple, final

import equinox as eqx
import jax.numpy as jnp
from annotated_types import Gt, Le
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.filters.filter import Fit, Weight, filter_settings, weigh
from mmw_jax.estimators.filters.weights import Lms, Mcc
from mmw_jax.estimators.virtual import VirtualEstimator
from mmw_jax.fastmath import scaled
from mmw_jax.inference.inverse import Inverse
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Block, Matrix, Measurements, Sensing
from mmw_jax.parts import replaced, settings
from mmw_jax.scenario import Scenario
from mmw_jax.settings import SettingError

Forgetting = Annotated[float, Gt(0), Le(1)]


class Means(NamedTuple):
    values: Measurements
    totals: Float[Array, "rx_beams tx_beams"]
    """Σ λ^age·Θ, which is the weight of each value."""
    weight: Any
    blocks: Int[Array, ""]
    inverse: Inverse | None


class Recursive(VirtualEstimator):
    """For subclasses with a `forgetting` and a `weight`."""

    def init_from(self, pilots: Pilots, key: PRNGKeyArray) -> Means:
        if pilots.redrawn:
            raise SettingError(
                "type",
                "rls and rmcc need fixed beams: with redrawn ones, their covariance would be as "
                "large as QᴴQ. Use auto_kalman, or a filter with `normalized: true`",
            )
        return self.init(pilots.sensing, key)

    def init(self: Any, sensing: Sensing, key: PRNGKeyArray) -> Means:
        zeros = jnp.zeros((*sensing.link.band, *sensing.shape), complex)
        weight = sensing.link.over_band(lambda: self.weight.init(key, sensing.shape))()
        return Means(zeros, zeros.real, weight, jnp.int32(0), Inverse.to_virtual(sensing))

    def step(self: Any, state: Means, block: Block, key: PRNGKeyArray) -> Means:
        fit = Fit(state.values, block.measurements - state.values)
        theta, weight = weigh(self.weight, state.weight, state.blocks, fit, key, block.sensing.link)
        theta = jnp.maximum(theta, 0)
        totals = self.forgetting * state.totals + theta
        values = state.values + scaled(theta / jnp.where(totals > 0, totals, 1), fit.error)
        return Means(values, totals, weight, state.blocks + 1, state.inverse)

    def virtual_estimate(self, state: Means, link: Link) -> Matrix:
        return state.values if state.inverse is None else state.inverse.solve(state.values)

    def _last_step(self: Any, scenario: Scenario, iterations: int) -> float:
        return max(1 - float(self.forgetting), 1 / iterations)


@final
class Rls(Recursive):
    """Recursive least squares: the smallest H that minimises Σ λ^age·‖Y − Wᴴ·H·F‖²."""

    weight: ClassVar[Weight] = Lms()

    forgetting: Forgetting = 0.993
    """λ. Under `dft` it has the floor of LMS with μ = 1 − λ, and 1 forgets nothing."""


@final
class Rmcc(Recursive):
    """Recursive maximum correntropy: `rls` with a weight Θ on each measurement."""

    forgetting: Forgetting = 0.993
    """λ, as for `rls`."""
    weight: Weight = eqx.field(default_factory=Mcc)
    """Any filter's type, with the settings of its Θ and `warm_start`. A negative Θ counts as 0."""

    def prepare(self, link: Link, seed: int) -> "Rmcc":
        for name, value in filter_settings(self.weight).items():
            if name != "warm_start" and value != settings(Weight)[name].default:
                raise SettingError(f"weight.{name}", "has no meaning in rmcc. Leave it out")
        return replaced(self, weight=self.weight.prepare(link, seed))
