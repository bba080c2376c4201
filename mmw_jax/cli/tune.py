"""`mmw-jax tune`."""

from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm.auto import tqdm

from mmw_jax import config as configs
from mmw_jax.cli import options
from mmw_jax.engine import devices
from mmw_jax.tune import DEFAULT_TRIALS, Tuned, Tuner, config_lines


def command(
    config: options.Config,
    key: Annotated[
        str,
        typer.Option("--key", metavar="KEY", help="The setting, as estimators.mcc.kernel_gamma."),
    ],
    overrides: options.Overrides = None,
    backend: options.Backend = None,
    trials: Annotated[int, typer.Option(help="Trials for each value tried.")] = DEFAULT_TRIALS,
) -> None:
    """Find the value of an estimator's setting with the least steady-state error at each point."""
    devices.claim_cores()
    tuner = Tuner(configs.load(config, overrides), key, trials, backend)
    print(f"Tuning {tuner.key} on {tuner.bench.devices}, with {trials} trials that no run reports.")
    results: list[Tuned] = []
    try:
        for row in tqdm(tuner.rows, unit="point", disable=None, leave=False):
            results.append(tuner.tune(row))
    finally:  # The finished points outlive an interrupt.
        if results:
            _print_table(tuner.keys[-1], results)
    print(config_lines(tuner, results), end="")


def _print_table(setting: str, results: list[Tuned]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in results[0].point:
        table.add_column(Text(name.removeprefix("estimators.")))
    for title in (setting, "mse dB", "values tried"):
        table.add_column(title, justify="right")
    table.add_column("")
    for result in results:
        labels = [f"{v:g}" if isinstance(v, float) else str(v) for v in result.point.values()]
        figures = f"{result.value:g}", f"{result.mse_db:.2f}", str(result.evaluations)
        table.add_row(*map(Text, labels), *figures, Text(", ".join(result.remarks), "yellow"))
    Console(width=1000).print(table)
