"""The paper's claims and our own theory, each judged from the rows of the figures that test it.

A function gives None where the rows cannot decide: a floor counts only once it has settled.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmw_jax.theory import printed

CLOSE_DB = 1.0
"""Floors within this of each other count as agreeing."""
CURVE_DB, FLOOR_DB, LIMIT_SHARE = 0.5, 0.15, 0.03
HIGH_SNR_DB, LOW_SNR_DB = 25, 10
CURVES, FLOORS = range(1, 7), range(8, 12)


class Finding(NamedTuple):
    verdict: str
    measured: str


class Claim(NamedTuple):
    text: str
    figures: Iterable[int]
    judge: Callable[[pd.DataFrame], Finding | None]


def verdict(outcomes: Iterable[bool]) -> str:
    passed = list(outcomes)
    return "holds" if all(passed) else "holds in part" if any(passed) else "fails"


def extent(values: Iterable[float], layout: str = ".2f") -> str:
    """The range of some numbers as text.

    >>> extent([2.0, -1.5]), extent([3.001, 3.002])
    ('−1.50 to 2.00', '3.00')
    """
    ordered = sorted(values)
    ends = dict.fromkeys(format(value, f"z{layout}") for value in (ordered[0], ordered[-1]))
    return " to ".join(ends).replace("-", "−")


def steady(rows: pd.DataFrame, estimator: str) -> pd.DataFrame:
    return rows[(rows.estimator == estimator) & rows.steady]


def paired(rows: pd.DataFrame, other: str) -> pd.DataFrame:
    """The settled rows of rff_mcc, beside those of `other` (suffix `_other`) at the same points."""
    usable = rows[(rows.estimator == other) & (rows.steady | ~rows.has_curve)]
    return steady(rows, "rff_mcc").merge(usable, on=["figure", "point"], suffixes=("", "_other"))


def _over_eq30(rows: pd.DataFrame) -> pd.Series:
    ours = steady(rows, "rff_mcc")
    return (ours.mse_db - ours.paper_eq30_db).dropna()


def _step_bound(rows: pd.DataFrame) -> Finding | None:
    ours = rows[rows.estimator == "rff_mcc"].assign(step=rows.step_size * rows.largest_eigenvalue)
    inside = ours[ours.step < printed.eq27_as_printed(1.0)]
    worse = inside[inside.mse_db > inside.start_db]
    if worse.empty and not (inside.step.max() > 7 and inside.steady.all()):
        return None
    levels = ", ".join(
        f"{extent([r.mse_db], '.1f')} dB at {r.step:.3g}"
        for r in ours.itertuples()
        if not r.diverged and r.step > 1.5
    )
    lost = ours.step[ours.diverged > 0]
    after = f" Trials diverge from {lost.min():.3g} on." if len(lost) else ""
    start = extent(ours.start_db, ".1f")
    measured = (
        f"rff_mcc starts at {start} dB. Its end, by μ·λ_max: {levels or 'no finite error'}.{after}"
    )
    return Finding("fails" if len(worse) else "holds", measured)


def _eq30_matches(rows: pd.DataFrame) -> Finding | None:
    over = _over_eq30(rows[rows.snr_db >= HIGH_SNR_DB])
    if over.empty:
        return None
    measured = f"From {HIGH_SNR_DB} dB SNR up, rff_mcc is {extent(over)} dB above the first form."
    return Finding(verdict(over.abs() <= CLOSE_DB), measured)


def _eq30_bounds(rows: pd.DataFrame) -> Finding | None:
    if (over := _over_eq30(rows)).empty:
        return None
    measured = f"rff_mcc is above the first form at {(over > 0).sum()} of {len(over)} points."
    return Finding("fails" if (over > 0).any() else "holds", measured)


def _beats_eq30(rows: pd.DataFrame) -> Finding | None:
    if (over := _over_eq30(rows[rows.snr_db <= LOW_SNR_DB])).empty:
        return None
    measured = (
        f"Up to {LOW_SNR_DB} dB SNR it is below the first form at {(over < 0).sum()} of "
        f"{len(over)} points. Its floor less the first form is {extent(over)} dB."
    )
    return Finding(verdict(over < 0), measured)


def _forms_agree(rows: pd.DataFrame) -> Finding | None:
    steps = (rows.step_size * rows.largest_eigenvalue)[rows.paper_eq30_db.notna()].dropna().unique()
    first, second = printed.eq30_first_form_as_printed, printed.eq30_second_form_as_printed
    gaps = [10 * np.log10(first(step, [1.0], 1.0) / second(step, [1.0], 1.0)) for step in steps]
    if not gaps:
        return None
    measured = f"The second form is {extent(gaps)} dB below the first."
    return Finding(verdict(bool(abs(gap) <= CLOSE_DB) for gap in gaps), measured)


def _falls_with_snr(rows: pd.DataFrame) -> Finding | None:
    ours = steady(rows, "rff_mcc").sort_values("snr_db")
    lines = ours.groupby(["figure", "antennas", "probability", "variance_ratio"], dropna=False)
    slopes = (
        (-lines.mse_db.diff() / lines.snr_db.diff()).replace([np.inf, -np.inf], np.nan).dropna()
    )
    if slopes.empty:
        return None
    return Finding(verdict(slopes > 0), f"rff_mcc gains {extent(slopes)} dB per dB of SNR.")


def _ignores_paths(rows: pd.DataFrame) -> Finding | None:
    ours = steady(rows, "rff_mcc")
    points = ours.groupby("snr_db")
    spread = (points.mse_db.max() - points.mse_db.min())[points.paths.nunique() > 1]
    if spread.empty:
        return None
    measured = (
        f"From {extent(ours.paths, 'g')} paths, rff_mcc's floor moves by at most "
        f"{spread.max():.2f} dB."
    )
    return Finding(verdict(spread <= CLOSE_DB), measured)


def _matches_mcc(rows: pd.DataFrame) -> Finding | None:
    if (both := paired(rows, "mcc")).empty:
        return None
    gain = both.mse_db_other - both.mse_db
    measured = f"rff_mcc gains {extent(gain)} dB over the tuned mcc."
    return Finding(verdict(gain >= -CLOSE_DB), measured)


def _as_fast(rows: pd.DataFrame, rival: str, setting: str) -> Finding | None:
    """rff_mcc at β = 1, against the rival's lowest floor among those that settle no later."""
    ours, others = steady(rows[rows.kernel_scale == 1], "rff_mcc"), steady(rows, rival)
    if len(ours) != 1:
        return None
    own = ours.iloc[0]
    if (others := others[others.settling_iterations <= own.settling_iterations]).empty:
        return None
    best = others.sort_values("mse_db").iloc[0]
    symbol = "γ" if setting == "kernel_gamma" else "μ"
    measured = (
        f"rff_mcc (β = 1) reaches {_reach(own)}; {rival} ({symbol} = {best[setting]:g}) "
        f"reaches {_reach(best)}."
    )
    return Finding(verdict([own.mse_db - best.mse_db <= CLOSE_DB]), measured)


