"""The sensing operator Q of Eq. 11, applied as two small products and never formed.

The virtual channel is H in the DFT beams of both ends, V = D_rxᴴ·H·D_tx. It is the beamspace X of
the default dictionary. Every method broadcasts over a leading axis of subcarriers.
"""

import abc
from typing import ClassVar, final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from mmw_jax.adc import Quantiser
from mmw_jax.arrays import Dictionary, Geometry, Link
from mmw_jax.fastmath import complex_product, hermitian, product, sandwich
from mmw_jax.fastmath.svd import largest_gain
from mmw_jax.operators.baseband import Baseband, adjoint

Matrix = Complex[Array, "rx tx"]
Beamspace = Complex[Array, "rx_atoms tx_atoms"]
Measurements = Complex[Array, "rx_beams tx_beams"]


def dft_beams(geometry: Geometry) -> Complex[Array, "elements elements"]:
    """D, which is unitary."""
    return jnp.asarray(Dictionary().atoms(geometry), complex)


def to_virtual(link: Link, channel: Matrix) -> Matrix:
    """V from H."""
    return IdentitySensing(link).measure(channel)


def from_virtual(link: Link, virtual: Matrix) -> Matrix:
    """H from V."""
    return IdentitySensing(link).backproject(virtual)


class Sensing(eqx.Module):
    """The beams of one pilot block, Y = Wᴴ·H·F, and the operator Q from beamspace to Y.

    With column-major vec, Q = (FᵀΛ_tx*) ⊗ (WᴴΛ_rx).
    """

    link: eqx.AbstractVar[Link]
    combiner: eqx.AbstractVar[Complex[Array, "rx rx_beams"]]
    precoder: eqx.AbstractVar[Complex[Array, "tx tx_beams"]]
    is_identity: ClassVar[bool] = False
    """Whether Y = V."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]:
        """The shape of Y."""

    def measure(self, channel: Matrix) -> Measurements:
        """Wᴴ·H·F."""
        return sandwich(hermitian(self.combiner), channel, self.precoder)

    def backproject(self, measurements: Measurements) -> Matrix:
        """W·Y·Fᴴ, the adjoint of `measure`."""
        return sandwich(self.combiner, measurements, hermitian(self.precoder))

    def measure_virtual(self, virtual: Matrix) -> Measurements:
        """Wᴴ·H·F from V."""
        return self.measure(from_virtual(self.link, virtual))

    def backproject_virtual(self, measurements: Measurements) -> Matrix:
        """The adjoint of `measure_virtual`."""
        return to_virtual(self.link, self.backproject(measurements))

    def factors(self) -> tuple[Complex[Array, "rx_beams rx"], Complex[Array, "tx tx_beams"]]:
        """The two matrices of Y = left·V·right."""
        return KroneckerSensing(self.link, self.combiner, self.precoder).factors()

    def apply(self, beamspace: Beamspace) -> Measurements:
        """Q·x."""
        if self.link.dictionary.unitary:
            return self.measure_virtual(beamspace)
        return self.measure(self.link.synthesize(beamspace))

    def adjoint(self, measurements: Measurements) -> Beamspace:
        """Qᴴ·y."""
        if self.link.dictionary.unitary:
            return self.backproject_virtual(measurements)
        return self.link.analyze(self.backproject(measurements))

    def largest_eigenvalue(self) -> Float[Array, ""]:
        """λ_max of QᴴQ."""
        ends = zip((self.combiner, self.precoder), self.link.atoms(), strict=True)
        rx, tx = (largest_gain(complex_product(hermitian(beams), atoms)) for beams, atoms in ends)
        return rx * tx


@final
class KroneckerSensing(Sensing):
    """Any combiner W and precoder F, held with the factors of Y = left·V·right."""

    link: Link
    left: Complex[Array, "*blocks rx_beams rx"]
    right: Complex[Array, "*blocks tx tx_beams"]
    combiner: Complex[Array, "*blocks rx rx_beams"]
    precoder: Complex[Array, "*blocks tx tx_beams"]

    def __init__(
        self,
        link: Link,
        combiner: Complex[Array, "rx rx_beams"],
        precoder: Complex[Array, "tx tx_beams"],
    ) -> None:
        self.link, self.combiner, self.precoder = link, combiner, precoder
        self.left = complex_product(hermitian(combiner), dft_beams(link.rx))
        self.right = hermitian(complex_product(hermitian(precoder), dft_beams(link.tx)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[-2], self.right.shape[-1]

    def factors(self) -> tuple[Array, Array]:
        return self.left, self.right

    def measure_virtual(self, virtual: Matrix) -> Measurements:
        return sandwich(self.left, virtual, self.right)

    def backproject_virtual(self, measurements: Measurements) -> Matrix:
        return sandwich(hermitian(self.left), measurements, hermitian(self.right))


@final
class MixedDftSensing(Sensing):
    """Mixtures of DFT beams, W = D_rx·B_rx and F = D_tx·B_tx, so that Y = B_rxᴴ·V·B_tx."""

    link: Link
    rx: Baseband
    tx: Baseband

    @property  # type: ignore[misc]
    def combiner(self) -> Complex[Array, "rx rx_beams"]:  # type: ignore[override]
        return product(dft_beams(self.link.rx), self.rx.matrix())

    @property  # type: ignore[misc]
    def precoder(self) -> Complex[Array, "tx tx_beams"]:  # type: ignore[override]
        return product(dft_beams(self.link.tx), self.tx.matrix())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rx.columns), len(self.tx.columns)

    def factors(self) -> tuple[Array, Array]:
        return hermitian(self.rx.matrix()), self.tx.matrix()

    def measure_virtual(self, virtual: Matrix) -> Measurements:
        return adjoint(self.tx.adjoint_times(adjoint(self.rx.adjoint_times(virtual))))

    def backproject_virtual(self, measurements: Measurements) -> Matrix:
        return self.rx.times(adjoint(self.tx.times(adjoint(measurements))))


@final
class IdentitySensing(Sensing):
    """The DFT beams, so that Y = V. With the default dictionary, Q = I."""

    is_identity: ClassVar[bool] = True

    link: Link

    def __init__(self, link: Link) -> None:
        self.link = link

    @property  # type: ignore[misc]
    def combiner(self) -> Complex[Array, "rx rx"]:  # type: ignore[override]
        return dft_beams(self.link.rx)

    @property  # type: ignore[misc]
    def precoder(self) -> Complex[Array, "tx tx"]:  # type: ignore[override]
        return dft_beams(self.link.tx)

    @property
    def shape(self) -> tuple[int, int]:
        return self.link.shape

    def measure_virtual(self, virtual: Matrix) -> Measurements:
        return virtual

    def backproject_virtual(self, measurements: Measurements) -> Matrix:
        return measurements

    def largest_eigenvalue(self) -> Float[Array, ""]:
        return jnp.asarray(self.link.dictionary_gain, float)


class Block(eqx.Module):
    """One noisy pilot block (Eq. 10) and the beams that took it.

    With K subcarriers it holds K time samples for each pair of beams: `link.to_time` of Wᴴ·H·F,
    plus noise. Behind an ADC, the measurements are the output levels of its `quantiser`.
    """

    measurements: Complex[Array, "*blocks rx_beams tx_beams"]
    sensing: Sensing
    quantiser: Quantiser | None = None
