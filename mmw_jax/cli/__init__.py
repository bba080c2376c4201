"""The `mmw-jax` command. Exit codes: 0 done, 1 failed, 2 bad input, 130 interrupted."""

import importlib
import signal
import sys

import typer

from mmw_jax.settings import InputError

COMMANDS = ("sweep", "plot", "export", "reproduce", "tune", "benchmark", "estimate")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Monte Carlo simulation of robust mmWave MIMO channel estimation.")(
        lambda: None
    )
    try:
        # Each command imports much, so only the one that is asked for is loaded.
        for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
            app.command(name)(importlib.import_module(f"{__name__}.{name}").command)
        app(arguments, prog_name="mmw-jax")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
