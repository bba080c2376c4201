"""The `mmw-jax` command. Exit codes: 0 done, 1 failed, 2 bad input, 130 interrupted."""

import atexit
import gc
import io
import signal
import sys

import typer

from mmw_jax.cli.estimating import estimate
from mmw_jax.cli.publishing import export, plot
from mmw_jax.cli.running import benchmark, reproduce, sweep, tune
from mmw_jax.settings import InputError

# Each imports much, and only once it is called.
COMMANDS = (sweep, plot, export, reproduce, tune, benchmark, estimate)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # It may take nothing but ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and tracing make many objects that live on, and searching those takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