def _reach(row: pd.Series) -> str:
    return f"{extent([row.mse_db])} dB and settles in {row.settling_iterations:,.0f} iterations"


def _mcc_is_sensitive(rows: pd.DataFrame) -> Finding | None:
    ours = rows[rows.estimator == "mcc"]
    if not ours.steady.any() or ours.kernel_gamma.nunique() < 2:
        return None
    good = ours[ours.steady & (ours.mse_db <= ours.mse_db[ours.steady].min() + CLOSE_DB)]
    measured = (
        f"From zero, mcc is within {CLOSE_DB:g} dB of its best for γ = "
        f"{extent(good.kernel_gamma, 'g')}. Over γ = {extent(ours.kernel_gamma, 'g')} it ends at "
        f"{extent(ours.mse_db, '.1f')} dB."
    )
    return Finding(verdict([len(good) < len(ours)]), measured)


def _has_no_width(rows: pd.DataFrame) -> Finding | None:
    ours = steady(rows, "rff_mcc").dropna(subset="settling_iterations")
    if ours.kernel_scale.nunique() < 2:
        return None
    tried = (rows.estimator == "rff_mcc").sum()
    measured = (
        f"Over β = {extent(ours.kernel_scale, 'g')}, the floor is {extent(ours.mse_db)} dB and "
        f"settling takes {extent(ours.settling_iterations, ',.0f')} iterations; "
        f"{tried - len(ours)} of {tried} values of β do not settle."
    )
    unmoved = np.ptp(ours.mse_db) <= CLOSE_DB
    return None if unmoved and tried > len(ours) else Finding(verdict([unmoved]), measured)


def _features_converge(rows: pd.DataFrame) -> Finding | None:
    ours, exact = steady(rows, "rff_mcc").sort_values("features"), steady(rows, "exact limit")
    if ours.features.nunique() < 2 or len(exact) != 1:
        return None
    excess = ours.mse_db - exact.mse_db.iloc[0]
    listed = ", ".join(
        f"{extent([e])} at {n:,.0f}" for n, e in zip(ours.features, excess, strict=True)
    )
    no_rise = ours.mse_low_db.iloc[1:].to_numpy() <= ours.mse_high_db.iloc[:-1].to_numpy()
    return Finding(verdict(no_rise), f"dB above the exact limit, by feature count: {listed}.")


