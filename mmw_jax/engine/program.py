"""Functions of one trial, vmapped over trials and sweep points, chunked, sharded and compiled."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from mmw_jax.engine.devices import TRIAL_AXIS, Devices
from mmw_jax.engine.overlap import Background, call, executable, wait
from mmw_jax.host import one_blas_thread
from mmw_jax.parts.tracing import Structure, has_user_code, numerics, traced_leaves
from mmw_jax.scenario import Scenario

# Coefficients in flight on a device. A CPU core wants them in its cache; an accelerator wants
# enough to hide its launches, and few enough that a lost chunk costs seconds.
CHUNK_COEFFICIENTS = {"cpu": 2**14, "gpu": 2**22, "tpu": 2**22}
MAX_TRIALS_PER_DEVICE = 4096

# Each CPU device has a core to itself, so a kernel split among threads only contends. Level 2
# compiles sooner than the default, 3, and runs as fast.
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 2,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def compiler_options(
    devices: Devices, one_block: bool = False, batched: bool = False
) -> dict[str, Any]:
    """Those for a program of `one_block` or with a loop, and with several trials on a device."""
    if devices.backend != "cpu":
        return {}
    if jax.__version_info__ < (0, 11):
        # The older code generator takes a third less time, but is slow in a loop over blocks.
        return _CPU_OPTIONS | ({"xla_cpu_use_fusion_emitters": False} if one_block else {})
    # YNNPACK shares even a small product among threads, where Eigen runs each on its own device.
    eigen = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE"}
    return _CPU_OPTIONS | (eigen if batched and not one_block else {})


def coefficients(scenario: Scenario) -> int:
    """The size of the largest array that every trial holds."""
    link = scenario.link
    return max(link.subcarriers * math.prod(link.beamspace_shape), math.prod(scenario.block_shape))


class Program:
    """Models of one structure, side by side on the devices. A model is any pytree of parts.

    Only the numbers that differ among them get an axis of points. All that depends on none of
    those, such as the noise draws in a sweep over SNR, is then computed once for all points.
    `size` is the entries in the largest array of one model's trial, and `one_block` says that no
    function loops over pilot blocks.
    """

    def __init__(
        self,
        models: Sequence[Any],
        size: int,
        devices: Devices,
        precision: str = "float32",
        one_block: bool = False,
    ) -> None:
        self.devices, self.precision, self.load = devices, precision, size * len(models)
        columns = list(zip(*map(traced_leaves, models), strict=True))
        varying = [any(x is not c[0] and not np.array_equal(x, c[0]) for x in c) for c in columns]
        self.host_leaves = [
            np.asarray(c if v else c[0]) for c, v in zip(columns, varying, strict=True)
        ]
        options = compiler_options(devices, one_block, 2 * size <= CHUNK_COEFFICIENTS["cpu"])
        self._key = Structure.of(models[0]), tuple(varying), len(models), tuple(options.items())
        self._has_user_code = has_user_code(models[0])

    @functools.cached_property
    def leaves(self) -> list[jax.Array]:
        with numerics(self.precision):
            return [self.devices.put(leaf) for leaf in self.host_leaves]

    def jitted(self, function: Callable[..., Any], carried: int = 0, shared: int = 0) -> Any:
        """`function(model, trial, *carried, *shared)`, to be called with `leaves` for the model.

        Outputs and carried arguments have the axes trials × points. Shared ones serve all.
        """
        key = function, carried, shared, *self._key
        if not self._has_user_code:
            return _jit_once(self.devices, *key)
        if key not in self.devices.programs:
            self.devices.programs[key] = _jit(self.devices, *key)
        return self.devices.programs[key]

    def mapped(self, function: Callable[..., Any], shared: int = 0) -> Callable[..., Any]:
        """`jitted` without the `jit`, for a caller that goes on to differentiate it."""
        return _mapped(self.devices, function, 0, shared, *self._key[:-1])

    def indices(self, trials: np.ndarray, chunk: int) -> jax.Array:
        """The trials' numbers, padded to a chunk and shared out among the devices."""
        padded = np.pad(trials, (0, chunk - len(trials)), "edge").astype(np.int32)
        return self.devices.put(padded, by_trial=True)

    def inputs(self, chunk: int) -> tuple[Any, Any]:
        """The types of `leaves` and of `indices`, from which a program can be compiled."""
        indices = self.devices.type_of(np.empty(chunk, np.int32), by_trial=True)
        return list(map(self.devices.type_of, self.host_leaves)), indices

    def calls(self, chunk: int) -> list[tuple[Any, ...]]:
        """Each jitted function that a chunk is known to call, with its types; the main first."""
        return []

    def memory(self, chunk: int) -> int:
        """The bytes that the largest of `calls` takes on each device. It compiles them all."""
        with numerics(self.precision):
            uses = [executable(*each).memory_analysis() for each in self.calls(chunk)]
        sizes = (
            u.argument_size_in_bytes
            + u.output_size_in_bytes
            - u.alias_size_in_bytes
            + u.temp_size_in_bytes
            for u in uses
        )
        return max(sizes, default=0)

    def most_trials(self) -> int:
        """The trials that suit one device, by what is known before compiling."""
        return min(CHUNK_COEFFICIENTS[self.devices.backend] // self.load, MAX_TRIALS_PER_DEVICE)

    def first_chunk(self, trials: int, most: int | None = None) -> int:
        """The size of equal chunks with at most so many trials on each device."""
        count, most = self.devices.count, max(1, most or self.most_trials())
        return count * math.ceil(trials / (math.ceil(trials / (most * count)) * count))

    def chunk_size(self, trials: int) -> int:
        """Trials per chunk: `first_chunk`, or fewer if the compiler finds that those do not fit."""
        chunk = self.first_chunk(trials)
        while True:
            each = chunk // self.devices.count
            try:
                share = self.memory(chunk) / self.devices.memory
            except jax.errors.JaxRuntimeError as error:  # A TPU refuses to compile such a chunk.
                if not _is_out_of_memory(error) or each == 1:
                    raise
                share = 4
            most = self.devices.agree_on(each if share <= 1 else max(1, int(each / share)))
            if most == each:
                return chunk
            chunk = self.first_chunk(trials, most)

    def chunks(
        self, work: Callable[[np.ndarray, jax.Array], Any], trials: np.ndarray, chunk: int | None
    ) -> Iterator[Any]:
        """`work(trials, indices)` for each chunk. Out of memory, it goes on with half."""
        count = self.devices.count
        each = math.ceil((chunk or self.chunk_size(len(trials))) / count)
        while len(part := trials[: each * count]):
            try:
                with numerics(self.precision), one_blas_thread():
                    done = work(part, self.indices(part, each * count))
            except jax.errors.JaxRuntimeError as error:
                if not _is_out_of_memory(error) or each == 1 or self.devices.hosts > 1:
                    raise
                each //= 2
                continue
            trials = trials[len(part) :]
            yield done

    def map(
        self, function: Callable[[Any, Any], Any], trials: np.ndarray, chunk: int | None = None
    ) -> Any:
        """`function(model, trial)` for the first model and each trial, stacked on the host."""

        def work(part: np.ndarray, indices: jax.Array) -> Any:
            found = call(self.jitted(function), self.leaves, indices)
            # Ctrl-C is not heard while JAX itself waits.
            wait(lambda: all(array.is_ready() for array in jax.tree.leaves(found)))
            return jax.tree.map(lambda rows: rows[: len(part), 0], self.devices.fetch(found))

        return jax.tree.map(lambda *rows: np.concatenate(rows), *self.chunks(work, trials, chunk))

    def prepare_map(
        self, function: Callable[..., Any], trials: int, later: Background
    ) -> Future[Any]:
        """Begins to compile what `map` will call."""
        with numerics(self.precision):
            return later.compile(self.jitted(function), *self.inputs(self.first_chunk(trials)))


def _is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower()


def _jit(
    devices: Devices, function: Callable[..., Any], carried: int, shared: int, *key: Any
) -> Any:
    *models, options = key
    # A function with shared arguments is a loop's body, and returns its state anew.
    donated = range(2, 2 + carried) if shared else ()
    mapped = _mapped(devices, function, carried, shared, *models)
    return jax.jit(mapped, donate_argnums=donated, compiler_options=dict(options))


def _mapped(
    devices: Devices,
    function: Callable[..., Any],
    carried: int,
    shared: int,
    structure: Structure,
    varying: tuple[bool, ...],
    points: int,
) -> Callable[..., Any]:
    def one(leaves: list[Any], *arguments: Any) -> Any:
        return function(structure.fill(leaves), *arguments)

    rest = (0,) * carried + (None,) * shared

    def alone(leaves: list[Any], trial: Any, *arguments: Any) -> Any:
        """Within a loop, XLA copies arrays to move an axis of length 1."""
        own = jax.tree.map(lambda x: x[0], arguments[:carried])
        return jax.tree.map(
            lambda x: jnp.asarray(x)[None], one(leaves, trial, *own, *arguments[carried:])
        )

    axes = [0 if v else None for v in varying], None, *rest
    by_point = jax.vmap(one, axes, axis_size=points) if points > 1 else alone
    split, replicated = PartitionSpec(TRIAL_AXIS), PartitionSpec()
    return jax.shard_map(
        jax.vmap(by_point, (None, 0, *rest)),
        mesh=devices.mesh,
        in_specs=(replicated, split, *(split,) * carried, *(replicated,) * shared),
        out_specs=split,
        check_vma=False,
    )


_jit_once = functools.lru_cache(maxsize=256)(_jit)
