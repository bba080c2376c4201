"""What an estimate's error costs: the bits that are lost through beams and an equaliser from it."""

import math
from typing import Annotated, Any, ClassVar, Literal, final

import equinox as eqx
import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link
from mmw_jax.fastmath import product
from mmw_jax.fastmath.svd import strongest_mode
from mmw_jax.metrics.base import Metric
from mmw_jax.metrics.beams import hybrid_beams
from mmw_jax.operators import Matrix
from mmw_jax.parts import replaced
from mmw_jax.scenario import Scenario

BITS_PER_PART = {"qpsk": 1, "16qam": 2, "64qam": 3}
FRAME = 256
"""The most symbols that are held at once, and that share one setting of the ADC's gain."""

Gains = Complex[Array, "subcarriers"]


@final
class Ber(Metric):
    """The uncoded bit error rate with beams and an equaliser from Ĥ, and as `perfect` from H.

    One stream of Gray-coded symbols with a mean power of 1 takes the pilots' signal path, with
    its motion, impairments, impulses and ADC. Each subcarrier is then divided by wᴴ·Ĥ·f.
    Both values, and all estimators, have the same data and noise.
    """

    is_error_rate: ClassVar[bool] = True

    modulation: Literal["qpsk", "16qam", "64qam"] = "qpsk"
    """The constellation."""
    symbols: Annotated[int, Ge(1), Le(10**7)] = 256
    """The OFDM symbols that each trial sends, after its last block of pilots."""
    snr_db: Annotated[float, Ge(-100), Le(250)] | None = None
    """The data's power over the noise variance, before the beams' gain. Default: the pilots'."""

    def measure(
        self, channel: Matrix, estimate: Matrix, scenario: Scenario, key: PRNGKeyArray
    ) -> dict[str, Float[Array, ""]]:
        link, frames = scenario.link, math.ceil(self.symbols / FRAME)
        if self.snr_db is not None:
            scenario = replaced(scenario, snr_db=self.snr_db)
        both = jnp.stack([estimate, channel]).reshape(2, -1, *link.shape)
        both = jnp.where(jnp.isfinite(both).all(axis=(1, 2, 3), keepdims=True), both, 0)
        places = jnp.arange(math.ceil(self.symbols / frames))

        def rate(combiner: Array, precoder: Array, assumed: Gains) -> Float[Array, ""]:
            def send(clock: Any, frame: Array) -> tuple[Any, Array]:
                own = draws.fold_in(draws.stream(key, "data"), frame)
                sent, symbols = self._draw(own, (*link.band, 1, len(places)))
                received = scenario.send(channel, combiner, precoder, symbols, own, clock)
                errors = self._errors(sent, link.to_subcarriers(received.samples), assumed)
                counted = frame * len(places) + places < self.symbols
                return received.clock, jnp.where(counted, errors, 0).sum()

            errors = lax.scan(send, scenario.now, jnp.arange(frames))[1].astype(float).sum()
            return errors / (2.0 * BITS_PER_PART[self.modulation] * link.subcarriers * self.symbols)

        value, perfect = jax.vmap(rate)(*_both_beams(both, link))
        return {"value": value, "perfect": perfect}

    @property
    def _grid(self) -> tuple[int, float]:
        """The levels of each part, and the distance between two."""
        levels = 2 ** BITS_PER_PART[self.modulation]
        return levels, math.sqrt(6 / (levels**2 - 1))

    def _draw(self, key: PRNGKeyArray, shape: draws.Shape) -> tuple[Int[Array, "2 ..."], Array]:
        """The level of each part, and the symbols."""
        levels, spacing = self._grid
        sent = (levels * draws.uniform(key, (2, *shape))).astype(jnp.int32)
        return sent, lax.complex(*(spacing * (sent.astype(float) - (levels - 1) / 2)))

    def _errors(self, sent: Array, received: Array, assumed: Gains) -> Int[Array, " symbols"]:
        """The wrong bits in each symbol of a frame."""
        levels, spacing = self._grid
        found = jnp.where(assumed != 0, 1 / assumed, 0)[:, None] * received.reshape(
            len(assumed), -1
        )
        places = jnp.floor(jnp.nan_to_num(jnp.stack([found.real, found.imag])) / spacing)
        decided = (places + levels / 2).clip(0, levels - 1).astype(jnp.int32)
        wrong = sent.reshape(decided.shape) ^ decided
        return lax.population_count(wrong ^ (wrong >> 1)).sum(axis=(0, 1))


@eqx.filter_jit  # A run's check and its program then share one trace.
def _both_beams(both: Array, link: Link) -> tuple[Array, Array, Gains]:
    return jax.vmap(lambda known: _beams(known, link))(both)


def _beams(known: Array, link: Link) -> tuple[Array, Array, Gains]:
    """One pair of unit beams w and f that suits all subcarriers of `known`, and wᴴ·known·f."""
    rx = strongest_mode(known.swapaxes(0, 1).reshape(link.rx.size, -1))
    ends = rx, strongest_mode(product(rx.conj(), known).conj().T)

    def hybrid(ideal: Array, chains: int = link.rx_rf_chains) -> Array:
        return hybrid_beams(ideal[None, :, None], chains)[1][0]

    # One copy of the code is compiled for two ends that are alike.
    alike = (link.rx.size, link.rx_rf_chains) == (link.tx.size, link.tx_rf_chains)
    w, f = jax.vmap(hybrid)(jnp.stack(ends)) if alike else map(hybrid, ends, link.chains)
    return w, f, product(w.conj().T, known, f).ravel()
