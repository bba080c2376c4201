"""One trial's world: a channel, the beams that probe it and the noise on each block."""

from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.channels import Channel
from mmw_jax.draws import fold_in, stream
from mmw_jax.fastmath import scaled
from mmw_jax.noise import Noise
from mmw_jax.operators import Block, Matrix, Measurements, Sensing
from mmw_jax.training import Training


class World(eqx.Module):
    """The state of a trial between two blocks."""

    channel: Any
    noise: Any
    sensing: Sensing
    noiseless: Measurements


class Scenario(eqx.Module):
    """Everything about a sweep point but its estimators. Its parts are already prepared."""

    link: Link
    channel: Channel
    training: Training
    noise: Noise
    snr_db: float = 20.0
    snr_reference: Literal["background", "total"] = "background"
    observations: Literal["fresh", "fixed"] = "fresh"

    @property
    def background_variance(self) -> Float[Array, ""] | float:
        """σ_w², for a pilot power of 1."""
        variance = 10 ** (-self.snr_db / 10)
        return variance / self.noise.total_variance() if self.snr_reference == "total" else variance

    def init(self, key: PRNGKeyArray, trial: Int[Array, ""]) -> World:
        """The world before the first block. `key` is `draws.trial_key(seed, trial)`."""
        channel = self.channel.init(stream(key, "channel"), self.link, trial)
        sensing = self._beams(key, 0)
        noise = self.noise.init(stream(key, "noise state"), sensing.shape)
        return World(channel, noise, sensing, sensing.measure(self.channel.matrix(channel)))

    def step(self, world: World, key: PRNGKeyArray, index: Int[Array, ""]) -> tuple[World, Block]:
        """Block number `index`, counted from 0, and the world in which it was taken (Eq. 10)."""
        channel, sensing, noiseless = world.channel, world.sensing, world.noiseless
        if self.channel.moves:
            channel = self.channel.step(channel, fold_in(stream(key, "motion"), index), self.link)
        if self.training.redrawn:
            sensing = self._beams(key, index)
        if self.channel.moves or self.training.redrawn:
            noiseless = sensing.measure(self.channel.matrix(channel))
        fresh = self.observations == "fresh"
        noise_key = fold_in(stream(key, "noise"), index if fresh else 0)
        samples, noise = self.noise.step(world.noise, noise_key, sensing.shape)
        measurements = noiseless + scaled(jnp.sqrt(self.background_variance), samples)
        world = World(channel, noise if fresh else world.noise, sensing, noiseless)
        return world, Block(measurements, sensing)

    def truth(self, world: World) -> Matrix:
        """The H that is to be estimated."""
        return self.channel.matrix(world.channel)

    def _beams(self, key: PRNGKeyArray, index: Int[Array, ""] | int) -> Sensing:
        return self.training.draw(fold_in(stream(key, "beams"), index), self.link)
