"""One trial, as pure functions. Every command of the package runs these.

`simulate` is the whole of it. The pieces beneath take an estimator from `as_estimator`.
"""

import contextlib
import functools
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Lt
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from mmw_jax.draws import fold_in, stream, trial_key
from mmw_jax.estimators import AdaptiveEstimator, Oracle, Pilots, as_estimator
from mmw_jax.estimators.per_subcarrier import for_link
from mmw_jax.inference.pilots import checked_estimate
from mmw_jax.metrics import Metric
from mmw_jax.operators import Block, Matrix
from mmw_jax.parts import values
from mmw_jax.parts.tracing import has_user_code, numerics
from mmw_jax.scenario import Scenario, ScenarioState
from mmw_jax.settings import Count, Faults, InputError, SettingError

DEFAULT_ITERATIONS = 5000
CURVE_POINTS = 500
_EARLY_STEPS = 16
_EARLY_PER_DECADE = 40
_MOST_SCALARS = 8
_TrialNumber = Annotated[int, Ge(0), Lt(2**31)]


class Trial(NamedTuple):
    """What `simulate` returns. Errors are the mean of |H − Ĥ|² over all entries, not in dB."""

    mse: Float[Array, ""]
    """The mean of `curve` over the last fifth of the iterations. Infinite if it diverged."""
    curve: Float[Array, " recorded"]
    """The error at each of `recorded_iterations`. A batch estimator has two: Ĥ = 0, and its own."""
    estimate: Matrix
    """Ĥ after the last block: rx × tx, or K × rx × tx with several subcarriers."""
    channel: Matrix
    """H at the last block."""


class State(NamedTuple):
    """An adaptive estimator's trial between two blocks."""

    scenario: ScenarioState
    estimator: Any


def simulate(
    scenario: Scenario, estimator: Any, trial: ArrayLike, iterations: int = DEFAULT_ITERATIONS
) -> Trial:
    """Trial number `trial` of any estimator. Its `mse` is a sweep's `trial_mse[trial]`.

    `estimator` is whatever `as_estimator` takes. `trial` and every real setting may be traced;
    `iterations`, the number of pilot blocks, is static.

    >>> from mmw_jax.estimators import Lms
    >>> found = simulate(Scenario.create(array=4), Lms(step_size=0.1), 0, iterations=200)
    >>> found.curve.shape, found.estimate.shape, bool(found.mse < 0.01 * found.curve[0])
    ((201,), (4, 4), True)
    """
    faults = Faults()
    with faults.under("iterations"):
        if values.is_tracer(iterations := values.check(iterations, Count)):
            raise InputError("cannot be traced. Pass it by closure, or in static_argnames.")
    with faults.under("trial"):
        if not values.is_tracer(trial):
            trial = np.int32(values.check(trial, _TrialNumber))
    faults.check()
    model = scenario, as_estimator(estimator, scenario)
    if limit := model[1].trial_limit():
        message = f"must be below {limit}: the estimator has learned from the later channels."
        if not values.is_tracer(trial) and np.asarray(trial) >= limit:
            raise SettingError("trial", message)
        trial = eqx.error_if(jnp.asarray(trial), jnp.asarray(trial) >= limit, f"trial {message}")
    reason = None
    with contextlib.suppress(jax.errors.JAXTypeError):  # Traced settings have no value to judge.
        reason = (
            None
            if jax.config.values["jax_enable_x64"]
            else model[1].float64_reason(scenario, iterations)
        )
    # As arrays, the numbers are traced. Users' code may have changed, and gets a new trace.
    given = jax.tree.map(lambda x: np.asarray(x) if isinstance(x, float | complex) else x, model)
    run: Any = eqx.filter_jit(lambda *a: run_trial(*a)) if has_user_code(model) else _run_trial
    if not reason:
        with jax.default_matmul_precision("highest"):
            return run(*given, trial, iterations)
    if any(map(values.is_tracer, jax.tree.leaves((model, trial)))):
        raise InputError(f"This needs float64: {reason}. Turn on jax_enable_x64.")
    with numerics("float64"), jax.ensure_compile_time_eval():
        found = jax.device_get(run(*given, trial, iterations))
    return jax.tree.map(jnp.asarray, found)


