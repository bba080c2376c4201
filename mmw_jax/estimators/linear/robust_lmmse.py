"""A Wiener filter over antennas and subcarriers, with weights that set the impulses aside."""

import math
from typing import Annotated, Any, ClassVar, NamedTuple, Self, final

import equinox as eqx
import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jax import lax
from jax.scipy.linalg import cho_solve
from jax.scipy.sparse.linalg import gmres
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from mmw_jax import held_out
from mmw_jax.arrays import Link
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.estimators.linear.covariance import JOINT_PROFILES, Covariance, learn
from mmw_jax.fastmath import power, product, sandwich, scaled
from mmw_jax.fastmath.svd import svd
from mmw_jax.inference.likelihood import Errors
from mmw_jax.inference.noise_fit import NoiseFit
from mmw_jax.inference.observations import observe
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Matrix
from mmw_jax.parts import derived, replaced
from mmw_jax.scenario import Scenario
from mmw_jax.settings import SettingError

DEFAULT_RANK = 480
"""As many modes as a CDL model has rays."""
MODE_ENTRIES = 3 * 2**23
"""The default rank is lower where the modes would take more than this, which is 200 MB."""
MAX_ROUNDS = 50
CONVERGED = 1e-3
"""The change in the fit at which the rounds stop, in mean power over the noise's."""

Reduced = Complex[Array, "profiles rx_modes tx_modes"]


