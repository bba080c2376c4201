"""The `mmw-jax` command. Exit codes: 0 done, 1 failed, 2 bad input, 130 interrupted."""

import atexit
import gc
import importlib
import io
import shlex
import signal
import sys
from typing import Any

import typer

from mmw_jax.cli.estimating import estimate
from mmw_jax.cli.publishing import export, plot
from mmw_jax.cli.running import benchmark, reproduce, sweep, tune
from mmw_jax.cli.training import train
from mmw_jax.settings import InputError

# Each imports much, and only once it is called.
COMMANDS = (sweep, plot, export, reproduce, tune, train, benchmark, estimate)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # It may take nothing but ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and tracing make many objects that live on, and searching those takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _run(arguments)


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext mmw_jax.cli` gives `%mmw-jax`: the command, on the devices that the kernel holds.

    `!mmw-jax` is another process, and a TPU serves only one.
    """
    importlib.import_module("jax")  # So that `--backend cpu` holds for one command only.

    def command(line: str) -> None:
        try:
            _run(shlex.split(line))
        except SystemExit as end:
            if end.code:  # This stops "Run all", and shows no traceback.
                usage_error = importlib.import_module("IPython.core.error").UsageError
                raise usage_error(f"mmw-jax ended with the code {end.code}.") from None

    shell.register_magic_function(command, "line", "mmw-jax")


def _run(arguments: list[str] | None) -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.info.help = "Monte Carlo simulation of robust mmWave MIMO channel estimation."
    for command in COMMANDS:
        app.command()(command)
    try:
        app(arguments, prog_name="mmw-jax")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