def run_trial(scenario: Scenario, estimator: Any, trial: ArrayLike, iterations: int) -> Trial:
    """`simulate`, with no checks and no `jit` of its own."""
    if not estimator.is_adaptive():
        return _batch_trial((scenario, estimator, trial, estimator.block_count(iterations)))
    recorded, even = recorded_iterations(iterations), even_iterations(iterations)
    parts, first = (scenario, estimator, trial), start(scenario, estimator, trial)
    state, curves = first, [score(scenario, estimator, first)[:1]]
    if len(recorded) > len(even):
        even = even[_EARLY_STEPS:]
        state, early = _record(*parts, state, recorded[recorded <= even[0]], 0)
        curves.append(early)
    state, late = _record(*parts, state, even, int(np.diff(even).min()))
    curve = jnp.concatenate([*curves, late])
    return _result(curve, recorded, *finish(scenario, estimator, state))


def _record(
    scenario: Scenario, estimator: Any, trial: ArrayLike, state: State, stops: np.ndarray, sure: int
) -> tuple[State, Array]:
    """The state at the last of `stops`, and the error at each after the first.

    Reverse mode needs loops of a static length. So from one stop to the next there are `sure`
    steps, and then as many as the longest gap needs, of which the surplus is skipped.
    """
    longest, one = int(np.diff(stops).max()), _stepper(scenario, estimator, trial)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def record(state: State, span: Array) -> tuple[State, Array]:
        first, end = span

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def if_due(n: Array, state: State) -> State:
            return lax.cond(first + n < end, one, lambda state, _: state, state, first + n)

        if sure:
            state = advance(scenario, estimator, trial, state, first, sure)
        if longest > sure:
            state = lax.fori_loop(sure, longest, if_due, state)
        return state, score(scenario, estimator, state)[0]

    return lax.scan(record, state, np.stack([stops[:-1], stops[1:]], axis=1).astype(np.int32))


_run_trial = eqx.filter_jit(run_trial)


def _result(curve: Array, recorded: np.ndarray, channel: Matrix, estimate: Matrix) -> Trial:
    curve = jnp.where(jnp.isnan(curve), jnp.inf, curve)
    return Trial(curve[-steady_window(recorded).sum() :].mean(), curve, estimate, channel)


def recorded_iterations(iterations: int) -> np.ndarray:
    """The iteration counts at which the error is taken.

    They are `even_iterations`, and steps of 6% at the start, where those are further apart.

    >>> recorded = recorded_iterations(10**6)
    >>> recorded[:3].tolist(), recorded[80:83].tolist(), recorded[-2:].tolist()
    ([0, 1, 2], [631, 668, 708], [998000, 1000000])
    """
    even = even_iterations(iterations)
    end = even[: _EARLY_STEPS + 1][-1]
    early = 10 ** (np.arange(_EARLY_PER_DECADE * np.log10(end)) / _EARLY_PER_DECADE)
    return np.union1d(even, early.round().astype(int))


