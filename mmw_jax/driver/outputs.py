"""The result files of a run. Those of another experiment are moved aside, never overwritten."""

import contextlib
import importlib
import json
import shutil
import tempfile
import time
from pathlib import Path

import xarray as xr
from filelock import FileLock

from mmw_jax.overwriting import RECORD, is_foreign, writing
from mmw_jax.results import files, tables
from mmw_jax.settings import InputError

ARCHIVE = "earlier"
_STAGING = ".writing-"


def check_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(f"The results cannot go to {out}: {error.strerror}.") from error


def import_figures() -> None:
    """Imports what `publish` needs for the figures, so that a run can do that while it waits."""
    for name in ("mmw_jax.plots", "matplotlib.backends.backend_pdf"):
        importlib.import_module(name)


def publish(results: xr.Dataset, out: Path, figures: bool) -> Path | None:
    """Writes the files, and returns the folder to which it moved earlier ones, if it did."""
    with FileLock(out / ".lock"), tempfile.TemporaryDirectory(prefix=_STAGING, dir=out) as name:
        staging = Path(name)
        for left in set(out.glob(f"{_STAGING}*")) - {out / staging.name}:  # By a killed run.
            shutil.rmtree(left, ignore_errors=True)
        for file, table in (("summary.csv", tables.summary), ("curves.csv", tables.curves)):
            (staging / file).write_text(tables.to_csv(table(results)), encoding="utf-8")
        try:
            if figures:
                from mmw_jax import plots  # Matplotlib is slow to import.

                plots.save_figures(results, staging)
        finally:  # A figure that fails must not take the numbers with it.
            names = sorted(path.name for path in staging.iterdir() if path.name != RECORD)
            stamped = results.assign_attrs(files=json.dumps(names))
            (staging / files.FILE_NAME).write_bytes(files.to_bytes(stamped))
            names = [files.FILE_NAME, *names]
            archive = _clear(results, out, names)
            with writing("sweep", [out / file for file in names], force=True):
                for file in names:
                    (staging / file).replace(out / file)
    return archive


def _clear(results: xr.Dataset, out: Path, names: list[str]) -> Path | None:
    """Moves the files in the way to the archive, but for ours that the new results hold whole."""
    with contextlib.suppress(InputError):
        old = files.load(out)
        same = old.attrs.get("experiment_id") == results.attrs["experiment_id"]
        if same and (results.trials.values >= old.trials.values).all():
            names = [name for name in names if is_foreign("sweep", out / name)]
        else:
            names = [*json.loads(old.attrs.get("files", "[]")), *names]
    present = [path for path in out.iterdir() if path.name in names and path.is_file()]
    if not present:
        return None
    (out / ARCHIVE).mkdir(exist_ok=True)
    archive = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d_%H%M%S_"), dir=out / ARCHIVE))
    archive.chmod(out.stat().st_mode)
    for path in sorted(present, key=lambda path: path.name == files.FILE_NAME):
        path.replace(archive / path.name)
    return archive
