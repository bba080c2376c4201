"""What a sweep does to files that are not its own, and to a terminal that takes only ASCII."""

import command
import pytest

import mmw_jax
from mmw_jax.overwriting import writing

SMALL = {"array": 4, "iterations": 40, "step_size": 0.1, "trials": 4, "estimators": "lms"}


def test_a_file_is_replaced_only_as_its_command_wrote_it(tmp_path):
    path = tmp_path / "new" / "a.txt"

    def write(command, text, force=False):
        with writing(command, [path], force):
            path.write_text(text)

    write("export", "first")
    write("export", "second")
    with pytest.raises(mmw_jax.InputError, match="--force"):
        write("plot", "third")
    path.write_text("edited")
    with pytest.raises(mmw_jax.InputError, match="--force"):
        write("export", "third")
    assert path.read_text() == "edited"
    write("export", "third", force=True)
    assert path.read_text() == "third"


@pytest.mark.slow
def test_a_sweep_keeps_an_edited_file_and_clears_what_a_kill_left(tmp_path):
    for _ in range(2):
        mmw_jax.run(SMALL, tmp_path, figures=False, quiet=True)
    assert not (tmp_path / "earlier").exists()
    (tmp_path / "summary.csv").write_text("my notes")
    (tmp_path / ".writing-x").mkdir()
    (tmp_path / ".writing-x/curves.csv").touch()
    mmw_jax.run(SMALL, tmp_path, figures=False, quiet=True)
    assert [path.read_text() for path in tmp_path.glob("earlier/*/*")] == ["my notes"]
    assert "mse_db" in (tmp_path / "summary.csv").read_text()
    assert not list(tmp_path.glob(".writing-*"))


@pytest.mark.slow
def test_a_run_needs_no_more_than_ascii(tmp_path, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    experiment = SMALL | {"estimators": {"μ": {"type": "mcc", "kernel_gamma": [0.01, 0.1]}}}
    code, output = command.run(command.arguments(tmp_path, experiment, tmp_path / "out"))
    assert (code, output.isascii()) == (0, True)
    assert set(mmw_jax.load(tmp_path / "out").label.values) == {"μ"}
