"""The host loop: a batch of cells, run chunk by chunk in calls that each take a moment."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from mmw_jax.engine import program
from mmw_jax.engine.devices import Devices, numerics, one_blas_thread
from mmw_jax.engine.fingerprint import has_user_code
from mmw_jax.engine.program import Program, Structure
from mmw_jax.engine.trial import Model
from mmw_jax.experiment import Cell
from mmw_jax.results.outcomes import Outcomes, recorded_iterations

Tick = Callable[[float], None]
"""Called between calls to the device, with the trial-iterations done since the last time."""

# Coefficients in flight on a device. A CPU core wants them in its cache; an accelerator wants
# enough to hide its launches, and few enough that a lost chunk costs seconds.
CHUNK_COEFFICIENTS = {"cpu": 2**14, "gpu": 2**22, "tpu": 2**22}
MAX_TRIALS_PER_DEVICE = 4096
STOPS_PER_CALL = 64
CALL_SECONDS = 0.4


def coefficients(cell: Cell) -> int:
    """The size of the largest array that every trial of the cell holds."""
    link = cell.scenario.link
    return max(math.prod(link.beamspace_shape), math.prod(cell.scenario.training.shape(link)))


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower()


class Simulation:
    """Cells that differ only in traced values, and so run side by side in one program."""

    def __init__(self, cells: Sequence[Cell], devices: Devices, precision: str = "float32") -> None:
        models = [Model.of(cell) for cell in cells]
        self.cells, self.devices, self.precision = cells, devices, precision
        self.adaptive = models[0].adaptive
        leaves, varying = program.stack(models)
        self.program = Program(Structure.of(models[0]), varying, len(cells), devices)
        if not has_user_code(cells[0]):  # A user's code can change under an unchanged class.
            self.program = program.shared(self.program)
        with numerics(precision):
            self.leaves = [devices.put(leaf) for leaf in leaves]
        blocks = cells[0].blocks
        self.iterations = recorded_iterations(blocks) if self.adaptive else np.array([0, blocks])
        self._span = 1

    def chunk_size(self, trials: int) -> int:
        """Trials per chunk: as many as suit the devices and fit their memory, in equal chunks."""
        load = coefficients(self.cells[0]) * len(self.cells)
        most = min(max(1, CHUNK_COEFFICIENTS[self.devices.backend] // load), MAX_TRIALS_PER_DEVICE)
        while True:
            chunks = math.ceil(trials / (most * self.devices.count))
            each = math.ceil(trials / (chunks * self.devices.count))
            share = self.memory(each * self.devices.count) / self.devices.memory
            most = self.devices.agree_on(each if share <= 1 else max(1, int(each / share)))
            if most == each:
                return each * self.devices.count

    def compiled(self, chunk: int) -> Any:
        """The main program, compiled for chunks of this size."""
        with numerics(self.precision):
            trials = self.devices.put(np.zeros(chunk, np.int32), by_trial=True)
            if not self.adaptive:
                return self.program.solve.lower(self.leaves, trials).compile()
            state = jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=trials.sharding),
                self.program.start.eval_shape(self.leaves, trials),
            )
            return self.program.advance.lower(
                self.leaves, trials, state, *self._stops([0])
            ).compile()

    def warm_up(self, chunk: int) -> None:
        """Compiles all that a chunk of this size calls, so that a timing leaves it out."""
        self.compiled(chunk)
        with numerics(self.precision):
            trials = self.devices.put(np.zeros(chunk, np.int32), by_trial=True)
            if self.adaptive:
                state = self.program.start(self.leaves, trials)
                state, _ = self.program.advance(self.leaves, trials, state, *self._stops([0]))
                if self.cells[0].data_streams:
                    state = self.program.finish(self.leaves, trials, state)
                jax.block_until_ready(state)

    def memory(self, chunk: int) -> int:
        """The bytes that the main program takes on each device."""
        use = self.compiled(chunk).memory_analysis()
        held = use.argument_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes
        return held + use.temp_size_in_bytes

    def run(
        self, trials: np.ndarray, chunk: int | None = None, tick: Tick = lambda done: None
    ) -> Iterator[list[Outcomes]]:
        """Each chunk's outcomes, cell by cell. Out of memory, it halves the chunk and goes on."""
        count = self.devices.count
        each = math.ceil((chunk or self.chunk_size(len(trials))) / count)
        while len(trials):
            try:
                outcomes = self._chunk(trials[: each * count], each * count, tick)
            except jax.errors.JaxRuntimeError as error:
                if not is_out_of_memory(error) or each == 1 or self.devices.hosts > 1:
                    raise
                each //= 2
                continue
            trials = trials[each * count :]
            yield outcomes

    def _chunk(self, trials: np.ndarray, size: int, tick: Tick) -> list[Outcomes]:
        count = len(trials)
        with numerics(self.precision), one_blas_thread():
            padded = np.pad(trials, (0, size - count), "edge").astype(np.int32)
            indices = self.devices.put(padded, by_trial=True)
            if self.adaptive:
                scores, rates = self._iterate(indices, lambda done: tick(done * count))
            else:
                scores, rates = self._solve(indices, tick)
        return [
            Outcomes.from_errors(
                trials, self.iterations, mine[..., 0], mine[..., 1], rates[:count, i]
            )
            for i, mine in enumerate(scores[:count].swapaxes(0, 1))
        ]

    def _solve(self, indices: jax.Array, tick: Tick) -> tuple[np.ndarray, np.ndarray]:
        """A batch estimator is one call however long it takes, so this ticks while it waits."""
        tick(0)
        running, began = self.program.solve(self.leaves, indices), time.perf_counter()
        while self.devices.hosts == 1 and not running[0].is_ready():
            time.sleep(min(CALL_SECONDS, (time.perf_counter() - began) / 50))
            tick(0)
        return self.devices.fetch(running)

    def _iterate(self, indices: jax.Array, tick: Tick) -> tuple[np.ndarray, np.ndarray]:
        state = self.program.start(self.leaves, indices)
        scores, position, pending = [], 0, self.iterations
        while len(pending):
            due = pending[pending <= position + self._span][:STOPS_PER_CALL]
            stops = [position, *(due if len(due) else [position + self._span])]
            began = time.perf_counter()
            state, taken = self.program.advance(self.leaves, indices, state, *self._stops(stops))
            taken = self.devices.fetch(taken)
            scores += [taken[:, :, : len(due)]] if len(due) else []
            done, position, pending = stops[-1] - position, stops[-1], pending[len(due) :]
            fits = done * CALL_SECONDS / (time.perf_counter() - began)
            if done and len(pending):
                self._span = self.devices.agree_on(int(np.clip(fits, 1, 8 * self._span)))
            tick(done)
        rates = np.zeros((len(indices), len(self.cells), 0))
        if self.cells[0].data_streams:
            rates = self.devices.fetch(self.program.finish(self.leaves, indices, state))
        return np.concatenate(scores, axis=2), rates

    def _stops(self, stops: Sequence[int]) -> tuple[jax.Array, jax.Array]:
        padded = np.pad(np.array(stops, np.int32), (0, STOPS_PER_CALL + 1 - len(stops)))
        return self.devices.put(padded), self.devices.put(np.array(len(stops) - 1, np.int32))
