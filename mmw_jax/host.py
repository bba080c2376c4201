"""Long work on the host: it shows its progress, hears Ctrl-C, and keeps to one thread."""

import contextlib
import contextvars
import functools
import importlib
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

SILENT_SECONDS = 2.0
"""Work that ends sooner shows no progress."""
BAR: dict[str, Any] = {
    "bar_format": "{percentage:3.0f}%|{bar:30}| {elapsed}<{remaining} {desc}",
    "mininterval": 0.5,
}

_quiet = contextvars.ContextVar("quiet", default=False)
_stop = contextvars.ContextVar[threading.Event | None]("stop", default=None)


class Stopped(KeyboardInterrupt):
    """`steps` found that `stop_requests` had taken a signal."""


def steps[T](items: Sequence[T], task: str) -> Iterator[T]:
    """The items of a loop that may be long, with a progress bar for the `task` once it is."""
    stop, hidden = _stop.get(), _quiet.get() or len(items) < 2
    with tqdm(items, task, delay=SILENT_SECONDS, leave=False, disable=hidden, **BAR) as bar:
        for item in bar:
            if stop and stop.is_set():
                raise Stopped
            yield item


def quietly(quiet: bool) -> contextlib.AbstractContextManager[None]:
    """Hides the progress of `steps`, if `quiet`."""
    return _holding(_quiet, quiet or _quiet.get())


@contextlib.contextmanager
def _holding[T](variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turns a first Ctrl-C or SIGTERM into a flag that is read between two pieces of work."""
    stop = threading.Event()

    def request(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, request) for n in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        with _holding(_stop, stop):
            yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads wait for each other, and so crawl if trials or other jobs fill the cores."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _thread_pools() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # It loads the BLAS that JAX calls on a CPU.
    return ThreadpoolController()
