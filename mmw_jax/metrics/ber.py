"""What an estimate's error costs: the bits that are lost through beams and an equaliser from it."""

import math
from typing import Annotated, ClassVar, Literal, final

import equinox as eqx
import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link
from mmw_jax.fastmath import product
from mmw_jax.metrics.base import Metric
from mmw_jax.metrics.beams import hybrid_beams
from mmw_jax.operators import Matrix
from mmw_jax.parts import replaced
from mmw_jax.scenario import Scenario
from mmw_jax.svd import strongest_mode

BITS_PER_PART = {"qpsk": 1, "16qam": 2, "64qam": 3}
FRAME = 256
"""The most symbols that are held at once, and that share one setting of the ADC's gain."""

Gains = Complex[Array, "subcarriers"]


@final
class Ber(Metric):
    """The uncoded bit error rate with beams and an equaliser from Ĥ, and as `perfect` from H.

    One stream of Gray-coded symbols with a mean power of 1 passes the true channel, the
    experiment's noise with its impulses, and the ADC. Each subcarrier is then divided by wᴴ·Ĥ·f.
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
        gains = _both_gains(both, link)
        places = jnp.arange(math.ceil(self.symbols / frames))

        def send(frame: Array) -> Array:
            own = draws.fold_in(draws.stream(key, "data"), frame)
            errors = jax.vmap(lambda a, b: self._errors(a, b, len(places), scenario, own))(*gains)
            return jnp.where(frame * len(places) + places < self.symbols, errors, 0).sum(axis=1)

        bits = 2 * BITS_PER_PART[self.modulation] * link.subcarriers * self.symbols
        value, perfect = lax.map(send, jnp.arange(frames)).astype(float).sum(axis=0) / float(bits)
        return {"value": value, "perfect": perfect}

    def _errors(
        self, assumed: Gains, actual: Gains, symbols: int, scenario: Scenario, key: PRNGKeyArray
    ) -> Int[Array, " symbols"]:
        """The wrong bits in each symbol of a frame."""
        link, levels = scenario.link, 2 ** BITS_PER_PART[self.modulation]
        spacing, centre = math.sqrt(6 / (levels**2 - 1)), (levels - 1) / 2
        sent = (levels * draws.uniform(key, (2, link.subcarriers, symbols))).astype(jnp.int32)
        signal = actual[:, None] * lax.complex(*(spacing * (sent.astype(float) - centre)))
        received = scenario.with_noise(link.to_time(signal.reshape(*link.band, 1, symbols)), key)
        if quantiser := scenario.adc.quantiser(received):
            received = quantiser(received)
        inverse = jnp.where(assumed != 0, 1 / assumed, 0)
        found = inverse[:, None] * link.to_subcarriers(received).reshape(-1, symbols)
        places = jnp.floor(jnp.nan_to_num(jnp.stack([found.real, found.imag])) / spacing)
        wrong = sent ^ (places + levels / 2).clip(0, levels - 1).astype(jnp.int32)
        return lax.population_count(wrong ^ (wrong >> 1)).sum(axis=(0, 1))


@eqx.filter_jit  # A run's check and its program then share one trace.
def _both_gains(both: Array, link: Link) -> tuple[Array, Array]:
    return jax.vmap(lambda known: _gains(known, both[1], link))(both)


def _gains(known: Array, channel: Array, link: Link) -> tuple[Gains, Gains]:
    """wᴴ·known·f and wᴴ·H·f, for one pair of unit beams that suits all subcarriers of `known`."""
    rx = strongest_mode(known.swapaxes(0, 1).reshape(link.rx.size, -1))
    ends = rx, strongest_mode(product(rx.conj(), known).conj().T)

    def hybrid(ideal: Array) -> Array:
        return hybrid_beams(ideal[None, :, None], link.rf_chains)[1].ravel()

    alike = link.rx.size == link.tx.size  # Then one copy of the code is compiled for both.
    combiner, precoder = jax.vmap(hybrid)(jnp.stack(ends)) if alike else map(hybrid, ends)
    assumed, actual = product(combiner.conj(), jnp.stack([known, channel]), precoder)
    return assumed, actual
