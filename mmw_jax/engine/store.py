"""Finished trials and their theory on disk: a folder per cell, of files that never change.

A file's name ends in the hash of its content. One that was cut short, by a kill, a full disk or a
late sync, fails that check and is passed over. So nothing here needs a lock or an atomic rename.
"""

import contextlib
import hashlib
import io
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmw_jax.results.outcomes import Outcomes

FOLDER, THEORY = "store", "theory"


def encode(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def decode(data: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(data), allow_pickle=False))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class Store:
    def __init__(self, out: Path) -> None:
        self.folder = out / FOLDER

    def holds(self, cell: str) -> bool:
        return (self.folder / cell).is_dir()

    def write(self, cell: str, outcomes: Outcomes) -> None:
        _write(self.folder / cell, vars(outcomes))

    def read(self, cell: str, trials: int, keep_estimates: int) -> Outcomes | None:
        """What a run can use of the cell's trials. Where two files hold a trial, the newer wins."""
        files = _read(self.folder / cell)
        parts = [Outcomes(**arrays).usable(trials, keep_estimates) for arrays in files]
        return (Outcomes.union(parts) or None) if parts else None

    def write_theory(self, name: str, columns: Mapping[str, Any]) -> None:
        _write(self.folder / THEORY / name, columns)

    def read_theory(self, name: str) -> dict[str, np.ndarray] | None:
        return next(_read(self.folder / THEORY / name), None)


def _write(folder: Path, arrays: Mapping[str, Any]) -> None:
    data = encode(arrays)
    path = folder / f"{time.time_ns():020d}-{_checksum(data)}.npz"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        path.write_bytes(data)
    except OSError:
        path.unlink(missing_ok=True)
        raise


def _read(folder: Path) -> Iterator[dict[str, np.ndarray]]:
    """The folder's whole files, newest first."""
    for path in sorted(folder.glob("*.npz"), reverse=True):
        with contextlib.suppress(OSError):
            data = path.read_bytes()
            if path.stem.endswith(_checksum(data)):
                yield decode(data)
