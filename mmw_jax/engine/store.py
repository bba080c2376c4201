"""Finished trials on disk: a folder per cell, of files that are written once and never changed.

A file's name ends in the hash of its content. One that was cut short, by a kill, a full disk or a
late sync, fails that check and is passed over. So nothing here needs a lock or an atomic rename.
"""

import contextlib
import hashlib
import io
import time
from pathlib import Path

import numpy as np

from mmw_jax.results.outcomes import Outcomes

FOLDER = "store"


def encode(outcomes: Outcomes) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **vars(outcomes))
    return buffer.getvalue()


def decode(data: bytes) -> Outcomes:
    return Outcomes(**np.load(io.BytesIO(data), allow_pickle=False))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class Store:
    def __init__(self, out: Path) -> None:
        self.folder = out / FOLDER

    def write(self, cell: str, outcomes: Outcomes) -> None:
        data = encode(outcomes)
        path = self.folder / cell / f"{time.time_ns():020d}-{_checksum(data)}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.write_bytes(data)
        except OSError:
            path.unlink(missing_ok=True)
            raise

    def read(self, cell: str, trials: int, keep_estimates: int) -> Outcomes | None:
        """What a run can use of the cell's trials. Where two files hold a trial, the newer wins."""
        parts = []
        for path in sorted((self.folder / cell).glob("*.npz"), reverse=True):
            with contextlib.suppress(OSError):
                data = path.read_bytes()
                if path.stem.endswith(_checksum(data)):
                    parts.append(decode(data).usable(trials, keep_estimates))
        return (Outcomes.union(parts) or None) if parts else None
