"""The pilot blocks as a batch estimator receives them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float

from mmw_jax.arrays import Link, Paths
from mmw_jax.operators import Block, Sensing
from mmw_jax.settings import SettingError

T = TypeVar("T")

MAX_STACKED_MEASUREMENTS = 2**24


@dataclass(frozen=True)
class Oracle:
    """What no receiver knows. A field is None where the scenario does not define it."""

    paths: Paths | None
    noise_variance: Float[Array, ""] | float | None
    """The total variance of the noise, impulses included."""


@dataclass(frozen=True)
class Pilots:
    """`count` blocks, made again on each pass, so that a long run of them takes no memory."""

    count: int
    sensing: Sensing
    """The beams of the first block, and of all blocks unless they are `redrawn`."""
    redrawn: bool
    source: Callable[[Any, Array], tuple[Any, Block]]
    """Maps a cursor and a block's index to the next cursor and that block."""
    cursor: Any = None
    oracle: Oracle | None = None

    @classmethod
    def recorded(
        cls,
        measurements: Complex[Array, "blocks rx_beams tx_beams"],
        sensing: Sensing,
        oracle: Oracle | None = None,
    ) -> "Pilots":
        """Blocks that are already in memory, all taken with the same beams."""

        def source(cursor: None, index: Array) -> tuple[None, Block]:
            return None, Block(jnp.asarray(measurements)[index], sensing)

        return cls(len(measurements), sensing, False, source, None, oracle)

    @property
    def link(self) -> Link:
        return self.sensing.link

    def fold(self, update: Callable[[T, Block], T], initial: T) -> T:
        """Passes each block in turn to `update`, holding one at a time."""

        def body(index: Array, carry: tuple[Any, T]) -> tuple[Any, T]:
            cursor, block = self.source(carry[0], index)
            return cursor, update(carry[1], block)

        return lax.fori_loop(0, self.count, body, (self.cursor, initial))[1]

    def stack(self) -> Block:
        """All blocks along a leading axis. The beams have that axis only if they are redrawn."""
        size = self.sensing.shape[0] * self.sensing.shape[1]
        if self.count * size > MAX_STACKED_MEASUREMENTS:
            most = MAX_STACKED_MEASUREMENTS // size
            raise SettingError(
                "blocks", f"this estimator holds at most {most} blocks at once, not {self.count}"
            )

        def body(cursor: Any, index: Array) -> tuple[Any, Any]:
            cursor, block = self.source(cursor, index)
            return cursor, block if self.redrawn else block.measurements

        stacked = lax.scan(body, self.cursor, jnp.arange(self.count))[1]
        return stacked if self.redrawn else Block(stacked, self.sensing)
