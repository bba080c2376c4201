"""From the weighted error Θ⊙e to the filter's step: μ, and the options that change it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from mmw_jax.estimators.filters.schedules import Schedule
from mmw_jax.fastmath import inverse_magnitude, power, scaled, total
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Beamspace, Sensing


class Options(NamedTuple):
    """The settings of `Weight` by these names. One that is None is left out of the program."""

    step_size: float
    schedule: Schedule
    normalized: bool
    proportionate: float | None
    zero_attraction: float | None
    momentum: float | None

    @property
    def are_sparse(self) -> bool:
        """Whether they depend on the coefficients X̂, and not on Ĥ alone."""
        return self.proportionate is not None or self.zero_attraction is not None

    def init(self, coefficients: Beamspace, pilots: Pilots) -> tuple[Any, optax.OptState]:
        """λ_max, if it is needed and the beams are fixed, and the momentum."""
        largest = None if pilots.redrawn else self._largest(pilots.sensing)
        return largest, self._momentum.init(coefficients)

    def update(
        self, direction: Beamspace, state: Any, sensing: Sensing, in_time: bool
    ) -> tuple[Beamspace, Any]:
        """The change to the coefficients of the filter's `state`, and the options' next state."""
        (known, momentum), link = state.options, sensing.link
        step = self.schedule.build(self.step_size)(state.blocks)
        largest: Any = self._largest(sensing) if known is None else known
        if self.normalized:
            step = step / jnp.where(largest > 0, largest, 1)
        if self.proportionate is not None:
            shares = _proportions(state.coefficients, self.proportionate, step * largest)
            direction = scaled(shares, direction)
        if self.zero_attraction is not None:
            own = link.to_subcarriers(state.coefficients) if in_time else state.coefficients
            pull = scaled(self.zero_attraction * inverse_magnitude(own), own)
            direction = direction - (link.to_time(pull) if in_time else pull)
        direction, momentum = self._momentum.update(direction, momentum)
        return scaled(step, direction), (known, momentum)

    def _largest(self, sensing: Sensing) -> Float[Array, ""] | None:
        needed = self.normalized or self.proportionate is not None
        return sensing.largest_eigenvalue() if needed else None

    @property
    def _momentum(self) -> optax.GradientTransformation:
        return optax.identity() if self.momentum is None else optax.trace(self.momentum)


def _proportions(coefficients: Beamspace, share: float, step: Array) -> Float[Array, "..."]:
    """Each coefficient's factor on μ. Their mean is 1, but none takes `step` = μ·λ_max above 1."""
    sizes = power(coefficients) * inverse_magnitude(coefficients)
    mean = total(sizes) / sizes.size
    relative = jnp.where(mean > 0, sizes / jnp.where(mean > 0, mean, 1), 1)
    return jnp.minimum(1 - share + share * relative, 1 / jnp.clip(step, 1e-12, 1))
