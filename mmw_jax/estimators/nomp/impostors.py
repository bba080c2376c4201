"""Impulses that pass for paths.

Through beams as narrow as `dft`, a path on the grid is one large sample, and so is an impulse.
Fitting that sample exactly gains log-likelihood that the search's threshold does not allow for.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from mmw_jax.estimators.nomp.hypothesis import Hypothesis
from mmw_jax.estimators.nomp.newton import PathModel
from mmw_jax.fastmath import power


def without_impostors(model: PathModel, found: Hypothesis) -> Hypothesis:
    """Drops each path that earns its price only by what any impulse gains from being fitted."""
    noise = found.noise.simplest(power(found.residuals), found.leverage)
    # Infinite for Gaussian noise, in which no sample is taken for an impulse.
    windfall = jnp.log((1 / noise.probability - 1) * noise.impulse / noise.background)
    fitted = noise.log_density(power(found.residuals))

    def is_impostor(path: tuple[Array, Array, Array, Array]) -> Bool[Array, ""]:
        gain, rx_cosines, tx_cosines, price = path
        signal = model.columns(rx_cosines[None], tx_cosines[None]).combine(gain[None])
        earned = fitted - noise.log_density(power(found.residuals + signal[:, None]))
        return (earned.max() > windfall) & (earned.sum() - windfall < price)

    paths = found.paths
    impostors = lax.map(
        is_impostor, (paths.gains, paths.rx_cosines, paths.tx_cosines, found.prices)
    )
    return Hypothesis.of(model, paths, jnp.where(impostors, 0, found.prices))
