"""What a weight of the adaptive filter provides."""

import abc
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from mmw_jax.arrays import Part
from mmw_jax.draws import Shape


class Fit(NamedTuple):
    """How the filter's prediction l compares with the observation b, entry by entry."""

    predicted: Complex[Array, "rows columns"]
    error: Complex[Array, "rows columns"]

    @property
    def observed(self) -> Complex[Array, "rows columns"]:
        return self.predicted + self.error


class Weight(Part):
    """The real factor Θ by which the filter scales each entry of the error."""

    error_domain: ClassVar[str] = "beamspace"
    """The filter's `error_domain`, where it sets none."""

    def init(self, key: PRNGKeyArray, shape: Shape) -> Any:
        """The state before the first block."""
        return None

    @abc.abstractmethod
    def step(self, state: Any, fit: Fit, key: PRNGKeyArray) -> tuple[Float[Array, "..."], Any]:
        """Θ for one block, and the next state."""

    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The mean and variance of Θ given |e|, on the host, if they depend on nothing else.

        The theory gives no number without them.
        """
        return None


class ErrorWeight(Weight):
    """A weight that is a function of the error alone."""

    @abc.abstractmethod
    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Θ."""

    def step(self, state: None, fit: Fit, key: PRNGKeyArray) -> tuple[Float[Array, "..."], None]:
        return self.weigh(fit.error), None
