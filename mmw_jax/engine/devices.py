"""The devices of a run, on one host or on several."""

import contextlib
import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any, Literal, get_args

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mmw_jax.settings import InputError

Backend = Literal["cpu", "gpu", "tpu"]

TRIAL_AXIS = "trial"
_CPU_MEMORY = 2**31
_THREADS = "PJRT_NPROC"


@dataclass(frozen=True)
class Devices:
    """Every device of one back end. Trials are shared out among them."""

    backend: Backend
    mesh: Mesh
    programs: dict[Any, Any] = field(default_factory=dict, compare=False)
    """What was compiled of users' code, which may change, and so is kept for one run only."""

    @classmethod
    def of(cls, backend: Backend, devices: list[Any]) -> "Devices":
        return cls(backend, Mesh(np.array(devices), (TRIAL_AXIS,)))

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def hosts(self) -> int:
        return len({device.process_index for device in self.mesh.devices})

    @property
    def leader(self) -> bool:
        """Whether this is the one process that reads and writes files."""
        return jax.process_index() == 0

    @property
    def allocated(self) -> int:
        """The bytes that JAX may take on each device."""
        return (self.mesh.local_devices[0].memory_stats() or {}).get("bytes_limit", _CPU_MEMORY)

    @property
    def memory(self) -> int:
        """The bytes that one program may take of those."""
        return self.allocated // 2

    def local(self) -> "Devices":
        return self if self.hosts == 1 else Devices.of(self.backend, self.mesh.local_devices)

    def type_of(self, array: Any, by_trial: bool = False) -> jax.ShapeDtypeStruct:
        """The type of such an array on every device, or shared out along its first axis."""
        spec = PartitionSpec(TRIAL_AXIS) if by_trial else PartitionSpec()
        return jax.ShapeDtypeStruct(
            array.shape,
            jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True),
            sharding=NamedSharding(self.mesh, spec),
            weak_type=getattr(array, "weak_type", False),
        )

    def put(self, array: np.ndarray, by_trial: bool = False) -> jax.Array:
        """The array on the devices, with that type."""
        placed = self.type_of(array, by_trial)
        array = np.asarray(array, placed.dtype)
        return jax.make_array_from_callback(array.shape, placed.sharding, array.__getitem__)

    def fetch(self, arrays: Any) -> Any:
        """Arrays that are shared out by trial, whole and on the host."""
        if self.hosts == 1:
            return jax.device_get(arrays)
        return multihost_utils.process_allgather(arrays, tiled=True)

    def agree(self, make: Callable[[], bytes]) -> bytes:
        """What the leader makes, on every host, so that all take the same decisions."""
        data = make() if self.leader else b""
        if self.hosts == 1:
            return data
        size = int(multihost_utils.broadcast_one_to_all(np.int32(len(data))))
        buffer = np.frombuffer(data.ljust(size + 1, b"\0"), np.uint8)
        return np.asarray(multihost_utils.broadcast_one_to_all(buffer), np.uint8).tobytes()[:size]

    def agree_on(self, number: int) -> int:
        return number if self.hosts == 1 else int(self.agree(lambda: b"%d" % number))

    def __str__(self) -> str:
        kind = self.mesh.devices[0].device_kind
        what = (
            f"{self.count} device{'s' * (self.count > 1)}"
            if kind == "cpu"
            else f"{self.count} × {kind}"
        )
        return f"{self.backend} ({what}{f' on {self.hosts} hosts' * (self.hosts > 1)})"


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def claim_cores() -> None:
    """Before JAX starts, asks for a CPU device per core, unless the user chose a number.

    It also asks for spare threads. A batched LAPACK call hands its work to the pool that the
    devices run on and waits, which never ends if each of the pool's threads is a waiting device.
    """
    chosen = jax.config.values["jax_num_cpu_devices"]
    forced = re.search(r"host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    count = chosen if chosen > 0 else int(forced[1]) if forced else cores()
    with contextlib.suppress(RuntimeError):  # Once JAX has started, it refuses any change.
        jax.config.update("jax_num_cpu_devices", count + 1)
        jax.config.update("jax_num_cpu_devices", count)
        os.environ.setdefault(_THREADS, str(max(cores(), 2 * count + 2)))
        _allow_multiply_adds()


@functools.cache
def _allow_multiply_adds() -> None:
    """Lets XLA fuse a product and a sum on an NVIDIA card. It takes this flag for no one program.

    Where JAX has `fmuladd`, `fastmath.multiply_add` asks for that, and no flag is needed.
    """
    flags, name = os.environ.get("XLA_FLAGS", ""), "--xla_backend_extra_options"
    cuda = any("cuda" in plugin for plugin in metadata.entry_points(group="jax_plugins").names)
    if cuda and not hasattr(jax.lax, "fmuladd") and name not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {name}=-nvptx-fma-level=2"


def _with_a_thread_to_spare(devices: list[Any]) -> list[Any]:
    """The CPU devices, less one if JAX started without `claim_cores` and they fill its pool."""
    crowded = jax.process_count() == 1 and len(devices) >= int(os.environ.get(_THREADS, cores()))
    return devices[: max(1, len(devices) - crowded)]


def select(backend: str | None = None) -> Devices:
    """The devices of `backend`, or of the best back end present. An absent one is an error."""
    claim_cores()
    try:
        best = jax.default_backend()
    except RuntimeError as error:
        raise InputError(
            "JAX could not start an accelerator. Another process, such as a notebook's kernel, may "
            "hold it: there, use %load_ext mmw_jax.cli and %mmw-jax in place of !mmw-jax. The "
            f"command's --backend cpu leaves it alone. JAX says: {error}"
        ) from error
    name: Any = (backend or best).strip().lower()
    if name not in get_args(Backend):
        raise InputError(f"The back end must be cpu, gpu or tpu, not '{name}'.")
    try:
        found = jax.devices(name)
    except RuntimeError as error:
        raise InputError(
            f"JAX finds no {name.upper()} here; the best back end present is "
            f"{best}. On Colab, choose one under Runtime > Change runtime type. "
            "Elsewhere, install JAX's build for it, such as jax[cuda12]."
        ) from error
    return Devices.of(name, _with_a_thread_to_spare(found) if name == "cpu" else found)


def join(coordinator: str | None = None, hosts: int | None = None, host: int | None = None) -> None:
    """Joins the processes of a run on several hosts. Call it before anything else uses JAX.

    With no arguments, JAX reads the cluster from Slurm or from a TPU pod. With an explicit
    `coordinator` (address:port), process 0 listens on that address alone.
    """
    given = [value is not None for value in (coordinator, hosts, host)]
    if any(given) and not (all(given) and 0 <= (host or 0) < (hosts or 0)):
        raise InputError("Give --coordinator, --hosts and --host (from 0 to hosts − 1) together.")
    claim_cores()
    explicit = {"coordinator_bind_address": coordinator, "cluster_detection_method": "deactivate"}
    try:
        jax.distributed.initialize(coordinator, hosts, host, **(explicit if coordinator else {}))  # type: ignore[arg-type]
    except (KeyError, ValueError, RuntimeError) as error:
        if not coordinator and not isinstance(error, RuntimeError):  # JAX found no settings.
            raise InputError(
                "--distributed finds no cluster here. Under Slurm, start the command with srun, in "
                "a batch script too. Elsewhere but on a TPU pod, give --coordinator, --hosts and "
                "--host. On one host, leave it out: a run uses all local devices."
            ) from error
        raise InputError(f"The hosts could not be joined: {error}") from error
