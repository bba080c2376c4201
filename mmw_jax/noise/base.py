"""What a noise model provides."""

import abc
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.draws import Shape
from mmw_jax.parts import Part, for_theory
from mmw_jax.settings import SettingError


class Mixture(NamedTuple):
    """A mixture of circular Gaussians, with variances relative to the background."""

    probabilities: np.ndarray
    variances: np.ndarray


class Noise(Part):
    """Noise added to each measurement after combining (Eq. 10), in units of the background.

    `init` and `step` fill a matrix, and memory runs down its columns. With several subcarriers, a
    column is the time samples of one pair of beams.
    """

    def init(self, key: PRNGKeyArray, shape: Shape) -> Any:
        """The state before the first block."""
        return None

    @abc.abstractmethod
    def step(
        self, state: Any, key: PRNGKeyArray, shape: Shape
    ) -> tuple[Complex[Array, "..."], Any]:
        """One block of samples, and the next state."""

    def start(self, key: PRNGKeyArray, shape: Shape, link: Link) -> Any:
        """`init`, for blocks of any shape."""
        return self.init(key, as_matrix(shape))

    def block(
        self, state: Any, key: PRNGKeyArray, shape: Shape, link: Link
    ) -> tuple[Complex[Array, "..."], Any]:
        """`step`, checked, for a block of any shape."""
        samples, following = self.step(state, key, as_matrix(shape))
        if (found := jnp.shape(samples)) != as_matrix(shape):
            fault = f"gives the shape {found}. It must give the `shape` it is passed."
        elif not jnp.iscomplexobj(samples):
            fault = (
                "gives real samples, and the noise must be complex, with half its power in each "
                "part. draws.complex_normal(key, shape) gives CN(0, 1). "
                "If real noise is meant, add .astype(complex)."
            )
        else:
            return samples.reshape(shape), following
        raise SettingError("noise", f"{type(self).__name__} {fault}")

    def check_block(self, shape: Shape) -> None:
        """Raises `SettingError` if it cannot fill blocks of this shape."""

    def recorded(self) -> list[np.ndarray]:
        """If all trials replay the same samples: a mark of those, then marks that overlap them."""
        return []

    def split(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """If they do: the settings that a sweep must change, and those to tune or train with."""
        return {}, {}

    def shared_chains(self, link: Link) -> int:
        """How many neighbouring receive beams share each draw of the variance.

        The last group is smaller if the beams are no multiple of that.
        """
        return 1

    def total_variance(self) -> Any:
        """E|w|² over the background variance, or None if it is infinite or unknown."""
        return None

    def has_infinite_variance(self) -> bool:
        """Whether E|w|² is infinite, and with it the mean error of a linear estimator."""
        return False

    @for_theory
    def mixture(self) -> Mixture | None:
        """The law, on the host, if samples are independent draws from a Gaussian mixture.

        Only `shared_chains` may tie their variances. The robust weights' theory and the bounds give
        no number without it.
        """
        return None

    @for_theory
    def impulses(self) -> tuple[Any, Any] | None:
        """p and Γ, which may be traced, if each sample alone follows Eq. 12."""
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


def as_matrix(shape: Shape) -> tuple[int, int]:
    """The shape in which a noise model sees a block: its first axis, and all the others."""
    return shape[0], math.prod(shape[1:])


class WhiteNoise(Noise):
    """Noise with no memory from block to block."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, shape: Shape) -> Complex[Array, "..."]:
        """One block of samples."""

    def step(
        self, state: None, key: PRNGKeyArray, shape: Shape
    ) -> tuple[Complex[Array, "..."], None]:
        return self.sample(key, shape), None
