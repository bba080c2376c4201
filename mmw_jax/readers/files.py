"""One numeric array from a file, or a message that says what the file holds instead."""

import contextlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from mmw_jax.readers import formats
from mmw_jax.readers.formats import Variable
from mmw_jax.settings import InputError, SettingError

MAX_ENTRIES = 2**28
"""The most numbers in one array: 262,144 matrices of 32×32, or 4 GiB as complex128."""


class VariableError(InputError):
    """The file can be read, but the choice of a variable in it is missing or wrong."""


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def contents(path: str | PathLike[str]) -> list[Variable]:
    """The variables in a file, from its headers alone."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.suffix.lower() not in (".npy", ".npz", ".mat"):
        raise InputError(f"{path.name} must be a .npy, .npz or .mat file")
    with _reading(path):
        return formats.matlab_contents(path) if is_matlab(path) else formats.numpy_contents(path)


def read_array(path: str | PathLike[str], variable: str | None = None) -> np.ndarray:
    """The numeric array `variable` of a file, or its only one, with the axes its author saw."""
    path = Path(path)
    chosen = _choose(path, contents(path), variable)
    if not chosen.numeric:
        raise InputError(f"{path.name} holds {chosen}, not an array of numbers. {_advice(path)}")
    if chosen.size == 0:
        raise InputError(f"{path.name} holds {chosen}, which is empty")
    if chosen.size > MAX_ENTRIES:
        raise InputError(
            f"{path.name} holds {chosen}: {chosen.size:,} numbers, and the limit is "
            f"{MAX_ENTRIES:,}. Save the part that you need, such as one subcarrier"
        )
    with _reading(path):
        return (formats.matlab_load if is_matlab(path) else formats.numpy_load)(path, chosen.name)


def read_setting(path: Path, variable: str | None, usual: str | None = None) -> np.ndarray:
    """`read_array` for a part's `path` and `variable`, which defaults to `usual` if held."""
    try:
        if not variable and usual in [held.name for held in contents(path)]:
            variable = usual
        return read_array(path, variable)
    except InputError as error:
        key = "variable" if isinstance(error, VariableError) else "path"
        raise SettingError(key, str(error)) from error


def _advice(path: Path) -> str:
    return formats.MATLAB_ADVICE if is_matlab(path) else formats.NUMPY_ADVICE


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The three libraries share no exception for a damaged file.
        saver = "save(..., '-v7')" if is_matlab(path) else "np.save or np.savez"
        raise InputError(
            f"{path.name} cannot be read as a {path.suffix} file ({error}). If it was cut short, "
            f"copy it again; if it is in another format, write it with {saver}"
        ) from error


def _choose(path: Path, variables: list[Variable], name: str | None) -> Variable:
    if not variables:
        raise InputError(f"{path.name} holds no variables")
    if name is None and len(variables) == 1:
        return variables[0]
    if match := [variable for variable in variables if variable.name == name]:
        return match[0]
    holds = f"{path.name} holds {', '.join(map(str, variables))}"
    likely = max(variables, key=lambda variable: (variable.numeric, variable.size))
    if not likely.numeric:
        raise InputError(f"{holds}, and no array of numbers. {_advice(path)}")
    if not likely.name:
        raise VariableError(f"{holds}, which has no name: leave `variable` out")
    twins = [held for held in variables if (held.shape, held.kind) == (likely.shape, likely.kind)]
    if name is None and len(twins) == 2 and "complex" not in likely.kind:
        holds += ". If two of them are a real and an imaginary part, save one complex array instead"
    missing = "" if name is None else f", and no {name}"
    raise VariableError(f"{holds}{missing}. Name the one to read, as in `variable: {likely.name}`")
