"""The names in a results Dataset. docs/results.md explains each."""

FORMAT_VERSION = 1

SUMMARY_COLUMNS = (
    "trials",
    "measurements",
    "pilot_slots",
    "diverged",
    "stalled",
    "settled",
    "mse_db",
    "mse_low_db",
    "mse_high_db",
    "median_db",
    "final_mse_db",
    "nmse_db",
    "settling_iterations",
    "theory_db",
    "paper_eq30_db",
    "crb_db",
    "heavy_tailed",
    "difference_db",
    "difference_low_db",
    "difference_high_db",
    "spectral_efficiency",
    "perfect_spectral_efficiency",
    "oracle",
    "partial",
    "snr_reference",
    "precision",
    "frozen",
)
"""The variables with one value per row, in the order of summary.csv."""

DETAILS = ("planned_trials", "reused_trials", "channel_period")
"""More variables with one value per row, which the tables leave out."""

FLAGS = ("settled", "frozen", "heavy_tailed", "oracle", "partial")
"""Stored as 1 or 0, and as NaN where they do not apply."""

COUNTS = ("trials", "measurements", "pilot_slots", "diverged", "stalled", "settling_iterations")

CURVE_COLUMNS = {
    "curve_db": "mse_db",
    "curve_theory_db": "theory_db",
    "curve_low_db": "mse_low_db",
    "curve_high_db": "mse_high_db",
    "curve_median_db": "median_db",
    "curve_heavy_tailed": "heavy_tailed",
}
"""The variables along `iteration`, and their columns in curves.csv."""

TRIAL_VARIABLES = ("trial_mse", "trial_nmse", "trial_final_mse")
"""The variables along `trial`, in linear units."""

MATRICES = ("true_channel", "estimated_channel")
MATRIX_DIMS = ("kept_trial", "subcarrier_index", "rx_antenna", "tx_antenna")
"""H and Ĥ of the first `keep_estimates` trials, and their further dimensions.

The second is there only if some row has several subcarriers.
"""

RATES = ("spectral_efficiency", "perfect_spectral_efficiency")
"""The metric columns that every table has, whether they were measured or not."""

MARKS = (
    "has_curve",
    "is_diverged",
    "is_unsettled",
    "is_above_floor",
    "is_frozen",
    "is_stalled",
    "is_heavy",
)
"""What `tables.rows` adds."""

RESERVED_NAMES = frozenset(
    ("estimator", "label", "iteration", "trial", "requested_trials", "name", "versus")
).union(SUMMARY_COLUMNS, DETAILS, CURVE_COLUMNS, TRIAL_VARIABLES, MATRICES, MATRIX_DIMS, MARKS)


def metric_variables(column: str) -> tuple[str, str, str, str]:
    """A metric value's mean, the two ends of its interval, and its variable along `trial`."""
    return column, f"{column}_low", f"{column}_high", f"trial_{column}"
