import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io

import mmw_jax
from mmw_jax.cli import main
from mmw_jax.export import export
from mmw_jax.results import curves, summary
from mmw_jax.results.files import to_bytes
from mmw_jax.settings import InputError

LABELS = ["a/b", "A b", "$x_1$ & 50%", "=1+1", "NA", "μ-Über", r"../#{\input x~^", "[1], 2"]
OWN_AXIS = "estimators.a/b.step_size"


@pytest.fixture(scope="module")
def results():
    estimators = {
        label: {"type": "lms", "step_size": 0.1 + i / 20} for i, label in enumerate(LABELS)
    }
    estimators |= {"wild": {"type": "lms", "step_size": 50}, "batch": {"type": "ls"}}
    sweep = {
        "snr_db": [20, -2.5],
        "my_case": {"10% & up": {"noise.probability": 0.1}},
        OWN_AXIS: [0.01, 0.02],
    }
    config = {"array": 2, "trials": 3, "iterations": 40, "estimators": estimators, "sweep": sweep}
    return mmw_jax.run(config)


@pytest.mark.slow
def test_the_mat_file_holds_the_numbers_and_the_labels_as_text(results, tmp_path):
    (path,) = export(results, "mat", tmp_path)
    saved, expected = scipy.io.loadmat(path, simplify_cells=True), summary(results)
    assert list(saved["summary"]["estimator"]) == list(expected.estimator)
    assert set(LABELS) < set(saved["summary"]["estimator"])
    assert set(saved["summary"]["my_case"]) == {"10% & up"}
    assert all(re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII) for name in saved["summary"])
    np.testing.assert_array_equal(saved["summary"]["mse_db"], expected.mse_db)
    means = 10 * np.log10(saved["trials"]["mse"].mean(axis=1))
    np.testing.assert_allclose(means, expected.mse_db, rtol=1e-6)
    row = expected.query("estimator == 'NA' and snr_db == 20").index[0]
    curve = curves(results).query("estimator == 'NA' and snr_db == 20")
    np.testing.assert_array_equal(saved["curves"][row]["mse_db"], curve.mse_db)
    assert saved["curves"][-1]["iteration"].size == 0
    assert saved["info"]["config"] == results.attrs["config"]


def test_each_line_gets_a_table_of_its_own(results, tmp_path):
    paths = export(results, "pgfplots", tmp_path)
    assert sorted(paths) == sorted(tmp_path.glob("[!.]*"))
    assert all(re.fullmatch(r"[\w.-]+", path.name, re.ASCII) for path in paths)
    assert len({path.name.lower() for path in paths}) == 2 + 2 * 10 + 11 + 2
    line = pd.read_csv(tmp_path / "vs_snr_db_NA_my_case_10_up.dat", sep=" ")
    expected = summary(results).query("estimator == 'NA'").sort_values("snr_db")
    np.testing.assert_allclose(line[["snr_db", "mse_db"]], expected[["snr_db", "mse_db"]])
    curve = pd.read_csv(tmp_path / "curve_NA_snr_db_-2.5_my_case_10_up.dat", sep=" ")
    expected = curves(results).query("estimator == 'NA' and snr_db < 0")
    np.testing.assert_allclose(curve[["iteration", "mse_db"]], expected[["iteration", "mse_db"]])
    for name in ("plots.tex", "summary.dat"):
        assert r"{\$x\_1\$ \& 50\%}" in (tmp_path / name).read_text(encoding="utf-8")


def plotted(document):
    """The name and the points of each plot in plots.tex, as TeX would read them."""
    text = document.read_text(encoding="utf-8")
    found = re.findall(r"\\addplot\[.*\] % (\w+)\s+([^;]*);", text)
    assert len(found) == text.count(r"\addplot")
    for name, data in found:
        if table := re.fullmatch(r"table\[x=(\w+), y=(\w+)\] \{(.*)\}", data):
            x, y, file = table.groups()
            yield name, pd.read_csv(document.with_name(file), sep=" ")[[x, y]].to_numpy()
        else:
            yield name, np.array(re.findall(r"\((.*?),(.*?)\)", data), float)


@pytest.mark.parametrize("x", ["iteration", "snr_db", "estimator"])
def test_pgfplots_draws_what_plot_draws(results, tmp_path, x):
    rows = results.sel(estimator=["NA", "wild", "batch"])
    choices = {"x": x, "show": ["median", "bound"], "hide": "theory"}
    lines = [line for panel in mmw_jax.plots.plot(rows, **choices).axes for line in panel.lines]
    lines = [line for line in lines if np.isfinite(line.get_xydata()).all(axis=1).any()]
    written = list(plotted(export(rows, "pgfplots", tmp_path, **choices)[0]))
    assert {name for name, _ in written} == {"result", "median", "bound", "marks"}
    for line, (name, points) in zip(lines, written, strict=True):
        near = np.abs(line.get_xydata()) < 100
        assert name == line.get_label() and not (np.abs(points) > 3000).any()
        np.testing.assert_allclose(points[near], line.get_xydata()[near], rtol=1e-9)


