"""A sweep's trials: cells side by side, in calls to the devices that each take a moment."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mmw_jax import trial as core
from mmw_jax.engine.devices import Devices
from mmw_jax.engine.overlap import Background, call
from mmw_jax.engine.program import CHUNK_COEFFICIENTS, Program, coefficients
from mmw_jax.host import one_blas_thread
from mmw_jax.metrics import Metric, columns
from mmw_jax.parts import tracing
from mmw_jax.parts.tracing import numerics
from mmw_jax.results.outcomes import CURVE_TRIALS, WINDOWS, Outcomes
from mmw_jax.scenario import Scenario, ScenarioState
from mmw_jax.settings import Faults, SettingError

Tick = Callable[[float], None]
"""Called between calls to the device, with the trial-iterations done since the last time."""

STOPS_PER_CALL = 256
CALL_SECONDS = 0.4
LONGEST_STRIDE = 32

# A batch estimator's call gets the work of so many iterations of LMS on a full chunk: about a
# second. A trial is taken to hold a few arrays like its largest, and to pass over that many times.
_CALL_ITERATIONS = 2**14
_LARGEST_COPIES = 8
_LARGEST_PASSES = 64


class Model(NamedTuple):
    """A cell as a pytree. An adaptive estimator has no `blocks`, and one program for any number."""

    scenario: Scenario
    estimator: Any
    metrics: tuple[Metric, ...]
    blocks: int | None
    stride: int = 1
    """The iterations in `_advance`'s loop of static length."""


@dataclass(frozen=True, eq=False)
class Cell:
    """One estimator at one sweep point: all that decides the outcome of a trial."""

    scenario: Scenario
    estimator: Any
    iterations: int
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    keep_estimates: int = 0
    precision: str = "auto"

    @property
    def blocks(self) -> int:
        """The pilot blocks that the estimator sees."""
        return self.estimator.block_count(self.iterations)

    @property
    def recorded(self) -> np.ndarray | None:
        """The iterations of its learning curve, if it has one."""
        return core.recorded_iterations(self.blocks) if self.estimator.is_adaptive() else None

    @property
    def model(self) -> Model:
        blocks = None if self.estimator.is_adaptive() else self.blocks
        return Model(self.scenario, self.estimator, tuple(self.metrics.values()), blocks)

    def float64_reason(self) -> str | None:
        """Why the cell must be computed in float64, if it must."""
        if self.precision == "float64":
            return "the config asks for it"
        return self.estimator.float64_reason(self.scenario, self.iterations)

    def precision_on(self, devices: Devices) -> str:
        if (reason := self.float64_reason()) and devices.backend == "tpu":
            message = f"needs float64, which a TPU lacks: {reason}. Use --backend cpu or gpu."
            raise SettingError("estimator", message)
        return "float64" if reason else "float32"

    def metric_columns(self) -> dict[str, bool]:
        """The names of its metrics' values in the results, and whether each is an error rate."""
        found = dict[str, bool]()
        for label, metric in self.metrics.items():
            with (faults := Faults()).under(f"metrics.{label}"):
                values = _traced_once(_metric_values, (self.scenario, metric), "float32")
            faults.check()
            for name in columns(label, values):
                if name in found:
                    message = f"the name '{name}' is taken. Choose another for the metric."
                    raise SettingError("metrics", message)
                found[name] = metric.is_error_rate
        return found


def traced_trial(model: Model, trial: jax.Array) -> tuple[jax.Array, jax.Array]:
    """All that a cell computes, to be traced. For an adaptive estimator, the trial is short."""
    curve, matrices = _solve(model, trial)
    return curve, _measure((model.scenario, model.metrics, model.blocks or 2), trial, matrices)


