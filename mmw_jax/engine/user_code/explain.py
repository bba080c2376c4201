"""What went wrong in a user's code, in words that say how to mend it."""

import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import mmw_jax
from mmw_jax.arrays import Link

_TRACED = "Trials are vmapped and float settings are traced, so neither has a value in Python."
_MENDS: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: f"{_TRACED} Replace `if` with jnp.where or lax.cond, "
    "`while` with lax.while_loop, and max and min with jnp.maximum and jnp.minimum.",
    jax.errors.TracerArrayConversionError: f"{_TRACED} Call jax.numpy in place of numpy and scipy, "
    "and index only JAX arrays with a computed index.",
    jax.errors.TracerIntegerConversionError: f"{_TRACED} Loop with lax.fori_loop, or annotate the "
    "setting that counts the rounds as `int`.",
    jax.errors.NonConcreteBooleanIndexError: "A shape cannot depend on the data. Replace x[mask] "
    "with jnp.where(mask, x, 0).",
    jax.errors.ConcretizationTypeError: f"{_TRACED} Leave out float(), int(), .item() and `math`, "
    "and keep every shape independent of the data.",
}

FROZEN_DRAWS = (
    "draws random numbers outside JAX, as with np.random. Those are drawn once, when the code is "
    "compiled, so every trial and block would get the same. Draw from `key`, with jax.random or "
    "mmw_jax.draws."
)


def failure(error: Exception) -> str:
    """The user's own last line, the error, and the mend if it is one of JAX's usual errors."""
    first_line = (str(error).strip().splitlines() or [""])[0]
    lines = [f"failed{_users_line(error)}", f"{type(error).__name__}: {first_line}", mend(error)]
    return "\n".join(filter(None, lines))


def mend(error: Exception) -> str | None:
    for kind, advice in _MENDS.items():
        if isinstance(error, kind):
            return f"It does not vmap. {advice}"
    if "immutable" in str(error):
        return "Replace x[index] = value with x = x.at[index].set(value)."
    if "carry" in str(error):
        return (
            "A loop's state must keep its shape and dtype. Start it as it will go on, as in "
            "jnp.zeros(link.shape, complex)."
        )
    return None


def _users_line(error: Exception) -> str:
    libraries = [Path(module.__file__ or "").parents[1] for module in (np, jax)]
    libraries += [Path(sysconfig.get_path("stdlib")), Path(mmw_jax.__file__).parent]
    bundled = libraries[-1] / "configs"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if frame.line and (
            file.is_relative_to(bundled) or not any(map(file.is_relative_to, libraries))
        ):
            return f" at line {frame.lineno} of {file.name}: {frame.line}"
    return ":"


def wrong_estimate(estimate: Any, link: Link, beams: tuple[int, ...]) -> str | None:
    """Why `estimate` cannot be an H of this link, if it cannot."""
    shape = getattr(estimate, "shape", None)
    if shape == link.shape:
        return None
    advice = {
        None: "Return that one array and nothing else.",
        link.shape[::-1]: "Transpose it: the rows are the receive antennas.",
        beams: "That is the shape of Y; W·Y·Fᴴ, or sensing.backproject(Y), maps it back.",
        (link.rx.size * link.tx.size,): "If it is vec H, use reshape(tx, rx).T.",
    }.get(shape, "Take the sizes from link.shape, or from the rows of W and F.")
    if shape and len(shape) == 3:
        advice = "Y has a leading axis of blocks: combine them, as in Y.mean(axis=0)."
    found = type(estimate).__name__ if shape is None else f"the shape {shape}"
    return f"returns {found}, and H is {link.shape}, rx × tx. {advice}"


def has_frozen_draws(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether two traces of `function` differ, as they do if it draws numbers on the host."""

    def text() -> str:
        return jax.jit(lambda *given: function(*given)).lower(*arguments).as_text()

    return text() != text()
