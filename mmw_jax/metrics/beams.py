"""Beams for data, as phase shifters and a few RF chains can form them."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex

from mmw_jax.fastmath import orthogonal_part, power, product, scaled
from mmw_jax.fastmath.svd import svd

Beams = Complex[Array, "subcarriers elements streams"]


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
    return analog.T, jax.vmap(orthonormal)(product(basis, product(basis.conj().T, ideal)))


def orthonormal(columns: Complex[Array, "elements streams"]) -> Complex[Array, "elements streams"]:
    """Gram–Schmidt. A column that adds nothing becomes zero."""

    def add(index: Array, basis: Array) -> Array:
        return _with_column(basis, index, columns[:, index], least=0)

    return lax.fori_loop(0, columns.shape[1], add, jnp.zeros_like(columns))


def _with_column(basis: Array, index: Array, column: Array, least: float) -> Array:
    """A step of Gram–Schmidt. It adds zeros if the column's new energy is `least` or less."""
    new = orthogonal_part(basis, column)
    size = power(new).sum()
    return basis.at[:, index].set(scaled(jnp.where(size > least, lax.rsqrt(size), 0), new))
