"""Results in the forms that a paper is made from: a MATLAB file, or figures for pgfplots."""

from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from mmw_jax.export import matlab, pgfplots
from mmw_jax.overwriting import writing
from mmw_jax.results import load
from mmw_jax.settings import InputError


def export(
    results: xr.Dataset | str | PathLike[str],
    format: str,
    out: str | PathLike[str] | None = None,
    *,
    force: bool = False,
    **figure: Any,
) -> list[Path]:
    """Writes results as `mat` or `pgfplots`, and returns the files.

    Args:
        results: A Dataset or a selection from one, a results.nc, or the folder that holds one.
        format: `mat` or `pgfplots`.
        out: A folder, or for `mat` a `.mat` file. Default: `export` beside the results.nc, or in
            the working folder for a Dataset.
        force: Whether to replace files that an export did not write, or that have changed since.
        **figure: For `pgfplots`, the keywords of `mmw_jax.plots.plot`.
    """
    if format not in ("mat", "pgfplots"):
        raise InputError(f"The format must be mat or pgfplots, not '{format}'.")
    if figure and format == "mat":
        raise InputError(f"A mat file holds no figure, so it takes no {', '.join(figure)}.")
    home = Path()
    if not isinstance(results, xr.Dataset):
        path = Path(results).expanduser()
        results, home = load(path), path if path.is_dir() else path.parent
    out = Path(out).expanduser() if out else home / "export"
    if format == "mat":
        file = out if out.suffix.lower() == ".mat" else out / "results.mat"
        contents = {file: matlab.content(results)}
    else:
        texts = pgfplots.contents(results, figure)
        contents = {out / name: text.encode() for name, text in texts.items()}
    with writing("export", contents, force):
        for path, content in contents.items():
            path.write_bytes(content)
    return list(contents)
