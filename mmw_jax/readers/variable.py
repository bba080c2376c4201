"""What a file's header says of one of its variables."""

import math
from typing import NamedTuple


class Variable(NamedTuple):
    """A variable that has not been loaded. Its shape is the one that its author saw."""

    name: str
    shape: tuple[int, ...]
    kind: str
    numeric: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        details = " ".join(filter(None, ["×".join(map(str, self.shape)), self.kind]))
        return f"{self.name} ({details})" if self.name else f"one array ({details})"
