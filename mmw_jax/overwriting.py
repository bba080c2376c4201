"""Keeps a command from replacing a file that it did not write."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from mmw_jax.settings import InputError

RECORD = ".mmw-jax-files"
"""In each folder that a command writes to: a line with the command and a hash for each file."""


def is_foreign(command: str, path: Path) -> bool:
    """Whether the file is there, and is not as `command` wrote it."""
    record = path.parent / RECORD
    known = record.read_text("utf-8", "replace").splitlines() if record.is_file() else []
    return path.is_file() and _line(command, path) not in known


def check_replaceable(command: str, paths: Iterable[Path], force: bool = False) -> None:
    """Raises `InputError` for a file that is not the command's to replace."""
    for path in paths:
        if not force and is_foreign(command, path):
            raise InputError(
                f"{path} is there already, and is not as `{command}` wrote it. Choose another "
                "name, or replace it with --force (force=True in Python)."
            )


@contextlib.contextmanager
def writing(command: str, paths: Iterable[Path], force: bool = False) -> Iterator[None]:
    """Write `paths` inside this block. All are checked first, so a refusal changes none."""
    paths = list(paths)
    check_replaceable(command, paths, force)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    yield
    for path in filter(Path.is_file, paths):
        with (path.parent / RECORD).open("a", encoding="utf-8") as record:
            print(_line(command, path), file=record)


def _line(command: str, path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(bytes(Path(path.name)))
    return f"{command} {digest.hexdigest()}"
