"""One value against one field's annotation: pydantic checks it, and this says what is allowed."""

import functools
import os
import re
import types
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import equinox as eqx
import jax
import numpy as np
import pydantic
from annotated_types import MultipleOf

from mmw_jax.settings import InputError, nearest, plain, shown, suggest

NUMBER = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?"
RANGE = re.compile(f"({NUMBER}):({NUMBER})(?::({NUMBER}))?")
_UNSTATED = 1e30
"""A bound that only keeps a number within float32."""
_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_NOUNS = {
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    str: "text",
    Path: "a file's path",
    type(None): "null",
}
_LENIENT = pydantic.ConfigDict(
    arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True
)


def options(hint: Any) -> list[Any]:
    """The members of a union, or the one hint."""
    return list(get_args(hint)) if get_origin(hint) in (typing.Union, types.UnionType) else [hint]


def members(hint: Any) -> Iterator[Any]:
    """The types and the fixed words that may appear anywhere in a value."""
    arguments = get_args(hint)[:1] if get_origin(hint) is Annotated else get_args(hint)
    for argument in arguments:
        yield from members(argument) if argument is not ... else ()
    if not arguments:
        yield hint


def bounds(hint: Any) -> dict[str, float]:
    """The limits of an annotated number, under `ge`, `gt`, `le` and `lt`."""
    marks = get_args(hint)[1:]
    return {name: getattr(mark, name) for mark in marks for name in _SIGNS if hasattr(mark, name)}


def _containers(hint: Any) -> list[Any]:
    bare = (get_args(one)[0] if get_origin(one) is Annotated else one for one in options(hint))
    return [get_origin(one) for one in bare if one not in _NOUNS and get_origin(one) is not Literal]


def is_scalar(hint: Any) -> bool:
    """Whether a list given for this field can only mean several values of it."""
    return not _containers(hint)


def is_static(hint: Any) -> bool:
    """Whether the field can hold only whole numbers, flags and text, which are never traced."""
    return {*_containers(hint)} <= {tuple, list, dict} and all(
        isinstance(one, str | int) or one in (int, bool, str, Path, type(None))
        for one in members(hint)
    )


def is_whole(hint: Any) -> bool:
    """Whether it is a whole number that is held as a float, so that it can be traced."""
    return any(MultipleOf(1) in get_args(option) for option in options(hint))


def describe(hint: Any) -> str:
    """What a field allows, in words.

    >>> from mmw_jax.settings import Fraction
    >>> describe(Fraction | Literal["auto"])
    'a number ≥ 0 and ≤ 1, or auto'
    """
    kind, arguments = get_origin(hint), get_args(hint)
    if len(options(hint)) > 1:
        return ", or ".join(map(describe, arguments))
    if kind is Annotated:
        stated = [f"{_SIGNS[k]} {number(v)}" for k, v in bounds(hint).items() if v < _UNSTATED]
        noun = describe(int if is_whole(hint) else arguments[0])
        return f"{noun} {' and '.join(stated)}".strip()
    if kind is Literal:
        return " or ".join(map(str, arguments))
    if kind is dict:
        return f"a mapping from {describe(arguments[0])} to {describe(arguments[1])}"
    if kind in (tuple, list):
        length = "" if kind is list or ... in arguments else f" of {len(arguments)}"
        return f"a list{length}, each {describe(arguments[0])}"
    return _NOUNS.get(hint, getattr(hint, "__name__", str(hint)))


def number(value: float) -> str:
    """A number as one would type it.

    >>> number(4096), number(10**7), number(2e-4), number(0.25), number(2**32 - 1)
    ('4096', '1e7', '2e-4', '0.25', '4294967295')
    """
    short = np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
    long = np.format_float_positional(value, trim="-")
    return short if len(short) + 1 < len(long) else long


def is_tracer(value: Any) -> bool:
    """Whether the value is one that a JAX transform has yet to fill in."""
    return isinstance(value, jax.core.Tracer)


