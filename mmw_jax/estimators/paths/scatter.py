"""The part of H that paths do not explain, taken as independent entries of one variance.

It is told from noise by repeated blocks, by more beams than antennas, or by the beams' unequal
gains. One block through orthogonal beams has none of those, and there it all counts as noise.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from mmw_jax.arrays import Link
from mmw_jax.estimators.paths.hypothesis import Hypothesis
from mmw_jax.estimators.paths.model import PathModel
from mmw_jax.fastmath import hermitian, power, scaled
from mmw_jax.inference.inverse import Inverse
from mmw_jax.inference.observations import Samples, pool
from mmw_jax.operators import Matrix

RATIOS = np.append(0, np.logspace(-0.25, 12, 50))
"""The powers of measured scatter that are tried, over that of the noise in the mean block.

Weaker scatter would gain little, and a slight misfit of the noise's law could pass for it.
"""
PENALTY = 6.0
"""The log-evidence that scatter must gain."""
REPEATED = 0.9
"""The share of a residual's power that its repeats must have in common to count as channel."""


def with_scatter(channel: Matrix, paths: Hypothesis, model: PathModel) -> Matrix:
    """The paths' `channel`, that plus scatter, or scatter alone: whichever has most evidence.

    With redrawn beams it is always the first.
    """
    observed, errors = model.observed, paths.errors(model)
    if len(observed.combiners) > 1:
        return channel
    inverse = Inverse.of(hermitian(observed.combiners[0]), observed.precoders[0])
    noise = paths.noise.simplest(errors, paths.leverage)
    if errors.values.shape[1] > 1:
        # A residual that is nearly the same in each repeat holds no impulses, whatever its law.
        (left,) = errors.given(noise.background)
        common = power(left.mean.mean(axis=1)).mean() > REPEATED * left.power.mean()
        noise = noise._replace(probability=jnp.where(common, 0, noise.probability))
    residuals, precisions = noise.linearised(errors, evenly=True)
    weights = precisions * noise.background
    both = jnp.stack([residuals, residuals + paths.predicted[:, None]])
    scatter, evidence = jax.vmap(lambda left: _scatter(left, weights, model.link, inverse))(both)
    alone = evidence[1] > evidence[0] - paths.penalties.sum()
    return jnp.where(alone, scatter[1], channel + scatter[0])


def _scatter(
    residuals: Samples, weights: Array, link: Link, inverse: Inverse
) -> tuple[Matrix, Float[Array, ""]]:
    """Wiener's estimate at the likeliest variance, which may be 0, and its log-evidence."""
    mean, repeats = pool(residuals, weights)
    outside = (weights * power(residuals - mean[:, None])).sum()
    white = scaled(jnp.sqrt(repeats), mean)[0]
    outside += power(white - inverse.restore(parts := inverse.project(white))).sum()
    inside = power(parts).reshape(link.subcarriers, -1).sum(axis=0)
    ratios = jnp.asarray(RATIOS, float) / jnp.maximum(power(inverse.gains).mean(), 1e-20)
    variances = 1 + ratios[:, None] * inverse.gains.ravel() ** 2
    noise = (outside + (inside / variances).sum(axis=1)) / residuals.size
    fit = -residuals.size * jnp.log(jnp.maximum(noise, jnp.finfo(noise.dtype).eps ** 2))
    evidence = fit - link.subcarriers * jnp.log(variances).sum(axis=1) - PENALTY * (ratios > 0)
    ratio = ratios[lax.argmax(evidence, 0, jnp.int32)]
    # Scatter that is large in all its repeats gets small weights too, and must not be set aside.
    kept = mean[0] if residuals.shape[1] > 1 else scaled(weights, residuals)[0, 0]
    found = inverse.solve(link.to_subcarriers(kept), 1 / jnp.where(ratio > 0, ratio, 1))
    return jnp.where(ratio > 0, found, 0), evidence.max()
