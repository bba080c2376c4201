"""One value against one field's annotation: checking it, and saying what is allowed."""

import functools
import re
import reprlib
import types
import typing
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import jax
import numpy as np
import pydantic

from mmw_jax.config.problems import Origin, plain, suggest
from mmw_jax.settings import InputError

MAX_AXIS = 10_000

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*"
_RANGE = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_NOUNS = {
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    str: "text",
    Path: "a file's path",
    type(None): "null",
}


def options(hint: Any) -> Iterator[Any]:
    """The members of a union, or the one hint."""
    if get_origin(hint) in (typing.Union, types.UnionType):
        for member in get_args(hint):
            yield from options(member)
    else:
        yield hint


def _bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def is_scalar(hint: Any) -> bool:
    """Whether a list given for this field can only mean several values of it."""
    kinds = [_bare(option) for option in options(hint)]
    return all(kind in _NOUNS or get_origin(kind) is Literal for kind in kinds)


def describe(hint: Any) -> str:
    """What a field allows, in words.

    >>> from mmw_jax.settings import Fraction
    >>> describe(Fraction | Literal["auto"])
    'a number ≥ 0 and ≤ 1, or auto'
    """
    return ", or ".join(map(_describe_option, options(hint)))


def _describe_option(hint: Any) -> str:
    kind, arguments = get_origin(hint), get_args(hint)
    if kind is Annotated:
        limits = [
            (sign, getattr(m, name, None)) for m in arguments[1:] for name, sign in _BOUNDS.items()
        ]
        shown = [
            f"{sign} {limit:.10g}" for sign, limit in limits if limit is not None and limit < 1e30
        ]
        return f"{describe(arguments[0])} {' and '.join(shown)}".strip()
    if kind is Literal:
        return " or ".join(map(str, arguments))
    if kind is dict:
        return f"a mapping from {describe(arguments[0])} to {describe(arguments[1])}"
    if kind in (tuple, list):
        length = "" if kind is list or ... in arguments else f" of {len(arguments)}"
        return f"a list{length}, each {describe(arguments[0])}"
    return _NOUNS.get(hint, getattr(hint, "__name__", str(hint)))


def as_list(value: Any) -> list[Any] | None:
    """The values of a list, an array or an inclusive range `start:step:stop`; else None.

    >>> as_list("0:5:15"), as_list(["0.1:0.1:0.3", 1]), as_list(7)
    ([0, 5, 10, 15], [0.1, 0.2, 0.3, 1], None)
    """
    if isinstance(value, str):
        return _expand(value)
    if isinstance(value, np.ndarray | jax.Array) and value.ndim:
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        return None
    values: list[Any] = []
    for item in value:
        values += (_expand(item) if isinstance(item, str) else None) or [item]
        _check_length(len(values))
    return values


def _expand(text: str) -> list[Any] | None:
    if not (match := _RANGE.fullmatch(text)):
        return None
    start, *middle, stop = (Decimal(group) for group in match.groups() if group)
    step = middle[0] if middle else Decimal(1)
    if step == 0 or (stop - start) / step < 0:
        raise InputError(f"the range {text} is empty. Write start:step:stop, as in 0:5:30.")
    count = int((stop - start) / step) + 1
    _check_length(count)
    values = [start + index * step for index in range(count)]
    return [int(v) if v == v.to_integral() and abs(v) < 2**53 else float(v) for v in values]


def _check_length(count: int) -> None:
    if count > MAX_AXIS:
        raise InputError(f"has more than {MAX_AXIS:,} values, the limit for a sweep.")


@functools.cache
def _adapter(hint: Any) -> pydantic.TypeAdapter[Any]:
    config = pydantic.ConfigDict(
        arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )
    return pydantic.TypeAdapter(tuple[hint], config=config)


def _words(hint: Any) -> list[str]:
    """The fixed names that may appear anywhere in a value."""
    if get_origin(hint) is Literal:
        return [word for word in get_args(hint) if isinstance(word, str)]
    return [word for argument in get_args(hint) for word in _words(argument)]


def check(value: Any, hint: Any, origin: Origin) -> Any:
    """The value as its field's type. Raises `InputError` with what is allowed."""
    if isinstance(value, np.ndarray | jax.Array | np.generic):
        if value.ndim and not is_scalar(hint) and tuple not in map(get_origin, options(hint)):
            return np.asarray(value)
        value = value.tolist()
    words = _words(hint)
    if isinstance(value, str) and plain(value) in words:
        value = plain(value)
    if value is None and "none" in words:
        value = "none"
    if isinstance(value, Mapping):
        value = {plain(k) if plain(k) in words else k: v for k, v in value.items()}
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    try:
        if any(isinstance(item, bool) for item in items) and not _takes_bool(hint):
            raise ValueError
        (checked,) = _adapter(hint).validate_python((value,))
    except (ValueError, OverflowError):
        shown = "empty" if value is None else reprlib.repr(value)
        raise InputError(f"must be {describe(hint)}, not {shown}.{_advice(value, words)}") from None
    if isinstance(checked, Path):
        return origin.folder / Path(str(checked).replace("\\", "/")).expanduser()
    return checked


def _takes_bool(hint: Any) -> bool:
    return hint in (bool, Any, object, list, dict) or any(map(_takes_bool, get_args(hint)))


def _advice(value: Any, words: list[str]) -> str:
    if isinstance(value, dict) and words and (unknown := [k for k in value if k not in words]):
        return f" {suggest(unknown[0], words)}"
    if not isinstance(value, str):
        return ""
    if re.fullmatch(r"[-+\d.]+(,\s*[-+\d.e]+)+", value):
        return " A comma is no part of a number: write 0.5 or 5000, and put a list in [brackets]."
    if not value.isascii():
        return f" It holds the character {ascii(next(c for c in value if not c.isascii()))}."
    if re.match(r"[-+]?\.?\d", value):
        return " Write the number alone, as in 7e-3, with no unit or arithmetic."
    return f" {suggest(value, words).partition(' Allowed')[0]}" if words else ""
