"""The paper's channel: a few paths (Eq. 1) with antenna correlation (Eq. 7–9), still or fading."""

import functools
import math
from typing import Annotated, Any, NamedTuple, Self, final

import jax
import jax.numpy as jnp
from annotated_types import Ge, Le
from jaxtyping import Array, Complex, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link, Paths, correlation_root
from mmw_jax.channels.base import Channel
from mmw_jax.fastmath import complex_product, hermitian, product, scaled
from mmw_jax.operators import Matrix, to_virtual
from mmw_jax.parts import derived, replaced
from mmw_jax.parts.values import is_tracer
from mmw_jax.settings import Fraction, SettingError

_FEW_PATHS = 8
"""Up to this, a sum of the paths' own matrices is faster than forming and transforming H."""

PathCount = Annotated[int, Ge(1), Le(4096)]
Nanoseconds = Annotated[float, Ge(0), Le(1e6)]


class Rays(NamedTuple):
    """The paths, and each end's response to them, correlation included."""

    paths: Paths
    rx: Complex[Array, "*band rx paths"]
    tx: Complex[Array, "*band tx paths"]
    samples: Complex[Array, "paths *band rx tx"] | None = None
    """Each path's virtual channel at a gain of 1, in time, if there are a few that fade."""


class _Multipath(Channel):
    """H = R_rx^½·(Σ gain·ζ_rx·ζ_txᴴ)·R_tx^½, for subclasses with the settings of `Geometric`."""

    roots: Any = derived()
    """R^½ of both ends, or of none where ϱ = 0."""

    def prepare(self: Any, link: Link, seed: int) -> Any:
        if self.on_grid and self.paths > (entries := math.prod(link.beamspace_shape)):
            raise SettingError("paths", f"must be at most the grid's {entries} entries")
        roots = (correlation_root(size, self.correlation) for size in link.shape)
        return replaced(self, roots=tuple(roots) if self._is_correlated() else ())

    def _is_correlated(self: Any) -> bool:
        return is_tracer(self.correlation) or bool(self.correlation)

    def init(self: Any, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Rays:
        paths = draw_paths(key, link, self.paths, self.on_grid)
        shares = draws.uniform(draws.stream(key, "delays"), (self.paths,))
        paths = replaced(paths, delays_ns=self.max_delay_ns * shares if link.band else None)
        ends = paths.responses(link)
        roots = self.prepare(link, 0).roots if self.roots is None else self.roots
        return Rays(paths, *(map(product, roots, ends) if roots else ends))

    def matrix(self, state: Rays) -> Matrix:
        return complex_product(state.rx * state.paths.gains, hermitian(state.tx))

    def true_paths(self, state: Rays) -> Paths | None:
        correlated = self._is_correlated() if self.roots is None else self.roots
        return None if correlated else state.paths


@final
class Geometric(_Multipath):
    """Paths with CN(0, 1) gains and angles uniform on [0, π), so that E‖H‖² = N_rx·N_tx (Eq. 1)."""

    paths: PathCount = 2
    """η, the number of paths."""
    correlation: Fraction = 0.0
    """ϱ of Eq. 8–9, at both ends. The power is not renormalised."""
    on_grid: bool = False
    """Take the paths from distinct entries of the dictionary."""
    max_delay_ns: Nanoseconds = 100.0
    """With several `subcarriers`, the paths' delays are uniform from 0 to this."""


@final
class GaussMarkov(_Multipath):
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
    max_delay_ns: Nanoseconds = 100.0
    """With several `subcarriers`, the paths' delays are uniform from 0 to this."""
    decay: Any = derived()
    """1 − a, taken on the host: float32 would round a = 1 − 10⁻⁸ to 1."""

    true_paths = _Multipath.true_paths

    def prepare(self, link: Link, seed: int) -> Self:
        return replaced(super().prepare(link, seed), decay=1 - self.coefficient)

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Rays:
        rays = super().init(key, link, trial)
        if self.paths > _FEW_PATHS:
            return rays
        rx, tx = (jnp.moveaxis(end, -1, 0)[..., None] for end in (rays.rx, rays.tx))
        return rays._replace(samples=link.to_time(to_virtual(link, rx * hermitian(tx))))

    def virtual_samples(self, state: Rays) -> Matrix | None:
        if state.samples is None:
            return None
        return functools.reduce(jnp.add, map(jnp.multiply, state.paths.gains, state.samples))

    @property
    def _decay(self) -> Any:
        return 1 - self.coefficient if self.decay is None else self.decay

    def speed(self) -> Any:
        return self._decay * (2 - self._decay)

    def step(self, state: Rays, key: PRNGKeyArray, link: Link) -> Rays:
        decay, variance = self._decay, self.speed() * (link.rx.size * link.tx.size / self.paths)
        innovation = scaled(jnp.sqrt(variance), draws.complex_normal(key, (self.paths,)))
        # The decay alone can be below a gain's last digit; added to the innovation, it counts.
        gains = state.paths.gains + (innovation - scaled(decay, state.paths.gains))
        return state._replace(paths=replaced(state.paths, gains=gains))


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
