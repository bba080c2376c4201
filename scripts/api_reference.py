"""Writes docs/api.md: `python scripts/api_reference.py`.

Each line `@ name` of api_reference.md, beside this file, becomes that name's signature and
docstring. A name followed by methods gives those too.
"""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path
from typing import Any

from config_reference import meanings

TEMPLATE = Path(__file__).with_suffix(".md")
TARGET = Path(__file__).parents[1] / "docs/api.md"


def signature(name: str, function: Any) -> str:
    """The call, with defaults and without annotations."""
    given = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def prose(target: Any) -> str:
    """The docstring as Markdown: an example is fenced, and arguments become a list."""
    text = inspect.getdoc(target) or ""
    text = re.sub(r"(?m)^(Args|Raises):\n", r"\1:\n\n", text)
    text = re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", text).replace("\n        ", "\n  ")
    return re.sub(r"(?ms)^>>> .*?(?=\n\n|\Z)", r"```pycon\n\g<0>\n```", text)


def entry(name: str, *methods: str) -> str:
    target, short = pkgutil.resolve_name(f"mmw_jax.{name}"), name.rpartition(".")[2]
    paragraphs = [f"### `{name if inspect.isclass(target) else signature(name, target)}`"]
    paragraphs.append(prose(target))
    if hasattr(target, "_fields") or (dataclasses.is_dataclass(target) and not methods):
        paragraphs.append("\n".join(f"- `{k}`: {text}" for k, text in meanings(target).items()))
    for method in methods:
        member = getattr(target, method)
        title = signature(method, member) if callable(member) else method
        paragraphs += [f"#### `{short}.{title}`", prose(member)]
    return "\n\n".join(filter(None, paragraphs))


def render() -> str:
    page = TEMPLATE.read_text(encoding="utf-8")
    return re.sub(r"(?m)^@ (.*)$", lambda line: entry(*line[1].split()), page)


if __name__ == "__main__":
    TARGET.write_text(render(), encoding="utf-8")
