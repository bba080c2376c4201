"""One value against one field's annotation: checking it, and saying what is allowed."""

import functools
import os
import re
import types
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import jax
import numpy as np
import pydantic

from mmw_jax.config.problems import Origin, nearest, plain, shown, suggest
from mmw_jax.settings import InputError

MAX_AXIS = 10_000

NUMBER = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?"
_RANGE = re.compile(f"({NUMBER}):({NUMBER})(?::({NUMBER}))?")
_UNSTATED = 1e30
"""A bound that only keeps a number within float32."""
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


def number(value: float) -> str:
    """A number as one would type it.

    >>> number(4096), number(10**7), number(2e-4), number(0.25), number(2**32 - 1)
    ('4096', '1e7', '2e-4', '0.25', '4294967295')
    """
    short = np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
    long = np.format_float_positional(value, trim="-")
    return short if len(short) + 1 < len(long) else long


def _describe_option(hint: Any) -> str:
    kind, arguments = get_origin(hint), get_args(hint)
    if kind is Annotated:
        limits = [
            (sign, getattr(m, name, None)) for m in arguments[1:] for name, sign in _BOUNDS.items()
        ]
        stated = [
            f"{sign} {number(limit)}"
            for sign, limit in limits
            if limit is not None and limit < _UNSTATED
        ]
        return f"{describe(arguments[0])} {' and '.join(stated)}".strip()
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
    if getattr(value, "ndim", 0) and hasattr(value, "tolist"):
        _check_length(len(value))
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        return None
    values: list[Any] = []
    for item in value:
        values += (_expand(item) if isinstance(item, str) else None) or [item]
        _check_length(len(values))
    return values


def _range(text: str) -> tuple[Decimal, Decimal, Decimal, int] | None:
    """The start, step, stop and length, if the text is a range."""
    if not (match := _RANGE.fullmatch(text)):
        return None
    start, *middle, stop = (Decimal(group) for group in match.groups() if group)
    step = middle[0] if middle else Decimal(1)
    steps = (stop - start) / step if step else -1
    return start, step, stop, int(steps) + 1 if steps >= 0 else 0


def range_length(text: str) -> int:
    """The values that the text expands to, if it is a range within the limit; else 0."""
    found = _range(text)
    return found[-1] if found and found[-1] <= MAX_AXIS else 0


def _expand(text: str) -> list[Any] | None:
    if not (found := _range(text)):
        return None
    start, step, stop, count = found
    if not count or (count == 1 and start != stop):  # Python's order, start:stop:step, ends here.
        fault = f"holds only {start}" if count else "is empty"
        raise InputError(f"the range {text} {fault}. Write start:step:stop, as in 0:5:30.")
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
        if value.ndim and not is_scalar(hint) and not _takes_tuple(hint):
            return np.asarray(value)
        value = value.tolist()
    words = _words(hint)
    if isinstance(value, str) and plain(value) in words:
        value = plain(value)
    if value is None and "none" in words:
        value = "none"
    elif isinstance(value, str) and plain(value) == "none" and _none_is_no_text(hint):
        value = None
    if isinstance(value, Mapping):
        keys = [plain(key) if plain(key) in words else key for key in value]
        if len(set(keys)) < len(keys):
            raise InputError(f"sets a key twice, in {shown(value)}. Keep one.")
        value = dict(zip(keys, value.values(), strict=True))
    items = list(value.values()) if isinstance(value, dict) else value
    items = items if isinstance(items, list | tuple) else [items]
    try:
        if any(isinstance(item, bool) for item in items) and not _takes_bool(hint):
            raise ValueError
        (checked,) = _adapter(hint).validate_python((value,))
    except (ValueError, OverflowError):
        message = f"must be {describe(hint)}, not {shown(value)}. {_advice(value, hint)}"
        raise InputError(message.strip()) from None
    return locate(str(checked), origin.folder) if isinstance(checked, Path) else checked


def locate(path: str, folder: Path) -> Path:
    """A path as users write it on any system, taken from `folder`."""
    if any(character < " " for character in path):  # As "C:\new" in double quotes does.
        raise InputError(f"{shown(path)} holds a control character. Use forward slashes.")
    # Path.expanduser raises for a name that only happens to start with a tilde.
    return folder / os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111


def _none_is_no_text(hint: Any) -> bool:
    kinds = list(map(_bare, options(hint)))
    return type(None) in kinds and str not in kinds and "none" not in _words(hint)


def _takes_tuple(hint: Any) -> bool:
    return any(get_origin(option) is tuple for option in options(hint))


def _takes_bool(hint: Any) -> bool:
    return hint in (bool, Any, object, list, dict) or any(map(_takes_bool, get_args(hint)))


def _advice(value: Any, hint: Any) -> str:
    words = _words(hint)
    if isinstance(value, dict) and words and (unknown := [k for k in value if k not in words]):
        return suggest(unknown[0], words)
    if isinstance(value, float) and _UNSTATED < value < np.inf:
        return "It is too large."
    if is_scalar(hint) and (isinstance(value, list) or range_length(str(value))):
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
    if re.match(r"[-+]?\.?\d", value):
        return "Write the number alone, as in 7e-3, with no unit or arithmetic."
    if re.match(r"(np\.|numpy\.)?(linspace|logspace|arange|range)\(", value):
        return "Write a list in [brackets], or a range as start:step:stop."
    return nearest(value, words)
