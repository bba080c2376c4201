"""Runs each page's examples in order, in an empty folder, with trials and iterations cut down.

A `yaml` block is a whole config and is run; a `python` block is executed. Either is also saved if
its first line is `# name.yaml` or `# name.py`. Every `mmw-jax` line of an `sh` block is parsed,
and is run too unless it needs other hardware, many minutes, or a file that the page does not make.
"""

import dataclasses
import importlib
import re
import shlex
import sys
import types
from pathlib import Path

import pytest
import typer

import mmw_jax
from mmw_jax import cli, config
from mmw_jax.estimators import BatchEstimator

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TRIALS, ITERATIONS = 2, 20

BLOCK = re.compile(r"^( *)```(\w+)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^[^#\n]*?(?:mmw-jax (?=[a-z])|(scripts/sweep\.py) )(.*)$", re.MULTILINE)


def blocks(page):
    for indent, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        yield language, re.sub(rf"(?m)^{indent}", "", code)


def commands(code):
    for shim, rest in COMMAND.findall(code.replace("\\\n", " ")):
        words = shlex.split(re.split(r" (?:&|\||>)", rest)[0], comments=True)
        yield [
            str(ROOT / w) if w.startswith("configs/") else w for w in ["sweep"] * bool(shim) + words
        ]


def parse(arguments):
    """The command's options. Raises if it has no such option, or lacks one that it needs."""
    app = typer.Typer(add_completion=False)
    app.command()(importlib.import_module(f"mmw_jax.cli.{arguments[0]}").command)
    # A shell variable stands for a number or a name; 1 is both.
    literal = ["1" if "$" in word else word for word in arguments[1:] if word != "--help"]
    return typer.main.get_command(app).make_context("mmw-jax", literal).params


def can_run(arguments):
    if "--help" in arguments:
        return True
    options = parse(arguments)
    needed = options.get("results") or options.get("capture") or options.get("config") or "."
    bundled = (ROOT / f"configs/{needed}.yaml").exists()
    if not (bundled or Path(needed).exists()):
        return False
    elsewhere = (
        options.get("distributed") or options.get("coordinator") or "$" in "".join(arguments)
    )
    if elsewhere or options.get("backend") not in (None, "cpu") or arguments[0] == "reproduce":
        return False
    if arguments[0] == "tune" or options.get("dry_run"):
        config.load(options["config"], options["overrides"])
        return False
    return not Path(options.get("out") or "").expanduser().is_absolute()


def shrunk(row):
    cell, batch = row.cell, isinstance(row.cell.estimator, BatchEstimator)
    needed = (cell.estimator.blocks or 1) if batch else 1
    iterations = min(cell.iterations, max(ITERATIONS, needed))
    cell = dataclasses.replace(cell, iterations=iterations)
    return dataclasses.replace(row, cell=cell, trial_counts=TRIALS)


@pytest.fixture
def small(monkeypatch, tmp_path):
    """Configs are checked as they are written, and only then cut down."""
    load = config.load

    def load_small(*arguments, **options):
        study = load(*arguments, **options)
        return dataclasses.replace(study, rows=[shrunk(row) for row in study.rows])

    monkeypatch.setattr(config, "load", load_small)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "page", types.ModuleType("page"))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, small):
    for language, code in blocks(page):
        name = re.match(r"# ([\w-]+\.(?:py|yaml))\b", code)
        if name:
            Path(name[1]).write_text(code, encoding="utf-8")
        if language == "yaml":
            Path("example.yaml").write_text(code, encoding="utf-8")
            assert mmw_jax.run("example.yaml", quiet=True).mse_db.notnull().any()
        elif language == "python":
            exec(compile(code, page.name, "exec"), vars(sys.modules["page"]))
        elif language == "sh":
            for arguments in filter(can_run, commands(code)):
                with pytest.raises(SystemExit, match=r"^0$"):
                    cli.main(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
