"""One trial of one cell, as the pure functions that the engine vmaps and compiles."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmw_jax.draws import fold_in, stream, trial_key
from mmw_jax.estimators import AdaptiveEstimator, BatchEstimator, Oracle, Pilots
from mmw_jax.experiment import Cell
from mmw_jax.metrics import spectral_efficiency
from mmw_jax.operators import IdentitySensing, Matrix
from mmw_jax.scenario import Scenario, World
from mmw_jax.settings import SettingError

Index = Int[Array, ""]


class State(NamedTuple):
    world: World
    estimator: Any


class Model(eqx.Module):
    """A cell as a pytree. The iteration count of an adaptive estimator is no part of it."""

    scenario: Scenario
    estimator: Any
    seed: Any
    blocks: int | None = None
    data_streams: int | None = None

    @classmethod
    def of(cls, cell: Cell) -> "Model":
        blocks = cell.blocks if isinstance(cell.estimator, BatchEstimator) else None
        seed = np.array(cell.seed, np.uint32)
        return cls(cell.scenario, cell.estimator, seed, blocks, cell.data_streams)

    def key(self, trial: Index) -> PRNGKeyArray:
        return trial_key(self.seed, trial)

    @property
    def adaptive(self) -> bool:
        return isinstance(self.estimator, AdaptiveEstimator)


def start(model: Model, trial: Index) -> State:
    """The state of an adaptive estimator's trial before its first block."""
    key = model.key(trial)
    world = model.scenario.init(key, trial)
    return State(world, model.estimator.init(world.sensing, stream(key, "estimator state")))


def advance(
    model: Model, trial: Index, state: State, stops: Int[Array, " stops"], count: Index
) -> tuple[State, Float[Array, "stops-1 2"]]:
    """Runs from iteration `stops[0]` to `stops[count]`, and scores each stop after the first."""
    key = model.key(trial)
    estimator_key = stream(key, "estimator")

    def step(index: Index, state: State) -> State:
        world, block = model.scenario.step(state.world, key, index)
        return State(
            world, model.estimator.step(state.estimator, block, fold_in(estimator_key, index))
        )

    def leg(index: Index, carry: tuple[State, Array]) -> tuple[State, Array]:
        state = lax.fori_loop(stops[index], stops[index + 1], step, carry[0])
        return state, carry[1].at[index].set(score(model, state))

    return lax.fori_loop(0, count, leg, (state, jnp.zeros((len(stops) - 1, 2))))


def score(model: Model, state: State) -> Float[Array, " 2"]:
    """An adaptive estimator's `mse`, and the channel's mean entry power."""
    beamspace, link = model.estimator.beamspace(state.estimator), model.scenario.link
    truth = model.scenario.truth(state.world)
    if beamspace is None or not link.dictionary.unitary:
        return _score(truth, model.estimator.estimate(state.estimator, link))
    # A unitary Λ keeps both norms, and XLA transforms a still channel once, outside the loop.
    identity = isinstance(state.world.sensing, IdentitySensing)
    return _score(state.world.noiseless if identity else link.analyze(truth), beamspace)


def finish(model: Model, trial: Index, state: State) -> Float[Array, " rates"]:
    """The spectral efficiencies at the end of an adaptive estimator's trial."""
    return _rates(
        model, state.world, model.estimator.estimate(state.estimator, model.scenario.link)
    )


def solve(model: Model, trial: Index) -> tuple[Float[Array, "2 2"], Float[Array, " rates"]]:
    """A batch estimator's whole trial: the scores of Ĥ = 0 and of its estimate, and the rates."""
    scenario, key, blocks = model.scenario, model.key(trial), model.blocks or 1
    first = last = scenario.init(key, trial)
    if scenario.channel.moves:
        last = lax.fori_loop(
            0, blocks, lambda index, world: scenario.step(world, key, index)[0], first
        )
    oracle = None
    if model.estimator.uses_oracle:
        variance = scenario.noise.total_variance()
        variance = None if variance is None else variance * scenario.background_variance
        oracle = Oracle(scenario.channel.true_paths(last.channel), variance)
    pilots = Pilots(
        blocks,
        first.sensing,
        scenario.training.redrawn,
        lambda world, index: scenario.step(world, key, index),
        first,
        oracle,
    )
    estimate, truth = (
        model.estimator.estimate(pilots, stream(key, "estimator")),
        scenario.truth(last),
    )
    scores = jnp.stack([_score(truth, jnp.zeros_like(truth)), _score(truth, estimate)])
    return scores, _rates(model, last, estimate)


def drawn(model: Model, trial: Index) -> tuple[Any, ...]:
    """What the theory may read: H, the first block's beams and the true paths."""
    world = model.scenario.init(model.key(trial), trial)
    paths = model.scenario.channel.true_paths(world.channel)
    return model.scenario.truth(world), world.sensing.combiner, world.sensing.precoder, paths


def whole(model: Model, trial: Index) -> Any:
    """Every step of a trial once, for tracing without running."""
    if not model.adaptive:
        return solve(model, trial)
    state, scores = advance(model, trial, start(model, trial), jnp.arange(2), jnp.int32(1))
    return scores, finish(model, trial, state)


def _score(truth: Matrix, estimate: Matrix) -> Float[Array, " 2"]:
    if jnp.shape(estimate) != truth.shape:
        raise SettingError(
            "type",
            f"the estimate has the shape {jnp.shape(estimate)}, and H has {truth.shape}. "
            "mmw_jax.testing.check_estimator helps to find the cause.",
        )
    energies = [jnp.vdot(z, z, precision="highest").real for z in (truth - estimate, truth)]
    return jnp.stack(energies) / truth.size


def _rates(model: Model, world: World, estimate: Matrix) -> Float[Array, " rates"]:
    if model.data_streams is None:
        return jnp.zeros(0)
    scenario = model.scenario
    arguments = scenario.link, model.data_streams, scenario.background_variance
    return jnp.stack(spectral_efficiency(scenario.truth(world), estimate, *arguments))
