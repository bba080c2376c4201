"""The one array model: an array's response to a path, and a grid of such responses."""

import functools
import math
from typing import Annotated, Any, Literal, final

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, Float

from mmw_jax.fastmath import exact_phasor, product, scaled
from mmw_jax.parts import Part
from mmw_jax.parts.values import is_tracer
from mmw_jax.settings import Count


class Geometry(Part):
    """A half-wavelength planar array, with element index `i_az·elevation + i_el`.

    A linear array has `elevation = 1`.
    """

    azimuth: Count
    elevation: Count = 1

    @property
    def size(self) -> int:
        return self.azimuth * self.elevation

    @property
    def positions(self) -> np.ndarray:
        """Each element's (azimuth, elevation) index."""
        return np.indices((self.azimuth, self.elevation)).reshape(2, -1).T

    @property
    def axes(self) -> dict[int, int]:
        """The number of elements along each axis that can tell angles apart."""
        return {axis: n for axis, n in enumerate((self.azimuth, self.elevation)) if n > 1}

    def slopes(self, centred: bool = False) -> np.ndarray:
        """The phase of each element, in turns, for each unit of a path's two cosines.

        Phases refer to the first element, or if `centred`, to the middle of the array.
        """
        return (centred * self.positions.mean(axis=0) - self.positions) / 2

    def steering(self, cosines: Any, centred: bool = False) -> Any:
        """Unit-norm responses (Eq. 2–3) to each path's cosines: [paths, 2] gives [size, paths].

        At another frequency than the carrier, scale the cosines by `Link.squint`. A NumPy array is
        taken on the host in float64.
        """
        slopes, gain = self.slopes(centred), self.size**-0.5
        if isinstance(cosines, np.ndarray):
            return gain * np.exp(2j * np.pi * slopes @ cosines.mT)
        turns = (jnp.asarray(slopes, float)[..., None] * cosines.mT[..., None, :, :]).sum(axis=-2)
        return scaled(gain, exact_phasor(turns))

    def __str__(self) -> str:
        layout = "linear" if self.elevation == 1 else f"[{self.azimuth}, {self.elevation}] planar"
        return f"{self.size} ({layout})"


@final
class Dictionary(Part):
    """The grid of steering vectors Λ in which the adaptive filters estimate H (Eq. 4–6)."""

    oversampling: Annotated[int, Ge(1), Le(16)] = 1
    """Grid points per element, along each axis that has more than one element."""
    spacing: Literal["cosine", "angle"] = "cosine"
    """Uniform in the cosine, or in the angle as printed, which is badly conditioned."""

    @property
    def unitary(self) -> bool:
        return self.oversampling == 1 and self.spacing == "cosine"

    def size(self, geometry: Geometry) -> int:
        """The number of atoms."""
        return len(self._axis(geometry.azimuth)) * len(self._axis(geometry.elevation))

    def cosines(self, geometry: Geometry) -> np.ndarray:
        """Each atom's (azimuth, elevation) cosines."""
        axes = self._axis(geometry.azimuth), self._axis(geometry.elevation)
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)

    def atoms(self, geometry: Geometry) -> np.ndarray:
        """Λ, elements × atoms, on the host in float64."""
        return _atoms(self, geometry)

    def gain(self, geometry: Geometry) -> float:
        """The largest eigenvalue of ΛΛᴴ. A cosine grid is a tight frame."""
        if self.spacing == "cosine":
            return self.size(geometry) / geometry.size
        return math.prod(
            float(np.linalg.norm(self.atoms(Geometry(n)), 2)) ** 2 for n in geometry.axes.values()
        )

    def _axis(self, elements: int) -> np.ndarray:
        points = self.oversampling * elements if elements > 1 else 1
        grid = np.arange(points) / points
        return 2 * grid - 1 if self.spacing == "cosine" else np.cos(np.pi * grid)


@functools.lru_cache(maxsize=32)
def _atoms(dictionary: Dictionary, geometry: Geometry) -> np.ndarray:
    atoms = geometry.steering(dictionary.cosines(geometry))
    atoms.flags.writeable = False
    return atoms


def correlation_root(size: int, correlation: Any) -> Float[Array, "size size"]:
    """R^½ for R[i, k] = ϱ^|i − k| (Eq. 8–9): in float64 on the host, unless ϱ is traced."""
    xp: Any = jnp if is_tracer(correlation) else np
    lags = np.abs(np.arange(size)[:, None] - np.arange(size))
    values, vectors = xp.linalg.eigh(xp.asarray(correlation, float) ** xp.asarray(lags, float))
    rounding = size * xp.finfo(values.dtype).eps * values[-1]
    half = vectors * xp.sqrt(xp.where(values > rounding, values, 0))
    return product(half, vectors.T) if xp is jnp else half @ vectors.T
