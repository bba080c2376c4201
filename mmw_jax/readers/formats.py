"""The headers and arrays of NumPy and MATLAB files. Nothing is ever unpickled.

SciPy reads `.mat` up to v7, and h5py reads v7.3. Both give MATLAB's own shape. General readers
squeeze it, which would lose the place of an axis of length 1, such as a single receive antenna.
The one array of a `.npy` file has an empty name.
"""

import math
import zipfile
from pathlib import Path
from typing import IO, NamedTuple

import h5py
import numpy as np
import scipy.io


class Variable(NamedTuple):
    """A variable that has not been loaded. Its shape is the one that its author saw."""

    name: str
    shape: tuple[int, ...]
    kind: str
    numeric: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        details = " ".join(filter(None, ["×".join(map(str, self.shape)), self.kind]))
        return f"{self.name} ({details})" if self.name else f"one array ({details})"


NUMPY_ADVICE = (
    "Saved Python objects are never loaded, as they can run code. Save the numbers alone: "
    "np.save('h.npy', np.asarray(H, complex))"
)


def numpy_contents(path: Path) -> list[Variable]:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as stream:
            return [_numpy_header("", stream)]
    with zipfile.ZipFile(path) as archive:
        return [
            _numpy_header(member.removesuffix(".npy"), archive.open(member))
            for member in archive.namelist()
        ]


def numpy_load(path: Path, name: str) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.load(path, allow_pickle=False)
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def _numpy_header(name: str, stream: IO[bytes]) -> Variable:
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    kind = {"O": "Python object", "U": "text", "S": "text"}.get(dtype.kind, str(dtype))
    return Variable(name, shape, kind, dtype.kind in "iufc")


MATLAB_ADVICE = (
    "Structs, cells and objects cannot be read. In MATLAB or Octave, copy the numbers to a plain "
    "array and save that, as for a QuaDRiGa channel c: "
    "coeff = c.coeff; save('h.mat', 'coeff', '-v7')"
)

_NUMERIC = {"double", "single"} | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


def matlab_contents(path: Path) -> list[Variable]:
    if not h5py.is_hdf5(path):
        return _contents_v5(path)
    with h5py.File(path, "r") as file:
        return [_matlab_header(name, file[name]) for name in file if not name.startswith("#")]


def matlab_load(path: Path, name: str) -> np.ndarray:
    if not h5py.is_hdf5(path):
        return scipy.io.loadmat(path, variable_names=[name])[name]
    with h5py.File(path, "r") as file:
        stored = file[name][()].T  # HDF5 lists the axes of a column-major array in reverse.
    return stored["real"] + 1j * stored["imag"] if stored.dtype.names else stored


def _contents_v5(source: Path | IO[bytes]) -> list[Variable]:
    try:
        listed = scipy.io.whosmat(source)
    except TypeError:
        # One class instance (a string, a table, a QuaDRiGa channel) stops SciPy's whole listing.
        if not isinstance(source, Path):
            return [Variable("an object", (), "of a MATLAB class", False)]
        with source.open("rb") as file:
            parts = scipy.io.matlab.varmats_from_mat(file)
        return [variable for _, part in parts for variable in _contents_v5(part)]
    return [
        Variable(name, shape, kind, kind in _NUMERIC)
        for name, shape, kind in listed
        if not name.startswith("__")
    ]


def _matlab_header(name: str, node: h5py.Dataset | h5py.Group) -> Variable:
    kind = np.bytes_(node.attrs.get("MATLAB_class", "not saved by MATLAB")).decode()
    if isinstance(node, h5py.Group):
        return Variable(name, (), "sparse" if "MATLAB_sparse" in node.attrs else kind, False)
    shape = (0, 0) if "MATLAB_empty" in node.attrs else node.shape[::-1]
    return Variable(name, shape, kind, kind in _NUMERIC)
