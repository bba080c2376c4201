"""Sparse Bayesian learning on a working set of atoms: the part that both likelihoods share."""

from typing import Annotated, ClassVar, NamedTuple

import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Complex, Float, Int

from mmw_jax.arrays import Link
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.grid import FalseAlarm, Grid, Oversampling, dictionary_of
from mmw_jax.estimators.lockstep import choose, in_turn_on_cpu
from mmw_jax.estimators.noise_fit import NoiseFit, pool
from mmw_jax.estimators.pooling import Observed, Pooled, Precisions
from mmw_jax.fastmath import power, product
from mmw_jax.operators import Matrix

ADMITTED_PER_ROUND = 8
DETERMINED = 0.05
"""An atom leaves when the data fix less than this share of its prior variance."""


class Belief(NamedTuple):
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

    def learn(self, link: Link, observed: Observed) -> tuple[Grid, Belief]:
        """The grid, and the final belief in the units of `observed.samples`."""
        grid = Grid.build(dictionary_of(link, self.oversampling), link, observed)
        share = grid.noise_share(jnp.asarray(self.false_alarm, float), observed.distinct)
        admission = jnp.maximum(share * observed.distinct, 1)
        return grid, in_turn_on_cpu(self._learn, grid, observed, admission)

    def _channel(self, link: Link, observed: Observed) -> Matrix:
        grid, belief = self.learn(link, observed)
        return grid.paths(belief.indices, observed.scale * belief.gains).matrix(link)

    def _learn(self, grid: Grid, observed: Observed, admission: Array) -> Belief:
        samples = observed.samples

        def unsettled(state: tuple[Belief, Array, Array, Array]) -> Array:
            return (state[2] < self.rounds) & ~state[3]

        def update(state: tuple[Belief, Array, Array, Array]) -> tuple[Belief, Array, Array, Array]:
            belief, before, rounds, _ = state
            target, precisions = pool(
                samples, belief.noise.precisions(power(samples - before[:, None]))
            )
            belief = _admit(grid, belief, target - before, precisions, admission)
            belief, freedom = _reestimate(grid, belief, target, precisions)
            predicted = grid.columns(belief.indices).combine(belief.gains)
            powers = power(samples - predicted[:, None])
            leverage = jnp.minimum(freedom / samples.size, 0.9)
            noise = NoiseFit.gaussian(powers, leverage)
            settled = (precisions * power(predicted - before)).sum() < 1e-3
            if self.impulsive:
                # The first rounds are Gaussian, or narrow beams would make impulses of the paths.
                late = rounds >= self.rounds // 6
                noise = choose(late, NoiseFit.mixture(powers, leverage), noise)
                settled &= belief.noise.probability > 0
            return belief._replace(noise=noise), predicted, rounds + 1, settled

        slots = jnp.zeros(min(self.max_atoms, grid.size, observed.distinct), float)
        noise = NoiseFit.gaussian(power(samples), jnp.zeros((), float))
        empty = Belief(slots.astype(jnp.int32), slots, slots.astype(complex), noise)
        start = empty, jnp.zeros_like(samples[:, 0]), jnp.int32(0), jnp.asarray(False)
        return lax.while_loop(unsettled, update, start)[0]


def _admit(
    grid: Grid, belief: Belief, residual: Pooled, precisions: Precisions, admission: Array
) -> Belief:
    """Fills empty slots with the best atoms, each at the variance that suits it alone."""
    energies = grid.energies(precisions)
    scores = power(grid.correlate(precisions * residual)) / energies
    scores = scores.at[jnp.where(belief.variances > 0, belief.indices, grid.size)].set(
        0, mode="drop"
    )
    count = min(ADMITTED_PER_ROUND, len(belief.indices))
    (scores, atoms), slots = lax.top_k(scores, count), lax.top_k(-belief.variances, count)[1]
    enters = (scores > admission) & (belief.variances[slots] == 0)
    slots = jnp.where(enters, slots, len(belief.indices))
    return belief._replace(
        indices=belief.indices.at[slots].set(atoms, mode="drop"),
        variances=belief.variances.at[slots].set((scores - 1) / energies[atoms], mode="drop"),
    )


def _reestimate(
    grid: Grid, belief: Belief, target: Pooled, precisions: Precisions
) -> tuple[Belief, Float[Array, ""]]:
    """The posterior mean and the next variances, and the degrees of freedom of the fit."""
    deviations, roots = jnp.sqrt(belief.variances), jnp.sqrt(precisions).ravel()
    design = roots[:, None] * grid.columns(belief.indices).dense() * deviations
    gram, identity = product(design.conj().T, design), jnp.eye(len(deviations), dtype=complex)
    # Without noise, rounding alone could make the Gram matrix of close atoms indefinite.
    diagonal = 1 + 64 * jnp.finfo(gram.dtype).eps * jnp.diag(gram).real
    inverse = solve_triangular(
        jnp.linalg.cholesky(gram + diagonal * identity), identity, lower=True
    )
    match = product((roots * target.ravel()).conj(), design).conj()
    gains = deviations * product(product(inverse, match).conj(), inverse).conj()
    determined = 1 - power(inverse).sum(axis=0)
    variances = jnp.where(determined > DETERMINED, power(gains) / determined, 0)
    return belief._replace(variances=variances, gains=gains), determined.sum()
