"""Sparse Bayesian learning on a working set of atoms, for Gaussian and for impulsive noise."""

from typing import Annotated, ClassVar, NamedTuple, final

import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.fastmath import choose, complex_product, in_turn_on_cpu, power, scaled
from mmw_jax.fastmath.loops import map_active
from mmw_jax.inference.grid import FalseAlarm, Grid, Oversampling, dictionary_of, ranking_energies
from mmw_jax.inference.likelihood import Errors
from mmw_jax.inference.noise_fit import NoiseFit
from mmw_jax.inference.observations import Observed, Pooled, Precisions, observe, observe_mean, pool
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Matrix

ADMITTED_PER_ROUND = 8
SLOTS_PER_PASS = 32
DETERMINED = 0.05
"""An atom leaves when the data fix less than this share of its prior variance."""


class Posterior(NamedTuple):
    """Independent CN(0, γ) priors on the working set's gains, and what follows from them."""

    indices: Int[Array, " slots"]
    variances: Float[Array, " slots"]
    """γ, which is 0 in an empty slot."""
    gains: Complex[Array, " slots"]
    """The posterior mean."""
    noise: NoiseFit


class SparseBayes(BatchEstimator):
    """Maximises the evidence over each atom's variance γ and over the noise.

    Only atoms in a working set have γ > 0, so the posterior is exact and its matrices are small.
    A round admits the atoms that best match the residual, takes the posterior (mean m, covariance
    Σ), and sets γ ← |m|²/(1 − Σ/γ), which is MacKay's update.
    """

    impulsive: ClassVar[bool]

    max_atoms: Annotated[int, Ge(1), Le(1024)] = 128
    """The size of the working set."""
    oversampling: Oversampling | None = None
    """Grid points per element, along each axis. Default: the `dictionary`, refined to 3 or more."""
    false_alarm: FalseAlarm = 0.3
    """A bound on the chance that noise alone gets an atom into the working set."""
    rounds: Annotated[int, Ge(1), Le(10**5)] = 60
    """The most rounds. It stops earlier once the fit no longer changes."""

    def learn(self, link: Link, observed: Observed) -> tuple[Grid, Posterior]:
        """The grid, and the final posterior in the units of `observed.samples`."""
        grid = Grid.build(dictionary_of(link, self.oversampling), link, observed)
        share = grid.noise_share(jnp.asarray(self.false_alarm, float), observed.distinct)
        admission = jnp.maximum(share * observed.distinct, 1)
        return grid, in_turn_on_cpu(self._learn, grid, observed, admission)

    def _channel(self, link: Link, observed: Observed) -> Matrix:
        grid, posterior = self.learn(link, observed)
        return grid.paths(posterior.indices, observed.scale * posterior.gains).matrix(link)

    def _learn(self, grid: Grid, observed: Observed, admission: Array) -> Posterior:
        samples = observed.samples

        def unsettled(state: tuple[Posterior, Array, Array, Array]) -> Array:
            return (state[2] < self.rounds) & ~state[3]

        def update(
            state: tuple[Posterior, Array, Array, Array],
        ) -> tuple[Posterior, Array, Array, Array]:
            posterior, before, rounds, _ = state
            weights = posterior.noise.linearised(Errors.of(samples - before[:, None]))[1]
            target, precisions = pool(samples, weights)
            posterior = _admit(grid, posterior, target - before, precisions, admission)
            posterior, freedom = _reestimate(grid, posterior, target, precisions)
            predicted = grid.columns(posterior.indices).combine(posterior.gains)
            errors = Errors.of(samples - predicted[:, None])
            leverage = jnp.minimum(freedom / samples.size, 0.9)
            noise = NoiseFit.gaussian(errors, leverage)
            settled = (precisions * power(predicted - before)).sum() < 1e-3
            if self.impulsive:
                # The first rounds are Gaussian, or narrow beams would make impulses of the paths.
                late = rounds >= self.rounds // 6
                noise = choose(late, NoiseFit.mixture(errors, leverage), noise)
                settled &= posterior.noise.probability > 0
            return posterior._replace(noise=noise), predicted, rounds + 1, settled

        slots = jnp.zeros(min(self.max_atoms, grid.size, observed.distinct), float)
        noise = NoiseFit.gaussian(Errors.of(samples), jnp.zeros((), float))
        empty = Posterior(slots.astype(jnp.int32), slots, slots.astype(complex), noise)
        start = empty, jnp.zeros_like(samples[:, 0]), jnp.int32(0), jnp.asarray(False)
        return lax.while_loop(unsettled, update, start)[0]


