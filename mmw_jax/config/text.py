"""YAML text to plain values whose keys remember their lines, within fixed limits, and back."""

import io
import re
import warnings
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from mmw_jax.parts import values
from mmw_jax.settings import InputError, nearest

MAX_AXIS = 10_000
MAX_BYTES = 128 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000
_LONG_TEXT = 100
"""So many characters count as one more value, or aliases could multiply a long text."""

_MOST_SHOWN = 25

_TAG = "tag:yaml.org,2002:"
_HINTS = {
    "\\t": "Use spaces, not tabs.",
    "'`'": "Remove the lines of backticks around it.",
    "single document": "A config is one document: remove this '---'.",
    "values are not allowed": "Check the indentation and the space after each colon, here and on "
    "the line above. A range has no spaces: 0:5:30.",
    "escape": "Write a Windows path with forward slashes, or in single quotes.",
    "": "Check the indentation, the brackets and the space after each colon, here and on the "
    "line above.",
}
_ROW = re.compile(f"{values.NUMBER}(?: +(?!0[0-9]){values.NUMBER})+")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, or an alias contains itself."


class Origin(NamedTuple):
    """A place such as `line 7` or `--set`, and the folder that its paths are relative to."""

    place: str = ""
    line: int = 0
    folder: Path | None = None

    @property
    def home(self) -> Path:
        return self.folder or Path.cwd()


class Key(str):
    """A mapping's key, as it was typed."""

    origin: Origin


def origin_of(key: Any, fallback: Origin) -> Origin:
    return getattr(key, "origin", fallback)


class ConfigError(InputError):
    """Everything that is wrong with a config, in one message."""


class Problems:
    """Collects faults, so that the user sees them all at once.

    Checking stops at `most`, as what has so many problems is probably no config.
    """

    def __init__(self, source: str, most: float = 100) -> None:
        self.source, self.most, self.count = source, most, 0
        self._found: dict[str, int] = {}

    def add(self, key: str, origin: Origin, message: str) -> None:
        self.count += 1
        self._found[": ".join(filter(None, (origin.place, key, message)))] = origin.line
        if len(self._found) >= self.most:
            raise self.error()

    def error(self) -> ConfigError:
        texts = sorted(self._found, key=self._found.__getitem__)
        count = "1 problem" if len(texts) == 1 else f"{len(texts)} problems"
        lines = [f"{self.source} has {'at least ' * (len(texts) >= self.most)}{count}:"]
        lines += [text.replace("\n", "\n    ") for text in texts[:_MOST_SHOWN]]
        lines += [f"and {len(texts) - _MOST_SHOWN} more"] * (len(texts) > _MOST_SHOWN)
        return ConfigError("\n  ".join(lines))

    def check(self) -> None:
        if self._found:
            raise self.error()


def as_list(value: Any) -> list[Any] | None:
    """The values of a list, an array or an inclusive range `start:step:stop`; else None.

    >>> as_list("0:5:15"), as_list(["0.1:0.1:0.3", 1]), as_list(7)
    ([0, 5, 10, 15], [0.1, 0.2, 0.3, 1], None)
    """
    if isinstance(value, str) and (bounds := _range(value)):
        start, step, stop, count = bounds
        if not count or (count == 1 and start != stop):  # Python's start:stop:step ends here.
            fault = f"holds only {start}" if count else "is empty"
            raise InputError(f"the range {value} {fault}. Write start:step:stop, as in 0:5:30.")
        exact = (start + index * step for index in range(count))
        value = (int(v) if v == v.to_integral() and abs(v) < 2**53 else float(v) for v in exact)
    elif getattr(value, "ndim", 0) and hasattr(value, "tolist"):
        value = value[: MAX_AXIS + 1].tolist()
    elif not isinstance(value, list | tuple | range):
        return None
    found: list[Any] = []
    for item in value:
        found += (as_list(item) if isinstance(item, str) else None) or [item]
        if len(found) > MAX_AXIS:
            raise InputError(f"has more than {MAX_AXIS:,} values, the limit for a sweep.")
    return found


def _range(text: str) -> tuple[Decimal, Decimal, Decimal, int] | None:
    """The start, step, stop and length, if the text is a range."""
    if not (match := values.RANGE.fullmatch(text)):
        return None
    start, *middle, stop = (Decimal(group) for group in match.groups() if group)
    step = middle[0] if middle else Decimal(1)
    steps = (stop - start) / step if step else -1
    return start, step, stop, int(steps) + 1 if steps >= 0 else 0


def bundled() -> dict[str, Path]:
    """The configs that come with the package, by name."""
    package = Path(__file__).resolve().parents[1]
    # A wheel holds the configs inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find(name: str | Path) -> Path:
    """The config file at `name`, or else the bundled config of that name."""
    path, known = values.locate(str(name), Path()), bundled()
    if path.exists() and not path.is_dir():
        return path
    if (stem := str(name).lower().removesuffix(".yaml")) in known:
        return known[stem]
    beside = [str(other) for other in path.parent.glob("*.y*ml") if other.stem == path.stem]
    offer = nearest(name, beside) or nearest(path.stem, known)
    raise InputError(f"There is no config file '{name}'. {offer}Bundled: {', '.join(known)}.")