@final
class RobustLmmse(BatchEstimator):
    """Linear MMSE with two-Gaussian weights on the time samples, told the background's variance.

    Before the run it learns the covariance of H from draws of the channel model that no trial
    sees, as a sum of modes and a Kronecker remainder. Of a file it takes the samples that trials
    would visit last, and at most half. It takes 2²⁰ measurements with fixed beams, and 2¹⁴ with
    redrawn ones.
    """

    uses_oracle: ClassVar[bool] = True
    wideband: ClassVar[bool] = True

    rank: Annotated[int, Ge(1), Le(2048)] | None = None
    """The modes, which it learns from twice as many draws. Default: 480, or what fits in 200 MB."""
    covariance: Any = derived()
    unseen: int | None = eqx.field(init=False, default=None, repr=False)

    def for_scenario(self, scenario: Scenario | None, step_size: float | None) -> Self:
        if scenario is None or self.covariance is not None:
            return self
        link, samples = scenario.link, scenario.channel.distinct_channels()
        entries = min(link.subcarriers, JOINT_PROFILES) * math.prod(link.shape)
        rank = self.rank or max(1, min(DEFAULT_RANK, MODE_ENTRIES // entries))
        count = max(2 * rank, 64)
        if samples is not None and (count := min(count, samples // 2)) < 2:
            problem = f"robust_lmmse learns from half of a file's channels, and this has {samples}"
            raise SettingError("type", f"{problem}. It needs at least 4.")
        trials = held_out.last_places(samples, count)
        unseen = samples and samples - count
        return replaced(self, covariance=learn(scenario, trials, rank), unseen=unseen)

    def trial_limit(self) -> int | None:
        return self.unseen

    def relative_cost(self, iterations: int) -> float:
        return self.block_count(iterations) + 10 * len(self.covariance.modes)

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        if (told := pilots.oracle) is None or told.background_variance is None:
            raise SettingError("type", "robust_lmmse must be told the background's variance")
        link, prior, observed = pilots.link, self._prior(pilots.link), observe(pilots)
        groups, repeats = observed.samples.shape[:2]
        samples = observed.samples.reshape(groups, repeats, -1, *pilots.shape[-2:])
        samples = scaled(observed.scale / told.gain, samples)
        rounding = 16 * jnp.finfo(samples.dtype).eps
        background = jnp.maximum(told.background_variance, rounding)
        variance = background + told.distortion
        rx, tx = _End.of(observed.combiners, prior.rx), _End.of(observed.precoders, prior.tx)
        wiener = _Wiener.of(prior, rx, tx, background / pilots.count + told.distortion)
        waveforms = link.to_time(prior.profiles[..., None])[..., 0]

        def measured(fit: Reduced) -> Array:
            each = product(rx.mixing.conj().mT[:, None], fit, tx.mixing[:, None])
            return _along_band(waveforms, each)[:, None]

        def gathered(values: Array) -> Reduced:
            each = _along_band(waveforms.conj().T, values.mean(axis=1))
            return product(rx.mixing[:, None], each, tx.mixing.conj().mT[:, None]).mean(axis=0)

        def improved(cleaned: Reduced, fit: Reduced, weights: Array) -> Reduced:
            """The data with each sample drawn towards the fit, as far as its weight is below 1.

            At the fixed point, their plain Wiener estimate is the weighted one of the true data.
            """
            if groups == 1:
                return fit + gathered(scaled(weights, samples - measured(fit)))

            def balance(data: Reduced) -> Reduced:
                fit = wiener.fit(data)
                return data - fit + gathered(scaled(weights, measured(fit)))

            return gmres(balance, gathered(scaled(weights, samples)), cleaned, maxiter=4)[0]

        def reweigh(state: tuple[Reduced, Reduced, Array, Array]) -> Any:
            cleaned, fit, rounds, _ = state
            weights = _weights(samples - measured(fit), variance)
            cleaned = improved(cleaned, fit, jnp.where((rounds == 0) & (repeats == 1), 1, weights))
            following = wiener.fit(cleaned)
            moving = power(following - fit).mean() * pilots.count > CONVERGED * variance
            return cleaned, following, rounds + 1, moving & (rounds < MAX_ROUNDS)

        # In a mean of repeats, one strong impulse would make impulses of all the others.
        first = jnp.zeros(wiener.variances.shape, complex)
        if repeats > 1:
            parts = (jnp.median(x[:, :9], 1, keepdims=True) for x in (samples.real, samples.imag))
            first = gathered(lax.complex(*parts))
        start = first, wiener.fit(first), jnp.int32(0), jnp.asarray(True)
        gains, excess = wiener.solve(lax.while_loop(lambda state: state[3], reweigh, start)[0])
        ends = product(prior.rx, rx.beams), product(prior.tx, tx.beams).conj().T
        found = sandwich(ends[0], scaled(prior.powers[:, None, None], excess), ends[1])
        found = found.at[:JOINT_PROFILES].add(_combine(gains, prior.modes))
        return _along_band(prior.profiles, found).reshape(link.channel_shape)

    def _prior(self, link: Link) -> Covariance:
        known = self.covariance
        if known is None or (len(known.profiles), len(known.rx), len(known.tx)) != (
            link.subcarriers,
            *link.shape,
        ):
            problem = f"robust_lmmse has learned no covariance for an H of {link.layout}"
            raise SettingError("type", f"{problem}. Make it with as_estimator(name, scenario).")
        return jax.tree.map(
            lambda x: jnp.asarray(x, complex if jnp.iscomplexobj(x) else float), known
        )


class _End(NamedTuple):
    """Beams that stand for all of one end's, and that see independent parts of the remainder."""

    beams: Complex[Array, "elements modes"]
    mixing: Complex[Array, "groups modes beams"]
    """Each group's own beams are `beams`·`mixing`."""
    gains: Float[Array, " modes"]
    """The remainder's power through each."""

    @classmethod
    def of(cls, beams: Complex[Array, "groups elements beams"], correlation: Array) -> "_End":
        vectors, values, _ = svd(beams.swapaxes(0, 1).reshape(len(correlation), -1))
        seen = values > 64 * jnp.finfo(values.dtype).eps * values[0]
        values = jnp.where(seen, values / len(beams) ** 0.5, 1)
        root, inverse = vectors * (seen * values), vectors * (seen / values)
        turn, gains, _ = svd(product(root.conj().T, correlation, root) + jnp.diag(~seen))
        return cls(product(root, turn), product(product(inverse, turn).conj().T, beams), gains)


class _Wiener(NamedTuple):
    """The filter for equal weights. The remainder is noise of known variances to the modes."""

    modes: Complex[Array, "rank joint_profiles rx_modes tx_modes"]
    noise: Float[Array, ""]
    variances: Float[Array, "profiles rx_modes tx_modes"]
    root: Complex[Array, "rank rank"]

    @classmethod
    def of(cls, prior: Covariance, rx: _End, tx: _End, noise: Array) -> "_Wiener":
        modes = lax.map(lambda mode: sandwich(rx.beams.conj().T, mode, tx.beams), prior.modes)
        variances = noise + prior.powers[:, None, None] * jnp.outer(rx.gains, tx.gains)
        white = scaled(lax.rsqrt(variances[:JOINT_PROFILES]), modes).reshape(len(modes), -1)
        gram = _gram(white)
        diagonal = 1 + 64 * jnp.finfo(gram.dtype).eps * jnp.diag(gram).real
        return cls(modes, noise, variances, jnp.linalg.cholesky(gram + jnp.diag(diagonal)))

    def solve(self, data: Reduced) -> tuple[Complex[Array, " rank"], Reduced]:
        """The modes' gains, and what they leave of the data, over its variance."""
        weighted = scaled(1 / self.variances, data)[:JOINT_PROFILES].ravel()
        match = product(self.modes.reshape(len(self.modes), -1), weighted.conj()).conj()
        gains = cho_solve((self.root, True), match)
        left = data.at[:JOINT_PROFILES].add(-_combine(gains, self.modes))
        return gains, scaled(1 / self.variances, left)

    def fit(self, data: Reduced) -> Reduced:
        """The estimate of the data without their noise."""
        return data - scaled(self.noise, self.solve(data)[1])


def _gram(rows: Array) -> Array:
    """conj(rows)·rowsᵀ, in three real products."""
    real, imaginary, cross = rows.real, rows.imag, product(rows.real, rows.imag.T)
    return lax.complex(product(real, real.T) + product(imaginary, imaginary.T), cross - cross.T)


def _weights(residuals: Array, variance: Array) -> Array:
    """Each sample's precision over the background's, which is at least the known `variance`."""
    level = jnp.maximum(power(residuals).max(), variance)
    errors = Errors.of(scaled(lax.rsqrt(level), residuals))
    noise = NoiseFit.mixture(errors, jnp.zeros(()))
    background, impulse = (jnp.maximum(x, variance / level) for x in noise[:2])
    noise = NoiseFit(background, impulse, noise.probability)
    return noise.background * noise.linearised(errors)[1]


def _combine(gains: Array, modes: Array) -> Array:
    return product(gains, modes.reshape(len(modes), -1)).reshape(modes.shape[1:])


def _along_band(matrix: Array, values: Array) -> Array:
    return jnp.einsum("kp,...prt->...krt", matrix, values, precision="highest")
