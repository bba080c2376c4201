"""Figures of stored results: what they show, the house style, and `mmw-jax plot`."""

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.text import Text

import mmw_jax
from mmw_jax import cli, plots
from mmw_jax.plots import style
from mmw_jax.settings import InputError

ODD_LABEL = r"_mine $\alpha^$ 50%"
SNRS = [0, 10, 20]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One filter that settles, one too slow to, one that diverges, and a batch estimator."""
    out = tmp_path_factory.mktemp("results")
    experiment = {
        "array": 4,
        "trials": 8,
        "iterations": 200,
        "estimators": {
            "lms": {"type": "lms", "step_size": 0.2},
            ODD_LABEL: {"type": "lms", "step_size": 0.005},
            "wild": {"type": "lms", "step_size": 3},
            "ls": {"type": "ls"},
        },
        "sweep": {"noise.probability": [0.01, 0.1], "snr_db": SNRS},
    }
    mmw_jax.run(experiment, out, figures=False, quiet=True)
    return out


@pytest.fixture(scope="module")
def results(folder):
    return mmw_jax.load(folder)


@pytest.fixture(scope="module")
def one_noise(results):
    return results.sel({"noise.probability": [0.1]})


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def data_lines(panel):
    return [line for line in panel.lines if line.get_label().startswith("_")]


def marks(panel, name):
    return [
        tuple(xy) for line in panel.lines if line.get_label() == name for xy in line.get_xydata()
    ]


def test_learning_curves_are_the_stored_ones_beside_their_theory(results):
    row = results.sel({"noise.probability": [0.1], "snr_db": [10], "estimator": ["lms"]})
    (panel,) = plots.plot(row).axes
    (line,) = data_lines(panel)
    np.testing.assert_array_equal(line.get_xdata(), row.iteration)
    np.testing.assert_array_equal(line.get_ydata(), row.curve_db.squeeze())
    np.testing.assert_array_equal(
        np.array(marks(panel, "theory"))[:, 1], row.curve_theory_db.squeeze()
    )
    (band,) = panel.collections[0].get_paths()
    edges = np.concatenate([row.curve_low_db.squeeze(), row.curve_high_db.squeeze()])
    assert np.isin(edges, band.vertices[:, 1]).all()
    assert panel.get_title() == "lms, p = 0.1, SNR = 10 dB"


@pytest.mark.parametrize(
    ("lines", "panels", "titles", "drawn"),
    [
        ("estimator", None, ["p = 0.01", "p = 0.1"], [(0.01, "lms"), (0.01, "ls")]),
        (None, "estimator", ["lms", "ls"], [(0.01, "lms"), (0.1, "lms")]),
        ("probability", None, ["lms", "ls"], [(0.01, "lms"), (0.1, "lms")]),
        (None, [], [""], [(0.01, "lms"), (0.01, "ls"), (0.1, "lms"), (0.1, "ls")]),
    ],
)
def test_lines_and_panels_are_as_chosen(results, lines, panels, titles, drawn):
    figure = plots.plot(results.sel(estimator=["lms", "ls"]), "snr_db", "nmse_db", lines, panels)
    assert [panel.get_title() for panel in figure.axes] == titles
    assert (figure.axes[-1].get_xlabel(), figure.axes[0].get_ylabel()) == ("SNR (dB)", "NMSE (dB)")
    for line, (probability, label) in zip(data_lines(figure.axes[0]), drawn, strict=True):
        expected = results.nmse_db.sel({"noise.probability": probability, "estimator": label})
        np.testing.assert_array_equal(line.get_xydata(), np.column_stack([SNRS, expected]))


def test_along_a_result_each_estimator_follows_its_own_axis():
    experiment = {
        "array": 4,
        "trials": 8,
        "iterations": 200,
        "estimators": {"a": "lms", "b": "lms"},
    }
    steps = {"estimators.a.step_size": [0.005, 0.1, 0.2], "estimators.b.step_size": [0.15, 0.3]}
    figure = plots.plot(mmw_jax.run(experiment, set=steps, quiet=True), "settling_iterations")
    assert legend(figure)[:2] == ["a", "b"]
    assert [len(line.get_xdata()) for line in data_lines(figure.axes[0])] == [2, 2]
    assert "left out: 1." in " ".join(figure.texts[0].get_text().split())  # μ = 0.005 is unsettled.


def test_names_along_x_give_a_dot_plot(one_noise):
    chosen = one_noise.sel(estimator=["lms", "ls"], snr_db=[20])
    (panel,) = plots.plot(chosen, "estimator").axes
    assert [label.get_text() for label in panel.get_yticklabels()] == ["lms", "ls"]
    np.testing.assert_array_equal(data_lines(panel)[0].get_xdata(), chosen.mse_db.squeeze())


def test_unsettled_and_diverged_rows_are_marked(one_noise):
    point = one_noise.sel(snr_db=[20])
    figure = plots.plot(point)
    (panel,) = figure.axes
    assert marks(panel, "not settled") == [
        (200, point.final_mse_db.sel(estimator=ODD_LABEL).item())
    ]
    ((iteration, height),) = marks(panel, "diverged")
    assert iteration < 20 and height == panel.get_ylim()[1] < 50
    assert {"not settled", "diverged"} <= set(legend(figure))
    assert not {"not settled", "diverged"} & set(legend(plots.plot(point.sel(estimator=["lms"]))))


def test_a_diverged_row_is_marked_on_the_edge_and_stretches_no_axis(one_noise):
    (panel,) = plots.plot(one_noise, "snr_db").axes
    assert marks(panel, "diverged") == [(snr, panel.get_ylim()[1]) for snr in SNRS]
    assert panel.get_ylim()[1] < one_noise.paper_eq30_db.max() + 5  # The highest finite value.


def test_a_mean_that_levels_off_far_above_its_floor_is_marked_and_has_no_settling_time(one_noise):
    rows = one_noise.sel(estimator=["lms"])
    rows = rows.assign(theory_db=rows.theory_db.where(rows.snr_db != 10, -60))
    assert not rows.stalled.any()  # As when all trials stall: none is above the median.
    (panel,) = plots.plot(rows, "snr_db", "settling_iterations").axes
    assert marks(panel, "stalled trials") == [(10, panel.get_ylim()[1])]
    assert np.isnan(data_lines(panel)[0].get_ydata()).tolist() == [False, True, False]


@pytest.mark.core
def test_a_label_is_shown_as_typed(one_noise, tmp_path):
    figure = plots.plot(one_noise.sel(estimator=["lms", ODD_LABEL]), "snr_db")
    with mpl.rc_context({"text.usetex": True}):  # The user's own settings do not reach it.
        figure.savefig(tmp_path / "figure.png")  # As mathematics, the label would not parse.
    assert ODD_LABEL in [label.replace(r"\$", "$") for label in legend(figure)]


@pytest.mark.filterwarnings("error:Glyph")
def test_a_character_that_no_font_has_is_reported_once(one_noise, tmp_path, caplog):
    style._advise.cache_clear()
    rows = one_noise.sel(estimator=["lms", "ls"])
    plots.plot(rows, "snr_db")
    assert not caplog.records
    rows = rows.assign_coords(label=("estimator", ["\N{EGYPTIAN HIEROGLYPH A001}", "ls"]))
    plots.plot(rows, "snr_db").savefig(tmp_path / "figure.png")
    (record,) = caplog.records
    assert "no font here has" in record.message


@pytest.mark.parametrize("x", ["iteration", "snr_db", "estimator"])
def test_a_figure_fits_a_column_with_its_legend_clear_of_the_data(one_noise, x):
    figure = plots.plot(one_noise, x)
    with style.context():
        figure.draw_without_rendering()
    assert figure.get_figwidth() == 3.5
    key = figure.legends[0].get_window_extent()
    boxes = [panel.get_tightbbox() for panel in figure.axes]
    assert not any(key.overlaps(box) for box in boxes)
    for box in (key, *boxes, *(text.get_window_extent() for text in figure.texts)):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7


def test_lines_differ_without_colour(results):
    (panel,) = plots.plot(results, "snr_db", panels=[]).axes
    looks = [(line._unscaled_dash_pattern, line.get_marker()) for line in data_lines(panel)]
    assert len(set(map(str, looks))) == len(looks) == 8


def test_saved_figures_embed_truetype_and_change_no_setting(one_noise, tmp_path):
    before = dict(mpl.rcParams)
    paths = plots.save_figures(one_noise.sel(estimator=["lms", "ls"]), tmp_path)
    assert dict(mpl.rcParams) == before
    stems = ("learning_curves", "mse_vs_snr_db")
    assert [path.name for path in paths] == [f"{s}.{end}" for s in stems for end in ("png", "pdf")]
    for path in paths[1::2]:
        content = path.read_bytes()
        assert b"/FontFile2" in content and b"/Type3" not in content
        assert b"/MediaBox [ 0 0 252 " in content  # 3.5 inches, in points.


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"x": "snr"}, "Did you mean 'snr_db'"),
        ({"y": "snr_db"}, "y cannot be 'snr_db'.*nmse_db"),
        ({"lines": "colour"}, "lines cannot be 'colour'.*noise.probability"),
        ({"x": "snr_db", "panels": "snr_db"}, "only one of x, lines and panels"),
        ({"x": "iteration", "y": "nmse_db"}, "Only mse_db"),
        ({"y": "spectral_efficiency"}, "No row .* spectral_efficiency"),
        ({"panels": ["estimator", "snr_db", "probability"]}, "18 panels, and at most 12"),
    ],
    ids=str,
)
def test_a_bad_choice_is_refused(results, choices, message):
    with pytest.raises(InputError, match=message):
        plots.plot(results, **choices)


def plot_command(*words):
    with pytest.raises(SystemExit) as stop:
        cli.main(["plot", *map(str, words)])
    return stop.value.code


def test_the_command_draws_the_rows_that_are_named(folder, results, tmp_path, monkeypatch):
    saved = []
    monkeypatch.setattr(
        style.ColumnFigure, "savefig", lambda self, path: saved.append((self, path))
    )
    where = ["--where", "estimator=ls", "--where", "snr_db=0", "--where", "snr_db=2e1"]
    where += ["--where", "probability=0.1"]
    assert plot_command(folder, "--x", "snr_db", *where, "--out", tmp_path / "one.pdf") == 0
    ((figure, path),) = saved
    (line,) = data_lines(figure.axes[0])
    expected = results.mse_db.sel({"estimator": "ls", "noise.probability": 0.1, "snr_db": [0, 20]})
    np.testing.assert_array_equal(line.get_ydata(), expected)
    assert path == tmp_path / "one.pdf"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--where", "snr_db=7"], "There are: 0; 10; 20"),
        (["--where", "snr_db"], "KEY=VALUE"),
        (["--where", "snr=10"], "Did you mean 'snr_db'"),
        (["--x", "snr"], "Did you mean 'snr_db'"),
        (["--out", "figure.jpg"], ".png, .pdf or .svg"),
    ],
    ids=str,
)
def test_the_command_refuses_bad_input_and_writes_nothing(
    folder, words, message, capsys, monkeypatch
):
    monkeypatch.chdir(folder)
    before = set(folder.iterdir())
    assert plot_command(folder, *words) == 2
    assert message in capsys.readouterr().err
    assert set(folder.iterdir()) == before
