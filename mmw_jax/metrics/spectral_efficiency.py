"""What an estimate's error costs: the data rate through beams that are computed from it."""

from typing import Self, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.fastmath import product
from mmw_jax.metrics.base import Metric
from mmw_jax.metrics.beams import hybrid_beams
from mmw_jax.operators import Matrix
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Count, SettingError
from mmw_jax.svd import svd


@final
class SpectralEfficiency(Metric):
    """The rate in bit/s/Hz with hybrid beams from Ĥ, and as `perfect` with those from H.

    Each is log₂ det(I + G·Gᴴ/(streams·σ²)) for G = Wᴴ·H·F and the true H: the streams share a
    transmit power of 1 equally, and are decoded jointly. σ² is the background variance, so
    impulses cost rate only through the estimate. An estimate that is zero or not finite gives
    beams that know nothing of the channel. Subcarriers share the analogue beams and each has a
    baseband of its own; the rate is their mean.
    """

    data_streams: Count = 1
    """The number of streams. Default: the experiment's `data_streams`, if that is set."""

    def prepare(self, link: Link, seed: int) -> Self:
        if self.data_streams > link.rf_chains:
            message = f"must be at most the {link.rf_chains} RF chains, not {self.data_streams}."
            raise SettingError("data_streams", message)
        return self

    def measure(
        self, channel: Matrix, estimate: Matrix, scenario: Scenario, key: PRNGKeyArray
    ) -> dict[str, Float[Array, ""]]:
        link = scenario.link
        streams = self.prepare(link, 0).data_streams
        channel, estimate = (matrix.reshape(-1, *link.shape) for matrix in (channel, estimate))

        def rate(known: Array) -> Float[Array, ""]:
            left, _, right = jax.vmap(svd)(jnp.where(jnp.isfinite(known).all(), known, 0))
            ideal = left[..., :streams], right[:, :streams].conj().mT
            combiner, precoder = (hybrid_beams(end, link.rf_chains)[1] for end in ideal)
            gains = jax.vmap(svd)(product(combiner.conj().mT, channel, precoder)).values
            return jnp.log2(1 + gains**2 / (streams * scenario.background_variance)).sum(1).mean()

        return {"value": rate(estimate), "perfect": rate(channel)}
