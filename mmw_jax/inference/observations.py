"""Many pilot blocks as one problem: averaged as they stream by, or held and grouped by beams."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from mmw_jax.adc import Quantiser
from mmw_jax.arrays import Link
from mmw_jax.fastmath import larger_part, product, scaled
from mmw_jax.inference.likelihood import Errors, QuantisedErrors
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Block
from mmw_jax.settings import SettingError

Samples = Complex[Array, "groups repeats *band rx_beams tx_beams"]
Pooled = Complex[Array, "groups *band rx_beams tx_beams"]
Precisions = Float[Array, "groups *band rx_beams tx_beams"]

MAX_MEASUREMENTS = 2**20
MAX_REDRAWN_MEASUREMENTS = 2**14


def mean(pilots: Pilots, term: Callable[[Block], Array]) -> Array:
    """The mean of `term` over the blocks, by Kahan's summation.

    A plain float32 sum of 10⁵ blocks rounds by more than the noise that is left in it.
    """

    def add(sums: tuple[Array, Array], block: Block) -> tuple[Array, Array]:
        addend = term(block) - sums[1]
        total = sums[0] + addend
        return total, (total - sums[0]) - addend

    like = jax.eval_shape(term, Block(jnp.zeros(pilots.shape, complex), pilots.first_beams))
    zero = jnp.zeros(like.shape, like.dtype)
    return pilots.fold(add, (zero, zero))[0] / float(pilots.count)


def normalized(values: Complex[Array, "*shape"]) -> tuple[Complex[Array, "*shape"], Array]:
    """`values` over their largest part, so that squares stay in range, and that scale."""
    scale = larger_part(values).max()
    return scaled(1 / jnp.where(scale > 0, scale, 1), values), scale


def pool(samples: Samples, precisions: Array) -> tuple[Pooled, Precisions]:
    """The weighted mean of the repeats of each measurement, and that mean's precision."""
    total = precisions.sum(axis=1)
    return scaled(precisions / total[:, None], samples).sum(axis=1), total


class Factors(NamedTuple):
    """Rank-one responses: in each group, column k is measured as rx[:, k]·tx[:, k]ᵀ."""

    rx: Complex[Array, "groups rx_beams columns"]
    tx: Complex[Array, "groups tx_beams columns"]

    def combine(self, gains: Complex[Array, " columns"]) -> Pooled:
        """The measurements of all columns together."""
        return product(self.rx * gains, self.tx.mT)

    def correlate(self, values: Pooled) -> Complex[Array, " columns"]:
        """The adjoint of `combine`."""
        return (self.rx.conj() * product(values, self.tx.conj())).sum((0, 1))

    def dense(self) -> Complex[Array, "measurements columns"]:
        """The matrix of `combine`."""
        return (self.rx[:, :, None] * self.tx[:, None]).reshape(-1, self.rx.shape[-1])


class Observed(NamedTuple):
    """Blocks in groups that share their beams: one group, or one per block if they are redrawn."""

    samples: Samples
    """The measurements, divided by `scale`."""
    scale: Float[Array, ""]
    combiners: Complex[Array, "groups rx rx_beams"]
    precoders: Complex[Array, "groups tx tx_beams"]
    quantiser: Quantiser | None = None
    """If the samples are an ADC's levels: each block's, with its step divided by `scale`."""

    def errors(self, predicted: Pooled) -> Errors | QuantisedErrors:
        """What the samples tell of their noise, if these are their noiseless values."""
        errors = Errors.of(self.samples - predicted[:, None])
        return (
            QuantisedErrors.of(errors, self.samples, self.quantiser) if self.quantiser else errors
        )

    @property
    def distinct(self) -> int:
        """The number of measurements that do not repeat another's beams."""
        return self.samples.size // self.samples.shape[1]

    def respond(
        self, rx: Complex[Array, "rx columns"], tx: Complex[Array, "tx other_columns"]
    ) -> Factors:
        """How the beams see the channels rx[:, k]·tx[:, k]ᴴ."""
        return Factors(product(self.combiners.conj().mT, rx), product(self.precoders.mT, tx.conj()))


def most_measurements(link: Link, redrawn: bool) -> int:
    """How many `observe` takes. The limit for redrawn beams is on each subcarrier."""
    if redrawn:
        return min(MAX_REDRAWN_MEASUREMENTS * link.subcarriers, MAX_MEASUREMENTS)
    return MAX_MEASUREMENTS


def observe(pilots: Pilots) -> Observed:
    """Every measurement, for an estimator that weighs them one by one."""
    most = max(1, most_measurements(pilots.link, pilots.redrawn) // math.prod(pilots.shape))
    if pilots.count > most:
        raise SettingError(
            "blocks",
            f"must be at most {most} for this estimator and these "
            f"{'redrawn ' * pilots.redrawn}beams, not {pilots.count}; it defaults to `iterations`",
        )
    stacked, groups = pilots.stack(), pilots.groups
    samples, scale = normalized(stacked.measurements.reshape(groups, -1, *pilots.shape))
    ends = stacked.sensing.combiner, stacked.sensing.precoder
    if quantiser := stacked.quantiser:
        by_block = groups, -1, *[1] * len(pilots.shape)
        quantiser = Quantiser(quantiser.adc, quantiser.step / scale)
        quantiser = jax.tree.map(lambda values: values.reshape(by_block), quantiser)
    combiners, precoders = (end.reshape(groups, *end.shape[-2:]) for end in ends)
    return Observed(samples, scale, combiners, precoders, quantiser)


def observe_mean(pilots: Pilots) -> Observed:
    """One mean block per set of beams, which is all that least squares needs."""
    if pilots.groups > 1:
        return observe(pilots)
    average = mean(pilots, lambda block: block.measurements)
    return observe(Pilots.recorded(average[None], pilots.sensing))
