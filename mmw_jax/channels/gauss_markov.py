"""A channel that moves: the paths of Eq. 1, with gains that fade from block to block."""

from typing import NamedTuple, final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Complex, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link, Paths
from mmw_jax.channels.base import Channel
from mmw_jax.channels.geometric import Geometric, PathCount, correlated, draw_paths
from mmw_jax.fastmath import product, scaled
from mmw_jax.operators import Matrix
from mmw_jax.settings import Fraction


@final
class GaussMarkov(Channel):
    """Paths at fixed angles, whose gains follow g ← a·g + √(1 − a²)·CN(0, 1) at every block.

    At any one block it has the law of `geometric`, and with a = 1 it is that model's very draw.
    """

    coefficient: Fraction = 0.9999
    """a, the correlation of a gain between one block and the next."""
    paths: PathCount = 2
    """η, the number of paths."""
    correlation: Fraction = 0.0
    """ϱ of Eq. 8–9, between antennas at both ends. The power is not renormalised."""
    on_grid: bool = False
    """Take the paths from distinct entries of the dictionary."""

    def prepare(self, link: Link, seed: int) -> Channel:
        Geometric(self.paths, on_grid=self.on_grid).prepare(link, seed)
        fading = _Fading(1.0 - self.coefficient, self.paths, self.on_grid)
        return correlated(fading, link, self.correlation)

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Matrix:
        raise TypeError("Simulate what `prepare(link, seed)` returns.")


class Rays(NamedTuple):
    """The paths, and their steering vectors, which do not change."""

    paths: Paths
    rx: Complex[Array, "rx paths"]
    tx: Complex[Array, "tx paths"]


class _Fading(Channel):
    """The model in terms of 1 − a, taken on the host: float32 would round a = 1 − 10⁻⁸ to 1."""

    decay: float
    paths: int
    on_grid: bool

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Rays:
        paths = draw_paths(key, link, self.paths, self.on_grid)
        return Rays(paths, link.rx.steering(paths.rx_cosines), link.tx.steering(paths.tx_cosines))

    def step(self, state: Rays, key: PRNGKeyArray, link: Link) -> Rays:
        variance = self.decay * (2 - self.decay) * (link.rx.size * link.tx.size / self.paths)
        innovation = scaled(jnp.sqrt(variance), draws.complex_normal(key, (self.paths,)))
        # The decay alone can be below a gain's last digit; added to the innovation, it counts.
        gains = state.paths.gains + (innovation - scaled(self.decay, state.paths.gains))
        return state._replace(paths=eqx.tree_at(lambda paths: paths.gains, state.paths, gains))

    def matrix(self, state: Rays) -> Matrix:
        return product(state.rx * state.paths.gains, state.tx.conj().T)

    def true_paths(self, state: Rays) -> Paths:
        return state.paths
