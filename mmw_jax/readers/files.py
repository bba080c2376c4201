"""One numeric array from a file, or a message that says what the file holds instead."""

import contextlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from mmw_jax.readers.formats import FORMATS, Format, Variable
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
    if path.suffix.lower() not in FORMATS:
        raise InputError(
            f"{path.name} must be a .npy, .npz or .mat file. IQ samples may also be SigMF, or "
            "raw with a suffix that states their type: .cf32, .ci16, .ci8 or .cu8"
        )
    with _reading(path):
        return _format(path).contents(path)


def read_array(path: str | PathLike[str], variable: str | None = None) -> np.ndarray:
    """The numeric array `variable` of a file, or its only one, with the axes its author saw."""
    path = Path(path)
    chosen = _choose(path, contents(path), variable)
    if not chosen.numeric:
        raise InputError(
            f"{path.name} holds {chosen}, not an array of numbers. {_format(path).advice}"
        )
    if chosen.size == 0:
        raise InputError(f"{path.name} holds {chosen}, which is empty")
    if chosen.size > MAX_ENTRIES:
        raise InputError(
            f"{path.name} holds {chosen}: {chosen.size:,} numbers, and the limit is "
            f"{MAX_ENTRIES:,}. Save the part that you need, such as one subcarrier"
        )
    with _reading(path):
        return _format(path).load(path, chosen)


def read_setting(
    path: Path, variable: str | None, usual: str | None = None
) -> tuple[np.ndarray, Variable]:
    """A part's array and its header, by `path` and `variable`, which is `usual` if that is held."""
    try:
        variables = contents(path)
        if not variable and usual in [held.name for held in variables]:
            variable = usual
        return read_array(path, variable), _choose(path, variables, variable)
    except InputError as error:
        key = "variable" if isinstance(error, VariableError) else "path"
        raise SettingError(key, str(error)) from error


def _format(path: Path) -> Format:
    return FORMATS[path.suffix.lower()]


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The libraries share no exception for a damaged file.
        raise InputError(
            f"{path.name} cannot be read as a {path.suffix} file ({error}). If it was cut short, "
            f"copy it again; if it is in another format, write it with {_format(path).writer}"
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
        raise InputError(f"{holds}, and no array of numbers. {_format(path).advice}")
    if not likely.name:
        raise VariableError(f"{holds}, which has no name: leave `variable` out")
    twins = [held for held in variables if (held.shape, held.kind) == (likely.shape, likely.kind)]
    if name is None and len(twins) == 2 and "complex" not in likely.kind:
        holds += ". If two of them are a real and an imaginary part, save one complex array instead"
    missing = "" if name is None else f", and no {name}"
    raise VariableError(f"{holds}{missing}. Name the one to read, as in `variable: {likely.name}`")
