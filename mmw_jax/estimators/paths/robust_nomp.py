"""Off-grid matching pursuit that learns the noise as it goes."""

import functools
import math
from collections.abc import Callable
from typing import Annotated, ClassVar, final

import equinox as eqx
import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Dictionary, Paths
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.paths.correlation import search_with_correlation
from mmw_jax.estimators.paths.hypothesis import Hypothesis
from mmw_jax.estimators.paths.model import PathModel
from mmw_jax.estimators.paths.scatter import with_scatter
from mmw_jax.estimators.paths.search import Search, detection_threshold
from mmw_jax.fastmath import in_turn_on_cpu, power, product, scaled
from mmw_jax.inference.grid import FalseAlarm, Oversampling
from mmw_jax.inference.observations import Observed, observe
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Matrix

LEVEL_SAMPLES = 2048


class PathFit(eqx.Module):
    """Paths and noise, in the scale of the measurements."""

    paths: Paths
    """Strongest first, and padded with zero gains after `count`.

    Cosines lie in [−1, 1). With several subcarriers squint tells −1 from 1, so they are not
    wrapped, and noise can take one just beyond. Delays are modulo K/B, from half a sample below 0.
    """
    count: Int[Array, ""]
    background_variance: Float[Array, ""]
    probability: Float[Array, ""]
    """p, which is 0 unless impulses explain the residual clearly better than a Gaussian."""
    variance_ratio: Float[Array, ""]


@final
class RobustNomp(BatchEstimator):
    """Newtonised matching pursuit with mixture weights, told neither the noise nor the paths.

    It proposes a path, refines all gains, angles and delays together by damped Gauss–Newton steps,
    refits two-Gaussian noise for the weights, and keeps the path if the likelihood rose by more
    than noise would explain. On a wideband link its paths squint, and it weights time samples.
    Where the pilots call for them, it adds the antennas' correlation and diffuse scatter. Behind an
    ADC, its likelihood is that of each sample's cell. It takes 2²⁰ measurements, and with redrawn
    beams 2¹⁴ for each subcarrier.
    """

    wideband: ClassVar[bool] = True

    max_paths: Annotated[int, Ge(1), Le(64)] = 40
    """The most paths that it fits. Below that, the data decide."""
    oversampling: Oversampling = 3
    """Points of the search grid per element or subcarrier, along each axis."""
    false_alarm: FalseAlarm = 0.01
    """Roughly the chance that it takes noise for one more path."""
    restarts: Annotated[int, Ge(0), Le(100)] = 3
    """How often it searches again for a faint path, or for paths that share a direction at one end.

    It does so four times as often where those paths use up most of the other end's beams.
    """

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        return self._on(pilots, self._estimate, key)

    def fit_paths(self, pilots: Pilots) -> PathFit:
        """The paths and the noise that explain the pilots, with no correlation and no scatter."""
        return self._on(pilots, self._fit)

    def _on[T](self, pilots: Pilots, function: Callable[..., T], *more: Array) -> T:
        def on_model(observed: Observed, *others: Array) -> T:
            return function(PathModel(pilots.link, observed), *others)

        threshold = detection_threshold(pilots.link, self.false_alarm)
        return in_turn_on_cpu(on_model, observe(pilots), threshold, *more)

    def _slots(self, model: PathModel) -> int:
        return max(1, min(self.max_paths, model.observed.distinct // model.unknowns))

    def _search(self, threshold: Array, model: PathModel) -> Hypothesis:
        search = Search(model, Dictionary(self.oversampling), threshold)
        return search.run(self._slots(model), self.restarts).without_fitted_impulses(model)

    def _estimate(self, model: PathModel, threshold: Array, key: PRNGKeyArray) -> Matrix:
        search, slots = functools.partial(self._search, threshold), self._slots(model)
        best, (rx, tx) = search_with_correlation(model, search, Hypothesis.empty(model, slots))
        channel = product(rx, model.uncentred(best.paths).matrix(model.link), tx)
        scale = model.observed.scale * _gain_from_step(best, model.observed, key)
        return scaled(scale, with_scatter(channel, best, model))

    def _fit(self, model: PathModel, threshold: Array) -> PathFit:
        best, observed = self._search(threshold, model), model.observed
        noise = best.noise.simplest(best.errors(model), best.leverage)
        order = lax.top_k(power(best.paths.gains), len(best.active))[1]
        paths = best.paths._replace(gains=observed.scale * best.paths.gains)
        return PathFit(
            model.uncentred(jax.tree.map(lambda values: values[order], paths)),
            best.active.sum(dtype=jnp.int32),
            noise.background * observed.scale * observed.scale,
            noise.probability,
            noise.impulse / noise.background,
        )


def _gain_from_step(fit: Hypothesis, observed: Observed, key: PRNGKeyArray) -> Array | float:
    """The factor that takes a fit towards the level at which an ADC would set the actual step.

    Signs alone do not show the scale, so with one bit it goes all the way. With each further bit
    it goes a quarter as far, which was near the best at 2 and 3 bits.
    """
    if not (actual := observed.quantiser):
        return 1.0
    adc, (background, impulse, chance) = jax.tree.map(jnp.max, actual.adc), fit.noise
    shape = math.ceil(LEVEL_SAMPLES / fit.predicted.size), *fit.predicted.shape
    noise = draws.gaussian_mixture(key, shape, chance, impulse / background)
    implied = adc.quantiser(fit.predicted + scaled(jnp.sqrt(background), noise), fit.predicted)
    return (actual.step.mean() / implied.step) ** (4.0 ** (1 - adc.bits))
