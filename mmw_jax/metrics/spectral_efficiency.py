"""What an estimate's error costs: the data rate through beams that are computed from it."""

from typing import Self, final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.fastmath import orthogonal_part, power, product, scaled
from mmw_jax.metrics.base import Metric
from mmw_jax.operators import Matrix
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Count, SettingError
from mmw_jax.svd import svd

Beams = Complex[Array, "subcarriers elements streams"]


@final
class SpectralEfficiency(Metric):
    """The rate in bit/s/Hz with hybrid beams from Ĥ, and as `perfect` with those from H.

    Each is log₂ det(I + G·Gᴴ/(streams·σ²)) for G = Wᴴ·H·F and the true H: the streams share a
    transmit power of 1 equally, and are decoded jointly. σ² is the background variance, so
    impulses cost rate only through the estimate. An estimate that is zero or not finite gives
    beams that know nothing of the channel. Subcarriers share the analogue beams and each has a
    baseband of its own; the rate is their mean.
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
        link = scenario.link
        streams = self.prepare(link, 0).data_streams
        channel, estimate = (matrix.reshape(-1, *link.shape) for matrix in (channel, estimate))

        def rate(known: Array) -> Float[Array, ""]:
            left, _, right = jax.vmap(svd)(jnp.where(jnp.isfinite(known).all(), known, 0))
            ideal = left[..., :streams], right[:, :streams].conj().mT
            combiner, precoder = (hybrid_beams(end, link.rf_chains)[1] for end in ideal)
            gains = jax.vmap(svd)(product(combiner.conj().mT, channel, precoder)).values
            return jnp.log2(1 + gains**2 / (streams * scenario.background_variance)).sum(1).mean()

        return {"value": rate(estimate), "perfect": rate(channel)}


def hybrid_beams(ideal: Beams, rf_chains: int) -> tuple[Complex[Array, "elements chains"], Beams]:
    """A constant-modulus RF matrix, and orthonormal beams near `ideal` that baseband makes of it.

    The streams take chains in turn. A chain copies the phases of what the earlier chains leave
    of its stream's ideal beam, or of the strongest mode of that over the subcarriers. The baseband
    is the least-squares fit, made orthonormal.
    """
    subcarriers, elements, streams = ideal.shape

    def add(basis: Array, chain: Array) -> tuple[Array, Array]:
        left = orthogonal_part(basis, ideal[..., chain % streams].T)
        wanted = (svd(left).left if subcarriers > 1 else left)[:, 0]
        phases = jnp.exp(1j * jnp.angle(wanted)) / elements**0.5
        # A chain adds at least 1/elements, unless its stream's beam is already exact.
        return _with_column(basis, chain, phases, least=0.5 / elements), phases

    empty = jnp.zeros((elements, rf_chains), ideal.dtype)
    basis, analog = lax.scan(add, empty, jnp.arange(rf_chains))
    return analog.T, jax.vmap(_orthonormal)(product(basis, product(basis.conj().T, ideal)))


def _orthonormal(columns: Complex[Array, "elements streams"]) -> Complex[Array, "elements streams"]:
    def add(index: Array, basis: Array) -> Array:
        return _with_column(basis, index, columns[:, index], least=0)

    return lax.fori_loop(0, columns.shape[1], add, jnp.zeros_like(columns))


def _with_column(basis: Array, index: Array, column: Array, least: float) -> Array:
    """A step of Gram–Schmidt. It adds zeros if the column's new energy is `least` or less."""
    new = orthogonal_part(basis, column)
    size = power(new).sum()
    return basis.at[:, index].set(scaled(jnp.where(size > least, lax.rsqrt(size), 0), new))
