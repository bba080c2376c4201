"""Between the virtual channel V and the coefficients X of any dictionary, in real products.

V = A_rx·X·A_txᴴ with A = DᴴΛ. If phases are taken from the array's centre, A is real, and it is a
Kronecker product of one factor for each axis. Such coefficients differ from X by a phase each.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from mmw_jax.arrays import Dictionary, Geometry, Link
from mmw_jax.fastmath import SHORT_SUM, product, scaled, short_product
from mmw_jax.operators import Beamspace, Matrix


@dataclass(frozen=True)
class Frame:
    """A link's dictionary, on centred coefficients. The default one has X = V, at no cost."""

    link: Link

    def analyze(self, virtual: Matrix) -> Beamspace:
        """A_rxᴴ·V·A_tx, centred."""
        if self.link.dictionary.unitary:
            return virtual
        rx, tx = self._factors()
        centred = virtual * self._phases(Dictionary()).conj()
        return _by_part(lambda part: _left([a.T for a in rx], product(part, tx)), centred)

    def synthesize(self, centred: Beamspace) -> Matrix:
        """V, the adjoint of `analyze`."""
        if self.link.dictionary.unitary:
            return centred
        rx, tx = self._factors()
        virtual = _by_part(lambda part: product(_left(rx, part, reverse=True), tx.T), centred)
        return virtual * self._phases(Dictionary())

    def round_trip(self, virtual: Matrix) -> Matrix:
        """`synthesize` of `analyze`. On a cosine grid, which is a tight frame, that is a gain."""
        if self.link.dictionary.spacing == "cosine":
            return scaled(self.link.dictionary_gain, virtual)
        return self.synthesize(self.analyze(virtual))

    def uncentred(self, centred: Beamspace) -> Beamspace:
        """X."""
        dictionary = self.link.dictionary
        return centred if dictionary.unitary else centred * self._phases(dictionary)

    def _factors(self) -> tuple[list[Float[Array, "n atoms"]], Float[Array, "tx tx_atoms"]]:
        """A_rx, by axis if that is faster, and A_tx, whose axes would cut a row too short."""
        axes = [Geometry(n) for n in self.link.rx.axes.values()]
        short = len(axes) == 2 and max(map(self.link.dictionary.size, axes)) <= SHORT_SUM
        ends = [*(axes if short else [self.link.rx]), self.link.tx]
        *rx, tx = (jnp.asarray(_real_factor(self.link.dictionary, end), float) for end in ends)
        return rx, tx

    def _phases(self, dictionary: Dictionary) -> Array:
        rx, tx = (_centring(dictionary, end) for end in (self.link.rx, self.link.tx))
        return jnp.asarray(rx, complex)[:, None] * jnp.asarray(tx.conj(), complex)


def _centred_atoms(dictionary: Dictionary, geometry: Geometry) -> np.ndarray:
    return geometry.steering(dictionary.cosines(geometry), centred=True)


def _centring(dictionary: Dictionary, geometry: Geometry) -> np.ndarray:
    """The factor on each atom that makes its phase zero at the centre of the array."""
    return _centred_atoms(dictionary, geometry)[0] * geometry.size**0.5


def _real_factor(dictionary: Dictionary, geometry: Geometry) -> np.ndarray:
    beams, atoms = (_centred_atoms(grid, geometry) for grid in (Dictionary(), dictionary))
    return (beams.conj().T @ atoms).real


def _by_part(function: Callable[[Array], Array], values: Array) -> Array:
    return lax.complex(*function(jnp.stack([values.real, values.imag])))


def _left(factors: list[Array], matrices: Array, reverse: bool = False) -> Array:
    """The Kronecker product of `factors`, times each matrix, one factor at a time."""
    if len(factors) == 1:
        return product(factors[0], matrices)
    first, second = factors
    *others, _, columns = matrices.shape
    shapes = (*others, first.shape[1], -1), (*others, -1, second.shape[1], columns)
    for factor, shape in list(zip(factors, shapes, strict=True))[:: -1 if reverse else 1]:
        matrices = short_product(factor, matrices.reshape(shape))
    return matrices.reshape(*others, -1, columns)