def test_the_command_gives_pgfplots_the_users_choices(results, tmp_path):
    (tmp_path / "results.nc").write_bytes(to_bytes(results.drop_vars(OWN_AXIS)))
    words = "--format pgfplots --x snr_db --where estimator==1+1 --where estimator=batch "
    words += "--label =1+1=two=50% --title A&B --ylabel $ --ylim -30 5 --width 7.16 --show note"
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path), *words.split()])
    text = (tmp_path / "export/plots.tex").read_text(encoding="utf-8")
    assert text.count(r"\begin{axis}") == 1 and text.count("{") == text.count("}")
    for part in (
        r"\addlegendentry{two=50\%}",
        r"title={A\&B}",
        r"ylabel={\$}, ymin=-30, ymax=5",
        "width=7.16in",
        "3 trials.",
        "table[x=snr_db, y=mse_db] {vs_snr_db_batch_",
    ):
        assert part in text


@pytest.mark.parametrize("snrs", [[20], [-2.5, 20]])
def test_a_users_metric_is_plotted(results, tmp_path, snrs):
    rows = results.sel(estimator=["batch"], snr_db=snrs)
    rows = rows.assign({"my gain": rows.snr_db + 100 + 0 * rows.trials})
    document = export(rows.assign_attrs(metrics='["my gain"]'), "pgfplots", tmp_path)[0]
    values = [points for name, points in plotted(document) if name == "result"][-1]
    assert {snr + 100 for snr in snrs} <= set(values.flat)
    assert "label={my gain}" in document.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("format", "out", "theirs"),
    [
        ("mat", "notes.mat", "notes.mat"),
        ("mat", "", "results.mat"),
        ("pgfplots", "", "summary.dat"),
    ],
)
def test_an_export_replaces_only_its_own_files(results, tmp_path, format, out, theirs):
    rows, file = results.sel(estimator=["batch"]), tmp_path / theirs
    file.write_bytes(b"notes")
    with pytest.raises(InputError, match=f"{theirs} is there already"):
        export(rows, format, tmp_path / out)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"notes"]
    export(rows, format, tmp_path / out, force=True)
    assert file in export(rows.sel(snr_db=[20]), format, tmp_path / out)
    file.write_bytes(file.read_bytes() + b"% my edit")
    with pytest.raises(InputError, match="--force"):
        export(rows, format, tmp_path / out)


@pytest.mark.parametrize("name", ["results_v1.nc", "results_v1_rates.nc"])
def test_released_results_export_whole(tmp_path, name):
    stored = mmw_jax.load(Path(__file__).parent / "data" / name)
    written = plotted(export(stored, "pgfplots", tmp_path)[0])
    values = np.concatenate([points.ravel() for name, points in written if name == "result"])
    for expected in (stored.mse_db.values, stored.spectral_efficiency.values):
        assert all(np.isclose(values, one).any() for one in expected[np.isfinite(expected)])


@pytest.mark.parametrize("format", ["mat", "pgfplots"])
@pytest.mark.parametrize("estimator", ["NA", "batch"])
def test_a_selection_down_to_one_row_exports(results, tmp_path, format, estimator):
    paths = export(results.sel(snr_db=20, estimator=estimator), format, tmp_path)
    assert len(paths) == (1 if format == "mat" else 3 if estimator == "NA" else 2)


def test_the_command_writes_beside_the_results(results, tmp_path, capsys):
    (tmp_path / "results.nc").write_bytes(to_bytes(results.drop_vars(OWN_AXIS)))
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path), "--format", "mat"])
    saved = scipy.io.loadmat(tmp_path / "export/results.mat", simplify_cells=True)
    assert set(LABELS) < set(saved["summary"]["estimator"])
    with pytest.raises(SystemExit, match="2"):
        main(["export", str(tmp_path), "--format", "xlsx"])
    assert "mat or pgfplots" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(["export", str(tmp_path), "--format", "mat", "--title", "T"])
    assert "takes no title" in capsys.readouterr().err
    (tmp_path / "export/results.mat").write_bytes(b"notes")
    for words, code in (([], "2"), (["--force"], "0")):
        with pytest.raises(SystemExit, match=code):
            main(["export", str(tmp_path), "--format", "mat", *words])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with pgfplots")
def test_tex_compiles_the_plots_and_the_summary(results, tmp_path):
    overlays = ["interval", "median", "bound", "floor", "eq30", "note"]
    document = export(results, "pgfplots", tmp_path, show=overlays)[0].read_text(encoding="utf-8")
    listing = (
        r"\pgfplotstabletypeset[columns={estimator,my_case,mse_db}, string type, "
        r"every head row/.style={output empty row}]{summary.dat}\end{document}"
    )
    document = document.replace("{pgfplots}", "{pgfplots,pgfplotstable}")
    (tmp_path / "paper.tex").write_text(document.replace(r"\end{document}", listing), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
def test_octave_reads_the_mat_file(results, tmp_path):
    export(results, "mat", tmp_path)
    script = (
        "load results.mat; k = find(strcmp(summary.estimator, '$x_1$ & 50%') & summary.snr_db < 0);"
        "printf('%.17g ', summary.mse_db(k), curves(k).iteration(end), size(trials.mse));"
    )
    command = ["octave-cli", "--norc", "--eval", script]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    table = summary(results)
    expected = table.mse_db[(table.estimator == "$x_1$ & 50%") & (table.snr_db < 0)].item()
    assert list(map(float, printed.split())) == [expected, 40, len(table), 3]