@functools.cache
def _adapter(hint: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(tuple[hint], config=_LENIENT)


def check(value: Any, hint: Any, folder: Path = Path()) -> Any:
    """The value as its field's type, with paths taken from `folder`, or an `InputError`.

    A tracer passes, as do arrays and networks in a field that is not for plain values.
    """
    kinds, containers = list(members(hint)), _containers(hint)
    words = [word for word in kinds if isinstance(word, str)]
    listed = eqx.is_array(value) and not is_tracer(value) and {*containers} <= {tuple}
    given, value = value, value.tolist() if listed else value
    if is_tracer(value) or (containers and _holds_arrays(value)):
        return value
    if isinstance(value, Mapping):
        keys = [plain(key) if plain(key) in words else key for key in value]
        if len(set(keys)) < len(keys):
            raise InputError(f"sets a key twice, in {shown(value)}. Keep one.")
        value = dict(zip(keys, value.values(), strict=True))
    elif isinstance(value, str | None) and plain(value) in words:
        value = plain(value)
    elif isinstance(value, str) and plain(value).replace("_", "") in words:  # As in 16-QAM.
        value = plain(value).replace("_", "")
    elif isinstance(value, str) and plain(value) == "none" and type(None) in kinds:
        value = value if str in kinds else None
    takes_bool = any(kind in (bool, Any, object, list, dict) for kind in kinds)
    try:
        if any(isinstance(item, bool) for item in _items(value)) and not takes_bool:
            raise ValueError
        (checked,) = _adapter(hint).validate_python((value,))
    except Exception:  # Pydantic has no one error for a bad value and an annotation beyond it.
        message = f"must be {describe(hint)}, not {shown(value)}. {_advice(value, hint, words)}"
        raise InputError(message.strip()) from None
    if isinstance(given, jax.Array) and given.dtype.kind == "f" and isinstance(checked, float):
        return given  # It may be a parameter to be trained.
    if Path not in kinds:
        return checked
    return jax.tree.map(lambda p: locate(str(p), folder) if isinstance(p, Path) else p, checked)


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def _holds_arrays(value: Any) -> bool:
    return any(isinstance(one, eqx.Module | jax.Array | np.ndarray) for one in _items(value))


def locate(path: str, folder: Path) -> Path:
    """A path as users write it on any system, taken from `folder`."""
    if any(character < " " for character in path):  # As "C:\new" in double quotes does.
        raise InputError(f"{shown(path)} holds a control character. Use forward slashes.")
    # Path.expanduser raises for a name that only happens to start with a tilde.
    return folder / os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111


def _advice(value: Any, hint: Any, words: list[str]) -> str:
    if isinstance(value, dict) and words and (unknown := [k for k in value if k not in words]):
        return suggest(unknown[0], words)
    if isinstance(value, float) and _UNSTATED < value < np.inf:
        return "It is too large."
    if is_scalar(hint) and (isinstance(value, list) or RANGE.fullmatch(str(value))):
        return "One value belongs here; several make an axis of their own."
    if not isinstance(value, str) or not value:
        return ""
    if not value.isascii():
        odd = next(character for character in value if not character.isascii())
        name = unicodedata.name(odd, "unnamed").lower()
        return f"It holds the character U+{ord(odd):04X} ({name}): type it again in plain text."
    if re.fullmatch(rf"\(?{NUMBER}(?:[,; ] ?{NUMBER})+\)?", value[:200]):
        listed = ", ".join(re.findall(NUMBER, value[:200]))
        return f"A number has no comma or space, as in 0.5 or 5000. For a list, write [{listed}]."
    if re.match(r"[-+]?\.?\d", value) and {int, float} & {*members(hint)}:
        return "Write the number alone, as in 7e-3, with no unit or arithmetic."
    if re.match(r"(np\.|numpy\.)?(linspace|logspace|arange|range)\(", value):
        return "Write a list in [brackets], or a range as start:step:stop."
    return nearest(value, words)
