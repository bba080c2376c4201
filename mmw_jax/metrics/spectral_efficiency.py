"""What an estimate's error costs: the data rate through beams that are computed from it."""

import math
from typing import Annotated, Self, final

import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jaxtyping import Array, Float, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link
from mmw_jax.channels import Geometric
from mmw_jax.fastmath import hermitian, power, product, scaled
from mmw_jax.fastmath.svd import svd
from mmw_jax.inference.likelihood import Errors
from mmw_jax.inference.noise_fit import NoiseFit
from mmw_jax.metrics.base import Metric
from mmw_jax.metrics.beams import hybrid_beams, orthonormal
from mmw_jax.noise import Gaussian
from mmw_jax.operators import Matrix
from mmw_jax.parts import replaced
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Count, SettingError


@final
class SpectralEfficiency(Metric):
    """The rate in bit/s/Hz with hybrid beams from Ĥ, and as `perfect` with those from H.

    In Gaussian noise alone it is log₂ det(I + G·Gᴴ/(streams·σ²)) for G = Wᴴ·H·F and the true H:
    the streams share a transmit power of 1 equally, and are decoded jointly. What impulses, motion,
    impairments and an ADC cost is measured, by a lower bound on the mutual information of Gaussian
    symbols that take the signal path. An estimate that is zero or not finite gives beams that know
    nothing of the channel. Subcarriers share the analogue beams and each has a baseband of its
    own; the rate is their mean.
    """

    data_streams: Count = 1
    """The number of streams. Default: the experiment's `data_streams`, if that is set."""
    symbols: Annotated[int, Ge(16), Le(2**16)] = 256
    """The OFDM symbols of a frame, for all of which the receiver has one equaliser."""

    def prepare(self, link: Link, seed: int) -> Self:
        if self.data_streams > (chains := min(link.chains)):
            message = f"must be at most the {chains} RF chains, not {self.data_streams}."
            raise SettingError("data_streams", message)
        if self.symbols < 2 * self.data_streams:
            raise SettingError(
                "symbols", f"must be at least {2 * self.data_streams}, two a stream."
            )
        return self

    def measure(
        self, channel: Matrix, estimate: Matrix, scenario: Scenario, key: PRNGKeyArray
    ) -> dict[str, Float[Array, ""]]:
        link = scenario.link
        streams = self.prepare(link, 0).data_streams
        sent = draws.complex_normal(draws.stream(key, "data"), (*link.band, streams, self.symbols))
        sent = scaled(streams**-0.5, sent)
        # A still channel in Gaussian noise: the same draws there remove most of the sampling error.
        ideal = replaced(
            scenario.ideal_receiver(), noise=Gaussian(), channel=Geometric(), clock=None
        )

        def rate(known: Array) -> Float[Array, ""]:
            left, _, right = jax.vmap(svd)(jnp.where(jnp.isfinite(known).all(), known, 0))
            modes = left[..., :streams], right[:, :streams].conj().mT
            w, f = (hybrid_beams(*end)[1] for end in zip(modes, link.chains, strict=True))
            gains = jax.vmap(svd)(product(w.conj().mT, channel, f)).values
            exact = jnp.log2(1 + gains**2 / (streams * scenario.background_variance)).sum(1).mean()
            w, f = (end.reshape(*link.band, -1, streams) for end in (w, f))
            both = jnp.stack(
                [one.send(channel, w, f, sent, key).samples for one in (scenario, ideal)]
            )
            (actual, reference), errors = jax.vmap(lambda y: _linear_rate(sent, y, link))(both)
            return jnp.maximum(exact + (actual - reference) + _negentropy(errors[0], link), 0)

        value, perfect = jax.vmap(rate)(jnp.stack([estimate, channel]).reshape(2, -1, *link.shape))
        return {"value": value, "perfect": perfect}


def _linear_rate(sent: Array, samples: Array, link: Link) -> tuple[Float[Array, ""], Array]:
    """h(x) − h(e), as if the error e of the best linear equaliser were Gaussian.

    It also gives e, made white and turned back to the receive chains, where impulses stand out.
    """

    def subcarrier(x: Array, y: Array) -> tuple[Array, Array]:
        seen = orthonormal(y)
        error = x - product(seen, product(hermitian(seen), x))
        before, after = (
            jnp.log2(power((orthonormal(z).conj() * z).sum(0))).sum() for z in (x, error)
        )
        return before - after, orthonormal(product(error, product(hermitian(x), y)))

    columns = (z.reshape(-1, *sent.shape[-2:]).mT for z in (sent, link.to_subcarriers(samples)))
    rates, errors = jax.vmap(subcarrier)(*columns)
    return rates.mean(), errors.mT.reshape(sent.shape)


def _negentropy(white: Array, link: Link) -> Float[Array, ""]:
    """The bits by which two Gaussians describe that error better than one, if BIC prefers them."""

    def stream(samples: Array) -> Array:
        errors, none = Errors.of(samples), jnp.zeros((), float)
        mixture, gaussian = NoiseFit.mixture(errors, none), NoiseFit.gaussian(errors, none)
        gain = (mixture.log_density(errors) - gaussian.log_density(errors)).sum()
        # The error has a power of 1 on each subcarrier, unless its chain only repeats another.
        counts = (gain > math.log(samples.size)) & (errors.powers.sum() > link.subcarriers - 0.5)
        return jnp.where(counts, gain / (samples.size * math.log(2)), 0)

    return jax.vmap(stream, -2)(link.to_time(white)).sum()
