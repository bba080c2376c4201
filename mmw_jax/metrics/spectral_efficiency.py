"""What an estimate's error costs: the data rate through beams that are computed from it."""

from typing import Self, final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.fastmath import orthogonal_part, power, product, scaled
from mmw_jax.metrics.base import Metric
from mmw_jax.operators import Matrix
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Count, SettingError

Beams = Complex[Array, "elements streams"]


@final
class SpectralEfficiency(Metric):
    """The rate in bit/s/Hz with hybrid beams from Ĥ, and as `perfect` with those from H.

    Each is log₂ det(I + G·Gᴴ/(streams·σ²)) for G = Wᴴ·H·F and the true H: the streams share a
    transmit power of 1 equally, and are decoded jointly. σ² is the background variance, so
    impulses cost rate only through the estimate. An estimate that is zero or not finite gives
    beams that know nothing of the channel.
    """

    data_streams: Count = 1
    """The number of streams. Default: the experiment's `data_streams`, if that is set."""

    def prepare(self, link: Link, seed: int) -> Self:
        if self.data_streams > link.rf_chains:
            message = f"must be at most the {link.rf_chains} RF chains, not {self.data_streams}."
            raise SettingError("data_streams", message)
        return self

    def measure(
        self, channel: Matrix, estimate: Matrix, scenario: Scenario, key: PRNGKeyArray
    ) -> dict[str, Float[Array, ""]]:
        streams = self.prepare(scenario.link, 0).data_streams

        def rate(known: Matrix) -> Float[Array, ""]:
            ideal = _strongest_modes(known, streams)
            combiner, precoder = (hybrid_beams(end, scenario.link.rf_chains)[1] for end in ideal)
            gains = jnp.linalg.svd(product(combiner.conj().T, channel, precoder), compute_uv=False)
            return jnp.log2(1 + gains**2 / (streams * scenario.background_variance)).sum()

        return {"value": rate(estimate), "perfect": rate(channel)}


def hybrid_beams(ideal: Beams, rf_chains: int) -> tuple[Complex[Array, "elements chains"], Beams]:
    """A constant-modulus RF matrix, and orthonormal beams near `ideal` that baseband makes of it.

    The streams take chains in turn. A chain copies the phases of what the earlier chains leave
    of its stream's ideal beam, and the baseband is the least-squares fit, made orthonormal.
    """
    elements, streams = ideal.shape

    def add(basis: Array, chain: Array) -> tuple[Array, Array]:
        left = orthogonal_part(basis, ideal[:, chain % streams])
        phases = jnp.exp(1j * jnp.angle(left)) / elements**0.5
        new = orthogonal_part(basis, phases)
        size = power(new).sum()
        # A chain adds at least 1/elements, unless its stream's beam is already exact.
        gain = jnp.where(size > 0.5 / elements, lax.rsqrt(size), 0)
        return basis.at[:, chain].set(scaled(gain, new)), phases

    empty = jnp.zeros((elements, rf_chains), ideal.dtype)
    basis, analog = lax.scan(add, empty, jnp.arange(rf_chains))
    return analog.T, jnp.linalg.qr(product(basis, product(basis.conj().T, ideal)))[0]


def _strongest_modes(matrix: Matrix, streams: int) -> tuple[Beams, Beams]:
    """The first left and right singular vectors."""
    matrix = jnp.where(jnp.isfinite(matrix).all(), matrix, 0)
    left, _, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left[:, :streams], right[:streams].conj().T
