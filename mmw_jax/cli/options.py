"""The options that several commands share."""

from typing import Annotated

import typer

Config = Annotated[
    str, typer.Option("--config", metavar="FILE", help="A YAML file, or a bundled config's name.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Overrides a dotted key. May be repeated."),
]
Backend = Annotated[
    str | None, typer.Option(metavar="cpu|gpu|tpu", help="Default: the best present.")
]
