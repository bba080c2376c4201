"""Figures of stored results: what they show, the house style, and `mmw-jax plot`."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.text import Text

import mmw_jax
from mmw_jax import cli, plots
from mmw_jax.plots import automatic, style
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
    return [text.get_text() for text in figure.legends[0].get_texts() if text.get_text()]


def data_lines(panel):
    return [line for line in panel.lines if line.get_label() == "result"]


def points(panel, name):
    return np.concatenate([line.get_xydata() for line in panel.lines if line.get_label() == name])


def marks(panel):
    crosses = [line for line in panel.lines if line.get_marker() == "x"]
    return [tuple(xy) for line in crosses for xy in line.get_xydata()]


def drawn(figure):
    """The names of all that the panels hold."""
    return {a.get_label() for p in figure.axes for a in (*p.lines, *p.patches, *p.collections)}


@pytest.fixture(scope="module")
def healthy(one_noise):
    return one_noise.sel(estimator=["lms"]).assign(
        heavy_tailed=lambda rows: 0 * rows.trials,
        curve_heavy_tailed=lambda rows: 0 * rows.curve_db,
    )


@pytest.mark.slow
def test_learning_curves_are_the_stored_ones_beside_their_theory(results):
    row = results.sel({"noise.probability": [0.1], "snr_db": [10], "estimator": ["lms"]})
    (panel,) = plots.plot(row).axes
    (line,) = data_lines(panel)
    np.testing.assert_array_equal(line.get_xdata(), row.iteration)
    np.testing.assert_array_equal(line.get_ydata(), row.curve_db.squeeze())
    np.testing.assert_array_equal(points(panel, "theory")[:, 1], row.curve_theory_db.squeeze())
    assert panel.get_title() == "lms, p = 0.1, SNR = 10 dB"


@pytest.mark.parametrize("x", ["iteration", "snr_db", "estimator"])
def test_a_default_figure_has_its_results_and_one_reference(healthy, x):
    figure = plots.plot(healthy, x)
    assert drawn(figure) == {"result", "theory"}
    assert legend(figure)[-1] == "Theory" and not figure.texts


def test_the_bound_is_the_reference_of_batch_estimators(one_noise):
    rows = one_noise.sel(estimator=["ls"])
    figure = plots.plot(rows, "snr_db")
    assert drawn(figure) - {"marks"} == {"result", "bound"}
    np.testing.assert_array_equal(points(figure.axes[0], "bound")[:, 1], rows.crb_db.squeeze())


@pytest.mark.parametrize(
    ("x", "name", "variable"),
    [
        ("snr_db", "bound", "crb_db"),
        ("snr_db", "median", "median_db"),
        ("snr_db", "eq30", "paper_eq30_db"),
        ("iteration", "median", "curve_median_db"),
        ("iteration", "floor", "theory_db"),
        ("iteration", "eq30", "paper_eq30_db"),
    ],
)
def test_an_overlay_is_switched_on_by_name(healthy, x, name, variable):
    figure = plots.plot(healthy, x, show=name, hide="theory")
    assert drawn(figure) == {"result", name}
    heights, (low, high) = points(figure.axes[0], name)[:, 1], figure.axes[0].get_ylim()
    assert set(heights) == set(healthy[variable].values.flat)
    assert low < heights.min() and heights.max() < high


def test_a_floor_that_was_not_reached_is_not_drawn_as_its_theory(one_noise):
    rows = one_noise.sel(estimator=[ODD_LABEL])
    assert drawn(plots.plot(rows, "snr_db")) == {"result", "marks"}
    (panel,) = plots.plot(rows, "snr_db", show="floor").axes
    np.testing.assert_array_equal(points(panel, "floor")[:, 1], rows.theory_db.squeeze())


def test_an_interval_is_drawn_only_where_it_can_be_trusted(healthy):
    rows = healthy.assign(heavy_tailed=healthy.heavy_tailed + (healthy.snr_db == 0))
    (panel,) = plots.plot(rows, "snr_db", show="interval").axes
    ends = np.array([rows.mse_low_db.squeeze(), rows.mse_high_db.squeeze()])[:, 1:]
    heights = points(panel, "interval")[:, 1]
    assert set(heights[~np.isnan(heights)]) == set(ends.flat)
    row = healthy.sel(snr_db=[10])
    row = row.assign(curve_heavy_tailed=row.curve_heavy_tailed + (row.iteration < 100))
    (band,) = plots.plot(row, show="interval", ylim=(-60, 20)).axes[0].patches
    late = row.sel(iteration=slice(100, None))
    assert set(band.get_xy()[:, 1]) == {
        *late.curve_low_db.values.flat,
        *late.curve_high_db.values.flat,
    }


def test_a_users_metric_has_its_interval_and_its_bound(healthy):
    gain = -healthy.mse_db
    rows = healthy.assign(
        gain_db=gain, gain_db_low=gain - 1, gain_db_high=gain + 2, perfect_gain_db=gain + 5
    ).assign_attrs(metrics='["gain_db", "perfect_gain_db"]')
    figure = plots.plot(rows, y="gain_db", show="interval")
    (panel,) = figure.axes
    for name, first in {"result": 0, "interval": -1, "bound": 5}.items():
        assert points(panel, name)[0, 1] == gain.values.flat[0] + first
    assert panel.get_ylabel() == "gain (dB)" and "Perfect knowledge" in legend(figure)


def test_labels_title_limits_and_width_are_the_users(results):
    figure = plots.plot(
        results.sel(estimator=["lms", "ls"]),
        "snr_db",
        lines="estimator",
        labels={"lms": "LMS", "probability": "ε", "theory": "Eq. 12"},
        title="Costs $5 or $6",
        xlabel="Pilot SNR (dB)",
        ylabel="",
        xlim=(5, None),
        ylim=np.array([-40, 0]),
        width=7.16,
        show="note",
    )
    assert legend(figure)[:3] == ["LMS", "ls", "Eq. 12"]
    assert [panel.get_title() for panel in figure.axes] == ["ε = 0.01", "ε = 0.1"]
    title, note = (text.get_text() for text in figure.texts)
    assert title == r"Costs \$5 or \$6" and note.endswith("background noise only. 8 trials.")
    assert (figure.axes[1].get_xlabel(), figure.axes[1].get_ylabel()) == ("Pilot SNR (dB)", "")
    assert {(p.get_xlim(), p.get_ylim()) for p in figure.axes} == {((5, 21.2), (-40, 0))}
    assert figure.get_figwidth() == 7.16


def test_markers_limits_and_marks_follow_the_part_that_is_shown(one_noise):
    row = one_noise.sel(estimator=[ODD_LABEL], snr_db=[20])
    (panel,) = plots.plot(row, xlim=(0, 50)).axes
    (line,) = data_lines(panel)
    marked = line.get_xdata()[line.get_markevery()]
    assert len(marked) == 5 and marked.max() <= 50
    assert marks(panel) == [(50, row.curve_db.sel(iteration=50).item())]
    assert panel.get_ylim()[0] > row.curve_db.min()


def test_a_long_run_gets_the_scale_that_shows_its_transient(healthy):
    assert plots.plot(healthy).axes[0].get_xscale() == "linear"
    uneven = np.r_[healthy.iteration[:100], np.linspace(1e4, 1e6, healthy.sizes["iteration"] - 100)]
    long = healthy.assign_coords(iteration=uneven.astype(int))
    long = long.assign(settling_iterations=0 * long.trials + 30)
    (panel,) = plots.plot(long).axes
    assert (panel.get_xscale(), panel.get_xlim()) == ("log", (1, 1e6))
    for choice in ({"xscale": "linear"}, {"xlim": (0, 100)}):
        assert plots.plot(long, **choice).axes[0].get_xscale() == "linear"


@pytest.mark.parametrize(
    ("lines", "panels", "titles", "shown"),
    [
        ("estimator", None, ["p = 0.01", "p = 0.1"], [(0.01, "lms"), (0.01, "ls")]),
        (None, "estimator", ["lms", "ls"], [(0.01, "lms"), (0.1, "lms")]),
        ("probability", None, ["lms", "ls"], [(0.01, "lms"), (0.1, "lms")]),
        (None, [], [""], [(0.01, "lms"), (0.01, "ls"), (0.1, "lms"), (0.1, "ls")]),
    ],
)
def test_lines_and_panels_are_as_chosen(results, lines, panels, titles, shown):
    figure = plots.plot(results.sel(estimator=["lms", "ls"]), "snr_db", "nmse_db", lines, panels)
    assert [panel.get_title() for panel in figure.axes] == titles
    assert (figure.axes[-1].get_xlabel(), figure.axes[0].get_ylabel()) == ("SNR (dB)", "NMSE (dB)")
    for line, (probability, label) in zip(data_lines(figure.axes[0]), shown, strict=True):
        expected = results.nmse_db.sel({"noise.probability": probability, "estimator": label})
        np.testing.assert_array_equal(line.get_xydata(), np.column_stack([SNRS, expected]))


@pytest.mark.slow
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
    unsettled, (iteration, height) = marks(panel)
    assert unsettled == (200, point.final_mse_db.sel(estimator=ODD_LABEL).item())
    assert iteration < 20 and height == panel.get_ylim()[1] < 50
    assert legend(figure)[-1] == "Diverged (off scale) or not settled"
    bare = plots.plot(point, hide=["marks", "legend"])
    assert not marks(bare.axes[0]) and not bare.legends


@pytest.mark.parametrize("x", ["iteration", "snr_db", "estimator"])
@pytest.mark.parametrize(
    ("flag", "reason"), [("partial", "Partial"), ("heavy_tailed", "Heavy-tailed")]
)
def test_every_doubtful_value_gets_the_same_mark(healthy, x, flag, reason):
    rows = healthy.assign({flag: healthy[flag] + (healthy.snr_db == 10)})
    figure = plots.plot(rows, x)
    ((*point,),) = [mark for panel in figure.axes for mark in marks(panel)]
    assert rows["final_mse_db" if x == "iteration" else "mse_db"].sel(snr_db=10).item() in point
    assert legend(figure)[-1] == reason


def test_a_diverged_row_is_marked_on_the_edge_and_stretches_no_axis(one_noise):
    rows = one_noise.sel(estimator=["lms", "wild"])
    (panel,) = plots.plot(rows, "snr_db").axes
    assert marks(panel)[-3:] == [(snr, panel.get_ylim()[1]) for snr in SNRS]
    assert panel.get_ylim()[1] < rows.mse_db.sel(estimator="lms").max() + 5
    (panel,) = plots.plot(rows, "snr_db", xlim=(5, 25), ylim=(-30, -20)).axes
    assert marks(panel)[-2:] == [(10, -20), (20, -20)] and (0, -20) not in marks(panel)


def test_a_mean_that_levels_off_far_above_its_floor_is_marked_and_has_no_settling_time(one_noise):
    rows = one_noise.sel(estimator=["lms"])
    rows = rows.assign(theory_db=rows.theory_db.where(rows.snr_db != 10, -60))
    assert not rows.stalled.any()  # As when all trials stall: none is above the median.
    (panel,) = plots.plot(rows, "snr_db", "settling_iterations").axes
    assert marks(panel) == [(10, panel.get_ylim()[1])]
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
@pytest.mark.parametrize(
    "choices", [{}, {"width": 2.5, "title": "Errors", "show": "note"}], ids=str
)
def test_a_figure_fits_its_width_with_its_legend_clear_of_the_data(one_noise, x, choices):
    figure = plots.plot(one_noise, x, **choices)
    with style.context():
        figure.draw_without_rendering()
    assert figure.get_figwidth() == choices.get("width", 3.5)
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
        ({"show": "intervals"}, "Did you mean 'interval'"),
        ({"show": "theory", "hide": ["theory"]}, "both show and hide"),
        ({"y": "nmse_db", "show": "eq30"}, "no 'eq30' to show for nmse_db"),
        ({"labels": {"lsm": "LMS"}}, "no 'lsm' to label"),
        ({"ylim": (0, -10)}, "from low to high"),
        ({"ylim": (0, np.nan)}, "two finite numbers"),
        ({"xlim": 5}, "two finite numbers"),
        ({"x": "snr_db", "xscale": "log"}, "above zero"),
        ({"x": "estimator", "ylim": (0, 1)}, "takes xlim"),
        ({"width": 89}, "in inches"),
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


@pytest.fixture
def saved(monkeypatch):
    calls = []
    monkeypatch.setattr(style.ColumnFigure, "savefig", lambda *call: calls.append(call))
    return calls


def test_the_command_passes_on_each_choice(folder, tmp_path, saved):
    words = "--where estimator=lms --where estimator=ls --where probability=0.1 --x snr_db "
    words += "--show interval,median --hide theory --label lms=LMS(μ=0.2) --title T --xlabel X "
    words += "--ylabel Y --xlim -5 25 --ylim -50 -1.5 --xscale linear --width 5"
    assert plot_command(folder, *words.split(), "--out", tmp_path / "one.pdf") == 0
    ((figure, _),) = saved
    (panel,) = figure.axes
    assert drawn(figure) - {"marks"} == {"result", "interval", "median"}
    texts = legend(figure)[0], figure.get_suptitle(), panel.get_xlabel(), panel.get_ylabel()
    assert texts == ("LMS(μ=0.2)", "T", "X", "Y")
    assert (panel.get_xlim(), panel.get_ylim(), figure.get_figwidth()) == ((-5, 25), (-50, -1.5), 5)


def test_choices_that_name_no_axis_apply_to_all_of_a_sweeps_figures(folder, tmp_path, saved):
    words = "--where estimator=lms --where probability=0.1 --show floor --width 4"
    assert plot_command(folder, *words.split(), "--out", tmp_path) == 0
    found = {path.stem: ("floor" in drawn(one), one.get_figwidth()) for one, path in saved}
    assert found == {"learning_curves": (True, 4), "mse_vs_snr_db": (True, 4)}


@pytest.mark.parametrize(("out", "theirs"), [("a.svg", "a.svg"), (".", "mse_vs_snr_db.pdf")])
def test_the_command_replaces_only_its_own_files(
    folder, tmp_path, capsys, monkeypatch, out, theirs
):
    monkeypatch.setattr(style.ColumnFigure, "savefig", lambda _, path: path.write_text("drawn"))
    words = [folder, "--where", "estimator=ls", "--out", tmp_path / out]
    (tmp_path / theirs).write_text("notes")
    assert plot_command(*words) == 2 and "--force" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]
    assert plot_command(*words, "--force") == 0 and (tmp_path / theirs).read_text() == "drawn"
    assert plot_command(*words) == 0


@pytest.mark.parametrize("name", ["results_v1.nc", "results_v1_rates.nc"])
def test_released_results_are_drawn_whole(name):
    stored = mmw_jax.load(Path(__file__).parent / "data" / name)
    panels = [p for stem, page in automatic.pages(stored) if "mse" in stem for p in page.panels]
    values = {v for p in panels for t in p.traces if t.name == "result" for v in (*t.x, *t.y)}
    assert set(stored.mse_db.values[np.isfinite(stored.mse_db.values)]) <= values


def test_the_command_draws_the_rows_that_are_named(folder, results, tmp_path, saved):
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
        (["--label", "lms"], "NAME=TEXT"),
        (["--show", "interval,band"], "show cannot be 'band'"),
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
