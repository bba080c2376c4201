"""The paper's figures show the comparisons that the report's verdicts rest on."""

import numpy as np
import pytest

import mmw_jax
from mmw_jax import reproduce
from mmw_jax.reproduce.rows import collect

pytestmark = pytest.mark.slow

SMALL = ("array=[2,2]", "trials=8", "iterations=400", "estimators=[lms, rff_mcc]")


def drawn(number, *overrides):
    study = reproduce.study(number, [*SMALL, *overrides])
    recipe = reproduce.FIGURES[number]
    results = mmw_jax.run(recipe.config, set=recipe.settings([*SMALL, *overrides]), quiet=True)
    rows = collect(number, study, results)
    return rows, recipe.draw(rows).axes


def heights(panel, name):
    lines = [line.get_ydata() for line in panel.lines if line.get_label() == name]
    return np.unique(np.concatenate(lines))


def test_learning_curves_have_their_theory_and_eq30():
    rows, (panel,) = drawn(3, "step_size=0.1")
    assert set(heights(panel, "result")) == set(np.concatenate(list(rows.curve_db)))
    assert set(heights(panel, "eq30")) == set(rows.paper_eq30_db)
    assert set(rows.curve_theory_db.iloc[-1]) <= set(heights(panel, "theory"))


def test_floors_are_shown_beside_eq30_and_over_it():
    rows, (top, bottom) = drawn(10, "step_size=0.1", "snr_db=[0, 20]")
    assert set(heights(top, "eq30")) == set(rows.paper_eq30_db)
    assert set(heights(bottom, "result")) == set(rows.mse_db - rows.paper_eq30_db)
    assert np.isclose(heights(bottom, "theory"), (rows.theory_db - rows.paper_eq30_db)[0]).any()


def test_steps_are_shown_against_the_error_at_the_start():
    rows, (lms, _) = drawn(7, "step_size=[0.1, 4]")
    assert heights(lms, "start").tolist() == [rows.start_db[0]]
    assert lms.get_ylim()[1] in heights(lms, "marks")
