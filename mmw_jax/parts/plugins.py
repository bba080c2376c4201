"""Users' own code, named as `./mine.py:Name` or `module:Name`."""

import hashlib
import importlib
import inspect
import os
import sys
import sysconfig
import time
import traceback
import types
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from mmw_jax.parts.values import locate
from mmw_jax.settings import InputError


class Source(NamedTuple):
    """Where a user's class came from."""

    reference: str
    """The `type` under which it loads again."""
    digest: str | None = None
    """If from a file: a hash of that file, and of the user's modules that it imported."""


sources: weakref.WeakKeyDictionary[type, Source] = weakref.WeakKeyDictionary()

_PACKAGE, _STARTED = Path(__file__).parents[1], time.time()
_HOMES = sysconfig.get_path("stdlib"), f"{_PACKAGE}{os.sep}"
_imported: set[str] = set()


def source_of(cls: type) -> Source:
    return sources.get(cls, Source(f"{cls.__module__}:{cls.__name__}"))


def is_users_file(file: str) -> bool:
    """Whether the file belongs to neither Python, an installed library nor this package."""
    if file.startswith(str(_PACKAGE / "configs")):
        return True
    return not (file.startswith(_HOMES) or "site-packages" in file or "dist-packages" in file)


def load(reference: str, folder: Path) -> tuple[Any, Source]:
    """What `reference` names. A file is relative to `folder`, and is read afresh."""
    where, _, name = (text.strip() for text in reference.rpartition(":"))
    path, is_file = locate(where, folder).resolve(), where.endswith(".py")
    if is_file and not path.is_file():
        raise InputError(f"there is no file {path}.")
    try:
        module, digest = _execute(path) if is_file else (importlib.import_module(where), None)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f" at its line {frames[-1].lineno}" if frames else ""
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{where} failed to load{line}: {cause}") from error
    if not hasattr(module, name):
        own = [k for k, v in vars(module).items() if inspect.getmodule(v) is module]
        raise InputError(f"{where} defines no '{name}'. It defines: {', '.join(own) or 'nothing'}.")
    return getattr(module, name), Source(f"{path if is_file else where}:{name}", digest)


def _execute(path: Path) -> tuple[types.ModuleType, str]:
    # Python would keep a module as it was first read, whatever happened to it or its data since.
    for name, file in _users_modules().items():
        if name in _imported or file.stat().st_mtime > _STARTED:
            del sys.modules[name]
    importlib.invalidate_caches()
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    before, source = set(sys.modules), path.read_bytes()
    name = f"mmw_jax_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    finally:
        new = {name: file for name, file in _users_modules().items() if name not in before}
        _imported.update(new)
    texts = [source, *(new[name].read_bytes() for name in sorted(new))]
    return module, hashlib.sha256(b"\0".join(texts)).hexdigest()


def _users_modules() -> dict[str, Path]:
    """The Python files of the user's that were imported, by module name."""
    specs = {n: inspect.getattr_static(m, "__spec__", None) for n, m in list(sys.modules.items())}
    files = {name: str(getattr(spec, "origin", "")) for name, spec in specs.items()}
    return {
        name: Path(file)
        for name, file in files.items()
        if file.endswith(".py") and is_users_file(file) and name != "__main__"
        if Path(file).is_file()
    }
