"""`.mat` files: SciPy reads them up to v7, and h5py reads v7.3.

Both give MATLAB's own shape. General readers squeeze it, which would lose the place of an axis
of length 1, such as a single receive antenna.
"""

from pathlib import Path
from typing import IO

import h5py
import numpy as np
import scipy.io

from mmw_jax.readers.variable import Variable

EXPORT_ADVICE = (
    "Structs, cells and objects cannot be read. In MATLAB or Octave, copy the numbers to a plain "
    "array and save that, as for a QuaDRiGa channel c: "
    "coeff = c.coeff; save('h.mat', 'coeff', '-v7')"
)

_NUMERIC = {"double", "single"} | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


def contents(path: Path) -> list[Variable]:
    if not h5py.is_hdf5(path):
        return _contents_v5(path)
    with h5py.File(path, "r") as file:
        return [_header(name, file[name]) for name in file if not name.startswith("#")]


def load(path: Path, name: str) -> np.ndarray:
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


def _header(name: str, node: h5py.Dataset | h5py.Group) -> Variable:
    kind = np.bytes_(node.attrs.get("MATLAB_class", "not saved by MATLAB")).decode()
    if isinstance(node, h5py.Group):
        return Variable(name, (), "sparse" if "MATLAB_sparse" in node.attrs else kind, False)
    shape = (0, 0) if "MATLAB_empty" in node.attrs else node.shape[::-1]
    return Variable(name, shape, kind, kind in _NUMERIC)
