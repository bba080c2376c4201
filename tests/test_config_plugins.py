"""Users' own code, named in a config."""

import sys

import pytest

from mmw_jax import config
from mmw_jax.parts import plugins

SOURCE = """\
import functools
from mmw_jax.estimators import ErrorWeight
from mmw_jax.settings import Positive
from mmw_test_neighbour import GAIN

WEIGHTS = "weights.npy"

class Good(ErrorWeight):
    width: Positive = 1.0
    bare = 2.0
    def weigh(self, error): return GAIN

class Unfinished(ErrorWeight):
    pass

class Assigning(Good):
    def __init__(self, other=1.0): self.other = other

def shrink(Y, W, F, share=0.5): return share * Y[0]

tenth = functools.partial(shrink, share=0.1)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "mmw_test_neighbour", raising=False)
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "mmw_test_neighbour.py").write_text("GAIN = 1")
    (tmp_path / "broken.py").write_text("import sys\nsys.exit('usage')")

    def load(settings):
        (tmp_path / "mine.yaml").write_text(f"estimators:\n  a: {{{settings}}}")
        return config.load(tmp_path / "mine.yaml")

    return load


def test_its_fields_are_settings_that_sweep(load):
    rows = load("type: ./mine.py:Good, width: [2, 3], warm_start: 4").rows
    assert [(r.cell.estimator.weight.width, r.cell.estimator.weight.warm_start) for r in rows] == [
        (2, 4),
        (3, 4),
    ]


def test_the_resolved_config_names_what_was_loaded(load, tmp_path):
    study = load("type: mine.py:tenth")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/again.yaml").write_text(study.resolved)
    assert "mine.py:tenth" in study.resolved
    assert config.load(tmp_path / "elsewhere/again.yaml").resolved == study.resolved


@pytest.mark.parametrize("name", ["mine.py", "mmw_test_neighbour.py"])
def test_its_hash_covers_its_imports(load, tmp_path, name):
    def digest():
        return plugins.source_of(type(load("type: mine.py:shrink").rows[0].cell.estimator)).digest

    before = digest()
    assert digest() == before
    with (tmp_path / name).open("a") as file:
        file.write("0")
    assert digest() != before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("type: ./absent.py:Good", ".type: there is no file .*absent.py"),
        ("type: ./mine.py:Goo", ".type: ./mine.py defines no 'Goo'. It defines: Good, "),
        ("type: ./broken.py:Good", ".type: ./broken.py failed to load at its line 2: .*usage"),
        ("type: 'no_such_module:Good'", ".type: no_such_module failed to load"),
        ("type: ./mine.py:Unfinished", ".type: Unfinished must define weigh"),
        ("type: ./mine.py:WEIGHTS", ".type: must be a class, or a function"),
        ("type: 'mmw_jax.noise:Gaussian'", ".type: Gaussian must be a subclass"),
        ("type: ./mine.py:Assigning", ": Assigning sets an attribute .* drop __init__"),
        ("type: ./mine.py:Good, width: 0", ".width: must be a number > 0"),
        ("type: ./mine.py:Good, bare: 1", ".bare: is no setting of Good until it is annotated"),
    ],
)
def test_a_fault_in_it_is_a_problem_of_the_config(load, settings, message):
    with pytest.raises(config.ConfigError, match=f"1 problem:\n  line 2: estimators.a{message}"):
        load(settings)
