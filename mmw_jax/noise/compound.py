"""Noise that is Gaussian with a random variance, and where and when its impulses fall."""

import abc
import math
from typing import Any, Literal, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Complex, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link
from mmw_jax.draws import Shape
from mmw_jax.fastmath import scaled, stored
from mmw_jax.noise.base import Mixture, Noise, WhiteNoise, as_matrix
from mmw_jax.noise.delays import delayed
from mmw_jax.parts import derived, replaced, shared


class CompoundGaussian(Noise):
    """CN(0, V) with a random V. What V has above the background's 1 is an impulse."""

    hits: Literal["chain", "all_chains"] = shared("chain")
    """Whether an impulse hits one RF chain, or all receive chains that are sampled together."""
    timing: Literal["sample", "continuous"] = shared("sample")
    """With several `subcarriers`: whether an impulse falls on a time sample, or between two."""
    narrowband: bool | None = derived()

    @abc.abstractmethod
    def deviations(
        self, state: Any, key: PRNGKeyArray, shape: Shape
    ) -> tuple[Float[Array, "..."], Any]:
        """√V for one block, and the next state. It draws from named streams of `key`."""

    def prepare(self, link: Link, seed: int) -> Self:
        return self if self.timing == "sample" else replaced(self, narrowband=not link.band)

    def shared_chains(self, link: Link) -> int:
        return link.rx_rf_chains if self.hits == "all_chains" else 1

    def step(
        self, state: Any, key: PRNGKeyArray, shape: Shape
    ) -> tuple[Complex[Array, "..."], Any]:
        deviations, following = self.deviations(state, key, shape)
        return scaled(deviations, draws.complex_normal(key, shape)), following

    def block(
        self, state: Any, key: PRNGKeyArray, shape: Shape, link: Link
    ) -> tuple[Complex[Array, "..."], Any]:
        chains, between = self.shared_chains(link), self.timing == "continuous" and link.band
        if chains == 1 and not between:
            return super().block(state, key, shape, link)
        *band, rx_beams, tx_beams = shape
        instants = *band, -(-rx_beams // chains), tx_beams

        def on_each_chain(values: Array) -> Array:
            return jnp.repeat(values.reshape(instants), chains, axis=-2)[..., :rx_beams, :]

        drawn, following = self.deviations(state, key, as_matrix(instants))
        deviations, normal = on_each_chain(drawn), draws.complex_normal(key, shape)
        if not between:
            return scaled(deviations, normal), following
        above = deviations > 1  # The inner `where` keeps the root's derivative finite.
        strengths = jnp.where(above, jnp.sqrt(jnp.where(above, deviations**2 - 1, 1)), 0)
        impulses = scaled(strengths, draws.complex_normal(draws.stream(key, "impulses"), shape))
        delays = on_each_chain(draws.uniform(draws.stream(key, "delays"), instants) - 0.5)
        background = scaled(jnp.where(above, 1, deviations), normal)
        return background + delayed(impulses, delays), following

    def _on_samples(self, mixture: Mixture) -> Mixture | None:
        """`mixture`, unless impulses leak into other samples, which then follow another law."""
        return mixture if self.timing == "sample" or self.narrowband else None


class WhiteCompoundGaussian(WhiteNoise, CompoundGaussian):
    """Such noise with no memory."""

    def sample(self, key: PRNGKeyArray, shape: Shape) -> Complex[Array, "..."]:
        return CompoundGaussian.step(self, None, key, shape)[0]


def rare_events(
    key: PRNGKeyArray, shape: Shape, first: Any, second: Any
) -> tuple[Bool[Array, "..."], Bool[Array, "..."]]:
    """Two events with these chances, which exclude each other as far as they can.

    They take both ends of a whole word, as a chance can be below a float32 uniform's spacing.
    The draws run down the columns.
    """

    def generate() -> Array:
        return draws.threefry(key, lax.iota(jnp.uint32, math.prod(shape)).reshape(shape[::-1]).T)[0]

    def below(words: Array, chance: Any) -> Array:
        limit = jnp.asarray(chance * 2.0**32, jnp.float32)
        return (words.astype(jnp.float32) < limit) | (chance >= 1)

    words = stored(generate)
    return below(words, first), below(~words, second)
