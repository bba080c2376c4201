"""`mmw-jax estimate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mmw_jax.capture import estimate, figure_stem
from mmw_jax.config import text
from mmw_jax.config.problems import Origin, Problems


def _array_option(help: str) -> Any:
    return typer.Option(metavar="AZ,EL", help=help)


def command(
    capture: Annotated[Path, typer.Argument(help="A .npz or .mat file that holds Y, W and F.")],
    array: Annotated[
        str | None, _array_option("The antennas at each end: 8,4 is planar, and 32 is linear.")
    ] = None,
    rx_array: Annotated[str | None, _array_option("Overrides --array at the receiver.")] = None,
    tx_array: Annotated[str | None, _array_option("Overrides --array at the transmitter.")] = None,
    estimator: Annotated[
        str,
        typer.Option(metavar="TYPE", help="A type, ./file.py:Name, or '{type: ..., key: value}'."),
    ] = "robust_nomp",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .npy, .npz or .mat file. Default: <capture>_estimate, here."
        ),
    ] = None,
) -> None:
    """Estimate H from measured pilots, Y = Wᴴ·H·F + noise, and draw its beamspace."""
    out = out or Path(f"{capture.stem}_estimate{capture.suffix}")
    result = estimate(
        capture,
        _layout(array),
        rx_array=_layout(rx_array),
        tx_array=_layout(tx_array),
        estimator=_value(estimator),
        out=out,
    )
    print(result, f"Wrote {out}, and {figure_stem(out)}.png and .pdf.", sep="\n")


def _layout(given: str | None) -> Any:
    return given and _value(f"[{given.strip('[]() ')}]" if "," in given else given)


def _value(given: str) -> Any:
    problems = Problems(repr(given))
    value = text.parse_value(given, Origin(), problems)
    problems.check()
    return value
