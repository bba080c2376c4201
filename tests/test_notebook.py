import json
import sysconfig
import venv
from pathlib import Path

import jax
import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
COLAB_JAX = "0.7.2"


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """A kernel that sees this environment's packages, JAX included, and installs into its own."""
    home = tmp_path / "environment"
    venv.create(home, symlinks=True, with_pip=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    kernel = tmp_path / "kernels/colab/kernel.json"
    kernel.parent.mkdir(parents=True)
    launch = [str(home / "bin/python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel.write_text(json.dumps({"argv": launch, "display_name": "colab", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return packages


@pytest.mark.slow
@pytest.mark.skipif(jax.__version__ != COLAB_JAX, reason=f"needs Colab's JAX, {COLAB_JAX}")
def test_the_notebook_installs_and_runs_without_touching_jax(colab, tmp_path):
    notebook = nbformat.read(ROOT / "docs/colab.ipynb", as_version=4)
    cells = {cell.id: cell for cell in notebook.cells}
    assert 'SOURCE = ""' in cells["settings"].source
    small = {"trials": 2, "iterations": 40, "array": [4, 2]}
    cells["settings"].source += f"\nSOURCE, OVERRIDES, STEPS = {str(ROOT)!r}, {small}, 10"
    notebook.cells.append(nbformat.v4.new_code_cell("mmw_jax.__file__"))
    where = {"metadata": {"path": tmp_path}}
    nbclient.NotebookClient(notebook, kernel_name="colab", timeout=600, resources=where).execute()

    def shown(cell, kind="text/plain"):
        return cell.outputs[-1]["data"][kind]

    assert str(colab) in shown(notebook.cells[-1])
    assert not list(colab.glob("jax*"))
    assert f"JAX {jax.__version__} on " in cells["backend"].outputs[-1]["text"]
    assert "MSE 5." in cells["core"].outputs[-1]["text"]  # −42.4 dB is 5.8e-5.
    assert "Mine passes" in shown(cells["estimator"])
    for name in ("train", "compare", "ber", "curves"):
        assert len(shown(cells[name], "image/png")) > 10_000
    assert "Results are in" in "".join(part.get("text", "") for part in cells["command"].outputs)
    assert "trials_per_second" in shown(cells["benchmark"])
    assert (tmp_path / "results/scenario2/summary.csv").exists()
    assert (tmp_path / "results/mine/figure.pdf").exists()
    assert "ymode=log" in (tmp_path / "results/mine/export/plots.tex").read_text()
