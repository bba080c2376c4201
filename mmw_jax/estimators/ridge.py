"""Regularised least squares over any number of pilot blocks, holding one at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.estimators.pilots import Pilots
from mmw_jax.estimators.pooling import mean, normalized
from mmw_jax.fastmath import power, product
from mmw_jax.operators import Block, Matrix

Roots = tuple[Complex[Array, "rx rx"], Complex[Array, "tx tx"]]
Penalty = Float[Array, ""] | float


def ridge(pilots: Pilots, penalty: Penalty, roots: Roots) -> Matrix:
    """H = A·Z·Bᴴ for the Z that minimises Σ‖Y − Wᴴ·H·F‖² + `penalty`·‖Z‖², with `roots` A and B.

    Of several such Z it takes the smallest.
    """
    solve = _iterate if pilots.redrawn and pilots.count > 1 else _diagonalize
    return product(roots[0], solve(pilots, penalty, roots), roots[1].conj().T)


def _diagonalize(pilots: Pilots, penalty: Penalty, roots: Roots) -> Matrix:
    """With one set of beams, the singular vectors of the two ends decouple the problem."""
    rx_basis, rx_gains, rx_beams = _modes(product(roots[0].conj().T, pilots.sensing.combiner))
    tx_basis, tx_gains, tx_beams = _modes(product(roots[1].conj().T, pilots.sensing.precoder))
    gains = rx_gains[:, None] * tx_gains
    inverse = jnp.where(gains > 0, gains / (gains**2 + penalty / pilots.count), 0)
    modes = product(rx_beams, mean(pilots, lambda block: block.measurements), tx_beams.conj().T)
    return product(rx_basis, inverse * modes, tx_basis.conj().T)


def _modes(beams: Complex[Array, "elements beams"]) -> tuple[Array, Array, Array]:
    left, values, right = jnp.linalg.svd(beams, full_matrices=False)
    rounding = max(beams.shape) * jnp.finfo(values.dtype).eps * values[0]
    return left, jnp.where(values > rounding, values, 0), right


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
