"""Functions of one trial, vmapped over trials and sweep points, sharded and compiled."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.sharding import PartitionSpec

from mmw_jax.engine import trial
from mmw_jax.engine.devices import TRIAL_AXIS, Devices, numerics
from mmw_jax.engine.trial import Model

# Each CPU device has a core to itself, so a kernel split among threads only contends. And JAX
# 0.7 and 0.10 drop optimization barriers ahead of fusion, unless their expander is left out.
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def compiler_options(devices: Devices) -> dict[str, Any] | None:
    return _CPU_OPTIONS if devices.backend == "cpu" else None


def is_traced(leaf: Any) -> bool:
    return isinstance(leaf, float | complex) or eqx.is_array(leaf)


@dataclass(frozen=True)
class Structure:
    """What is static in a model. Models of one structure share a compiled program."""

    tree: Any
    leaves: tuple[Any, ...]
    """Each static leaf, and the shape of each traced one."""

    @classmethod
    def of(cls, model: Any) -> "Structure":
        leaves, tree = jax.tree.flatten(model)
        return cls(tree, tuple(map(_outline, leaves)))

    def fill(self, traced: Sequence[Any]) -> Any:
        rest = iter(traced)
        leaves = [next(rest) if isinstance(s, jax.ShapeDtypeStruct) else s for s in self.leaves]
        return jax.tree.unflatten(self.tree, leaves)

    @property
    def traced(self) -> list[jax.ShapeDtypeStruct]:
        return [leaf for leaf in self.leaves if isinstance(leaf, jax.ShapeDtypeStruct)]


def _outline(leaf: Any) -> Any:
    return jax.ShapeDtypeStruct(np.shape(leaf), np.result_type(leaf)) if is_traced(leaf) else leaf


def trace(structure: Structure, precision: str) -> Any:
    """The jaxpr of one whole trial. Nothing is computed."""
    with numerics(precision):
        dtypes = [jax.dtypes.canonicalize_dtype(leaf.dtype) for leaf in structure.traced]
        leaves = map(jax.ShapeDtypeStruct, [leaf.shape for leaf in structure.traced], dtypes)
        function = jax.make_jaxpr(lambda leaves, index: trial.whole(structure.fill(leaves), index))
        return function(list(leaves), np.int32(0))


def stack(models: Sequence[Model]) -> tuple[list[np.ndarray], tuple[bool, ...]]:
    """The traced leaves of models of one structure, and which of them differ among the models.

    Only those get an axis of points. All that depends on none of them, such as the noise draws
    in a sweep over SNR, is then computed once for all points.
    """
    columns = zip(*(filter(is_traced, jax.tree.leaves(model)) for model in models), strict=True)
    leaves, varying = [], []
    for first, *rest in columns:
        varying.append(not all(leaf is first or np.array_equal(leaf, first) for leaf in rest))
        leaves.append(np.stack([first, *rest]) if varying[-1] else np.asarray(first))
    return leaves, tuple(varying)


@dataclass(frozen=True)
class Program:
    """The compiled steps for one structure. Each takes the stacked leaves and the trial indices.

    Outputs have the axes trials × points.
    """

    structure: Structure
    varying: tuple[bool, ...]
    points: int
    devices: Devices

    @functools.cached_property
    def start(self) -> Any:
        return self.compile(trial.start)

    @functools.cached_property
    def advance(self) -> Any:
        return self.compile(trial.advance, carried=1, shared=2, donate=True)

    @functools.cached_property
    def finish(self) -> Any:
        return self.compile(trial.finish, carried=1)

    @functools.cached_property
    def solve(self) -> Any:
        return self.compile(trial.solve)

    @functools.cached_property
    def drawn(self) -> Any:
        return self.compile(trial.drawn)

    def compile(
        self, function: Callable[..., Any], carried: int = 0, shared: int = 0, donate: bool = False
    ) -> Any:
        """Jits `function(model, trial, *carried, *shared)`.

        Carried arguments have the axes trials × points, and shared ones are the same for all.
        """

        def one(leaves: list[Any], *arguments: Any) -> Any:
            return function(self.structure.fill(leaves), *arguments)

        rest = (0,) * carried + (None,) * shared
        by_point = [0 if varies else None for varies in self.varying]
        points = jax.vmap(one, (by_point, None, *rest), axis_size=self.points)
        trials = jax.vmap(points, (None, 0, *rest))
        split, whole = PartitionSpec(TRIAL_AXIS), PartitionSpec()
        sharded = jax.shard_map(
            trials,
            mesh=self.devices.mesh,
            in_specs=(whole, split, *(split,) * carried, *(whole,) * shared),
            out_specs=split,
            check_vma=False,
        )
        options = compiler_options(self.devices)
        return jax.jit(sharded, donate_argnums=(2,) if donate else (), compiler_options=options)


@functools.lru_cache(maxsize=64)
def shared(program: Program) -> Program:
    """The first of all equal programs, with whatever it has compiled."""
    return program
