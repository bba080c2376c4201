"""How often the ADC is overloaded."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mmw_jax.draws import stream
from mmw_jax.metrics.base import Metric
from mmw_jax.operators import Matrix
from mmw_jax.scenario import Scenario


@final
class Clipped(Metric):
    """The share of pilot samples with a part beyond the ADC's range. Every run with an ADC has it.

    It is counted in one more block through the trial's channel, with beams and noise of its own.
    """

    def measure(
        self, channel: Matrix, estimate: Matrix, scenario: Scenario, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        sensing = scenario.training.draw(stream(key, "beams"), scenario.link)
        block = scenario.with_noise(scenario.link.to_time(sensing.measure(channel)), key)
        quantiser = scenario.adc.quantiser(block)
        return quantiser.clips(block).mean() if quantiser else jnp.zeros(())
