"""The measurements as a function of the paths, with a delay as one more axis of a path.

Along an axis of n points, a path at position u has the phase −π·u·(i − centre) at point i. The
points are an array's elements, with u a cosine, or the subcarriers, with u = 2·B·τ/K. Phases refer
to the centres, so that a step along an axis leaves the best gain where it was.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, Int

from mmw_jax.arrays import Link, Paths
from mmw_jax.fastmath import choose, exact_phasor, power, product, scaled
from mmw_jax.fastmath.loops import summed
from mmw_jax.inference.observations import Factors, Observed, Pooled, Precisions

Positions = Float[Array, "*paths axes"]
Subcarrier = Int[Array, ""] | int

RX, TX, DELAY = (0, 1), (2, 3), (4,)
"""The numbers of the five axes. A link has those with more than one point."""


class CentredPaths(NamedTuple):
    gains: Complex[Array, " paths"]
    positions: Float[Array, "paths axes"]


class Weighted(NamedTuple):
    """A residual and its weights, as the subcarriers see them."""

    residual: Complex[Array, "subcarriers groups rx_beams tx_beams"]
    """Each time sample times its precision, transformed."""
    precisions: Float[Array, "groups rx_beams tx_beams"]
    """Their mean over time, which is close enough to rank atoms by."""


class PathModel(NamedTuple):
    link: Link
    observed: Observed

    @property
    def axes(self) -> np.ndarray:
        """The numbers of the axes along which the link can tell paths apart."""
        return np.flatnonzero(_points(self.link) > 1)

    @property
    def sizes(self) -> np.ndarray:
        return _points(self.link)[self.axes]

    @property
    def unknowns(self) -> int:
        """Real unknowns per path: the gain, and a position on each axis."""
        return 2 + len(self.axes)

    def positions(self, rx_cosines: Array, tx_cosines: Array) -> Positions:
        """Those of paths without a delay."""
        five = jnp.concatenate([rx_cosines, tx_cosines, 0 * rx_cosines[..., :1]], axis=-1)
        return product(five, jnp.asarray(np.eye(5)[:, self.axes], float))

    def uncentred(self, paths: CentredPaths) -> Paths:
        """The paths of Eq. 1, whose phases refer to each array's first element."""
        link = self.link
        five = product(paths.positions, jnp.asarray(np.eye(5)[self.axes], float))
        shift = product(five, jnp.asarray((_points(link) - 1) / 2 * [1, 1, -1, -1, 0], float))
        gains = paths.gains * exact_phasor(shift / 2)
        if not link.band:
            return Paths(gains, *jnp.split((five[:, :4] + 1) % 2 - 1, 2, axis=1))
        samples = (link.subcarriers * five[:, 4] - link.bandwidth_hz / link.carrier_hz * shift) / 2
        samples -= link.subcarriers * jnp.floor((samples + 0.5) / link.subcarriers)
        return Paths(gains, five[:, :2], five[:, 2:4], samples * (1e9 / link.bandwidth_hz))

    def columns(self, positions: Positions, subcarrier: Subcarrier) -> Factors:
        """The measurements of paths with a gain of 1."""
        (rx, _), (tx, _) = _steering(self.link, positions, subcarrier)
        return self.observed.respond(rx, tx)

    def jacobian(self, paths: CentredPaths, active: Array, subcarrier: Subcarrier) -> Factors:
        """All paths' columns for Re gain, then for Im gain, then for each axis."""
        (rx, rx_rates), (tx, tx_rates) = _steering(self.link, paths.positions, subcarrier)

        def sloped(beams: Array, rates: Array, own: tuple[int, ...]) -> Array:
            """A copy of each beam for each unknown, which sees the slope of what the beam sees."""
            slopes = jnp.where(np.isin(self.axes, own), rates, 1)
            factors = jnp.pad(slopes, ((0, 0), (2, 0)), constant_values=1)
            return scaled(factors[:, None], beams[..., None]).reshape(*beams.shape[:2], -1)

        ends = self.observed._replace(
            combiners=sloped(self.observed.combiners, rx_rates, RX + DELAY),
            precoders=sloped(self.observed.precoders, tx_rates, TX),
        ).respond(rx, tx)
        rx, tx = (end.reshape(len(end), -1, self.unknowns * len(active)) for end in ends)
        turns = np.where(np.isin(self.axes, TX), -1j, 1j).tolist()  # H holds ζ_tx conjugated.
        return Factors(
            rx * jnp.concatenate([active, 1j * active, *(t * paths.gains for t in turns)]), tx
        )

    def predict(self, paths: CentredPaths) -> Pooled:
        """The noiseless measurements."""
        found = self.on_subcarriers(lambda k: self.columns(paths.positions, k).combine(paths.gains))
        return self.link.to_time(found)

    def weighted(self, residual: Pooled, precisions: Precisions) -> Weighted:
        shape = len(residual), -1, *residual.shape[-2:]
        transformed = self.link.to_subcarriers(precisions * residual).reshape(shape)
        return Weighted(transformed.swapaxes(0, 1), precisions.reshape(shape).mean(axis=1))

    def energies(self, positions: Positions, weighted: Weighted) -> Float[Array, " paths"]:
        """Σ precision·|measurement|² of each path, at a gain of 1."""

        def energy(subcarrier: Subcarrier) -> Array:
            powers = Factors(*map(power, self.columns(positions, subcarrier)))
            return powers.correlate(weighted.precisions)

        return summed(energy, self.link.subcarriers)

    def overlaps(self, first: Positions, second: Positions) -> Float[Array, "first second axes"]:
        """|ζ₁ᴴζ₂|² along each axis, at the carrier: the square of Dirichlet's kernel."""
        distance = (first[:, None] - second + 1) % 2 - 1
        angle = jnp.pi / 2 * jnp.maximum(jnp.abs(distance), 1e-9)
        sizes = jnp.asarray(self.sizes, float)
        return (jnp.sin(sizes * angle) / (sizes * jnp.sin(angle))) ** 2

    def neighbours(self) -> np.ndarray:
        """The steps of half a beam at one end, and of half a sample in delay."""
        steps = [
            step
            for own in (RX, TX, DELAY)
            for step in itertools.product(*([0, -1, 1] if a in own else [0] for a in self.axes))
            if any(step)
        ]
        return np.array(steps or [()]) / self.sizes

    def while_loop[T](self, going: Callable[[T], Array], step: Callable[[T], T], start: T) -> T:
        """`lax.while_loop`, from a start that seems to depend on the measurements.

        `vmap` would else learn that by tracing `step` twice, which multiplies in nested loops.
        """
        return lax.while_loop(going, step, choose(self.observed.scale > 0, start, start))

    def on_subcarriers[T](self, function: Callable[[Subcarrier], T]) -> T:
        """`function` of each subcarrier in turn, with the band as the second axis."""
        if not self.link.band:
            return function(0)
        found = lax.map(function, jnp.arange(self.link.subcarriers, dtype=jnp.int32))
        return jax.tree.map(lambda values: values.swapaxes(0, 1), found)


