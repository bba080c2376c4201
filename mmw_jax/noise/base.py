"""What a noise model provides."""

import abc
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Complex, PRNGKeyArray

from mmw_jax.draws import Shape
from mmw_jax.parts import Part, for_theory


class Mixture(NamedTuple):
    """A mixture of circular Gaussians, with variances relative to the background."""

    probabilities: np.ndarray
    variances: np.ndarray


class Noise(Part):
    """Noise added to each measurement after combining (Eq. 10), in units of the background."""

    def init(self, key: PRNGKeyArray, shape: Shape) -> Any:
        """The state before the first block."""
        return None

    @abc.abstractmethod
    def step(
        self, state: Any, key: PRNGKeyArray, shape: Shape
    ) -> tuple[Complex[Array, "..."], Any]:
        """One block of samples, and the next state."""

    def check_block(self, shape: Shape) -> None:
        """Raises `SettingError` if it cannot fill blocks of this shape."""

    def total_variance(self) -> Any:
        """E|w|² over the background variance, or None if it is infinite or unknown."""
        return None

    def has_infinite_variance(self) -> bool:
        """Whether E|w|² is infinite, and with it the mean error of a linear estimator."""
        return False

    @for_theory
    def mixture(self) -> Mixture | None:
        """The law, on the host, if samples are independent draws from a Gaussian mixture.

        The robust weights' theory and the bounds give no number without it.
        """
        return None

    @for_theory
    def is_uncorrelated(self) -> bool:
        """Whether the samples have zero mean, equal variance and no correlation with each other.

        The theory of LMS needs this and `total_variance`.
        """
        return self.mixture() is not None

    def averages_as_white(self, shape: Shape, poles: np.ndarray) -> bool:
        """Whether x ← pole·x + block gathers the power that it would from uncorrelated noise.

        Only noise that is just nearly uncorrelated, as a recording is, need define this.
        """
        return True


class WhiteNoise(Noise):
    """Noise with no memory from block to block."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, shape: Shape) -> Complex[Array, "..."]:
        """One block of samples."""

    def step(
        self, state: None, key: PRNGKeyArray, shape: Shape
    ) -> tuple[Complex[Array, "..."], None]:
        return self.sample(key, shape), None
