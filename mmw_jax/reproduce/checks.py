"""Our own theory, held to the simulation as the paper's claims are."""

import pandas as pd

from mmw_jax.reproduce.claims import CURVES, FLOORS, Claim, Finding, verdict

CURVE_DB, FLOOR_DB, LIMIT_SHARE = 0.5, 0.15, 0.03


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
