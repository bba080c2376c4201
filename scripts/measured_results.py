"""Runs the bundled comparisons on the CPU, and writes their tables to docs/measured.md."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

import mmw_jax

PAGE = Path(__file__).parents[1] / "docs" / "measured.md"
OPENING = """\
# Measured results

`python scripts/measured_results.py` writes this page, here on a CPU with JAX {jax}. Each section is
one bundled config, which `mmw-jax sweep --config NAME` runs. Unless it says otherwise, the arrays
are `[8, 4]`, the channel has two paths, and "impulses" means p = 0.1 and Γ = 100. A † marks a
[heavy-tailed](results.md#verdicts) mean, which a few trials rule.
"""


class Table(NamedTuple):
    title: str
    config: str
    text: str
    across: str
    values: tuple[str, ...] = ("mse_db",)
    overrides: tuple[str, ...] = ()


BLOCK = "One block of 256 measurements through random beams"
TABLES = [
    Table(
        "Equal pilots",
        "all_estimators",
        "64 `dft` blocks at 10 dB. The filters' steps fall as 1/n, and their scales are tuned.",
        "noise.probability",
        ("final_mse_db",),
    ),
    Table(
        "Against SNR",
        "error_vs_snr",
        f"{BLOCK}, with impulses. The rate is in bit/s/Hz, for two streams.",
        "snr_db",
        ("mse_db", "spectral_efficiency"),
    ),
    Table(
        "Against pilots",
        "error_vs_pilots",
        "Blocks of 1,024 `dft` measurements at 10 dB, with impulses.",
        "iterations",
        ("final_mse_db",),
    ),
    Table("Harder channels", "hard_channels", f"{BLOCK}, at 20 dB with p = 0.01.", "case"),
    Table(
        "Noise models",
        "noise_models",
        "Filters with their default settings, at 10 dB and μ = 0.02. The three mixtures have the "
        "same power.",
        "noise_model",
        ("mse_db", "settling_iterations"),
    ),
    Table(
        "Tracking",
        "tracking",
        "A fading channel at 0 dB, with impulses. Each μ or λ was tuned on other draws.",
        "case",
    ),
    Table(
        "Wideband filters",
        "wideband",
        "`[4, 2]` arrays with 64 subcarriers and four paths, at 0 dB with impulses. Each label "
        "says where the weights act.",
        "noise.timing",
    ),
    Table(
        "CDL channels",
        "wideband_cdl",
        f"{BLOCK} on each of 16 subcarriers, with impulses.",
        "channel.model",
        overrides=("snr_db=10",),
    ),
    Table(
        "Few bits",
        "adc",
        f"{BLOCK}, with impulses.",
        "adc.bits",
        overrides=("snr_db=20", "adc.agc=auto"),
    ),
    Table(
        "Impairments", "impairments", f"{BLOCK}, with impulses.", "radio", overrides=("snr_db=30",)
    ),
    Table(
        "A learned estimator",
        "learned",
        f"{BLOCK}, with impulses. `unrolled` was trained from 0 to 20 dB.",
        "snr_db",
        overrides=("seed=11", "sweep.snr_db=[-10,0,10,20,30]", "metrics=null"),
    ),
]
REFERENCES = {
    "mse_db": ("crb_db", "Cramér–Rao bound"),
    "final_mse_db": ("crb_db", "Cramér–Rao bound"),
    "spectral_efficiency": ("perfect_spectral_efficiency", "Perfect knowledge"),
}


def markdown(summary: pd.DataFrame, across: str, value: str) -> str:
    """A row for each estimator, and a column for each value of the key `across`."""

    def cell(number: float, is_marked: bool = False) -> str:
        text = "" if np.isnan(number) else f"{number:,.{int(value != 'settling_iterations')}f}"
        return text.replace("-", "−") + (" †" if is_marked and value.endswith("_db") else "")

    points = (
        x if isinstance(x, str) else f"{x:g}".replace("-", "−") for x in summary[across].unique()
    )
    lines = [[f"`{value}` by `{across}`", *points]]
    for label, own in summary.groupby("estimator", sort=False):
        numbers, marks = own[value].astype(float), own.heavy_tailed.fillna(False)
        lines.append([f"`{label}`", *map(cell, numbers, marks)])
    column, name = REFERENCES.get(value, ("", ""))
    if column and summary[column].notna().any():
        lines.append([name, *map(cell, summary.groupby(across, sort=False)[column].first())])
    first, *others = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([first, "|" + "---|" * len(lines[0]), *others])


def section(table: Table) -> str:
    out = Path("results/measured") / table.config
    results = mmw_jax.run(table.config, out, set=table.overrides, backend="cpu", figures=False)
    summary = mmw_jax.summary(results)
    light = summary[~summary.heavy_tailed.fillna(False)]
    width = (light.mse_high_db - light.mse_low_db).max() / 2
    changes = "".join(f" with `{', '.join(table.overrides)}`" for _ in table.overrides[:1])
    method = (
        f"This is `{table.config}`{changes}, over {summary.trials.max()} trials. The unmarked 95% "
        f"intervals of `mse_db` are within ±{np.ceil(10 * width) / 10:.1f} dB."
    )
    tables = (markdown(summary, table.across, value) for value in table.values)
    return "\n\n".join([f"## {table.title}", f"{table.text}\n{method}", *tables]) + "\n"


if __name__ == "__main__":
    sections = [OPENING.format(jax=jax.__version__), *map(section, TABLES)]
    PAGE.write_text("\n".join(sections), encoding="utf-8")
