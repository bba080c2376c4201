"""The command that reads a capture."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mmw_jax.cli.publishing import Force

_BAND = "Subcarriers"


def _array_option(help: str) -> Any:
    return typer.Option(metavar="AZ,EL", help=help)


def _band_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_BAND)


def estimate(
    capture: Annotated[Path, typer.Argument(help="A .npz or .mat file that holds Y, W and F.")],
    array: Annotated[
        str | None, _array_option("The antennas at each end: 8,4 is planar, and 32 is linear.")
    ] = None,
    rx_array: Annotated[str | None, _array_option("Overrides --array at the receiver.")] = None,
    tx_array: Annotated[str | None, _array_option("Overrides --array at the transmitter.")] = None,
    subcarriers: Annotated[
        int, _band_option("K", "The length of Y's axis of subcarriers, if it has one.")
    ] = 1,
    bandwidth_hz: Annotated[
        float | None, _band_option("HZ", "K times the subcarriers' spacing. Default: 100e6.")
    ] = None,
    carrier_hz: Annotated[
        float | None, _band_option("HZ", "The middle subcarrier's frequency. Default: 28e9.")
    ] = None,
    fft_order: Annotated[
        bool,
        typer.Option(
            "--fft-order", help="The middle subcarrier comes first.", rich_help_panel=_BAND
        ),
    ] = False,
    select: Annotated[
        str | None, _band_option("'subcarrier: N'", "Use that one alone, counted from 0.")
    ] = None,
    estimator: Annotated[
        str,
        typer.Option(
            metavar="TYPE", help="auto, a type, ./file.py:Name, or '{type: ..., key: value}'."
        ),
    ] = "auto",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .npy, .npz or .mat file. Default: <capture>_estimate, here."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Estimate H from measured pilots, Y = Wᴴ·H·F + noise, and draw its beamspace."""
    from mmw_jax import capture as captures
    from mmw_jax.config.text import parse_text

    def layout(given: str | None) -> Any:
        return given and parse_text(f"[{given.strip('[]() ')}]" if "," in given else given)

    out = out or Path(f"{capture.stem}_estimate{capture.suffix}")
    ends = {"rx_array": layout(rx_array), "tx_array": layout(tx_array)}
    band: dict[str, Any] = {"bandwidth_hz": bandwidth_hz, "carrier_hz": carrier_hz}
    result = captures.estimate(
        capture,
        layout(array),
        **ends,
        **{key: value for key, value in band.items() if value is not None},
        subcarriers=subcarriers,
        fft_order=fft_order,
        select=parse_text(select) if select else None,
        estimator=parse_text(estimator),
        out=out,
        force=force,
    )
    print(result, f"Wrote {out}, and {captures.figure_stem(out)}.png and .pdf.", sep="\n")
