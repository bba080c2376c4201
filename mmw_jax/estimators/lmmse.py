"""The best linear estimator, given the second moments of the channel and the noise."""

from typing import ClassVar, Literal, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, PRNGKeyArray
from scipy.special import j0

from mmw_jax.arrays import Geometry
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.ridge import ridge
from mmw_jax.fastmath import product
from mmw_jax.operators import Matrix
from mmw_jax.settings import Fraction, SettingError


@final
class Lmmse(BatchEstimator):
    """Linear MMSE over any number of blocks, told the noise's total variance σ².

    vec Ĥ = R·Aᴴ·(A·R·Aᴴ + σ²·I)⁻¹·y, where A maps vec H to all measurements and R = R_tx ⊗ R_rx.
    With angles uniform on [0, π), two elements of an end correlate as J₀(π·Δ_az)·J₀(π·Δ_el).
    """

    uses_oracle: ClassVar[bool] = True

    prior: Literal["geometric", "white"] = "geometric"
    """The covariance of H that it assumes: that of Eq. 1, or independent entries of power 1."""
    correlation: Fraction = 0.0
    """The antenna correlation ϱ (Eq. 7–9) that it assumes on top of `prior`."""

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        if pilots.oracle is None or pilots.oracle.noise_variance is None:
            raise SettingError("type", "lmmse needs noise whose variance is finite and known")
        roots = self._root(pilots.link.rx), self._root(pilots.link.tx)
        return ridge(pilots, pilots.oracle.noise_variance, roots)

    def _root(self, geometry: Geometry) -> Complex[Array, "elements elements"]:
        """A matrix A with A·Aᴴ equal to one end's covariance."""
        index = np.arange(geometry.size)
        lags = jnp.asarray(np.abs(index[:, None] - index), float)
        values, vectors = jnp.linalg.eigh(jnp.asarray(self.correlation, float) ** lags)
        rounding = geometry.size * jnp.finfo(values.dtype).eps * values[-1]
        root = product(vectors * jnp.sqrt(jnp.where(values > rounding, values, 0)), vectors.T)
        if self.prior == "geometric":
            covariance = j0(np.pi * (geometry.positions[:, None] - geometry.positions)).prod(-1)
            root = product(root, jnp.asarray(np.linalg.cholesky(covariance), float))
        return root.astype(complex)
