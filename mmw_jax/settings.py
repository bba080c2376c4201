"""The ranges in which a part declares its settings, and the errors for values outside them."""

import contextlib
import difflib
import reprlib
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le

Positive = Annotated[float, Gt(0), Le(1e30)]
NonNegative = Annotated[float, Ge(0), Le(1e30)]
Fraction = Annotated[float, Ge(0), Le(1)]
Count = Annotated[int, Ge(1), Le(10**9)]


class InputError(ValueError):
    """Input that cannot be used. The message is written for the user."""


class SettingError(InputError):
    """A setting that is out of range, contradicts another, or names a file that cannot be used.

    `key` is the field's name within its part; a config adds the rest and the line. `faults` lists
    it with any `more` pairs of a key and a message.
    """

    def __init__(self, key: str, message: str, *more: tuple[str, str]) -> None:
        self.key, self.message, self.faults = key, message, [(key, message), *more]
        super().__init__("\n".join(": ".join(filter(None, fault)) for fault in self.faults))


class Faults(list[tuple[str, str]]):
    """Collects keys and messages, so that the user sees them all at once."""

    @contextlib.contextmanager
    def under(self, key: str = "") -> Iterator[None]:
        """Takes the block's input error as a fault of `key`, or of settings within it."""
        try:
            yield
        except (InputError, OSError) as error:
            for inner, message in getattr(error, "faults", [("", str(error))]):
                self.append((".".join(filter(None, (key, inner))), message))

    def check(self) -> None:
        if self:
            raise SettingError(*self[0], *self[1:])


def plain(name: Any) -> str:
    """A name with letter case, hyphens and spaces put the way this package spells them."""
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def shown(value: Any) -> str:
    """A value, short enough for a message."""
    if value is None or isinstance(value, bool):
        return {None: "empty", True: "true", False: "false"}[value]
    short = reprlib.Repr()
    short.maxstring, short.maxother, short.maxlevel = 60, 60, 2
    return " ".join(short.repr(value).split())


def nearest(name: Any, allowed: Iterable[str]) -> str:
    """A question that offers the nearest allowed name, or nothing if none is near."""
    typed, names = plain(name)[:100], {plain(other): other for other in allowed}
    found = (
        difflib.get_close_matches(typed, names, n=1, cutoff=0.7)
        or sorted((other for other in names if len(typed) > 2 and typed in other), key=len)
        or difflib.get_close_matches(typed, names, n=1, cutoff=0.5)
    )
    return f"Did you mean '{names[found[0]]}'? " if found else ""


def suggest(name: Any, allowed: Iterable[str]) -> str:
    """The nearest allowed name, and all of them.

    >>> suggest("Cosin", ["cosine", "angle"])
    "Did you mean 'cosine'? Allowed: cosine, angle."
    """
    names = list(allowed)
    if not names:
        return "That type has no settings."
    return f"{nearest(name, names)}Allowed: {', '.join(names[:50])}{', …' * (len(names) > 50)}."
