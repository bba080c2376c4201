"""Off-grid matching pursuit that learns the noise as it goes."""

import functools
from typing import Annotated, final

import equinox as eqx
import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Dictionary, Link, Paths
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.grid import FalseAlarm, Grid, Oversampling
from mmw_jax.estimators.path_model import PathModel
from mmw_jax.estimators.path_search import Search, detection_threshold, without_fitted_impulses
from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.pooling import Observed, observe
from mmw_jax.fastmath import in_turn_on_cpu, power
from mmw_jax.operators import Matrix


class PathFit(eqx.Module):
    """Paths and noise, in the scale of the measurements."""

    paths: Paths
    """Strongest first, with cosines in [−1, 1), and padded with zero gains after `count`."""
    count: Int[Array, ""]
    background_variance: Float[Array, ""]
    probability: Float[Array, ""]
    """p, which is 0 unless impulses explain the residual clearly better than a Gaussian."""
    variance_ratio: Float[Array, ""]


@final
class RobustNomp(BatchEstimator):
    """Newtonised matching pursuit with mixture weights, told neither the noise nor the paths.

    It proposes a path, refines all gains and angles together by damped Gauss–Newton steps, refits
    two-Gaussian noise for the weights, and keeps the path if the likelihood rose by more than noise
    would explain. It takes 2²⁰ measurements with fixed beams, and 2¹⁴ with redrawn ones.
    """

    max_paths: Annotated[int, Ge(1), Le(64)] = 16
    """The most paths that it fits."""
    oversampling: Oversampling = 3
    """Points of the search grid per element, along each axis."""
    false_alarm: FalseAlarm = 0.01
    """Roughly the chance that it takes noise for one more path."""
    restarts: Annotated[int, Ge(0), Le(100)] = 3
    """How often it searches again for a faint path, or for paths that share a direction at one end.

    It does so four times as often where those paths use up most of the other end's beams.
    """

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        return self.fit_paths(pilots).paths.matrix(pilots.link)

    def fit_paths(self, pilots: Pilots) -> PathFit:
        """The paths and the noise that explain the pilots."""
        threshold = detection_threshold(pilots.link, self.false_alarm)
        return in_turn_on_cpu(functools.partial(self._fit, pilots.link), observe(pilots), threshold)

    def _fit(self, link: Link, observed: Observed, threshold: Float[Array, ""]) -> PathFit:
        model = PathModel(link, observed)
        grid = Grid.build(Dictionary(self.oversampling), link, observed)
        capacity = max(1, min(self.max_paths, observed.distinct // model.unknowns))
        best = without_fitted_impulses(
            model, Search(model, grid, threshold).run(capacity, self.restarts)
        )
        noise = best.noise.simplest(power(best.residuals), best.leverage)
        order = lax.top_k(power(best.paths.gains), capacity)[1]
        rx, tx = (
            (end[order] + 1) % 2 - 1 for end in (best.paths.rx_cosines, best.paths.tx_cosines)
        )
        return PathFit(
            Paths(observed.scale * best.paths.gains[order], rx, tx),
            best.active.sum(dtype=jnp.int32),
            noise.background * observed.scale * observed.scale,
            noise.probability,
            noise.impulse / noise.background,
        )
