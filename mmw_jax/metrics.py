"""What an estimate's error costs: the data rate through beams that are computed from it."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.arrays import Link
from mmw_jax.fastmath import power, product, scaled
from mmw_jax.operators import Matrix
from mmw_jax.settings import SettingError

Beams = Complex[Array, "elements streams"]


def spectral_efficiency(
    channel: Matrix,
    estimate: Matrix,
    link: Link,
    streams: int,
    noise_variance: Float[Array, ""] | float,
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The rates in bit/s/Hz with hybrid beams from `estimate`, and with those from `channel`.

    Each is log₂ det(I + G·Gᴴ/(streams·σ²)) for G = Wᴴ·H·F and the true H: the streams share a
    transmit power of 1 equally, and are decoded jointly. σ² is the background variance, so
    impulses cost rate only through the estimate. An estimate that is zero or not finite gives
    beams that know nothing of the channel.
    """
    most = min(link.rf_chains, *link.shape)
    if streams > most:
        raise SettingError("data_streams", f"must be at most the {most} RF chains, not {streams}")

    def rate(known: Matrix) -> Float[Array, ""]:
        combiner, precoder = (
            hybrid_beams(ideal, link.rf_chains)[1] for ideal in _strongest_modes(known, streams)
        )
        gains = jnp.linalg.svd(product(combiner.conj().T, channel, precoder), compute_uv=False)
        return jnp.log2(1 + gains**2 / (streams * noise_variance)).sum()

    return rate(estimate), rate(channel)


def hybrid_beams(ideal: Beams, rf_chains: int) -> tuple[Complex[Array, "elements chains"], Beams]:
    """A constant-modulus RF matrix, and orthonormal beams near `ideal` that baseband makes of it.

    The streams take chains in turn. A chain copies the phases of what the earlier chains leave
    of its stream's ideal beam, and the baseband is the least-squares fit, made orthonormal.
    """
    elements, streams = ideal.shape

    def outside(basis: Array, column: Array) -> Array:
        for _ in range(2):  # The second pass removes what rounding left of the first.
            column = column - product(basis, product(basis.conj().T, column))
        return column

    def add(basis: Array, chain: Array) -> tuple[Array, Array]:
        phases = jnp.exp(1j * jnp.angle(outside(basis, ideal[:, chain % streams]))) / elements**0.5
        new = outside(basis, phases)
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
