"""Results in the forms that a paper is made from: a MATLAB file, or tables for pgfplots."""

from os import PathLike
from pathlib import Path

import xarray as xr

from mmw_jax.export import matlab, pgfplots
from mmw_jax.results import load
from mmw_jax.settings import InputError

_WRITERS = {"mat": matlab.write, "pgfplots": pgfplots.write}


def export(
    results: xr.Dataset | str | PathLike[str], format: str, out: str | PathLike[str] | None = None
) -> list[Path]:
    """Writes results as `mat` or `pgfplots`, and returns the files.

    Args:
        results: A Dataset or a selection from one, a results.nc, or the folder that holds one.
        format: `mat` or `pgfplots`.
        out: A folder, or for `mat` a `.mat` file. Default: `export` beside the results.nc, or in
            the working folder for a Dataset.
    """
    if format not in _WRITERS:
        raise InputError(f"The format must be {' or '.join(_WRITERS)}, not '{format}'.")
    home = Path()
    if not isinstance(results, xr.Dataset):
        path = Path(results).expanduser()
        results, home = load(path), path if path.is_dir() else path.parent
    return _WRITERS[format](results, Path(out).expanduser() if out else home / "export")
