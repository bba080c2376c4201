"""What an estimator that sets `uses_oracle` is told."""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from mmw_jax.arrays import Paths
from mmw_jax.fastmath import power
from mmw_jax.scenario import Scenario, ScenarioState

LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class Oracle:
    """What no receiver knows. A field is None where the scenario does not define it."""

    paths: Paths | None
    """Those of the channel model at the last block, without any calibration errors."""
    noise_variance: Float[Array, ""] | float | None
    """The total variance of the noise, impulses included."""
    background_variance: Float[Array, ""] | float | None = None
    """σ_w²."""
    impulses: tuple[Any, Any] | None = (0.0, 1.0)
    """p and Γ, if each sample of the noise follows Eq. 12."""
    speed: Float[Array, ""] | float | None = 0.0
    """1 − a², if the paths' gains have the correlation a from one block to the next."""
    gain: Float[Array, ""] | float = 1.0
    """The share of the signal that the impairments and the ADC pass on (Bussgang's gain).

    The variances are those of the samples once they are divided by it.
    """
    distortion: Float[Array, ""] | float = 0.0
    """The mean power of the error that those stages leave in the mean of the blocks."""

    @classmethod
    def of(cls, scenario: Scenario, trial: ArrayLike, last: ScenarioState, blocks: int) -> "Oracle":
        """For the first `blocks` of a trial, after which its state is `last`."""
        channel, variances = (
            scenario.channel,
            (scenario.noise_variance, scenario.background_variance),
        )
        told = cls(
            channel.true_paths(last.channel), *variances, scenario.noise.impulses(), channel.speed()
        )
        if not scenario.impairments and scenario.adc.is_transparent():
            return told
        gain, noise_gain, distortion = _linearised(scenario, trial, blocks)
        noise = (
            None if told.noise_variance is None else told.noise_variance * (noise_gain / gain) ** 2
        )
        return replace(told, noise_variance=noise, gain=gain, distortion=distortion / gain**2)


def _linearised(scenario: Scenario, trial: ArrayLike, blocks: int) -> tuple[Array, Array, Array]:
    """Fits samples = gain·signal + noise gain·noise + error. The error is that of the mean block.

    At a high SNR an ADC makes the same error in every block, which no mean removes.
    """
    actual, ideal = scenario.source(trial), scenario.ideal_receiver().source(trial)

    def add(index: Array, carry: tuple[ScenarioState, Array, Array]) -> Any:
        state, block = actual(carry[0], index)
        linear, signal = ideal(carry[0], index)[1].measurements, state.noiseless
        terms = jnp.stack([block.measurements - linear, signal, linear - signal]).reshape(3, -1)
        products = (terms[:, None] * terms.conj()).real.sum(axis=-1)
        return state, carry[1] + terms, carry[2] + products

    sums = jnp.zeros((3, *scenario.block_shape), complex).reshape(3, -1)
    _, sums, products = lax.fori_loop(
        0, blocks, add, (scenario.init(trial), sums, jnp.zeros((3, 3)))
    )
    (_, with_signal, with_noise), (_, signal, cross), (_, _, noise) = products
    noise_gain = jnp.clip(1 + with_noise / jnp.maximum(noise, 1e-30), 0, 1)
    gain = 1 + (with_signal + (1 - noise_gain) * cross) / jnp.maximum(signal, 1e-30)
    gain = jnp.maximum(gain, LEAST_GAIN)
    error = (sums[0] + (1 - gain) * sums[1] + (1 - noise_gain) * sums[2]) / blocks
    return gain, noise_gain, power(error).mean()
