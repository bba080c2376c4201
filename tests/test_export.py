import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy.io

import mmw_jax
from mmw_jax.cli import main
from mmw_jax.export import export
from mmw_jax.results import curves, summary
from mmw_jax.results.files import to_bytes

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
    assert sorted(paths) == sorted(tmp_path.iterdir())
    assert all(re.fullmatch(r"[\w.-]+", path.name, re.ASCII) for path in paths)
    assert len({path.name.lower() for path in paths}) == 2 + 2 * 10 + 11 + 2
    line = pd.read_csv(tmp_path / "vs_snr_db_NA_my_case_10_up.dat", sep=" ")
    expected = summary(results).query("estimator == 'NA'").sort_values("snr_db")
    np.testing.assert_allclose(line[["snr_db", "mse_db"]], expected[["snr_db", "mse_db"]])
    curve = pd.read_csv(tmp_path / "curve_NA_snr_db_-2.5_my_case_10_up.dat", sep=" ")
    expected = curves(results).query("estimator == 'NA' and snr_db < 0")
    np.testing.assert_allclose(curve[["iteration", "mse_db"]], expected[["iteration", "mse_db"]])
    assert "% vs_snr_db_wild_my_case_10_up.dat has no" in paths[0].read_text(encoding="utf-8")
    for name in ("plots.tex", "summary.dat"):
        assert r"{\$x\_1\$ \& 50\%}" in (tmp_path / name).read_text(encoding="utf-8")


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


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with pgfplots")
def test_tex_compiles_the_plots_and_the_summary(results, tmp_path):
    document = export(results, "pgfplots", tmp_path)[0].read_text(encoding="utf-8")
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
