"""Where each setting came from, and the list of everything that is wrong with a config."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmw_jax.settings import InputError

MOST_SHOWN = 25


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

    def put(self, key: str, value: Any, origin: Origin) -> None:
        self[key] = value
        self.origins[key] = origin

    def copy(self) -> "Section":
        other = Section(self.origin)
        other.update(self)
        other.origins.update(self.origins)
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

    def __init__(self, source: str) -> None:
        self.source = source
        self.count = 0
        self._found: dict[str, int] = {}

    def add(self, key: str, origin: Origin, message: str) -> None:
        self.count += 1
        self._found[": ".join(filter(None, (origin.place, key, message)))] = origin.line

    def error(self) -> ConfigError:
        texts = sorted(self._found, key=self._found.__getitem__)
        lines = [f"  {text}" for text in texts[:MOST_SHOWN]]
        if len(texts) > MOST_SHOWN:
            lines.append(f"  and {len(texts) - MOST_SHOWN} more")
        count = "1 problem" if len(texts) == 1 else f"{len(texts)} problems"
        return ConfigError("\n".join([f"{self.source} has {count}:", *lines]))

    def check(self) -> None:
        if self._found:
            raise self.error()


def plain(name: Any) -> str:
    """A name with letter case, hyphens and spaces put the way this package spells them."""
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def suggest(name: Any, allowed: Iterable[str]) -> str:
    """The nearest allowed name, and all of them."""
    names = list(allowed)
    if not names:
        return "It takes none."
    nearest = difflib.get_close_matches(plain(name)[:100], names, n=1, cutoff=0)[0]
    return f"Did you mean '{nearest}'? Allowed: {', '.join(names)}."
