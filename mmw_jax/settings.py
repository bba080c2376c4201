"""The vocabulary in which a model part declares its settings.

A part's fields are the only statement of its settings, defaults and ranges. Fields of type
`float` are traced, so a sweep over them compiles once; arrays are data; all else is static.
A string under a field documents it in the config reference.
"""

from typing import Annotated

from annotated_types import Ge, Gt, Le

Positive = Annotated[float, Gt(0), Le(1e30)]
NonNegative = Annotated[float, Ge(0), Le(1e30)]
Fraction = Annotated[float, Ge(0), Le(1)]
Count = Annotated[int, Ge(1), Le(10**9)]


class InputError(ValueError):
    """Input that cannot be used. The message is written for the user."""


class SettingError(InputError):
    """A setting that contradicts another, or names a file that cannot be used.

    `key` is the field's name within its part; the config layer adds the rest and the line.
    """

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}")
        self.key = key
        self.message = message
