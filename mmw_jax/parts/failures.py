"""Turns a failure in a user's code into a message that says how to correct it."""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from mmw_jax.parts import Part, plugins, tracing
from mmw_jax.settings import InputError, SettingError

_TRACED = "Trials are vmapped and float settings are traced, so neither has a value in Python."
_ADVICE: dict[type[Exception], str] = {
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


class _HostDraws(Exception):
    pass


def check_draws(function: Callable[[Any, Any], Any], model: Any) -> None:
    """Traces `function(model, trial)` twice. The two differ if it draws numbers on the host."""
    if len({tracing.program_digest(tracing.trace(function, model)) for _ in range(2)}) > 1:
        raise _HostDraws


@contextlib.contextmanager
def explained(
    key: str, part: Part, more: Callable[[Exception], str] = lambda _: ""
) -> Iterator[None]:
    """Turns a failure of a part's code into a `SettingError`. `more` may add a last line."""
    name = type(part).__name__
    try:
        yield
    except SettingError as error:
        keys = filter(None, dict.fromkeys((key, error.key)))
        raise SettingError(".".join(keys), error.message) from None
    except InputError as error:
        raise SettingError(key, str(error)) from None
    except _HostDraws:
        raise SettingError(
            key,
            f"{name} draws random numbers outside JAX, as with np.random. Those are drawn once, "
            "when the code is compiled, so every trial and block would get the same. Draw from "
            "`key`, with jax.random or mmw_jax.draws.",
        ) from None
    except Exception as error:
        if not tracing.has_user_code(part):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in reversed(frames) if f.line and plugins.is_users_file(f.filename)]
        where = next(
            (f" at line {f.lineno} of {Path(f.filename).name}: {f.line}" for f in own), ":"
        )
        cause = f"{type(error).__name__}: {''.join(str(error).strip().splitlines()[:1])}"
        lines = f"{name} failed{where}", cause, advice(error), more(error)
        raise SettingError(key, "\n".join(filter(None, lines))) from error


def advice(error: Exception) -> str | None:
    """How to correct one of JAX's usual errors."""
    for kind, text in _ADVICE.items():
        if isinstance(error, kind):
            return f"It does not vmap. {text}"
    if "immutable" in str(error):
        return "Replace x[index] = value with x = x.at[index].set(value)."
    if "carry" in str(error):
        return (
            "A loop's state must keep its shape and dtype. Start it as it will go on, as in "
            "jnp.zeros(link.shape, complex)."
        )
    return None