def _beats(rows: pd.DataFrame, rival: str) -> Finding | None:
    if (both := paired(rows, rival)).empty:
        return None
    gain = both.mse_db_other - both.mse_db
    if (gain < 0).all():
        return Finding("fails", f"rff_mcc is {extent(-gain)} dB above {rival}.")
    measured = (
        f"It is lower at {(gain > 0).sum()} of {len(gain)} points, and gains {extent(gain)} dB."
    )
    return Finding(verdict(gain > 0), measured)


_ALL = (*CURVES, *FLOORS)
CLAIMS = (
    Claim("It converges for every μ below 8/λ_max (Eq. 27)", [7], _step_bound),
    Claim("At high SNR its floor matches Eq. 30", _ALL, _eq30_matches),
    Claim("Eq. 30 is an upper bound on its floor", FLOORS, _eq30_bounds),
    Claim("At low SNR it does better than Eq. 30", FLOORS, _beats_eq30),
    Claim("The two forms of Eq. 30 are about equal", _ALL, _forms_agree),
    Claim("Its error falls as the SNR rises", _ALL, _falls_with_snr),
    Claim("Its floor does not depend on the number of paths", [4, 5, 6], _ignores_paths),
    Claim("MCC is sensitive to its kernel width", [12], _mcc_is_sensitive),
    Claim("It does as well as MCC at the ideal width, both from zero", _ALL, _matches_mcc),
    Claim(
        "It does as well as MCC that starts as LMS and settles no later",
        [12],
        lambda rows: _as_fast(rows, "warm_mcc", "kernel_gamma"),
    ),
    Claim("β is no hyperparameter", [12], _has_no_width),
    Claim("More features bring it steadily nearer their limit", [13], _features_converge),
)

BASELINES = (
    Claim("It beats LMS with the same step size", _ALL, lambda rows: _beats(rows, "lms")),
    Claim(
        "It does as well as LMS that is slowed to settle no later",
        [12],
        lambda rows: _as_fast(rows, "lms", "step_size"),
    ),
    Claim(
        "It beats least squares on the same pilots",
        (1, 2, 3, 4, *FLOORS),
        lambda rows: _beats(rows, "ls"),
    ),
)
"""Comparisons that the paper does not make."""


def _within(rows: pd.DataFrame, gaps: pd.Series, limit: float, noun: str) -> Finding | None:
    if (gaps := gaps.dropna()).empty:
        return None
    worst = rows.loc[gaps.idxmax()]
    measured = (
        f"{(gaps <= limit).sum()} of {len(gaps)} {noun} are. "
        f"The largest gap is {gaps.max():.3f} dB "
        f"({worst.estimator} in figure {worst.figure}, at {worst.snr_db:g} dB SNR)."
    )
    if left := rows.has_curve.sum() - len(gaps):
        measured += f" {left} more have not settled or have no prediction."
    return Finding(verdict(gaps <= limit), measured)


def _curves(rows: pd.DataFrame) -> Finding | None:
    return _within(rows, rows.curve_gap_db, CURVE_DB, "curves")


def _floors(rows: pd.DataFrame) -> Finding | None:
    return _within(rows, (rows.mse_db - rows.theory_db).abs()[rows.steady], FLOOR_DB, "floors")


def _limit(rows: pd.DataFrame) -> Finding | None:
    ours = rows[rows.estimator == "lms"]
    step = ours.step_size * ours.largest_eigenvalue
    low, high = step[ours.steady].max(), step[ours.diverged == ours.trials].min()
    measured = f"It settles at μ·λ_max = {low:.3g}, and every trial diverges at {high:.3g}."
    if low > 2 * (1 + LIMIT_SHARE) or high < 2 * (1 - LIMIT_SHARE):
        return Finding("fails", measured)
    bracketed = 2 * (1 - LIMIT_SHARE) <= low < high <= 2 * (1 + LIMIT_SHARE)
    return Finding("holds", measured) if bracketed else None


CHECKS = (
    Claim(
        f"Each learning curve is within {CURVE_DB} dB of its prediction, given 3% in iteration",
        CURVES,
        _curves,
    ),
    Claim(f"Each floor is within {FLOOR_DB} dB of the theory's", FLOORS, _floors),
    Claim(f"The stability limit of lms is within {LIMIT_SHARE:.0%} of 2/λ_max", [7], _limit),
)
