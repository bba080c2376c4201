"""Users' own parts: `./mine.py:Name`, `module:Name`, and plain NumPy functions."""

import ast
import hashlib
import importlib
import inspect
import os
import sys
import traceback
import types
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mmw_jax.config.values import locate
from mmw_jax.estimators.numpy_function import numpy_estimator
from mmw_jax.settings import InputError

_MODULE_PREFIX = "mmw_jax_plugin_"
_references: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def load(reference: str, folder: Path) -> type:
    """The class for what `reference` names. A file is relative to `folder`."""
    where, _, name = (text.strip() for text in reference.rpartition(":"))
    path = locate(where, folder).resolve()
    if where.endswith(".py") and not path.is_file():
        raise InputError(f"there is no file {path}.")
    try:
        module = _execute(path) if where.endswith(".py") else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f" at its line {frames[-1].lineno}" if frames else ""
        raise InputError(
            f"{where} failed to load{line}: {type(error).__name__}: {error}"
        ) from error
    if not hasattr(module, name):
        own = [
            k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        raise InputError(f"{where} defines no '{name}'. It defines: {', '.join(own) or 'nothing'}.")
    cls = as_class(getattr(module, name))
    _references[cls] = f"{path if where.endswith('.py') else where}:{name}"
    return cls


def as_class(target: type | Callable[..., Any]) -> type:
    """A class as it is, and a function as a batch estimator."""
    return target if inspect.isclass(target) else numpy_estimator(target)


def reference(cls: type) -> str:
    """The `type` under which a user's class loads again."""
    return _references.get(cls, f"{cls.__module__}:{cls.__name__}")


def source_digest(cls: type) -> str | None:
    """A hash of the source that made the class, if it came from a file that `load` read.

    Anything else, such as a notebook cell or a module imported before an edit, has none.
    """
    return getattr(sys.modules.get(cls.__module__), "__mmw_digest__", None)


def _execute(path: Path) -> types.ModuleType:
    sources = _sources(path, path.parent, {})
    data = _named_files(sources, path.parent)
    digest = hashlib.sha256(b"\0".join([*sources.values(), *data])).hexdigest()
    name = _MODULE_PREFIX + hashlib.sha256(f"{path}{digest}".encode()).hexdigest()[:16]
    neighbours = {str(source) for source in sources if source != path}
    for key, loaded in list(sys.modules.items()):  # Edited neighbours must be read again.
        file = inspect.getattr_static(loaded, "__file__", None)
        if file in neighbours and key != "__main__" and not key.startswith(_MODULE_PREFIX):
            del sys.modules[key]
    importlib.invalidate_caches()
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(__file__=str(path), __mmw_digest__=digest)
    exec(compile(sources[path], str(path), "exec"), vars(module))
    return module


def _named_files(sources: dict[Path, bytes], folder: Path) -> Iterator[bytes]:
    """A hash of each file that a string in the code names, such as a network's weights."""
    nodes = [node for source in sources.values() for node in ast.walk(ast.parse(source))]
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    for text in sorted(texts):
        # os.path takes any text, where pathlib raises for one that cannot be a file's name.
        name = os.path.expanduser(text)  # noqa: PTH111
        for path in dict.fromkeys([folder / name, Path.cwd() / name]):
            if os.path.isfile(path):  # noqa: PTH113
                with path.open("rb") as file:
                    yield hashlib.file_digest(file, "sha256").digest()


def _sources(path: Path, folder: Path, found: dict[Path, bytes]) -> dict[Path, bytes]:
    """The file, and those that it imports from `folder`, directly or not."""
    found[path] = path.read_bytes()
    for node in ast.walk(ast.parse(found[path], str(path))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            )
            for top in {module.split(".")[0] for module in modules if module} - {"mmw_jax"}:
                for other in [*folder.glob(f"{top}.py"), *sorted(folder.glob(f"{top}/**/*.py"))]:
                    if other not in found:
                        _sources(other, folder, found)
    return found