def _solve(model: Model, trial: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The errors, and H and Ĥ."""
    found = core.run_trial(model.scenario, model.estimator, trial, model.blocks or 2)
    return found.curve, jnp.stack([found.channel, found.estimate]).astype(complex)


def _measure(model: tuple[Scenario, Any, Any], trial: jax.Array, matrices: jax.Array) -> jax.Array:
    """The values of all metrics, after so many pilot blocks."""
    scenario = model[0].after_pilots(trial, model[2])
    named = (core.measure(scenario, metric, trial, *matrices) for metric in model[1])
    return jnp.array([value for one in named for value in columns("", one).values()], float)


def _traced_once(find: Callable[[Any], Any], model: Any, precision: str) -> Any:
    """What `find` learns by tracing a model of this structure. Users' code is traced anew."""
    run = _on_zeros.__wrapped__ if tracing.has_user_code(model) else _on_zeros
    return run(find, tracing.Structure.of(model), precision)


@functools.lru_cache(maxsize=256)
def _on_zeros(find: Callable[[Any], Any], structure: tracing.Structure, precision: str) -> Any:
    types = [leaf for leaf in structure.leaves if isinstance(leaf, jax.ShapeDtypeStruct)]
    with numerics(precision):
        return find(structure.fill([np.zeros(x.shape, x.dtype) for x in types]))


def _metric_values(model: tuple[Scenario, Metric]) -> dict[str, Any]:
    matrix = jax.ShapeDtypeStruct(model[0].link.channel_shape, np.complex64)
    # A new function each time, as JAX would else reuse the trace of users' code that has changed.
    return eqx.filter_eval_shape(lambda *given: core.measure(*given), *model, 0, matrix, matrix, 1)


def largest_array(model: Model, precision: str) -> int:
    """The bytes of the largest array in a batch estimator's trial, found by tracing it."""
    return _traced_once(_largest_array, model._replace(metrics=()), precision)


def _largest_array(model: Model) -> int:
    return tracing.largest_array(tracing.trace(traced_trial, model))


def _start_scenario(scenario: Scenario, trial: jax.Array) -> ScenarioState:
    return scenario.init(trial)


def start_estimator(model: Model, trial: jax.Array) -> Any:
    return core.start(model.scenario, model.estimator, trial).estimator


def _advance(model: Model, trial: jax.Array, state: core.State, stops: Any, count: Any) -> Any:
    """Runs from iteration `stops[0]` to `stops[count]`, and scores each stop after the first.

    From one stop to the next it takes whole strides, and then what is left one by one.
    """
    parts, stride = (model.scenario, model.estimator), model.stride
    steps = functools.partial(core.advance, *parts, trial)

    def record(n: jax.Array, carry: tuple[core.State, jax.Array]) -> tuple[core.State, jax.Array]:
        state, first, end = carry[0], stops[n], stops[n + 1]
        if stride > 1:
            first, state = lax.while_loop(
                lambda at: at[0] + stride <= end,
                lambda at: (at[0] + stride, steps(at[1], at[0], stride)),
                (first, state),
            )
        state = steps(state, first, end - first)
        return state, carry[1].at[n].set(core.score(*parts, state))

    return lax.fori_loop(0, count, record, (state, jnp.zeros((len(stops) - 1, 2))))


def stride(iterations: int, backend: str) -> int:
    """A static trip count that nearly divides the gap between two recorded iterations.

    A GPU's host waits for the device at each turn of a loop with a traced bound. A CPU does not,
    and is spared the second copy of the iteration.

    >>> [stride(n, "gpu") for n in (64, 5000, 20_000, 10**6)], stride(5000, "cpu")
    ([1, 10, 20, 31], 1)
    """
    gap = 1 if backend == "cpu" else max(1, iterations // core.CURVE_POINTS)
    return gap // math.ceil(gap / LONGEST_STRIDE)


def _finish(model: Model, trial: jax.Array, state: core.State) -> jax.Array:
    return jnp.stack(core.finish(model.scenario, model.estimator, state)).astype(complex)


@np.errstate(all="ignore")
def reduce(
    trial: np.ndarray, recorded: np.ndarray, errors: np.ndarray, powers: Any, *measured: np.ndarray
) -> Outcomes:
    """Outcomes from errors and channel powers, each trials × recorded iterations."""
    errors = np.where(np.isfinite(errors), errors, np.inf).astype(float)
    last, windows = core.steady_window(recorded), np.full((len(trial), WINDOWS), np.nan)
    if len(recorded) > WINDOWS:
        late = errors[:, -max(WINDOWS, core.steady_window(recorded, 2).sum()) :]
        windows = np.stack([part.mean(axis=1) for part in np.array_split(late, WINDOWS, 1)], 1)
    return Outcomes(
        trial,
        initial=errors[:, 0].copy(),
        lowest=errors.min(axis=1),
        jump=np.fmax.reduce(errors[:, 1:] / errors[:, :-1], axis=1),
        windows=windows,
        steady=errors[:, last].mean(axis=1),
        final=errors[:, -1].copy(),
        normalized=(errors / powers)[:, last].mean(axis=1),
        metrics=measured[0].astype(float),
        curves=errors[trial < CURVE_TRIALS],
        matrices=measured[1].astype(complex),
    )


class Simulation(Program):
    """Cells that differ only in traced values, and so run side by side in one program.

    While the devices work, the host runs the jobs of `background`.
    """

    def __init__(
        self,
        cells: Sequence[Cell],
        devices: Devices,
        precision: str = "float32",
        background: Background | None = None,
    ) -> None:
        first, self.cells, self.background = cells[0], cells, background or Background()
        self.adaptive = first.estimator.is_adaptive()
        length = stride(first.blocks, devices.backend) if self.adaptive else 1
        models = [cell.model._replace(stride=length, metrics=()) for cell in cells]
        one_block = not self.adaptive and first.blocks == 1
        super().__init__(models, coefficients(first.scenario), devices, precision, one_block)
        self.recorded = np.array([0, first.blocks]) if first.recorded is None else first.recorded
        # The scenario's first state and the metrics are programs that all estimators share.
        self.scenarios = Program([c.scenario for c in cells], 1, devices, precision, one_block=True)
        self.start_scenario = self.scenarios.jitted(_start_scenario)
        judged = [(cell.scenario, cell.model.metrics, np.int32(cell.blocks)) for cell in cells]
        self.metrics = Program(judged, 1, devices, precision, one_block=True)
        self.measure = self.metrics.jitted(_measure, 1)
        self.solve, self.start_estimator = self.jitted(_solve), self.jitted(start_estimator)
        self.advance, self.finish = self.jitted(_advance, 1, 2), self.jitted(_finish, 1)
        self._span, self._span_is_known = 1, False
        # Users' code may call back into Python, where it must not see a job's settings of JAX.
        calls_back = tracing.has_user_code(first.model) or first.estimator.runs_on_host()
        self._during_calls = Background() if calls_back else self.background

    def most_trials(self) -> int:
        most = super().most_trials()
        if self.adaptive:
            return most
        cell, points = self.cells[0], len(self.cells)
        largest = points * largest_array(cell.model, self.precision)
        work = self.load * cell.estimator.relative_cost(cell.iterations)
        work = max(work, _LARGEST_PASSES * largest / np.dtype(np.complex64).itemsize)
        in_time = int(CHUNK_COEFFICIENTS[self.devices.backend] * _CALL_ITERATIONS / work)
        return min(most, in_time, self.devices.memory // (_LARGEST_COPIES * largest))

    def calls(self, chunk: int) -> list[tuple[Any, ...]]:
        with numerics(self.precision):
            given, scenarios = self.inputs(chunk), self.scenarios.inputs(chunk)
            shape = chunk, len(self.cells), 2, *self.cells[0].scenario.link.channel_shape
            matrices = self.devices.type_of(jax.ShapeDtypeStruct(shape, complex), by_trial=True)
            measures = [(self.measure, *self.metrics.inputs(chunk), matrices)]
            measures *= bool(self.cells[0].metrics)
            if not self.adaptive:
                return [(self.solve, *given), *measures]
            starts = [(self.start_scenario, *scenarios), (self.start_estimator, *given)]
            state = core.State(*(start.eval_shape(*inputs) for start, *inputs in starts))
            state = jax.tree.map(functools.partial(self.devices.type_of, by_trial=True), state)
            stops = map(self.devices.type_of, _padded([0]))
            ends = [(self.finish, *given, state)] * self._measures(0)
            return [(self.advance, *given, state, *stops), *starts, *ends, *measures]

    def compile(self, chunk: int) -> list[Future[Any]]:
        """Begins to compile all of `calls`."""
        with numerics(self.precision):
            return [self.background.compile(*each) for each in self.calls(chunk)]

    def warm_up(self, chunk: int) -> None:
        """Compiles all that a chunk of this size calls, so that a timing leaves it out."""
        for future in self.compile(chunk):
            future.result()
        with numerics(self.precision), one_blas_thread():
            if self.adaptive:
                self._iterate(np.zeros(1), self.indices(np.zeros(1), chunk), self.recorded[:1])

    def start(self, indices: jax.Array) -> core.State:
        """The state of these trials before their first block."""
        scenario = call(self.start_scenario, self.scenarios.leaves, indices)
        return core.State(scenario, call(self.start_estimator, self.leaves, indices))

    def run(
        self, trials: np.ndarray, chunk: int | None = None, tick: Tick = lambda done: None
    ) -> Iterator[list[Outcomes]]:
        """Each chunk's outcomes, cell by cell."""
        if chunk is None:
            compiling = self.compile(self.first_chunk(len(trials)))
            self.background.wait(lambda: all(f.done() for f in compiling), self._idle(tick))

        def work(part: np.ndarray, indices: jax.Array) -> list[Outcomes]:
            if self.adaptive:
                found = self._iterate(part, indices, self.recorded, tick)
            else:
                found = self._solve(indices, tick)
            kept = np.sum(part < self.cells[0].keep_estimates)
            arrays = [rows[: len(part)] for rows in found[:3]] + [found[3][:kept]]
            points = range(len(self.cells))
            return [reduce(part, self.recorded, *(rows[:, n] for rows in arrays)) for n in points]

        for outcomes in self.chunks(work, trials, chunk):
            yield outcomes
            if not self.adaptive:
                tick(len(outcomes[0]) * self.cells[0].blocks)

    def _idle(self, tick: Tick) -> Callable[[], None]:
        """Several hosts must tick equally often, and so do not tick while they wait."""
        return lambda: tick(0) if self.devices.hosts == 1 else None

    def _solve(self, indices: jax.Array, tick: Tick) -> tuple[np.ndarray, ...]:
        """A batch estimator is one call however long it takes, so this ticks while it waits."""
        tick(0)
        errors, matrices = call(self.solve, self.leaves, indices)
        self._during_calls.wait(errors.is_ready, self._idle(tick))
        errors = self.devices.fetch(errors)
        return errors, errors[..., :1], *self._measured(indices, matrices, tick)

    def _measured(self, indices: jax.Array, matrices: jax.Array, tick: Tick) -> tuple[Any, Any]:
        """The metrics' values, and H and Ĥ, on the host."""
        if not self.cells[0].metrics:
            return np.zeros((*matrices.shape[:2], 0)), self.devices.fetch(matrices)
        values = call(self.measure, self.metrics.leaves, indices, matrices)
        self._during_calls.wait(values.is_ready, self._idle(tick))
        return self.devices.fetch((values, matrices))

    def _iterate(
        self, part: np.ndarray, indices: jax.Array, pending: np.ndarray, tick: Tick = lambda _: None
    ) -> tuple[np.ndarray, ...]:
        """Errors, channel powers, metrics and matrices, each with the axes trials × points."""
        state, scores, position = self.start(indices), [], 0
        while len(pending):
            due = pending[pending <= position + self._span][:STOPS_PER_CALL]
            stops = [position, *(due if len(due) else [position + self._span])]
            began = time.perf_counter()
            state, taken = call(self.advance, self.leaves, indices, state, *self.stops(stops))
            timed = not (self._span_is_known and self._during_calls.work_until(taken.is_ready))
            scores.append(self.devices.fetch(taken)[:, :, : len(due)].copy())
            done, position, pending = stops[-1] - position, stops[-1], pending[len(due) :]
            fits = done * CALL_SECONDS / (time.perf_counter() - began) if timed else self._span
            if done and len(pending):
                self._span_is_known = fits <= 8 * self._span
                self._span = self.devices.agree_on(int(np.clip(fits, 1, 8 * self._span)))
            tick(done * len(part))
        cell, points = self.cells[0], len(self.cells)
        measured = (
            np.zeros((len(part), points, 0)),
            np.zeros((0, points, 2, *cell.scenario.link.channel_shape)),
        )
        if self._measures(part[0]):
            measured = self._measured(indices, call(self.finish, self.leaves, indices, state), tick)
        return *np.moveaxis(np.concatenate(scores, axis=2), -1, 0), *measured

    def _measures(self, trial: int) -> bool:
        """Whether a chunk that starts at this trial needs more than its errors."""
        return bool(self.cells[0].metrics or trial < self.cells[0].keep_estimates)

    def stops(self, stops: Sequence[int]) -> list[jax.Array]:
        return list(map(self.devices.put, _padded(stops)))


def _padded(stops: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    padded = np.pad(np.array(stops, np.int32), (0, STOPS_PER_CALL + 1 - len(stops)))
    return padded, np.array(len(stops) - 1, np.int32)
