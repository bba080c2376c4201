"""YAML text to plain values that remember their lines, within fixed limits, and back."""

import io
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from mmw_jax.config.problems import Origin, Problems, Section
from mmw_jax.settings import InputError

MAX_BYTES = 128 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000

_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, or an alias contains itself."


def find(name: str | Path) -> Path:
    """The config file at `name`, or else the bundled config of that name."""
    package = Path(__file__).resolve().parents[1]
    # A wheel holds the configs inside the package, and a checkout beside it.
    folder = next(
        (p for p in (package / "configs", package.parent / "configs") if p.is_dir()), package
    )
    bundled = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    path = Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return path
    if (stem := str(name).lower().removesuffix(".yaml")) in bundled:
        return bundled[stem]
    raise InputError(f"There is no config file '{name}'. Bundled configs: {', '.join(bundled)}.")


def read(path: Path, problems: Problems) -> Any:
    """The content of a config file."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit for a config, {MAX_BYTES // 1024} KiB.")
    return _Parser(problems, Origin(folder=path.resolve().parent)).parse(data)


def parse_value(text: str, origin: Origin, problems: Problems) -> Any:
    """A value typed on the command line."""
    return _Parser(problems, origin).parse(text)


def dump(document: Any) -> str:
    """YAML that `read` turns back into `document`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 100
    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue()


class _Parser:
    def __init__(self, problems: Problems, origin: Origin) -> None:
        self.problems, self.origin = problems, origin
        self.yaml = YAML(typ="safe", pure=True)
        self.values = 0

    def parse(self, data: bytes | str) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                root = self.yaml.compose(data)
        except RecursionError:
            self.fail(0, _TOO_DEEP)
        except ReaderError as error:
            self.fail(0, f"is not UTF-8 text (at byte {error.position}). Save it as UTF-8.")
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = ", ".join(filter(None, (getattr(error, k, "") for k in ("context", "problem"))))
            hint = (
                "Indent with spaces, not tabs."
                if "\\t" in cause
                else (
                    "Check the indentation, the brackets and the space after each colon, here and "
                    "on the line above."
                )
            )
            self.fail(mark.line + 1 if mark else 0, f"is not valid YAML ({cause}). {hint}")
        return None if root is None else self.convert(root, 0)

    def at(self, line: int) -> Origin:
        if self.origin.place or not line:
            return self.origin
        return Origin(f"line {line}", line, self.origin.folder)

    def fail(self, line: int, message: str) -> None:
        self.problems.add("", self.at(line), f"the text {message}")
        raise self.problems.error() from None

    def convert(self, node: Node, depth: int) -> Any:
        line = node.start_mark.line + 1
        self.values += 1
        if self.values > MAX_VALUES:
            self.fail(line, f"holds more than {MAX_VALUES:,} values once its aliases are expanded.")
        if depth > MAX_DEPTH:
            self.fail(line, _TOO_DEEP)
        kind = str(node.tag).removeprefix(_TAG)
        if isinstance(node, MappingNode) and kind == "map":
            return self.mapping(node, depth)
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self.convert(item, depth + 1) for item in node.value]
        if isinstance(node, ScalarNode) and kind in ("str", "timestamp", "value"):
            return node.value
        if kind not in ("int", "float", "bool", "null"):
            self.fail(line, f"has the tag '{kind}'. A config holds plain values only.")
        try:
            return self.yaml.constructor.construct_object(node)
        except (ValueError, KeyError, YAMLError):
            return self.fail(line, f"has a value that is no valid {kind}.")

    def mapping(self, node: MappingNode, depth: int) -> Section:
        section = Section(self.at(node.start_mark.line + 1))
        merged: list[Any] = []
        for key, value_node in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                self.fail(line, "has a list or mapping where a key belongs.")
            value = self.convert(value_node, depth + 1)
            if key.tag == _TAG + "merge":
                merged += value if isinstance(value, list) else [value]
            elif key.value in section:
                first = section.origins[key.value].place
                self.problems.add(key.value, self.at(line), f"is a duplicate of {first}. Keep one.")
            else:  # A key stays text as typed, so the labels 1.10 and 1.1 differ.
                section.put(key.value, value, self.at(line))
        for other in merged:
            if not isinstance(other, Section):
                self.fail(node.start_mark.line + 1, "merges (<<) something that is not a mapping.")
            for name in [name for name in other if name not in section]:
                section.put(name, other[name], other.origins[name])
        return section
