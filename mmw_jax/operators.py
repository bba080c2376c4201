"""The sensing operator Q of Eq. 11, applied as two small products and never formed."""

import abc
from typing import final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from mmw_jax.arrays import Link
from mmw_jax.fastmath import product, sandwich

Matrix = Complex[Array, "*band rx tx"]
Beamspace = Complex[Array, "*band rx_atoms tx_atoms"]
Measurements = Complex[Array, "*band rx_beams tx_beams"]


class Sensing(eqx.Module):
    """The beams of one pilot block, Y = Wᴴ·H·F, and the operator Q from beamspace to Y.

    With column-major vec, Q = (FᵀΛ_tx*) ⊗ (WᴴΛ_rx). The beams are the same on all subcarriers,
    so each method takes a leading axis of those, or of time samples, and treats each alone.
    """

    link: eqx.AbstractVar[Link]
    combiner: eqx.AbstractVar[Complex[Array, "rx rx_beams"]]
    precoder: eqx.AbstractVar[Complex[Array, "tx tx_beams"]]

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]:
        """The shape of Y on one subcarrier."""

    @abc.abstractmethod
    def apply(self, beamspace: Beamspace) -> Measurements:
        """Q·x."""

    @abc.abstractmethod
    def adjoint(self, measurements: Measurements) -> Beamspace:
        """Qᴴ·y."""

    @abc.abstractmethod
    def largest_eigenvalue(self) -> Float[Array, ""]:
        """λ_max of QᴴQ."""

    def analyze(self, channel: Matrix, noiseless: Measurements) -> Beamspace:
        """Λ_rxᴴ·H·Λ_tx, given both H and Wᴴ·H·F."""
        return self.link.analyze(channel)

    def measure(self, channel: Matrix) -> Measurements:
        """Wᴴ·H·F."""
        return product(self.combiner.conj().T, channel, self.precoder)

    def backproject(self, measurements: Measurements) -> Matrix:
        """W·Y·Fᴴ, the adjoint of `measure`."""
        return product(self.combiner, measurements, self.precoder.conj().T)


@final
class KroneckerSensing(Sensing):
    """Any combiner W and precoder F."""

    link: Link
    combiner: Complex[Array, "*blocks rx rx_beams"]
    precoder: Complex[Array, "*blocks tx tx_beams"]
    left: Complex[Array, "*blocks rx_beams rx_atoms"]
    right: Complex[Array, "*blocks tx_atoms tx_beams"]

    def __init__(
        self,
        link: Link,
        combiner: Complex[Array, "rx rx_beams"],
        precoder: Complex[Array, "tx tx_beams"],
    ) -> None:
        rx_atoms, tx_atoms = link.atoms()
        self.link, self.combiner, self.precoder = link, combiner, precoder
        self.left = product(combiner.conj().T, rx_atoms)
        self.right = product(tx_atoms.conj().T, precoder)

    @property
    def shape(self) -> tuple[int, int]:
        return self.combiner.shape[-1], self.precoder.shape[-1]

    def apply(self, beamspace: Beamspace) -> Measurements:
        return sandwich(self.left, beamspace, self.right)

    def adjoint(self, measurements: Measurements) -> Beamspace:
        return sandwich(self.left.conj().T, measurements, self.right.conj().T)

    def largest_eigenvalue(self) -> Float[Array, ""]:
        return (jnp.linalg.norm(self.left, 2) * jnp.linalg.norm(self.right, 2)) ** 2


@final
class IdentitySensing(Sensing):
    """Beams that are the atoms of the link's unitary dictionary, so that Q = I."""

    link: Link

    def __init__(self, link: Link) -> None:
        self.link = link

    @property  # type: ignore[misc]
    def combiner(self) -> Complex[Array, "rx rx"]:  # type: ignore[override]
        return jnp.asarray(self.link.dictionary.atoms(self.link.rx), complex)

    @property  # type: ignore[misc]
    def precoder(self) -> Complex[Array, "tx tx"]:  # type: ignore[override]
        return jnp.asarray(self.link.dictionary.atoms(self.link.tx), complex)

    @property
    def shape(self) -> tuple[int, int]:
        return self.link.shape

    def apply(self, beamspace: Beamspace) -> Measurements:
        return beamspace

    def adjoint(self, measurements: Measurements) -> Beamspace:
        return measurements

    def largest_eigenvalue(self) -> Float[Array, ""]:
        return jnp.ones(())

    def analyze(self, channel: Matrix, noiseless: Measurements) -> Beamspace:
        return noiseless


class Block(eqx.Module):
    """One noisy pilot block (Eq. 10) and the beams that took it.

    With K subcarriers it holds K time samples for each pair of beams: `link.to_time` of Wᴴ·H·F,
    plus noise.
    """

    measurements: Complex[Array, "*blocks rx_beams tx_beams"]
    sensing: Sensing
