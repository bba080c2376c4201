"""The paper's figures: their settings, the verdicts, and the command at a small size."""

import numpy as np
import pandas as pd
import pytest

from mmw_jax import cli
from mmw_jax import reproduce as paper
from mmw_jax.engine import devices
from mmw_jax.reproduce import FIGURES, claims, report
from mmw_jax.reproduce import rows as figure_rows
from mmw_jax.tune.sampling import Sampler

slow = pytest.mark.slow
CURVE_SNRS, FLOOR_SNRS = {20, 25, 30}, {0, 5, 10, 15, 20, 25, 30}


def settings(number, *overrides):
    rows = paper.study(number, overrides).rows
    return pd.DataFrame([figure_rows.settings(row.cell) | {"label": row.label} for row in rows])


@pytest.mark.parametrize(
    ("number", "antennas", "paths", "probabilities", "ratios", "step_size", "snrs"),
    [
        (1, "32×32", 2, {0.1}, {10}, 0.003, CURVE_SNRS),
        (2, "64×64", 2, {0.1}, {10}, 0.003, CURVE_SNRS),
        (3, "32×32", 2, {0.01}, {100}, 0.007, CURVE_SNRS),
        (4, "64×64", 2, {0.01}, {100}, 0.007, CURVE_SNRS),
        (5, "64×64", 4, {0.01}, {100}, 0.007, CURVE_SNRS),
        (6, "64×64", 5, {0.01}, {100}, 0.007, CURVE_SNRS),
        (8, "32×32", 2, {0.1}, {10, 50, 100}, 0.003, FLOOR_SNRS),
        (9, "64×64", 2, {0.1}, {10, 50, 100}, 0.003, FLOOR_SNRS),
        (10, "32×32", 2, {0.1, 0.05, 0.01}, {100}, 0.007, FLOOR_SNRS),
        (11, "64×64", 2, {0.1, 0.05, 0.01}, {100}, 0.007, FLOOR_SNRS),
    ],
)
def test_a_figure_is_as_captioned(number, antennas, paths, probabilities, ratios, step_size, snrs):
    rows = settings(number)
    found = [set(rows[name].dropna()) for name in figure_rows.SETTING]
    assert found == [{antennas}, {paths}, probabilities, ratios, {step_size}, snrs]
    assert {"lms", "mcc", "rff_mcc"} <= set(rows.label)


def test_the_sweeps_of_figures_7_12_and_13_span_what_they_test():
    steps = settings(7).step_size
    assert np.histogram(steps, [0, 1.94, 2, 2.06, 8, np.inf])[0].all()
    widths = settings(12).groupby("label")[["kernel_gamma", "kernel_scale"]]
    decades = np.log10(widths.max() / widths.min()).max(axis=1).dropna().round(6)
    assert set(decades.index) == {"mcc", "warm_mcc", "rff_mcc"} and (decades >= 5).all()
    assert {1, 64, np.inf} <= set(settings(13).features)


def test_the_user_can_choose_the_estimators():
    assert set(settings(3, "estimators=[lms, rff_mcc]").label) == {"lms", "rff_mcc"}


@slow
def test_the_stored_widths_are_at_the_tuners_guard():
    sampler = Sampler(devices.select())
    for number in (*claims.CURVES, *claims.FLOORS):
        cell = next(row.cell for row in paper.study(number, ()).rows if row.label == "mcc")
        bound = sampler.guard(cell, "kernel_gamma").bound
        assert 0.99 * bound < cell.estimator.weight.kernel_gamma <= bound, number


def table(**columns):
    common = {"estimator": "rff_mcc", "figure": 8, "snr_db": 30, "steady": True, "has_curve": True}
    common |= {"largest_eigenvalue": 1.0, "trials": 4, "diverged": 0, "start_db": 0.0, "point": 0}
    return pd.DataFrame(common | columns)


def judged(words, rows):
    (claim,) = [c for among in report.SECTIONS.values() for c in among if words in c.text]
    ((_, _, finding),) = report.findings(rows.assign(figure=next(iter(claim.figures))), [claim])
    return finding.verdict


STEPS = {"step_size": [1, 4, 7.5]}
LIMIT = {"estimator": "lms", "steady": [True, False], "diverged": [0, 4]}
RIVAL = {"estimator": ["rff_mcc", "lms", "lms"], "kernel_scale": [1, np.nan, np.nan]}
RIVAL |= {"step_size": [7e-3, 4e-3, 1e-3], "settling_iterations": [1400, 1300, 6000]}
SCALES = {"kernel_scale": [0.1, 1, 10], "settling_iterations": 900}


