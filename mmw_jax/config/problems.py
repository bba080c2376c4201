"""Where each setting came from, and the list of everything that is wrong with a config."""

import difflib
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmw_jax.settings import InputError

MOST_SHOWN = 25
MOST_FOUND = 100
"""Checking stops here, as what has so many problems is probably no config."""


@dataclass(frozen=True)
class Origin:
    """A place such as `line 7` or `--set`, and the folder that its paths are relative to."""

    place: str = ""
    line: int = 0
    folder: Path = field(default_factory=Path.cwd)


class Section(dict[str, Any]):
    """A mapping that remembers the origin of each key."""

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self.origin = origin
        self.origins: dict[str, Origin] = {}
        self.kind: type = object
        """The base class, if the section is a part."""
        self.listed: tuple[tuple[str, ...], list[Any], Origin] | None = None
        """A list that stood for the part or its type: the keys within it, values and origin."""

    def put(self, key: str, value: Any, origin: Origin) -> None:
        self[key] = value
        self.origins[key] = origin

    def copy(self) -> "Section":
        other = Section(self.origin)
        other.update(self)
        other.origins.update(self.origins)
        other.kind, other.listed = self.kind, self.listed
        return other


def origin_of(mapping: Any, key: str, fallback: Origin | None = None) -> Origin:
    """The origin of `key`, or else of the mapping that lacks it."""
    if isinstance(mapping, Section):
        return mapping.origins.get(key, mapping.origin)
    return fallback or Origin()


class ConfigError(InputError):
    """Everything that is wrong with a config, in one message."""


class Problems:
    """Collects faults, so that the user sees them all at once."""

    def __init__(self, source: str, most: float = MOST_FOUND) -> None:
        self.source, self.most = source, most
        self.count = 0
        self._found: dict[str, int] = {}

    def add(self, key: str, origin: Origin, message: str) -> None:
        self.count += 1
        self._found[": ".join(filter(None, (origin.place, key, message)))] = origin.line
        if len(self._found) >= self.most:
            raise self.error()

    def error(self) -> ConfigError:
        texts = sorted(self._found, key=self._found.__getitem__)
        lines = [f"  {text}" for text in texts[:MOST_SHOWN]]
        if len(texts) > MOST_SHOWN:
            lines.append(f"  and {len(texts) - MOST_SHOWN} more")
        count = "1 problem" if len(texts) == 1 else f"{len(texts)} problems"
        least = "at least " * (len(texts) >= self.most)
        return ConfigError("\n".join([f"{self.source} has {least}{count}:", *lines]))

    def check(self) -> None:
        if self._found:
            raise self.error()


def plain(name: Any) -> str:
    """A name with letter case, hyphens and spaces put the way this package spells them."""
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def shown(value: Any) -> str:
    """A value, short enough for a message."""
    if value is None or isinstance(value, bool):
        return {None: "empty", True: "true", False: "false"}[value]
    short = reprlib.Repr()
    short.maxstring = short.maxother = 60
    return " ".join(short.repr(dict(value) if isinstance(value, Section) else value).split())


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
