"""Paths behind correlated antennas: H = R^½·paths·R^½ (Eq. 7–9), with ϱ found from the pilots.

At a given ϱ that is the plain search, through the beams R^½·W and R^½·F. A wrong ϱ leaves a trace
in the residual that further paths do not quite remove, and that tells how far to move.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from mmw_jax.arrays import Link, correlation_root
from mmw_jax.estimators.paths.hypothesis import Hypothesis
from mmw_jax.estimators.paths.model import PathModel
from mmw_jax.fastmath import choose, product

LARGEST = 0.95
MAX_ROUNDS = 6
DIFFERENCE = 0.01
FIRST_GAIN, LATER_GAIN = 6.0, 1.0
"""The log-likelihood that a move of ϱ must promise: from 0, and from any other value."""

Correlation = Float[Array, ""]
Roots = tuple[Float[Array, "rx rx"], Float[Array, "tx tx"]]
"""R^½ of both ends."""


def _roots(link: Link, correlation: Correlation) -> Roots:
    correlation = lax.stop_gradient(correlation)  # At 0, the derivative of R's modes is NaN.
    by_size = {size: correlation_root(size, correlation) for size in set(link.shape)}
    return by_size[link.rx.size], by_size[link.tx.size]


def _behind(model: PathModel, roots: Roots) -> PathModel:
    """The model whose beams see the paths through that correlation."""
    rx, tx = map(product, roots, (model.observed.combiners, model.observed.precoders))
    return model._replace(observed=model.observed._replace(combiners=rx, precoders=tx))


class _Round(NamedTuple):
    best: Hypothesis
    roots: Roots
    proposed: Correlation
    number: Int[Array, ""]
    going: Bool[Array, ""]


def search_with_correlation(
    model: PathModel, search: Callable[[PathModel], Hypothesis], empty: Hypothesis
) -> tuple[Hypothesis, Roots]:
    """The best of `search` at each ϱ that it tries, from 0 on, and the roots of that ϱ."""

    def attempt(state: _Round) -> _Round:
        pair = jax.vmap(lambda step: _roots(link, state.proposed + step))(
            jnp.array([0, DIFFERENCE])
        )
        roots, nearby = zip(*pair, strict=True)
        here = _behind(model, roots)
        found = search(here)
        better = (state.number == 0) | found.is_better_than(model, state.best)
        change = _behind(model, nearby).predict(found.paths) - found.predicted
        length, reduction = found.linearised(here).along(change)
        proposed = jnp.clip(state.proposed + DIFFERENCE * length, 0, LARGEST)
        needed = jnp.where(state.number == 0, FIRST_GAIN, LATER_GAIN) * found.noise.background
        going = better & (reduction > needed) & (proposed != state.proposed)
        kept = choose(better, (found, roots), (state.best, state.roots))
        return _Round(*kept, proposed, state.number + 1, going & (state.number < MAX_ROUNDS))

    link = model.link
    none = jnp.eye(link.rx.size), jnp.eye(link.tx.size)
    start = _Round(empty, none, jnp.zeros(()), jnp.int32(0), jnp.asarray(True))
    return model.while_loop(lambda state: state.going, attempt, start)[:2]
