"""The headers and arrays of NumPy, MATLAB, raw IQ and SigMF files. Nothing is ever unpickled.

SciPy reads `.mat` up to v7, and h5py reads v7.3. Both give MATLAB's own shape. General readers
squeeze it, which would lose the place of an axis of length 1, such as a single receive antenna.
The one array of a `.npy` or IQ file has an empty name.
"""

import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
import scipy.io

from mmw_jax.settings import InputError


class Variable(NamedTuple):
    """A variable that has not been loaded. Its shape is the one that its author saw."""

    name: str
    shape: tuple[int, ...]
    kind: str
    numeric: bool
    """Also true of a MATLAB cell, whose contents no header shows."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cell_axes(self) -> tuple[int, ...]:
        """The axes that a MATLAB cell adds after those of the arrays in it."""
        return tuple(length for length in self.shape if length > 1 and self.kind == "cell")

    def __str__(self) -> str:
        details = " ".join(filter(None, [_size(self.shape), self.kind]))
        return f"{self.name} ({details})" if self.name else f"one array ({details})"


def _size(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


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


def numpy_load(path: Path, variable: Variable) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.load(path, allow_pickle=False)
    with np.load(path, allow_pickle=False) as archive:
        return archive[variable.name]


def _numpy_header(name: str, stream: IO[bytes]) -> Variable:
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    kind = {"O": "Python object", "U": "text", "S": "text"}.get(dtype.kind, str(dtype))
    return Variable(name, shape, kind, dtype.kind in "iufc")


MATLAB_ADVICE = (
    "Structs and objects cannot be read. In MATLAB or Octave, copy the numbers to a plain "
    "array and save that, as for a QuaDRiGa channel c: "
    "coeff = c.coeff; save('h.mat', 'coeff', '-v7')"
)

_INTEGERS = {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
_NUMERIC = {"double", "single", "cell"} | _INTEGERS


def matlab_contents(path: Path) -> list[Variable]:
    if not h5py.is_hdf5(path):
        return _contents_v5(path)
    with h5py.File(path, "r") as file:
        return [_matlab_header(name, file[name]) for name in file if not name.startswith("#")]


def matlab_load(path: Path, variable: Variable) -> np.ndarray:
    name = variable.name
    if not h5py.is_hdf5(path):
        array = scipy.io.loadmat(path, variable_names=[name])[name]
        return _stack(variable, list(array.ravel("F"))) if variable.kind == "cell" else array
    with h5py.File(path, "r") as file:
        if variable.kind != "cell":
            return _load_v73(file[name])
        return _stack(variable, [_load_v73(file[link]) for link in file[name][()].ravel()])


def _load_v73(node: h5py.Dataset | h5py.Group) -> np.ndarray:
    header = _matlab_header("", node)
    if not (header.numeric and header.size):
        return np.empty(header.shape, float if header.numeric else object)
    stored = node[()].T  # HDF5 lists the axes of a column-major array in reverse.
    return stored["real"] + 1j * stored["imag"] if stored.dtype.names else stored


def _stack(cell: Variable, items: list[Any]) -> np.ndarray:
    """One array from a cell's items, which are in MATLAB's linear order."""
    for number, item in enumerate(items, 1):
        place = f"in the cell {cell.name}, {cell.name}{{{number}}} is"
        if not isinstance(item, np.ndarray) or item.dtype.kind not in "iufc":
            raise InputError(f"{place} not a full array of numbers. {MATLAB_ADVICE}")
        if item.shape != items[0].shape or not item.size:
            first = f" and {cell.name}{{1}} is {_size(items[0].shape)}" * (number > 1)
            raise InputError(
                f"{place} {_size(item.shape)}{first}. Its arrays must be of one size: remove "
                "empty ones, and sum over the paths if their number varies"
            )
    return np.stack(items, axis=-1).reshape(items[0].shape + cell.cell_axes, order="F")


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


RAW_PARTS = {
    **dict.fromkeys((".cf32", ".fc32", ".cfile"), "<f4"),
    **dict.fromkeys((".ci16", ".cs16", ".sc16"), "<i2"),
    **dict.fromkeys((".ci8", ".cs8"), "i1"),
    ".cu8": "u1",
}
"""The type of I and of Q, which alternate in a file that has no header."""


def raw_contents(path: Path) -> list[Variable]:
    part = np.dtype(RAW_PARTS[path.suffix.lower()])
    # A recorder that was stopped may have written part of one more sample.
    return [Variable("", (path.stat().st_size // (2 * part.itemsize),), f"complex {part}", True)]


def raw_load(path: Path, variable: Variable) -> np.ndarray:
    parts = np.fromfile(path, RAW_PARTS[path.suffix.lower()], 2 * variable.size)
    return parts.astype(np.float32, copy=False).view(np.complex64)


def sigmf_contents(path: Path) -> list[Variable]:
    recording = _open_sigmf(path, skip_checksum=True)
    return [Variable("", recording.shape, recording.datatype, True)]


def sigmf_load(path: Path, variable: Variable) -> np.ndarray:
    return _open_sigmf(path, skip_checksum=False).read_samples()


def _open_sigmf(path: Path, skip_checksum: bool) -> Any:
    import sigmf  # Here, as it is slow to import and few runs need it.

    meta, data = path.with_suffix(".sigmf-meta"), path.with_suffix(".sigmf-data")
    if path == data and not meta.is_file():
        raise InputError(f"{path.name} needs {meta.name} beside it, which states its type")
    recording = sigmf.fromfile(path, skip_checksum=skip_checksum, autoscale=False)
    if path == meta and recording.data_file is None:
        raise InputError(f"{path.name} needs {data.name} beside it, which holds the samples")
    if any(capture.get("core:header_bytes") for capture in recording.get_captures()[1:]):
        # The library would give their bytes as samples.
        raise InputError(f"{path.name} has headers between its captures. Save one capture alone")
    return recording


class Format(NamedTuple):
    """How to read the files with some suffix."""

    contents: Callable[[Path], list[Variable]]
    load: Callable[[Path, Variable], np.ndarray]
    writer: str = "np.save or np.savez"
    advice: str = NUMPY_ADVICE
    """For a variable that is no array of numbers."""


FORMATS = {
    **dict.fromkeys((".npy", ".npz"), Format(numpy_contents, numpy_load)),
    ".mat": Format(matlab_contents, matlab_load, "save(..., '-v7')", MATLAB_ADVICE),
    **dict.fromkeys(RAW_PARTS, Format(raw_contents, raw_load)),
    **dict.fromkeys((".sigmf-meta", ".sigmf-data", ".sigmf"), Format(sigmf_contents, sigmf_load)),
}