def read(path: Path, problems: Problems) -> Any:
    """The content of a config file."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit for a config, {MAX_BYTES // 1024} KiB.")
    parser = _Parser(problems, Origin(folder=path.resolve().parent))
    for line, content in enumerate(data.splitlines(), 1):
        # It looks like a space, but YAML takes no indentation from it.
        if "\N{NO-BREAK SPACE}".encode() in content.partition(b"#")[0]:
            parser.fail(line, "holds a no-break space, as from a web page. Type plain spaces.")
    return parser.parse(data)


def parse_value(text: str, origin: Origin, problems: Problems, key: str = "") -> Any:
    """The value of a key, typed on the command line."""
    return _Parser(problems, origin, key).parse(text)


def parse_text(text: str) -> Any:
    """A value that is typed on the command line by itself."""
    value = parse_value(text, Origin(), problems := Problems(repr(text)))
    problems.check()
    return value


def dump(document: Any) -> str:
    """YAML that `read` turns back into `document`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = MAX_BYTES  # A key that is folded over two lines would not load again.
    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue()


class _Parser:
    def __init__(self, problems: Problems, origin: Origin, key: str = "") -> None:
        self.problems, self.origin, self.key = problems, origin, key
        self.yaml = YAML(typ="safe", pure=True)
        self.values = 0

    def parse(self, data: bytes | str) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                root = self.yaml.compose(data)
        except RecursionError:
            self.fail(0, _TOO_DEEP)
        except ReaderError as error:
            line = len(data[: error.position + 1].splitlines())
            self.fail(line, "is not UTF-8, or holds a control character. Save it as plain UTF-8.")
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = ", ".join(filter(None, (getattr(error, k, "") for k in ("context", "problem"))))
            hint = next(advice for sign, advice in _HINTS.items() if sign in cause)
            self.fail(mark.line + 1 if mark else 0, f"is not valid YAML ({cause}). {hint}")
        except (ValueError, OverflowError, AssertionError) as error:  # The parser's own lapses.
            self.fail(0, f"is not valid YAML ({error}).")
        return None if root is None else self.convert(root, 0, ())

    def at(self, line: int) -> Origin:
        if self.origin.place or not line:
            return self.origin
        return Origin(f"line {line}", line, self.origin.folder)

    def fail(self, line: int, message: str) -> NoReturn:
        self.problems.add(self.key, self.at(line), f"the text {message}")
        raise self.problems.error() from None

    def count(self, node: Node) -> None:
        self.values += 1
        if isinstance(node, ScalarNode):
            length = (_range(node.value) or [0])[-1]
            self.values += len(node.value) // _LONG_TEXT + int(length) * (length <= MAX_AXIS)
        if self.values > MAX_VALUES:
            self.fail(
                node.start_mark.line + 1,
                f"holds more than {MAX_VALUES:,} values once its aliases and ranges are expanded.",
            )

    def convert(self, node: Node, depth: int, keys: tuple[str, ...]) -> Any:
        line = node.start_mark.line + 1
        self.count(node)
        if depth > MAX_DEPTH:
            self.fail(line, _TOO_DEEP)
        kind = str(node.tag).removeprefix(_TAG)
        if isinstance(node, MappingNode) and kind == "map":
            return self.mapping(node, depth, keys)
        if isinstance(node, SequenceNode) and kind == "seq":
            items = [self.convert(item, depth + 1, keys) for item in node.value]
            only = node.value[0] if node.flow_style and len(items) == 1 else None
            if isinstance(only, ScalarNode) and not only.style and _ROW.fullmatch(only.value):
                # MATLAB's [10 20 30].
                return self.parse(f"[{', '.join(only.value.split())}]")
            return items
        if isinstance(node, ScalarNode) and kind in ("str", "timestamp", "value"):
            return node.value
        if not isinstance(node, ScalarNode) or kind not in ("int", "float", "bool", "null"):
            self.fail(line, f"has the tag '{kind}'. A config holds plain values only.")
        if len(node.value) > _LONG_TEXT:
            self.fail(line, f"has a number of more than {_LONG_TEXT} digits.")
        try:
            return self.yaml.constructor.construct_object(node)
        except (ValueError, LookupError, YAMLError):
            self.fail(line, f"has a value that is no valid {kind}.")

    def mapping(self, node: MappingNode, depth: int, keys: tuple[str, ...]) -> dict[Key, Any]:
        found: dict[Key, Any] = {}
        merged: list[Any] = []
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, ScalarNode):
                self.fail(line, "has a list or mapping where a key belongs.")
            self.count(key_node)
            key = Key(key_node.value)  # It stays text as typed, so the labels 1.10 and 1.1 differ.
            key.origin, value = self.at(line), self.convert(value_node, depth + 1, (*keys, key))
            if key_node.tag == _TAG + "merge":
                merged += value if isinstance(value, list) else [value]
            elif key in found:
                first = next(other for other in found if other == key).origin.place
                message = f"is a duplicate of {first}. Keep one."
                self.problems.add(".".join((*keys, key)), key.origin, message)
            else:
                found[key] = value
        for other in merged:
            if not isinstance(other, dict):
                self.fail(node.start_mark.line + 1, "merges (<<) something that is not a mapping.")
            found |= {key: value for key, value in other.items() if key not in found}
        return found
