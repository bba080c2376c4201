"""Off-grid matching pursuit that learns the noise as it goes."""

import math
from typing import Annotated, NamedTuple, TypeVar, final

import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Dictionary, Link, Paths
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.grid import FalseAlarm, Grid, Oversampling
from mmw_jax.estimators.newton import PathModel
from mmw_jax.estimators.noise_fit import NoiseFit, pool
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.pooling import Pooled, observe
from mmw_jax.fastmath import power
from mmw_jax.operators import Matrix

T = TypeVar("T")


class NompFit(NamedTuple):
    """Paths and noise, in the scale of the measurements."""

    paths: Paths
    """Strongest first, and padded with zero gains after the first `count`."""
    count: Int[Array, ""]
    background_variance: Float[Array, ""]
    probability: Float[Array, ""]
    """p, which is 0 unless impulses explain the residual clearly better than a Gaussian."""
    variance_ratio: Float[Array, ""]


class _Model(NamedTuple):
    paths: Paths
    count: Int[Array, ""]
    predicted: Pooled
    noise: NoiseFit


@final
class RobustNomp(BatchEstimator):
    """Newtonised matching pursuit with mixture weights, told neither the noise nor the paths."""

    max_paths: Annotated[int, Ge(1), Le(128)] = 16
    """The most paths that it fits."""
    oversampling: Oversampling = 3
    """Points of the search grid per element, along each axis."""
    false_alarm: FalseAlarm = 0.02
    """Roughly the chance that it takes noise for one more path."""

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        return self.fit(pilots).paths.matrix(pilots.link)

    def fit(self, pilots: Pilots) -> NompFit:
        """The paths and the noise that explain the pilots."""
        link, observed = pilots.link, observe(pilots)
        forward = PathModel(link, observed)
        grid = Grid.build(Dictionary(self.oversampling), link, observed)
        capacity = max(1, min(self.max_paths, observed.distinct // forward.unknowns))
        model = _pursue(forward, grid, capacity, _threshold(link, self.false_alarm))
        return _report(forward, model)


def _threshold(link: Link, false_alarm: float) -> Float[Array, ""]:
    """The log-likelihood t that noise alone gains from a path with chance `false_alarm`.

    By Rice's formula, each axis of n elements multiplies that chance, e⁻ᵗ, by √(πt(n² − 1)/3).
    """
    sizes = [n for end in (link.rx, link.tx) for n in (end.azimuth, end.elevation) if n > 1]
    level = base = sum(math.log(math.pi * (n * n - 1) / 3) for n in sizes) / 2 - jnp.log(
        false_alarm
    )
    for _ in range(3):
        level = base + len(sizes) / 2 * jnp.log(jnp.maximum(level, 1))
    return level


def _pursue(forward: PathModel, grid: Grid, capacity: int, threshold: Array) -> _Model:
    samples = forward.observed.samples

    def attempt(state: tuple[_Model, Array]) -> tuple[_Model, Array]:
        model, refusals = state
        trial = _refine(forward, _propose(forward, grid, model, refusals > 0))
        gain = (_log_density(forward, trial) - _log_density(forward, model)).sum()
        accept = gain * (1 - _leverage(forward, trial)) > threshold
        return _choose(accept, trial, model), refusals + ~accept

    cosines = jnp.zeros((capacity, 2), float)
    paths = Paths(jnp.zeros(capacity, complex), cosines, cosines)
    empty = _Model(
        paths, jnp.int32(0), jnp.zeros_like(samples[:, 0]), NoiseFit.mixture(power(samples))
    )
    return lax.while_loop(
        lambda state: (state[0].count < capacity) & (state[1] < 2), attempt, (empty, jnp.int32(0))
    )[0]


def _propose(forward: PathModel, grid: Grid, model: _Model, weighted: Bool[Array, ""]) -> _Model:
    """The model with one more path: the atom that best matches the residual."""
    residuals = forward.observed.samples - model.predicted[:, None]
    weights = model.noise.precisions(power(residuals)) * model.noise.background
    residual, precisions = pool(residuals, jnp.where(weighted, weights, 1))
    match, energies = grid.correlate(precisions * residual), grid.energies(precisions)
    best = lax.argmax(power(match) / energies, 0, jnp.int32)[None]
    gain = match[best] / energies[best]
    paths = jax.tree.map(
        lambda old, new: old.at[model.count].set(new[0]), model.paths, grid.paths(best, gain)
    )
    predicted = model.predicted + grid.columns(best).combine(gain)
    model = _Model(paths, model.count + 1, predicted, model.noise)
    return model._replace(
        noise=NoiseFit.mixture(_powers(forward, model), _leverage(forward, model))
    )


def _refine(forward: PathModel, model: _Model) -> _Model:
    """Alternates steps on the paths and on the noise until the likelihood stops rising."""
    active = jnp.arange(len(model.paths.gains)) < model.count
    leverage = _leverage(forward, model)

    def step(state: tuple[_Model, Array, Array, Array]) -> tuple[_Model, Array, Array, Array]:
        model, damping, steps, _ = state
        residuals = forward.observed.samples - model.predicted[:, None]
        weights = model.noise.precisions(power(residuals)) * model.noise.background
        paths = forward.step(model.paths, active, *pool(residuals, weights), damping)
        moved = model._replace(paths=paths, predicted=forward.predict(paths))
        gain = (_log_density(forward, moved) - _log_density(forward, model)).sum()
        model = _choose(gain > 0, moved, model)
        powers = _powers(forward, model)
        noise = lax.fori_loop(0, 2, lambda _, noise: noise.refit(powers, leverage), model.noise)
        damping = jnp.where(gain > 0, jnp.maximum(damping / 8, 1e-6), damping * 16)
        return (
            model._replace(noise=noise),
            damping,
            steps + 1,
            (jnp.abs(gain) < 0.05) | (damping > 100),
        )

    start = model, jnp.asarray(1e-3, float), jnp.int32(0), jnp.asarray(False)
    return lax.while_loop(lambda state: (state[2] < 20) & ~state[3], step, start)[0]


def _report(forward: PathModel, model: _Model) -> NompFit:
    powers, leverage, scale = (
        _powers(forward, model),
        _leverage(forward, model),
        forward.observed.scale,
    )
    mixture = NoiseFit.mixture(powers, leverage, steps=64)
    gaussian = NoiseFit.gaussian(powers / (1 - leverage))
    evidence = (mixture.log_density(powers) - gaussian.log_density(powers)).sum()
    noise = _choose(evidence > math.log(powers.size), mixture, gaussian)
    order = lax.top_k(power(model.paths.gains), len(model.paths.gains))[1]
    paths = Paths(scale * model.paths.gains, model.paths.rx_cosines, model.paths.tx_cosines)
    return NompFit(
        jax.tree.map(lambda values: values[order], paths),
        model.count,
        noise.background * scale * scale,
        noise.probability,
        noise.impulse / noise.background,
    )


def _powers(forward: PathModel, model: _Model) -> Array:
    return power(forward.observed.samples - model.predicted[:, None])


def _log_density(forward: PathModel, model: _Model) -> Array:
    return model.noise.log_density(_powers(forward, model))


def _leverage(forward: PathModel, model: _Model) -> Array:
    """The share of the measurements' degrees of freedom that the paths take."""
    return jnp.minimum(model.count * forward.unknowns / (2 * forward.observed.samples.size), 0.9)


def _choose(condition: Array, first: T, second: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)