@functools.partial(jax.jit, static_argnums=0)  # Its many uses then share one trace.
def _steering(
    link: Link, positions: Positions, subcarrier: Subcarrier
) -> list[tuple[Array, Array]]:
    """Each end's steering vectors, and the slope of each element's phase along each axis."""
    own = np.eye(5)[_points(link) > 1]
    five = [sum(u for u, a in zip(positions.T, own, strict=True) if a[n]) for n in range(5)]
    *cosines, delays = (x + jnp.zeros(len(positions), float) for x in five)
    squint = jnp.asarray(link.squint, float)[subcarrier]
    delay_slope = (link.subcarriers // 2 - subcarrier) / 2
    ends = []
    for array, axes in ((link.rx, RX), (link.tx, TX)):
        response = array.steering(squint * jnp.stack([cosines[a] for a in axes], -1), centred=True)
        slopes = squint * jnp.asarray(array.slopes(centred=True) @ own[:, axes].T, float)
        ends.append((response, 2 * np.pi * (slopes + delay_slope * own[:, DELAY].T)))
    (rx, rx_slopes), tx = ends
    return [(rx * exact_phasor(delay_slope * delays), rx_slopes), tx]


def _points(link: Link) -> np.ndarray:
    rx, tx = link.rx, link.tx
    return np.array([rx.azimuth, rx.elevation, tx.azimuth, tx.elevation, link.subcarriers])
