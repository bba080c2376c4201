"""The command that fits an estimator's arrays."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mmw_jax.cli.running import Backend, Config, Overrides


def train(
    config: Config,
    estimator: Annotated[str, typer.Option(metavar="LABEL", help="Its label in the config.")],
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="For the best weights.")],
    overrides: Overrides = None,
    backend: Backend = None,
    steps: Annotated[int | None, typer.Option(help="Of Adam. Default: 1000.")] = None,
    batch: Annotated[
        int | None, typer.Option(help="Trials per step, each at every point. Default: 8.")
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(help="At its peak. Default: 0.01.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the weights of another training.")
    ] = False,
) -> None:
    """Fit the arrays of your own estimator on trials that no sweep scores, or continue that."""
    from mmw_jax.train import train as fit

    given = {"steps": steps, "batch": batch, "learning_rate": learning_rate}
    chosen: dict = {name: value for name, value in given.items() if value is not None}
    fit(config, estimator, out, set=overrides, backend=backend, force=force, **chosen)
    settings = *(overrides or ()), f"estimators.{estimator}.weights={out}"
    words = ["--config", config, *(word for setting in settings for word in ("--set", setting))]
    print(f"To score them: mmw-jax sweep {shlex.join(words)}")