def _admit(
    grid: Grid, posterior: Posterior, residual: Pooled, precisions: Precisions, admission: Array
) -> Posterior:
    """Fills empty slots with the best atoms, each at the variance that suits it alone."""
    energies = grid.energies(precisions)
    taken = jnp.where(posterior.variances > 0, posterior.indices, grid.size)
    matches = power(grid.correlate(precisions * residual)).at[taken].set(0, mode="drop")
    count = min(ADMITTED_PER_ROUND, len(posterior.indices))
    atoms = grid.top(matches / ranking_energies(energies), count)[1]
    scores, slots = matches[atoms] / energies[atoms], lax.top_k(-posterior.variances, count)[1]
    enters = (scores > admission) & (posterior.variances[slots] == 0)
    slots = jnp.where(enters, slots, len(posterior.indices))
    return posterior._replace(
        indices=posterior.indices.at[slots].set(atoms, mode="drop"),
        variances=posterior.variances.at[slots].set((scores - 1) / energies[atoms], mode="drop"),
    )


def _reestimate(
    grid: Grid, posterior: Posterior, target: Pooled, precisions: Precisions
) -> tuple[Posterior, Float[Array, ""]]:
    """The posterior mean and the next variances, and the degrees of freedom of the fit."""
    used, identity = posterior.variances > 0, jnp.eye(len(posterior.variances), dtype=complex)
    deviations = jnp.where(used, jnp.sqrt(posterior.variances), 0)  # 0 has no derivative.
    columns, roots = grid.columns(posterior.indices), jnp.sqrt(precisions).reshape(-1, 1)
    design = scaled(roots * deviations, columns.dense())
    gram = map_active(
        lambda rows: complex_product(rows.conj(), design), design.T, used, SLOTS_PER_PASS
    )
    # Without noise, rounding alone could make the Gram matrix of close atoms indefinite.
    diagonal = 1 + 64 * jnp.finfo(gram.dtype).eps * jnp.diag(gram).real
    root = jnp.linalg.cholesky(gram + diagonal * identity)
    match = deviations * columns.correlate(precisions * target)
    gains = deviations * cho_solve((root, True), match)

    def share(units: Array) -> Array:
        return 1 - power(solve_triangular(root, units.T, lower=True)).sum(axis=0)

    determined = map_active(share, identity, used, SLOTS_PER_PASS)
    variances = jnp.where(determined > DETERMINED, power(gains) / determined, 0)
    return posterior._replace(variances=variances, gains=gains), determined.sum()


@final
class Sbl(SparseBayes):
    """Sparse Bayesian learning on a grid, for Gaussian noise whose variance it learns too.

    It takes any number of blocks with fixed beams, and 2¹⁴ measurements with redrawn ones.
    """

    impulsive: ClassVar[bool] = False

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        return self._channel(pilots.link, observe_mean(pilots))


@final
class RobustSbl(SparseBayes):
    """Sparse Bayesian learning on a grid, with a two-Gaussian likelihood that it learns too.

    Each measurement counts by its expected precision under that mixture. It takes 2²⁰ measurements
    with fixed beams, and 2¹⁴ with redrawn ones.
    """

    impulsive: ClassVar[bool] = True

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        return self._channel(pilots.link, observe(pilots))