@pytest.mark.parametrize(
    ("words", "columns", "expected"),
    [
        ("8/λ_max", STEPS | {"mse_db": [-13, 14, 35]}, "fails"),
        ("8/λ_max", STEPS | {"mse_db": [-13, -8, -3]}, "holds"),
        ("8/λ_max", {"step_size": [0.1, 1], "mse_db": [-26, -13]}, "undecided"),
        ("matches Eq. 30", {"mse_db": [-51.7], "paper_eq30_db": -57.6}, "fails"),
        ("matches Eq. 30", {"mse_db": [-57.0], "paper_eq30_db": -57.6}, "holds"),
        (
            "matches Eq. 30",
            {"mse_db": [-9.0], "paper_eq30_db": -57.6, "steady": False},
            "undecided",
        ),
        ("upper bound", {"mse_db": [-21, -19], "paper_eq30_db": -20}, "fails"),
        ("At low SNR", {"mse_db": [-21, -19], "paper_eq30_db": -20, "snr_db": 0}, "holds in part"),
        ("β is no", SCALES | {"mse_db": [-41.5, -42.4, -44.6]}, "fails"),
        ("β is no", SCALES | {"mse_db": [-41.5, -41.6, -41.7]}, "holds"),
        (
            "β is no",
            SCALES | {"mse_db": [-41.5, -41.6, -3], "steady": [True, True, False]},
            "undecided",
        ),
        ("slowed", RIVAL | {"mse_db": [-42.4, -44.0, -50.0]}, "fails"),
        ("slowed", RIVAL | {"mse_db": [-44.4, -44.0, -50.0]}, "holds"),
        ("Each floor", {"mse_db": [-40.1, -30.2], "theory_db": [-40, -30]}, "holds in part"),
        ("Each learning curve", {"curve_gap_db": [claims.CURVE_DB + 0.01]}, "fails"),
        ("stability limit", LIMIT | {"step_size": [1.98, 2.02]}, "holds"),
        ("stability limit", LIMIT | {"step_size": [2.1, 2.2]}, "fails"),
        ("stability limit", LIMIT | {"step_size": [1.0, 4.0]}, "undecided"),
    ],
)
def test_a_verdict_follows_the_numbers(words, columns, expected):
    assert judged(words, table(**columns)) == expected


def test_a_filter_that_has_not_settled_is_not_the_best_of_its_kind():
    columns = {"estimator": "mcc", "kernel_gamma": [1e-3, 1], "mse_db": [-3.0, -20.0]}
    finding = next(
        report.findings(table(**columns, figure=12, steady=[True, False]), claims.CLAIMS)
    )[2]
    assert "best for γ = 0.001." in finding.measured


def reproduce(out, figures, *overrides):
    words = [word for number in figures for word in ("--figure", str(number))]
    words += [word for item in overrides for word in ("--set", item)]
    with pytest.raises(SystemExit) as stop:
        cli.main(["reproduce", "--out", str(out), *words])
    return stop.value.code


@pytest.mark.parametrize(
    ("figures", "overrides", "message"),
    [
        ([3, 14], [], "no figure 14"),
        ([3, 7], ["snr=3"], "snr_db"),
        ([1], ["estimators=[ls]"], "adaptive filters"),
    ],
)
def test_bad_input_is_refused_before_any_figure_runs(tmp_path, capsys, figures, overrides, message):
    assert reproduce(tmp_path / "out", figures, *overrides) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["figure03.pdf", "report_3.md"])
def test_a_file_of_the_user_is_refused_before_any_figure_runs(tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert reproduce(tmp_path, [3]) == 2
    assert "--force" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_report_on_some_figures_does_not_replace_the_whole_one():
    assert paper.report_name(FIGURES) == "report.md"
    assert paper.report_name([7, 3, 7]) == "report_3_7.md"


SMALL = ("array=[4,2]", "trials=8")


@slow
def test_verdicts_from_a_small_link(tmp_path):
    assert reproduce(tmp_path, [3, 7], *SMALL, "trials=32") == 0
    text = (tmp_path / "report_3_7.md").read_text("utf-8")
    verdicts = {
        "below 8/λ_max (Eq. 27)": "fails",
        "matches Eq. 30": "fails",
        "falls as the SNR rises": "holds",
        "least squares on the same pilots": "fails",
        "within 3% of 2/λ_max": "holds",
    }
    for claim, verdict in verdicts.items():
        assert f"{claim} | **{verdict}**" in text
    assert "Changed from the bundled configs" in text and "Scenario 2: 8×8," in text
    assert "32 of 32 diverged" in text


@slow
def test_each_kind_of_figure_is_drawn_from_a_run_too_short_to_settle(tmp_path):
    numbers = [3, 10, 12, 13]
    short = ("iterations=50", "estimators.rff_mcc.features=[4, 64]", "snr_db=[0, 20]")
    assert reproduce(tmp_path, numbers, *SMALL, *short) == 0
    for number in numbers:
        assert (tmp_path / f"figure{number:02}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/Type3" not in (tmp_path / f"figure{number:02}.pdf").read_bytes()
    text = (tmp_path / paper.report_name(numbers)).read_text("utf-8")
    assert "matches Eq. 30 | **undecided**" in text and "(not settled)" in text
