"""Runs each page's examples in order, in an empty folder, with trials and iterations cut down.

A `yaml` block is a config and is run, and a `python` block is executed. Either is also saved if its
first line is `# name.yaml` or `# name.py`. Each `mmw-jax` line of an `sh` or `console` block is
run. If it needs other hardware or writes outside the folder, its options and config are checked.

A comment on the line above a block shrinks it further, as in `<!-- test: --set array=4 -->`, or
asks for the check alone: `<!-- test: check -->`. A command's check may have `--set` too.
"""

import dataclasses
import re
import shlex
import sys
import types
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

import mmw_jax
from mmw_jax import cli, config
from mmw_jax.estimators import BatchEstimator

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TRIALS, ITERATIONS = 2, 20

BLOCK = re.compile(r"^(?: *<!-- test: ([^\n]*?) -->\n+)?( *)```(\w*)\n(.*?)^\2```", re.S | re.M)
COMMAND = re.compile(r"^[^#\n]*?(?:mmw-jax (?=[a-z])|(scripts/sweep\.py) )(.*)$", re.M)
REPOSITORY_FILE = re.compile(r"(?<![\w/.])(?:benchmarks|configs|scripts|tests)/[\w./-]*\w")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    language: str
    code: str
    directive: list[str]
    later: str


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        directive, indent, language, code = match.groups("")
        code = re.sub(rf"(?m)^{indent}", "", code)
        if language == "console":
            language, code = "sh", "\n".join(re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)", code))
        later = "".join(found[4] for found in BLOCK.finditer(text, match.end()))
        yield Block(language, code, shlex.split(directive), later)


def commands(code):
    for shim, rest in COMMAND.findall(code.replace("\\\n", " ")):
        words = shlex.split(re.split(r" (?:&|\||>)", rest)[0], comments=True)
        words = [str(ROOT / word) if word.startswith("configs/") else word for word in words]
        yield ["sweep"] * bool(shim) + words


def parse(arguments):
    """The command's options. Raises if it has no such option, or lacks one that it needs."""
    app = typer.Typer(add_completion=False)
    app.command()(getattr(cli, arguments[0]))
    # A shell variable stands for a number or a name; 1 is both.
    literal = [re.sub(r"\$(\w+|\{.*?\}|\(.*?\))", "1", word) for word in arguments[1:]]
    return typer.main.get_command(app).make_context("mmw-jax", literal).params


def run_command(arguments, directive):
    if "--help" not in arguments:
        options = parse(arguments)
        only_checked = directive[:1] == ["check"]
        if options.get("config"):
            more = directive[2::2] if only_checked else []
            config.load(options["config"], [*(options["overrides"] or ()), *more])
        if (
            only_checked
            or options.get("distributed")
            or options.get("coordinator")
            or options.get("backend") not in (None, "cpu")
            or "$" in "".join(arguments)
            or Path(options.get("out") or "").expanduser().is_absolute()
        ):
            return
    with pytest.raises(SystemExit, match=r"^0$"):
        cli.main([*arguments, *directive])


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
@each_page
def test_the_examples_run(page, small):
    for language, code, directive, later in blocks(page):
        name = re.match(r"# ([\w-]+\.(?:py|yaml))\b", code)
        if name:
            Path(name[1]).write_text(code, encoding="utf-8")
        if language == "yaml":
            Path("example.yaml").write_text(code, encoding="utf-8")
            config.load("example.yaml")
            if directive != ["check"] and not (name and name[1] in later):
                results = mmw_jax.run("example.yaml", set=directive[1::2], quiet=True)
                assert results.mse_db.notnull().any()
        elif language == "python":
            program = compile(code, page.name, "exec")
            if directive != ["check"]:
                exec(program, vars(sys.modules["page"]))
        elif language == "sh":
            for arguments in commands(code):
                run_command(arguments, directive)


@each_page
def test_the_files_that_commands_name_exist(page):
    code = "".join(block.code for block in blocks(page) if block.language == "sh")
    files = REPOSITORY_FILE.findall(code)
    files += [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", code)]
    assert [file for file in files if not (ROOT / file).exists()] == []


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    def leads(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [
        link for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(page)) if not leads(link)
    ] == []
