"""What the host does while it would wait: it compiles on other threads, and runs short jobs.

Only XLA's compiler gets threads. Tracing and the theory read JAX's settings, which are global and
change from batch to batch, so they stay on the thread that sets them.
"""

import collections
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from mmw_jax.engine.devices import cores

_MOST_THREADS = 8
_LONGEST_SLEEP = 0.1
_executables = weakref.WeakKeyDictionary[Any, dict[Any, Future[Any]]]()


def _find(jitted: Any, arguments: Any, build: Callable[[Any], Future[Any]]) -> Future[Any]:
    types = [(x.shape, x.dtype, x.weak_type) for x in jax.tree.leaves(arguments)]
    known, key = _executables.setdefault(jitted, {}), (jax.config.values["jax_enable_x64"], *types)
    found = known.get(key)
    if found is None or found.cancelled() or (found.done() and found.exception()):
        found = known[key] = build(jitted.lower(*arguments))
    return found


def executable(jitted: Any, *arguments: Any) -> Any:
    """`jitted`, compiled for arrays like `arguments`: here, unless `Background` has begun to."""

    def here(lowered: Any) -> Future[Any]:
        done = Future[Any]()
        done.set_result(lowered.compile())
        return done

    return _find(jitted, arguments, here).result()


def call(jitted: Any, *arguments: Any) -> Any:
    return executable(jitted, *arguments)(*arguments)


class Background:
    """Work that is needed later. Each host gets through it at its own pace."""

    def __init__(self) -> None:
        self.jobs = collections.deque[Callable[[], Any]]()
        self._pool = ThreadPoolExecutor(min(cores(), _MOST_THREADS), "compiler")
        self._submitted = weakref.WeakSet[Future[Any]]()

    def compile(self, jitted: Any, *arguments: Any) -> Future[Any]:
        """Traces `jitted`, and has another thread make its `executable`."""
        future = _find(jitted, arguments, lambda lowered: self._pool.submit(lowered.compile))
        self._submitted.add(future)
        return future

    def close(self) -> None:
        """Drops all that has not begun."""
        self.jobs.clear()
        for future in list(self._submitted):
            future.cancel()

    def work_until(self, is_ready: Callable[[], bool]) -> bool:
        """Runs jobs until `is_ready` or none is left. Returns whether it ran one."""
        count = len(self.jobs)
        while self.jobs and not is_ready():
            self.jobs.popleft()()
        return len(self.jobs) < count

    def wait(self, is_ready: Callable[[], bool], tick: Callable[[], Any]) -> None:
        """Runs jobs, and then sleeps, until `is_ready`. It calls `tick` in between."""
        while self.jobs and not is_ready():
            self.jobs.popleft()()
            tick()
        wait(is_ready, tick)


def wait(is_ready: Callable[[], bool], tick: Callable[[], Any] = lambda: None) -> None:
    """Sleeps until `is_ready`, and overshoots by 2% at most. It calls `tick` in between."""
    began = time.perf_counter()
    while not is_ready():
        time.sleep(min(_LONGEST_SLEEP, (time.perf_counter() - began) / 50))
        tick()
