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

from mmw_jax import draws, host
from mmw_jax.arrays import Link
from mmw_jax.fastmath import complex_product, power, product
from mmw_jax.parts.tracing import Structure, array_digest, has_user_code, traced_leaves
from mmw_jax.parts.values import is_tracer
from mmw_jax.scenario import Scenario

MOST_PROFILES = 256
JOINT_PROFILES = 24
"""As many as a CDL model has clusters."""
_PROFILE_DRAWS, _PROFILE_SAMPLES = 128, 1024
_DRAWS_PER_CALL = 32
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


_learned: weakref.WeakValueDictionary[Any, Covariance] = weakref.WeakValueDictionary()
_latest: list[Covariance] = []


def learn(scenario: Scenario, trials: np.ndarray, rank: int) -> Covariance:
    """The covariance of those trials' channels. A sweep's points share it where they can."""
    source = scenario.nominal_channels()
    if any(map(is_tracer, leaves := traced_leaves(source))):
        return _learn(source, trials, rank, len(trials))
    key = Structure.of(source), rank, *map(array_digest, (trials, *leaves))
    if (found := _learned.get(key)) is None:
        # Even within a caller's `jit`, which would else learn it again at every call.
        with jax.core.eval_context(), host.one_blas_thread():
            found = _learned[key] = jax.device_get(_learn(source, trials, rank, _DRAWS_PER_CALL))
        _latest[:] = [] if has_user_code(source) else [found]
    return found


def _learn(source: Scenario, trials: np.ndarray, rank: int, per_call: int) -> Covariance:
    def each(reduce: Callable[..., Array], chosen: np.ndarray, given: Any) -> Array:
        size = min(per_call, len(chosen))
        calls = np.resize(chosen, (math.ceil(len(chosen) / size), size))
        steps = host.steps(list(calls), "learning the channel's covariance")
        parts = [jax.block_until_ready(_each(reduce, source, part, given)) for part in steps]
        return jnp.concatenate(parts)[: len(chosen)]

    first = trials[:_PROFILE_DRAWS]
    profiles, energies = _profiles(each(_mixed, first, _PROFILE_SAMPLES // len(first)))
    return _fitted(source.link, profiles, energies, each(_projected, trials, profiles), rank)


@eqx.filter_jit
def _each(reduce: Callable[..., Array], source: Scenario, trials: Any, given: Any) -> Array:
    def one(trial: Array) -> Array:
        channel = source.truth(source.init(trial)).reshape(source.link.subcarriers, -1)
        return reduce(channel, source.key(trial, "covariance"), given)

    return lax.map(one, trials)


def _mixed(channel: Array, key: Array, count: int) -> Array:
    return product(channel, draws.complex_normal(key, (channel.shape[1], count))).T


def _projected(channel: Array, key: Array, profiles: Array) -> Array:
    return product(profiles[:, :JOINT_PROFILES].conj().T, channel).ravel()


@jax.jit
def _profiles(mixtures: Array) -> tuple[Array, Array]:
    """The responses over the band, and the mean energy of a draw in each."""
    rows = mixtures.reshape(-1, mixtures.shape[-1])
    profiles, strengths, _ = jnp.linalg.svd(rows.T, full_matrices=False)
    return profiles[:, :MOST_PROFILES], strengths[:MOST_PROFILES] ** 2 / len(rows)


@eqx.filter_jit
def _fitted(link: Link, profiles: Array, energies: Array, joint: Array, rank: int) -> Covariance:
    """Most draws give the modes. The others give all powers, which the first would overstate."""
    held = max(len(joint) // 8, min(len(joint) // 2, 32))
    modes = _principal_rows(joint[held:], rank)
    gains = product(joint[:held], modes.conj().T)
    rest = (joint[:held] - product(gains, modes)).reshape(held, -1, *link.shape)
    others = energies[JOINT_PROFILES:] / math.prod(link.shape)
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
