"""JAX's compilation cache, so that a program is compiled once and not once in every run.

It imports JAX only when it is entered, as the command must choose the back end before that.
"""

import contextlib
import hashlib
import os
import stat
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

MAX_BYTES = 2**28
"""JAX looks at every entry whenever it adds one, so a larger folder would slow each compile."""
LEAST_SECONDS = 0.1
"""A program that compiles sooner is not kept."""

_FOLDER, _ENABLED = "jax_compilation_cache_dir", "jax_enable_compilation_cache"
_SIZE, _SECONDS = "jax_compilation_cache_max_size", "jax_persistent_cache_min_compile_time_secs"
_JAX_DEFAULTS = {_FOLDER: None, _SIZE: -1, _SECONDS: 1.0}
_DIGEST_BYTES = 32


@contextlib.contextmanager
def programs_kept() -> Iterator[None]:
    """Turns the cache on. Each of JAX's settings that the user has chosen holds."""
    import jax

    given = jax.config.values
    ours: dict[str, Any] = {_SECONDS: LEAST_SECONDS}
    if given[_ENABLED] and given[_FOLDER] is None and (folder := _private_folder()):
        ours |= {_FOLDER: str(folder), _SIZE: MAX_BYTES}
    unset = (k for k in ours if given[k] == _JAX_DEFAULTS[k] and k.upper() not in os.environ)
    with _cache_with({name: ours[name] for name in unset}):
        yield


@contextlib.contextmanager
def no_programs_kept() -> Iterator[None]:
    """Turns the cache off, for a timing that includes the compiler."""
    with _cache_with({_ENABLED: False}):
        yield


def _private_folder() -> Path | None:
    """Our folder, unless another user could write to it, and so run code as this one."""
    folder = platformdirs.user_cache_path("mmw-jax", appauthor=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.stat()
    except OSError as error:
        fault = f"cannot be made ({error.strerror})"
    else:
        shared = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if os.name != "posix" or (found.st_uid == os.geteuid() and not shared):
            return folder
        fault = "can be written by other users"
    warnings.warn(f"Compiled programs are not kept, as {folder} {fault}.", stacklevel=1)
    return None


@contextlib.contextmanager
def _cache_with(settings: dict[str, Any]) -> Iterator[None]:
    """JAX opens its cache once, so it is told to open it again, now and afterwards."""
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    names = vars(sys.modules[reset_cache.__module__])
    opener: Any = names.get("get_file_cache")  # JAX has no public way to see an entry.

    def checked(path: str) -> Any:
        entries, path = opener(path)
        return entries if isinstance(entries, _Checked) else _Checked(entries), path

    def switch(values: dict[str, Any], open_with: Any) -> None:
        for name, value in values.items():
            jax.config.update(name, value)
        names["get_file_cache"] = open_with
        reset_cache()

    before = {name: jax.config.values[name] for name in settings}
    switch(settings, checked)
    try:
        yield
    finally:
        switch(before, opener)


class _Checked:
    """JAX's entries, each with a checksum. JAX alone would never replace a damaged one.

    They have keys of their own, so that other programs can share the folder.
    """

    def __init__(self, entries: Any) -> None:
        self._entries, self._path = entries, entries._path

    def get(self, key: str) -> bytes | None:
        if (data := self._entries.get(f"{key}-checked")) is None:
            return None
        if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
            return data[_DIGEST_BYTES:]
        for file in self._path.glob(f"{key}-checked*"):
            file.unlink(missing_ok=True)
        return None

    def put(self, key: str, program: bytes) -> None:
        self._entries.put(f"{key}-checked", hashlib.sha256(program).digest() + program)
