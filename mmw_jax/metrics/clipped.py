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
        beams = scenario.training.sensing(stream(key, "beams"), scenario.link)
        shape = *scenario.link.band, beams.shape[1], beams.shape[1]
        pilots = jnp.broadcast_to(jnp.eye(beams.shape[1], dtype=complex), shape)
        block = scenario.send(channel, beams.combiner, beams.precoder, pilots, key)
        return block.quantiser.clips(block.analog).mean() if block.quantiser else jnp.zeros(())
