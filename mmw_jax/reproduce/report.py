"""report.md: the verdicts, least squares beside the filters, and each figure with its caveats."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from mmw_jax.reproduce import claims
from mmw_jax.reproduce.claims import CHECKS, Claim, Finding
from mmw_jax.reproduce.figures import FIGURES, stem
from mmw_jax.reproduce.rows import setting

SECTIONS = {
    "The paper's claims for rff_mcc": claims.CLAIMS,
    "Comparisons that the paper does not make": claims.BASELINES,
    "The theory of mmw_jax": CHECKS,
}
UNDECIDED = Finding("undecided", "The runs have too few settled points to tell.")
_SHOWN_SNR_DB = (0, 20)


def findings(rows: pd.DataFrame, among: Sequence[Claim]) -> Iterator[tuple[Claim, str, Finding]]:
    """Each claim that one of the figures tests, with those figures and the finding."""
    for claim in among:
        if len(own := rows[rows.figure.isin(list(claim.figures))]):
            yield claim, _numbers(own.figure.unique()), claim.judge(own) or UNDECIDED


def _numbers(figures: Iterable[int]) -> str:
    """Figure numbers, with runs joined.

    >>> _numbers([1, 2, 3, 8, 10, 11])
    '1–3, 8, 10–11'
    """
    numbers = pd.Series(sorted(figures))
    runs = numbers.groupby(numbers - numbers.index)
    return ", ".join(claims.extent(run, ".0f").replace(" to ", "–") for _, run in runs)


def render(rows: pd.DataFrame, results: Mapping[int, xr.Dataset], overrides: Sequence[str]) -> str:
    """The report, as Markdown."""
    parts = ["# The paper, reproduced", _preamble(results, overrides)]
    for title, among in SECTIONS.items():
        cells = [(c.text, f"**{f.verdict}**", f.measured, n) for c, n, f in findings(rows, among)]
        if cells:
            parts += [f"## {title}", _table(("Claim", "Verdict", "Measured", "Figures"), cells)]
    if (rows.estimator == "ls").any():
        parts += _least_squares(rows[rows.figure.isin(rows.figure[rows.estimator == "ls"])])
    parts.append("## Figures")
    for number, data in results.items():
        parts += _figure(number, rows[rows.figure == number], data, overrides)
    return "\n\n".join(parts) + "\n"


def _preamble(results: Mapping[int, xr.Dataset], overrides: Sequence[str]) -> str:
    devices = "; ".join(dict.fromkeys(data.attrs["devices"] for data in results.values()))
    seconds = sum(data.attrs["compute_seconds"] for data in results.values())
    changed = f" **Changed from the bundled configs:** {_text(', '.join(overrides))}."
    return (
        f"Every number and verdict here is computed from this run ({devices}; {seconds:,.0f} s of "
        f"computing, not counting reused trials). Floors within {claims.CLOSE_DB:g} dB count as "
        "agreeing, and a floor that has not settled decides nothing. The verdicts concern the "
        f"paper's text as mmw_jax reads it: see docs/paper.md.{changed if overrides else ''}"
    )


def _table(header: Sequence[str], cells: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))


def _text(text: str) -> str:
    """A user's text, which Markdown must show as typed."""
    return re.sub(r"([\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


def _least_squares(rows: pd.DataFrame) -> list[str]:
    shown = rows[rows.snr_db.isin(_SHOWN_SNR_DB)]
    labels, cells = list(rows.estimator.unique()), []
    for (number, _), point in (shown if len(shown) else rows).groupby(["figure", "point"]):
        errors = {row.estimator: _error(row) for row in point.itertuples()}
        where = [str(number), setting(point), f"{point.blocks.max():,}"]
        cells.append([*where, *(errors.get(label, "") for label in labels)])
    header = ["Figure", "Setting", "Blocks", *map(_text, labels)]
    intro = "MSE in dB. `ls` uses the same blocks as the filters, and knows nothing of the noise."
    return ["## Least squares on the same pilots", intro, _table(header, cells)]


def _error(row: Any) -> str:
    level = claims.extent([row.mse_db]).replace("inf", "∞")
    return level + (" (not settled)" if row.is_unsettled else "")


def _figure(
    number: int, rows: pd.DataFrame, data: xr.Dataset, overrides: Sequence[str]
) -> list[str]:
    recipe = FIGURES[number]
    options = [word for item in recipe.settings(overrides) for word in ("--set", item)]
    parts = [
        f"### Figure {number}. {recipe.subject}: {setting(rows)}",
        f"![Figure {number}]({stem(number)}.png)",
        f"    {shlex.join(['mmw-jax', 'sweep', '--config', recipe.config, *options])}",
        f"All numbers are in {stem(number)}/summary.csv ({data.attrs['compute_seconds']:,.0f} s).",
    ]
    flagged = rows[rows.is_unsettled | rows.is_stalled | rows.is_diverged]
    cells = [
        (_text(row.variant), f"{row.step_size:g}", f"{row.snr_db:g}", _error(row), _trials(row))
        for row in flagged.itertuples()
    ]
    header = ("No floor for", "μ", "SNR (dB)", "MSE (dB)", "Trials")
    return [*parts, _table(header, cells)] if cells else parts


def _trials(row: Any) -> str:
    if row.is_stalled and not row.stalled:
        return "learned nothing" if row.is_frozen else "most or all stalled"
    counts = {"diverged": row.diverged, "stalled": row.stalled}
    return ", ".join(f"{n:.0f} of {row.trials:.0f} {state}" for state, n in counts.items() if n)