def even_iterations(iterations: int) -> np.ndarray:
    """0, then at most 500 iteration counts at even steps.

    >>> even_iterations(5000)[:3].tolist(), even_iterations(3).tolist()
    ([0, 10, 20], [0, 1, 2, 3])
    """
    return np.unique(np.arange(CURVE_POINTS + 1) * iterations // CURVE_POINTS)


def steady_window(recorded: np.ndarray, windows: int = 1) -> np.ndarray:
    """Which recorded iterations lie in the last fifth of the run, or in so many such windows."""
    return 5 * recorded > (5 - windows) * recorded[-1]


def start(scenario: Scenario, estimator: AdaptiveEstimator, trial: ArrayLike) -> State:
    """The state of an adaptive estimator's trial before its first block."""
    given = pilots(scenario, trial, 1, estimator.uses_oracle)[1]
    first = for_link(estimator, scenario.link).init_from(
        given, scenario.key(trial, "estimator state")
    )
    return State(given.cursor, first)


def step(
    scenario: Scenario, estimator: AdaptiveEstimator, trial: ArrayLike, state: State, index: Any
) -> State:
    """The state after block number `index`, counted from 0."""
    return _stepper(scenario, estimator, trial)(state, index)


def _stepper(scenario: Scenario, estimator: AdaptiveEstimator, trial: ArrayLike) -> Any:
    """`step` of one trial, whose keys are derived outside any loop."""
    source, key = scenario.source(trial), scenario.key(trial, "estimator")
    estimator = for_link(estimator, scenario.link)

    def one(state: State, index: Any) -> State:
        following, block = source(state.scenario, index)
        return State(following, _update(estimator, state.estimator, block, fold_in(key, index)))

    return one


def advance(
    scenario: Scenario,
    estimator: AdaptiveEstimator,
    trial: ArrayLike,
    state: State,
    first: Any,
    count: Any,
) -> State:
    """The state after `count` steps from block `first`. Reverse mode needs a static `count`."""
    one = jax.checkpoint(_stepper(scenario, estimator, trial), prevent_cse=False)
    return lax.fori_loop(0, count, lambda n, state: one(state, first + n), state)


def score(scenario: Scenario, estimator: AdaptiveEstimator, state: State) -> Float[Array, " 2"]:
    """The means of |H − Ĥ|² and of |H|² over all entries."""
    link, truth = scenario.link, state.scenario.virtual
    pair = for_link(estimator, link).virtual_pair(state.estimator, truth, link)
    return _score(*(pair or finish(scenario, estimator, state)))


def finish(scenario: Scenario, estimator: AdaptiveEstimator, state: State) -> tuple[Matrix, Matrix]:
    """H and Ĥ."""
    found = for_link(estimator, scenario.link).estimate(state.estimator, scenario.link)
    return scenario.truth(state.scenario), checked_estimate(found, state.scenario.sensing)


def pilots(
    scenario: Scenario, trial: ArrayLike, blocks: int, oracle: bool = False
) -> tuple[Matrix, Pilots]:
    """H at the last of a trial's `blocks`, and those blocks as a batch estimator receives them.

    A block that only repeats another, noise included, is left out: it is no further evidence.
    """
    count, last, source = (
        scenario.distinct_blocks(blocks),
        scenario.init(trial),
        scenario.source(trial),
    )
    first = last
    if scenario.channel.moves:
        last = lax.fori_loop(0, count, lambda n, state: source(state, n)[0], first)
    told = Oracle.of(scenario, trial, last, count) if oracle else None
    return scenario.truth(last), Pilots(
        count, first.sensing, scenario.training.redrawn, source, first, told
    )


def estimate(
    estimator: Any, pilots: Pilots, key: PRNGKeyArray | None = None, iterations: int | None = None
) -> Matrix:
    """Ĥ from any pilots, such as `Pilots.recorded`. `key` is the trial's, from `draws.trial_key`.

    An adaptive estimator cycles through the blocks for `iterations`: by default, once.
    """
    key, estimator = trial_key(0, 0) if key is None else key, for_link(estimator, pilots.link)
    if not estimator.is_adaptive():
        found = estimator.estimate(pilots, stream(key, "estimator"))
        return checked_estimate(found, pilots.first_beams)

    def take(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        cursor, block = pilots.source(carry[0], index % pilots.count)
        return cursor, _update(estimator, carry[1], block, fold_in(stream(key, "estimator"), index))

    first = pilots.cursor, estimator.init_from(pilots, stream(key, "estimator state"))
    _, last = lax.fori_loop(0, iterations or pilots.count, take, first)
    return checked_estimate(estimator.estimate(last, pilots.link), pilots.first_beams)


def measure(
    scenario: Scenario,
    metric: Metric,
    trial: ArrayLike,
    channel: Matrix,
    estimate: Matrix,
    blocks: ArrayLike | None = None,
) -> dict[str, Float[Array, ""]]:
    """A metric's values in one trial, by name. A lone number has the name `value`.

    `blocks` is the number of pilot blocks that have passed. A metric that sends data needs it if
    the channel moves or there is an impairment.
    """
    scenario = scenario if blocks is None else scenario.after_pilots(trial, blocks)
    found = metric.measure(channel, estimate, scenario, scenario.key(trial, "metric"))
    named = found if isinstance(found, Mapping) else {"value": found}
    for name, value in named.items():
        if not eqx.is_array_like(value) or jnp.shape(value) or jnp.iscomplexobj(value):
            kind = jax.typeof(value) if eqx.is_array_like(value) else type(value).__name__
            raise InputError(
                f"The metric gives {kind} as `{name}`. Return one real number, or a dict of "
                "several: take abs() of a complex one, and .mean() or .max() of an array."
            )
    return {str(name): jnp.asarray(value, float) for name, value in named.items()}


def _update(estimator: AdaptiveEstimator, state: Any, block: Block, key: PRNGKeyArray) -> Any:
    following = estimator.step(state, block, key)
    before, after = (jax.tree.map(jax.typeof, one) for one in (state, following))
    if _layout(before) != _layout(after) and not any(x.weak_type for x in jax.tree.leaves(before)):
        raise InputError(
            f"The estimator starts with the state {_layout(before)}, and `step` returns "
            f"{_layout(after)}. The two must agree: start a matrix as "
            "jnp.zeros(sensing.link.shape, complex), and return the whole new state from `step`."
        )
    return following


def _layout(types: Any) -> str:
    return str(jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", types)).replace("'", "")


def _score(truth: Matrix, estimate: Matrix) -> Float[Array, " 2"]:
    energies = [jnp.vdot(z, z, precision="highest").real for z in (truth - estimate, truth)]
    return jnp.stack(energies) / truth.size


def _solve(inputs: tuple[Scenario, Any, ArrayLike, int]) -> Trial:
    scenario, estimator, trial, blocks = inputs
    channel, given = pilots(scenario, trial, blocks, estimator.uses_oracle)
    found = estimate(estimator, given, trial_key(scenario.seed, trial)).astype(complex)
    return _result(_score(channel, found)[::-1], np.array([0, blocks]), channel, found)


_batch_trial = eqx.filter_custom_jvp(_solve)


@_batch_trial.def_jvp
def _batch_trial_jvp(primals: Any, tangents: Any) -> tuple[Trial, Trial]:
    """Reverse mode cannot pass a loop whose length depends on the data, as a pursuit's does.

    So each scalar gets a forward pass of its own, and only the sum over them is transposed.
    """
    if primals[0][1].runs_on_host():
        raise InputError("A NumPy function has no derivative. Write it as a BatchEstimator.")
    tree: Any
    leaves, tree = jax.tree.flatten(primals[0], lambda leaf: leaf is None)
    moved = {i: t for i, t in enumerate(tree.flatten_up_to(tangents[0])) if t is not None}

    def along(directions: dict[int, Array]) -> tuple[Trial, Trial]:
        def solve(changed: dict[int, Array]) -> Trial:
            return _solve(tree.unflatten(changed.get(i, leaf) for i, leaf in enumerate(leaves)))

        return jax.jvp(solve, ({i: leaves[i] for i in directions},), (directions,))

    if len(moved) > _MOST_SCALARS or any(t.ndim or jnp.iscomplexobj(t) for t in moved.values()):
        return along(moved)
    found, slopes = zip(*(along({i: jnp.ones_like(leaves[i])}) for i in moved), strict=True)

    def total(*slope: Array) -> Array:
        return sum(one * t for one, t in zip(slope, moved.values(), strict=True))  # type: ignore[return-value]

    return found[0], jax.tree.map(total, *slopes)
