"""The paper's channel: a few paths (Eq. 1), with optional antenna correlation (Eq. 7–9)."""

import functools
from typing import Annotated, Any, final

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link, Paths
from mmw_jax.channels.base import Channel
from mmw_jax.fastmath import product
from mmw_jax.operators import Matrix
from mmw_jax.settings import Fraction, SettingError

PathCount = Annotated[int, Ge(1), Le(4096)]


@final
class Geometric(Channel):
    """Paths with CN(0, 1) gains and angles uniform on [0, π), so that E‖H‖² = N_rx·N_tx (Eq. 1)."""

    paths: PathCount = 2
    """η, the number of paths."""
    correlation: Fraction = 0.0
    """ϱ of Eq. 8–9, at both ends. The power is not renormalised."""
    on_grid: bool = False
    """Take the paths from distinct entries of the dictionary."""

    def prepare(self, link: Link, seed: int) -> Channel:
        entries = int(np.prod(link.beamspace_shape))
        if self.on_grid and self.paths > entries:
            raise SettingError("paths", f"must be at most the grid's {entries} entries")
        return correlated(self, link, self.correlation)

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> tuple[Matrix, Paths]:
        paths = draw_paths(key, link, self.paths, self.on_grid)
        return paths.matrix(link), paths

    def matrix(self, state: tuple[Matrix, Paths]) -> Matrix:
        return state[0]

    def true_paths(self, state: tuple[Matrix, Paths]) -> Paths:
        return state[1]


def draw_paths(key: PRNGKeyArray, link: Link, count: int, on_grid: bool = False) -> Paths:
    """The gains and angles of Eq. 1."""
    amplitude = (link.rx.size * link.tx.size / count) ** 0.5
    gains = amplitude * draws.complex_normal(draws.stream(key, "gains"), (count,))
    angle_key = draws.stream(key, "angles")
    if not on_grid:
        cosines = jnp.cos(jnp.pi * draws.uniform(angle_key, (count, 2, 2)))
        return Paths(gains, cosines[:, 0], cosines[:, 1])
    _, entries = jax.lax.top_k(draws.uniform(angle_key, link.beamspace_shape).ravel(), count)
    rx_index, tx_index = jnp.divmod(entries, link.beamspace_shape[1])
    rx, tx = (jnp.asarray(link.dictionary.cosines(end), float) for end in (link.rx, link.tx))
    return Paths(gains, rx[rx_index], tx[tx_index])


def correlated(channel: Channel, link: Link, correlation: float) -> Channel:
    """`channel` seen through antennas with Toeplitz correlation ϱ at both ends."""
    if correlation == 0:
        return channel
    return _Correlated(channel, *(_toeplitz_root(size, correlation) for size in link.shape))


@functools.lru_cache(maxsize=32)
def _toeplitz_root(size: int, correlation: float) -> np.ndarray:
    index = np.arange(size)
    values, vectors = np.linalg.eigh(correlation ** np.abs(index[:, None] - index).astype(float))
    values[values < size * np.finfo(float).eps * values[-1]] = 0
    root = (vectors * np.sqrt(values)) @ vectors.T
    root.flags.writeable = False
    return root


class _Correlated(Channel):
    """R_rx^½·H·R_tx^½ (Eq. 7)."""

    inner: Channel
    rx_root: Any
    tx_root: Any

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> tuple[Matrix, Any]:
        return self._with_matrix(self.inner.init(key, link, trial))

    def step(self, state: tuple[Matrix, Any], key: PRNGKeyArray, link: Link) -> tuple[Matrix, Any]:
        return self._with_matrix(self.inner.step(state[1], key, link))

    def matrix(self, state: tuple[Matrix, Any]) -> Matrix:
        return state[0]

    @property
    def moves(self) -> bool:
        return self.inner.moves

    def _with_matrix(self, state: Any) -> tuple[Matrix, Any]:
        return product(self.rx_root, self.inner.matrix(state), self.tx_root), state
