"""The linear estimators: least squares, with no prior, a covariance, or the true angles."""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple, final

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, PRNGKeyArray
from scipy.special import j0

from mmw_jax.arrays import Geometry, Paths, correlation_root
from mmw_jax.estimators.base import BatchEstimator
from mmw_jax.fastmath import power, product
from mmw_jax.inference.inverse import Inverse, modes
from mmw_jax.inference.observations import mean, normalized, observe_mean
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Block, Matrix
from mmw_jax.parts import replaced
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Fraction, SettingError

Roots = tuple[Complex[Array, "rx rx"], Complex[Array, "tx tx"]]
Penalty = Float[Array, ""] | float

MAX_PATHS = 512


@final
class Ls(BatchEstimator):
    """Least squares: the smallest H that minimises Σ‖Y − Wᴴ·H·F‖², over any number of blocks.

    With fixed beams this is (Wᴴ)⁺·Ȳ·F⁺, where Ȳ is the mean block.
    """

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        rx, tx = (jnp.eye(size, dtype=complex) for size in pilots.link.shape)
        return ridge(pilots, 0.0, (rx, tx))

    def _pooled(self, scenario: Scenario) -> int:
        return 1


@final
class Lmmse(BatchEstimator):
    """Linear MMSE over any number of blocks, told the noise's total variance σ².

    vec Ĥ = R·Aᴴ·(A·R·Aᴴ + σ²·I)⁻¹·y, where A maps vec H to all measurements and R = R_tx ⊗ R_rx.
    With angles uniform on [0, π), two elements of an end correlate as J₀(π·Δ_az)·J₀(π·Δ_el).
    """

    uses_oracle: ClassVar[bool] = True

    prior: Literal["geometric", "white"] = "geometric"
    """The covariance of H that it assumes: that of Eq. 1, or independent entries of power 1."""
    correlation: Fraction = 0.0
    """The antenna correlation ϱ (Eq. 7–9) that it assumes on top of `prior`."""

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        if (told := pilots.oracle) is None or told.noise_variance is None:
            raise SettingError("type", "lmmse needs noise whose variance is finite and known")
        roots = self._root(pilots.link.rx), self._root(pilots.link.tx)
        return (
            ridge(pilots, told.noise_variance + pilots.count * told.distortion, roots) / told.gain
        )

    def _root(self, geometry: Geometry) -> Complex[Array, "elements elements"]:
        """A matrix A with A·Aᴴ equal to one end's covariance."""
        root = jnp.asarray(correlation_root(geometry.size, self.correlation), float)
        if self.prior == "geometric":
            covariance = j0(np.pi * (geometry.positions[:, None] - geometry.positions)).prod(-1)
            root = product(root, jnp.asarray(np.linalg.cholesky(covariance), float))
        return root.astype(complex)


@final
class OracleLs(BatchEstimator):
    """Least squares for the gains of the paths, told their true angles.

    On the grid, its squared error in Gaussian noise is σ²·tr((Q_SᴴQ_S)⁻¹) for the support S.
    It takes any number of blocks with fixed beams, and 16,384 measurements with redrawn ones.
    """

    uses_oracle: ClassVar[bool] = True

    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        if pilots.oracle is None or (paths := pilots.oracle.paths) is None:
            raise SettingError(
                "type", "oracle_ls needs true paths, which a file or a correlated channel lacks"
            )
        if len(paths.gains) > MAX_PATHS:
            raise SettingError(
                "type", f"oracle_ls fits at most {MAX_PATHS} paths, not {len(paths.gains)}"
            )
        link, observed = pilots.link, observe_mean(pilots)
        steering = replaced(paths, delays_ns=None).responses(link)
        left, values, right = modes(observed.respond(*steering).dense(), roundings=16)
        seen = jnp.where(values > 0, 1 / values, 0) * product(observed.samples.ravel(), left.conj())
        gains = product(seen, right.conj())
        return Paths(
            observed.scale / pilots.oracle.gain * gains, paths.rx_cosines, paths.tx_cosines
        ).matrix(link)


def ridge(pilots: Pilots, penalty: Penalty, roots: Roots) -> Matrix:
    """H = A·Z·Bᴴ for the Z that minimises Σ‖Y − Wᴴ·H·F‖² + `penalty`·‖Z‖², with `roots` A and B.

    Of several such Z it takes the smallest.
    """
    solve = _iterate if pilots.groups > 1 else _diagonalize
    return product(roots[0], solve(pilots, penalty, roots), roots[1].conj().T)


def _diagonalize(pilots: Pilots, penalty: Penalty, roots: Roots) -> Matrix:
    left, right = (
        product(pilots.sensing.combiner.conj().T, roots[0]),
        product(roots[1].conj().T, pilots.sensing.precoder),
    )
    average = mean(pilots, lambda block: block.measurements)
    return Inverse.of(left, right).solve(average, penalty / pilots.count)


def _iterate(pilots: Pilots, penalty: Penalty, roots: Roots) -> Matrix:
    """With new beams in each block, every step on the normal equations is a pass over them."""
    rx_root, tx_root = roots

    def gather(measurements: Callable[[Block], Array]) -> Matrix:
        total = mean(pilots, lambda block: block.sensing.backproject(measurements(block)))
        return product(rx_root.conj().T, total, tx_root)

    def normal(white: Matrix) -> Matrix:
        channel = product(rx_root, white, tx_root.conj().T)
        return gather(lambda block: block.sensing.measure(channel)) + penalty / pilots.count * white

    target, scale = normalized(gather(lambda block: block.measurements))
    return scale * _conjugate_gradients(normal, target)


class _Descent(NamedTuple):
    solution: Matrix
    residual: Matrix
    direction: Matrix
    gain: Float[Array, ""]
    """The operator's largest gain so far."""
    steps: Array


def _conjugate_gradients(operator: Callable[[Matrix], Matrix], target: Matrix) -> Matrix:
    """Stops where the residual is rounding: a singular system diverges if it is pushed further."""
    rounding = 4 * jnp.finfo(target.dtype).eps

    def unsolved(state: _Descent) -> Array:
        floor = (rounding * state.gain) ** 2 * power(state.solution).sum()
        return (power(state.residual).sum() > floor) & (state.steps < 8 * target.size)

    def step(state: _Descent) -> _Descent:
        image = operator(state.direction)
        error, curvature = power(state.residual).sum(), (state.direction.conj() * image).real.sum()
        residual = state.residual - error / curvature * image
        return _Descent(
            state.solution + error / curvature * state.direction,
            residual,
            residual + power(residual).sum() / error * state.direction,
            jnp.maximum(state.gain, curvature / power(state.direction).sum()),
            state.steps + 1,
        )

    start = _Descent(jnp.zeros_like(target), target, target, jnp.zeros((), float), jnp.int32(0))
    return lax.while_loop(unsolved, step, start).solution
