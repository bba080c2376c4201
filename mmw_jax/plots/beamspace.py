"""One channel matrix in the DFT beams of its two arrays."""

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from mmw_jax.arrays import Dictionary, Geometry, Link
from mmw_jax.plots import style

RANGE_DB = 40


def beamspace(
    channel: np.ndarray, link: Link, cosines: tuple[np.ndarray, np.ndarray] | None = None
) -> Figure:
    """|Λ_rxᴴ·H·Λ_tx|² in dB below its peak. `cosines` places paths, at rx and at tx.

    With a first axis of subcarriers, it is the mean over those.
    """
    rx, tx = (Dictionary().atoms(end) for end in (link.rx, link.tx))
    magnitude = np.hypot.reduce(abs(rx.conj().T @ channel.reshape(-1, *link.shape) @ tx))
    level = 20 * np.log10(np.maximum(magnitude / (magnitude.max() or 1), 10 ** (-RANGE_DB / 20)))
    with style.context():
        figure, (panel,) = style.column([2.55])
        image = panel.imshow(
            level, "Blues", vmin=-RANGE_DB, vmax=0, origin="lower", aspect="auto",
            interpolation="nearest",
        )  # fmt: skip
        figure.colorbar(image, label="Power relative to the peak (dB)")
        panel.grid(False)
        _label(panel.yaxis, link.rx, "Receive")
        _label(panel.xaxis, link.tx, "Transmit")
        notes, entries = [], []
        if cosines is not None and len(cosines[0]):
            rows, columns = _nearest(link.rx, cosines[0]), _nearest(link.tx, cosines[1])
            marks = panel.plot(columns, rows, "o", color=style.COLOURS[1], mfc="none", ms=6, mew=1)
            entries.append((marks[0], "The beam nearest to each path"))
        if link.rx.elevation > 1 or link.tx.elevation > 1:
            notes.append("Within each azimuth's band, the elevation cosine rises from −1.")
        style.caption(figure, entries, " ".join(notes))
    return figure


def _nearest(geometry: Geometry, cosines: np.ndarray) -> np.ndarray:
    sizes = np.array([geometry.azimuth, geometry.elevation])
    azimuth, elevation = (np.round((cosines + 1) * sizes / 2) % sizes).T
    return azimuth * geometry.elevation + elevation


def _label(axis: Axis, geometry: Geometry, end: str) -> None:
    azimuths, height = np.arange(geometry.azimuth), geometry.elevation
    shown = azimuths[:: -(-len(azimuths) // 4)]
    labels = [f"{2 * index / len(azimuths) - 1:.2g}".replace("-", "−") for index in shown]
    axis.set_ticks(shown * height + (height - 1) / 2, labels if len(azimuths) > 1 else [""])
    axis.set_label_text(f"{end} beam, by azimuth cosine")
    if height > 1:
        axis.set_ticks(azimuths[1:] * height - 0.5, minor=True)
        axis.set_tick_params(which="minor", length=0)
        axis.grid(True, which="minor", color="0.75")
