"""The arrays of a user's estimator that `train` fits, and the file that holds their values."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax.parts import Part, replaced, settings
from mmw_jax.parts.tracing import has_user_code
from mmw_jax.settings import SettingError

FORMAT_VERSION = 1
PREFIX = "weights/"
SETTING = "weights"
_WIDTHS = {"format_version": (), "steps": (3,), "channels": (8,), "recordings": (8,)}
"""The last axis of each array that a sweep reads beside the weights."""


def named(estimator: Any) -> dict[str, Any]:
    """Its real and complex arrays, under names such as `mlp.layers.0.weight`.

    A built-in part's arrays are data, and are left out.
    """

    def is_built_in(node: Any) -> bool:
        return isinstance(node, Part) and not has_user_code(node)

    leaves = jax.tree.leaves_with_path(estimator.named_part(), is_built_in)
    return {_name(path): leaf for path, leaf in leaves if eqx.is_inexact_array(leaf)}


def with_arrays[T](estimator: T, arrays: Mapping[str, Any], /, **fields: Any) -> T:
    """The estimator with other values for the arrays of these names, and for these fields."""
    old = estimator.named_part()  # type: ignore[attr-defined]
    new = jax.tree.map_with_path(lambda path, leaf: arrays.get(_name(path), leaf), old)
    new = replaced(new, **fields)
    return jax.tree.map(lambda n: new if n is old else n, estimator, is_leaf=lambda n: n is old)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def takes_file(cls: type) -> bool:
    """Whether it has the setting `weights`. A field of its own by that name is not that."""
    return SETTING in settings(cls) and settings(cls)[SETTING].shared


def file_of(part: Any) -> Path | None:
    return getattr(part, SETTING) if takes_file(part.__class__) else None


def restored[T](given: Any, prepared: T) -> T:
    """`prepared`, with the weights that `given` has loaded before, or else with those it names."""
    path = file_of(part := given.named_part())
    if part._loaded:
        return _fitted(prepared, named(given), path, part._loaded)
    return loaded(prepared, path) if path else prepared


def loaded[T](estimator: T, path: Path) -> T:
    """A prepared estimator with the weights in that file."""
    best, done, planned = (stored := read(path))["steps"].tolist()
    note = f"The weights in {path} are from step {best:,} of {planned:,}"
    note += f". That training has stopped at step {done:,}" * (done < planned)
    return _fitted(estimator, jax.tree.map(jnp.asarray, weights_in(stored)), path, note)


def _fitted[T](estimator: T, arrays: Mapping[str, Any], path: Path | None, note: str) -> T:
    wanted, part = named(estimator), estimator.named_part()  # type: ignore[attr-defined]
    for key in (*wanted, *arrays):
        held, needed = (_kind(side.get(key)) for side in (arrays, wanted))
        if held != needed:
            raise SettingError(
                SETTING,
                f"{path} was made for another shape: as `{key}` it has {held}, and "
                f"{type(part).__name__} has {needed}. Use the settings and the link that it was "
                "trained with, or train again.",
            )
    fields = {SETTING: path} if takes_file(part.__class__) else {}
    return with_arrays(estimator, arrays, _loaded=note, **fields)


def _kind(array: Any) -> str:
    if array is None:
        return "nothing"
    return f"a {'complex' if array.dtype.kind == 'c' else 'real'} array of shape {array.shape}"


def weights_in(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k.removeprefix(PREFIX): array for k, array in stored.items() if k.startswith(PREFIX)}


def read(path: Path) -> dict[str, np.ndarray]:
    """All arrays in a weights file. It runs no code."""
    if not path.is_file():
        raise SettingError(SETTING, f"there is no file {path}. `mmw-jax train` makes one.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            stored = dict(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        problem = "is cut short or damaged, or is no .npz file"
        raise SettingError(SETTING, f"{path} {problem}. Copy it again, or train again.") from error
    except ValueError as error:
        problem = "is damaged, or holds Python objects, which could run code"
        raise SettingError(SETTING, f"{path} {problem}. Weights are numbers only.") from error
    numbers = all(getattr(x, "dtype", np.dtype(object)).kind in "biufc" for x in stored.values())
    if not numbers or any(k not in stored or stored[k].shape[-1:] != n for k, n in _WIDTHS.items()):
        raise SettingError(SETTING, f"{path} is not a file that `mmw-jax train` wrote.")
    if stored["format_version"] > FORMAT_VERSION:
        raise SettingError(SETTING, f"{path} is from a newer mmw_jax. Upgrade to open it.")
    if not all(np.isfinite(array).all() for array in weights_in(stored).values()):
        raise SettingError(SETTING, f"{path} holds NaN or infinity. Train again.")
    return stored
