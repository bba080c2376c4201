"""The pilot blocks as a batch estimator receives them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex

from mmw_jax.arrays import Link
from mmw_jax.inference.oracle import Oracle
from mmw_jax.operators import Block, Matrix, Sensing
from mmw_jax.parts import replaced
from mmw_jax.settings import InputError, SettingError

MAX_STACKED_MEASUREMENTS = 2**24


@dataclass(frozen=True)
class Pilots:
    """`count` blocks, made again on each pass, so that a long run of them takes no memory."""

    count: int
    first_beams: Sensing
    redrawn: bool
    """Whether each block has beams of its own."""
    source: Callable[[Any, Array], tuple[Any, Block]]
    """Maps a cursor and a block's index to the next cursor and that block."""
    cursor: Any = None
    oracle: Oracle | None = None
    side_by_side: int = 1
    """The subcarriers that are estimated at once, each from pilots such as these."""

    @classmethod
    def recorded(
        cls,
        measurements: Complex[Array, "blocks *band rx_beams tx_beams"],
        sensing: Sensing,
        oracle: Oracle | None = None,
    ) -> "Pilots":
        """Blocks that are already in memory, with one `sensing` or with a stack of one for each."""
        redrawn = sensing.combiner.ndim == 3

        def beams(index: Array | int) -> Sensing:
            return jax.tree.map(lambda x: x[index], sensing) if redrawn else sensing

        def source(cursor: None, index: Array) -> tuple[None, Block]:
            return None, Block(jnp.asarray(measurements)[index], beams(index))

        return cls(len(measurements), beams(0), redrawn, source, None, oracle)

    @property
    def sensing(self) -> Sensing:
        """The beams of all blocks. If each block has its own, this raises an error."""
        if self.redrawn and self.count > 1:
            raise SettingError(
                "type",
                "it reads pilots.sensing, but with `redraw: true` each block has beams of its own. "
                "Take them from block.sensing in pilots.fold, or from pilots.stack().sensing",
            )
        return self.first_beams

    @property
    def link(self) -> Link:
        return self.first_beams.link

    @property
    def groups(self) -> int:
        """The number of sets of beams."""
        return self.count if self.redrawn else 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one block's measurements."""
        return *self.link.band, *self.first_beams.shape

    def subcarrier(self, index: Any) -> "Pilots":
        """The narrowband pilots of one subcarrier, with its pilot divided out."""
        link = self.link

        def source(cursor: Any, number: Array) -> tuple[Any, Block]:
            cursor, block = self.source(cursor, number)
            own = link.to_subcarriers(block.measurements).reshape(-1, *block.sensing.shape)[index]
            return cursor, Block(own, narrowband(block.sensing))

        oracle, sensing = self.oracle, narrowband(self.first_beams)
        if oracle and oracle.paths is not None:
            oracle = replace(oracle, paths=oracle.paths.on_subcarrier(link, index))
        return replace(
            self, first_beams=sensing, source=source, oracle=oracle, side_by_side=link.subcarriers
        )

    def fold[T](self, update: Callable[[T, Block], T], initial: T) -> T:
        """Passes each block in turn to `update`, holding one at a time."""

        def body(index: Array, carry: tuple[Any, T]) -> tuple[Any, T]:
            cursor, block = self.source(carry[0], index)
            return cursor, update(carry[1], block)

        return lax.fori_loop(0, self.count, body, (self.cursor, initial))[1]

    def stack(self) -> Block:
        """All blocks along a leading axis. The beams have that axis only if they are redrawn."""
        size = self.side_by_side * math.prod(self.shape)
        if self.count * size > MAX_STACKED_MEASUREMENTS:
            most = MAX_STACKED_MEASUREMENTS // size
            raise SettingError(
                "blocks", f"this estimator holds at most {most} blocks at once, not {self.count}"
            )

        def body(cursor: Any, index: Array) -> tuple[Any, Any]:
            cursor, block = self.source(cursor, index)
            return cursor, block if self.redrawn else replaced(block, sensing=None)

        if self.cursor is None:  # Outside `jit`, a scan would be compiled at every call.
            stacked = jax.vmap(body)(None, jnp.arange(self.count))[1]
        else:
            stacked = lax.scan(body, self.cursor, jnp.arange(self.count))[1]
        return stacked if self.redrawn else replaced(stacked, sensing=self.sensing)


def narrowband(sensing: Sensing) -> Sensing:
    """The same beams on a link of one subcarrier."""
    return replaced(sensing, link=sensing.link.narrowband)


def checked_estimate(estimate: Any, sensing: Sensing) -> Matrix:
    """`estimate`, or an error that says why it cannot be an H behind these beams."""
    shape, link = getattr(estimate, "shape", None), sensing.link
    if shape == link.channel_shape:
        return estimate
    advice = {
        None: "Return that one array and nothing else.",
        link.shape[::-1]: "Transpose it: the rows are the receive antennas.",
        sensing.shape: "That is the shape of Y; W·Y·Fᴴ, or sensing.backproject(Y), maps it back.",
        (link.rx.size * link.tx.size,): "If it is vec H, use reshape(tx, rx).T.",
    }.get(shape, "Take the sizes from link.shape, or from the rows of W and F.")
    if shape and link.band:
        advice = "A wideband estimator returns all subcarriers, in the shape link.channel_shape."
    elif shape and len(shape) == 3:
        advice = "Y has a leading axis of blocks: combine them, as in Y.mean(axis=0)."
    found = type(estimate).__name__ if shape is None else f"the shape {shape}"
    raise InputError(f"The estimator returns {found}, and H is {link.layout}. {advice}")
