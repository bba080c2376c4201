"""A channel model's covariance over subcarriers and antennas, learned from its draws."""

import math
import weakref
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax import draws
from mmw_jax.fastmath import complex_product, power, product
from mmw_jax.parts import replaced
from mmw_jax.scenario import Scenario
from mmw_jax.tracing import Structure, array_digest, has_user_code, traced_leaves
from mmw_jax.training import Dft
from mmw_jax.values import is_tracer

MOST_PROFILES = 256
JOINT_PROFILES = 24
"""As many as a CDL model has clusters."""
_PROFILE_DRAWS, _PROFILE_SAMPLES = 128, 1024
_WHITE_SHARE = 0.02
"""Of the remainder, for the directions that a few draws happen to miss."""


class Covariance(eqx.Module):
    """H = Σ_p profiles[:, p]·Z_p, where Z is a sum of modes and a remainder.

    Each mode has a CN(0, 1) gain. In the remainder the Z_p are independent, and each is
    powers[p]^½·rx^½·G·tx^½ for a G of CN(0, 1) entries.
    """

    profiles: Complex[Array, "subcarriers profiles"]
    """Orthonormal responses over the band, strongest first."""
    modes: Complex[Array, "rank joint_profiles rx tx"]
    powers: Float[Array, " profiles"]
    rx: Complex[Array, "rx rx"]
    tx: Complex[Array, "tx tx"]


_in_use: weakref.WeakValueDictionary[Any, Covariance] = weakref.WeakValueDictionary()
_latest: list[Covariance] = []


def learn(scenario: Scenario, trials: np.ndarray, rank: int) -> Covariance:
    """The covariance of those trials' channels. A sweep's points share it where they can."""
    source = replaced(scenario.channels_and_beams(), training=Dft())
    if any(map(is_tracer, leaves := traced_leaves(source))):
        return _learn(source, trials, rank)
    key = Structure.of(source), rank, *map(array_digest, (trials, *leaves))
    if (found := _in_use.get(key)) is None:
        found = _learn(source, trials, rank)
        if is_tracer(found.modes):
            return found
        found = _in_use[key] = jax.device_get(found)
        _latest[:] = [] if has_user_code(source) else [found]
    return found


@eqx.filter_jit
def _learn(source: Scenario, trials: Any, rank: int) -> Covariance:
    """Most draws give the modes. The others give all powers, which the first would overstate."""
    link, held = source.link, max(len(trials) // 8, min(len(trials) // 2, 32))

    def each(reduce: Callable[[Array, Array], Any], chosen: Array) -> Any:
        def one(trial: Array) -> Any:
            return reduce(source.truth(source.init(trial)).reshape(link.subcarriers, -1), trial)

        return lax.map(one, chosen)

    def mixed(channel: Array, trial: Array) -> Array:
        shape = channel.shape[1], _PROFILE_SAMPLES // len(trials[:_PROFILE_DRAWS])
        return product(channel, draws.complex_normal(source.key(trial, "covariance"), shape)).T

    mixtures = each(mixed, trials[:_PROFILE_DRAWS]).reshape(-1, link.subcarriers)
    profiles, strengths, _ = jnp.linalg.svd(mixtures.T, full_matrices=False)
    profiles, strengths = profiles[:, :MOST_PROFILES], strengths[:MOST_PROFILES]
    joint = each(lambda h, _: product(profiles[:, :JOINT_PROFILES].conj().T, h).ravel(), trials)
    modes = _principal_rows(joint[held:], rank)
    gains = product(joint[:held], modes.conj().T)
    rest = (joint[:held] - product(gains, modes)).reshape(held, -1, *link.shape)
    others = strengths[JOINT_PROFILES:] ** 2 / (len(mixtures) * math.prod(link.shape))
    powers = jnp.concatenate([power(rest).mean((0, 2, 3)), others])
    found = Covariance(
        profiles,
        (jnp.sqrt(power(gains).mean(axis=0))[:, None] * modes).reshape(-1, *rest.shape[1:]),
        powers + _WHITE_SHARE * powers.mean(),
        _correlation(rest.mT),
        _correlation(rest.conj()),
    )
    return lax.stop_gradient(found)


def _principal_rows(rows: Array, count: int) -> Array:
    """The first right singular vectors, as rows, and zeros for those that are only rounding."""
    count = min(count, *rows.shape)
    values, vectors = jnp.linalg.eigh(complex_product(rows, rows.conj().T))
    real = values > 8 * jnp.finfo(values.dtype).eps * values[-1]
    scales = jnp.where(real, lax.rsqrt(jnp.abs(values)), 0)
    return complex_product((vectors * scales)[:, -count:].conj().T, rows)


def _correlation(vectors: Array) -> Array:
    """Of the entries along the last axis, with a mean diagonal of about 1."""
    rows = vectors.reshape(-1, size := vectors.shape[-1])
    sums = product(rows.T, rows.conj())
    level = jnp.maximum(jnp.trace(sums).real / size, jnp.finfo(rows.dtype).tiny)
    return sums / level + _WHITE_SHARE * jnp.eye(size)
