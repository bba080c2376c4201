"""results.nc: a netCDF-4 file of numbers and text, so that opening one runs no code."""

import io
from pathlib import Path

import xarray as xr

from mmw_jax.results import verdicts
from mmw_jax.results.schema import FORMAT_VERSION, MATRICES
from mmw_jax.settings import InputError

FILE_NAME = "results.nc"
_PART = "real_or_imaginary"
_SLASH = "&#47;"
"""For a slash in a variable's name, which HDF5 would take for a folder."""


def to_bytes(results: xr.Dataset) -> bytes:
    """The file's content. It is made in memory, since HDF5 does not survive a full disk."""
    buffer, results = io.BytesIO(), _renamed(results, "/", _SLASH)
    for name in set(MATRICES) & set(results):  # netCDF has no complex numbers.
        results = results.assign({name: xr.concat([results[name].real, results[name].imag], _PART)})
    packed = {
        n: {"zlib": True, "complevel": 1}
        for n, v in results.items()
        if v.dtype.kind == "f" and v.size > 512
    }
    results.to_netcdf(buffer, engine="h5netcdf", encoding=packed)  # type: ignore[call-overload]
    return buffer.getvalue()


def load(path: str | Path) -> xr.Dataset:
    """The results in a results.nc, or in the folder that holds one."""
    path = Path(path).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There are no results at {path}.")
    try:
        results = xr.load_dataset(
            io.BytesIO(path.read_bytes()), engine="h5netcdf", decode_times=False
        )
        version = int(results.attrs["format_version"])
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a results.nc, or is damaged. Running its sweep again rewrites it."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this mmw_jax reads up to {FORMAT_VERSION}. "
            "Upgrade mmw_jax to open it."
        )
    if "frozen" not in results:
        results["frozen"] = results.trial_nmse.reduce(verdicts.unchanged, "trial").astype(float)
    stored = [name for name in MATRICES if name in results.data_vars]
    results = results.assign({name: results[name][0] + 1j * results[name][1] for name in stored})
    return _renamed(results, _SLASH, "/")


def _renamed(results: xr.Dataset, old: str, new: str) -> xr.Dataset:
    names = map(str, results.variables)
    return results.rename({name: name.replace(old, new) for name in names if old in name})
