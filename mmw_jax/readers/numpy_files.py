"""`.npy` and `.npz` files. The one array of a `.npy` file has an empty name."""

import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from mmw_jax.readers.variable import Variable

EXPORT_ADVICE = (
    "Saved Python objects are never loaded, as they can run code. Save the numbers alone: "
    "np.save('h.npy', np.asarray(H, complex))"
)


def contents(path: Path) -> list[Variable]:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as stream:
            return [_header("", stream)]
    with zipfile.ZipFile(path) as archive:
        return [
            _header(member.removesuffix(".npy"), archive.open(member))
            for member in archive.namelist()
        ]


def load(path: Path, name: str) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.load(path, allow_pickle=False)
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def _header(name: str, stream: IO[bytes]) -> Variable:
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    kind = {"O": "Python object", "U": "text", "S": "text"}.get(dtype.kind, str(dtype))
    return Variable(name, shape, kind, dtype.kind in "iufc")
