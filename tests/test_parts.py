"""A part is right however it is made, and says for itself what it is."""

import ast
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mmw_jax
from mmw_jax import Scenario, config, draws, parts, theory
from mmw_jax.arrays import Dictionary, Geometry, Link
from mmw_jax.channels import File, GaussMarkov, Geometric
from mmw_jax.estimators import (
    AdaptiveEstimator,
    Constant,
    ErrorWeight,
    Harmonic,
    Lms,
    Mcc,
    RffMcc,
    as_estimator,
)
from mmw_jax.noise import BernoulliGaussian, Gaussian, MarkovBursts, Recording, WhiteNoise
from mmw_jax.settings import InputError, SettingError
from mmw_jax.training import Dft, Hybrid

LINK = Link(Geometry(3, 2), Geometry(4))
SMALL = {"array": 3, "trials": 2, "iterations": 20, "step_size": 0.1}


@pytest.mark.parametrize(
    ("cls", "settings", "place"),
    [
        (BernoulliGaussian, {"probability": 5}, "noise"),
        (BernoulliGaussian, {"p": 0.1}, "noise"),
        (MarkovBursts, {"probability": 0.5, "burst_length": 1}, "noise"),
        (Geometric, {"paths": 1.5}, "channel"),
        (Hybrid, {"redraw": "often"}, "training"),
        (Dictionary, {"spacing": "cosin"}, "dictionary"),
        (RffMcc, {"step_size": -1}, "estimators.x"),
        (RffMcc, {"schedule": {"type": "harmonic", "half_life": 0}}, "estimators.x"),
        (Mcc, {"features": 4}, "estimators.x"),
    ],
)
def test_python_gives_the_message_that_a_config_gives(cls, settings, place):
    with pytest.raises(SettingError) as direct:
        cls(**settings)
    typed = {} if cls is Dictionary else {"type": parts.type_name(cls)}
    with pytest.raises(config.ConfigError) as loaded:
        config.load({}, {place: typed | settings})
    assert f"{place}.{direct.value}" in str(loaded.value)


def test_values_take_their_fields_types_and_tracers_pass():
    made = RffMcc(kernel_scale=2, features="Exact", schedule="harmonic", warm_start=np.int64(3))
    assert made == RffMcc("exact", 2.0, schedule=Harmonic(), warm_start=3)
    assert jax.tree.leaves(made) == [1000.0, 0.0, 2.0]
    assert jax.grad(lambda p: BernoulliGaussian(p, 11).total_variance())(0.1) == 10
    with pytest.raises(SettingError, match="paths: cannot be traced"):
        jax.jit(lambda paths: Geometric(paths))(2)


def test_a_link_has_the_rf_chains_of_a_config():
    assert (LINK.chains, Link(Geometry(8, 4), Geometry(16)).chains) == ((6, 4), (8, 8))
    with pytest.raises(SettingError, match="tx_rf_chains: must be at most"):
        Link(LINK.rx, LINK.tx, tx_rf_chains=5)


@pytest.mark.parametrize("name", ["correlated", "fading", "file", "recording"])
def test_a_part_needs_no_prepare(name, tmp_path):
    rng, key = np.random.default_rng(0), draws.trial_key(0, 0)
    np.save(tmp_path / "h.npy", rng.normal(size=(3, 6, 4)))
    np.save(tmp_path / "w.npy", rng.normal(size=(1000, 2)) @ [1, 1j])
    part = {
        "correlated": Geometric(correlation=0.9),
        "fading": GaussMarkov(0.5, correlation=0.3),
        "file": File(tmp_path / "h.npy"),
        "recording": Recording(tmp_path / "w.npy"),
    }[name]

    def first(part):
        if name == "recording":
            return part.step(part.init(key, (2, 2)), key, (2, 2))[0]
        return part.matrix(part.step(part.init(key, LINK, 1), key, LINK))

    found = jax.jit(
        lambda: [
            first(part),
            first(part.prepare(LINK, 0)),
            first(Geometric()) if name == "correlated" else 0,
        ]
    )()
    np.testing.assert_allclose(found[0], found[1], atol=1e-6)
    assert not np.allclose(found[0], found[2], atol=0.05)


def mine(base, name, default, **methods):
    return type(base)("Mine", (base,), {"__annotations__": {name: float}, name: default, **methods})


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "weight",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("blocks", "beamspace", "schedule")),
    ],
)
def test_an_estimators_field_may_have_any_name(name):
    def step(self, state, block, key):
        return state + getattr(self, name) * (block.sensing.backproject(block.measurements) - state)

    methods = {
        "init": lambda self, sensing, key: jnp.zeros(sensing.link.shape, complex),
        "estimate": lambda self, state, link: state,
    }
    estimators = {"lms": "lms", "mine": mine(AdaptiveEstimator, name, 0.1, step=step, **methods)}
    ours, theirs = mmw_jax.run(SMALL | {"estimators": estimators}, quiet=True).trial_mse.values
    np.testing.assert_allclose(theirs, ours, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["momentum", "step_size", "warm_start", "weight"])
def test_a_weights_own_field_is_not_the_filters(name):
    weight = mine(ErrorWeight, name, 0.5, weigh=lambda self, e: getattr(self, name) + 0 * e.real)
    estimators = {"lms": {"step_size": 0.05}, "mine": weight}
    ours, theirs = mmw_jax.run(SMALL | {"estimators": estimators}, quiet=True).trial_mse.values
    np.testing.assert_allclose(theirs, ours, rtol=1e-4)


def test_a_field_that_would_hide_a_method_is_refused():
    with pytest.raises(InputError, match="`describe`, a method's name"):
        mine(ErrorWeight, "describe", 1.0)


def test_a_weight_that_prepare_replaces_keeps_the_filters_settings():
    class Loaded(Lms):
        def prepare(self, link, seed):
            return Mcc()

    ready = as_estimator(Loaded(step_size=0.3, warm_start=7), Scenario.create(array=2))
    assert (ready.weight, ready.step_size) == (Mcc(warm_start=7), 0.3)


def test_an_object_with_its_own_constructor_is_run_as_it_is_or_refused():
    class Halved(Mcc):
        def __init__(self, width):
            self.kernel_gamma = 1 / width

    experiment = {"estimators": {"it": Halved(4.0)}}
    assert config.load(experiment).rows[0].cell.estimator.weight.kernel_gamma == 0.25
    with pytest.raises(config.ConfigError, match="kernel_gamma: cannot be set"):
        config.load(experiment, {"estimators.it.kernel_gamma": [1, 2]})


class Offset(WhiteNoise):
    def sample(self, key, shape):
        return 1 + draws.complex_normal(key, shape)

    def total_variance(self):
        return 2.0


class Declared(WhiteNoise):
    sample, total_variance = Gaussian.sample, Gaussian.total_variance

    def is_uncorrelated(self):
        return True


class Louder(Gaussian):
    def sample(self, key, shape):
        return 3 * super().sample(key, shape)


class Clipped(Lms):
    def weigh(self, error):
        return 1 / (1 + abs(error))


class Falling(Constant):
    def build(self, step_size):
        return lambda count: step_size / (1 + count)


class Weaker(Dft):
    def draw(self, key, link):
        return Hybrid().draw(key, link)


class Wider(Mcc):
    kernel_gamma: float = 1e-5


@pytest.mark.parametrize(
    ("settings", "estimator", "offered"),
    [
        ({"noise": Offset}, Lms(), False),
        ({"noise": Declared}, Lms(), True),
        ({"noise": Louder}, Lms(), False),
        ({}, Clipped(), False),
        ({}, Lms(schedule=Falling()), False),
        ({"training": Weaker}, Mcc(), False),
        ({}, Wider(), True),
    ],
)
def test_theory_appears_only_where_the_parts_offer_it(settings, estimator, offered):
    beams = np.fft.fft(np.eye(2), norm="ortho")[None]
    drawn = theory.Draws(np.ones((1, 2, 2)), beams, beams)
    found = theory.predict(Scenario.create(array=2, **settings), estimator, drawn, [0, 9], 9)
    assert (found.floor is not None) == offered


def test_nothing_outside_a_parts_package_asks_for_its_class():
    root, homes = Path(mmw_jax.__file__).parent, {}
    trees = {path: ast.parse(path.read_bytes()) for path in root.rglob("*.py")}
    for path, tree in trees.items():
        home = path.relative_to(root).parts[0].removesuffix(".py")
        if home in (
            "channels",
            "training",
            "impairments",
            "noise",
            "estimators",
            "metrics",
            "operators",
        ):
            homes |= {n.name: home for n in ast.walk(tree) if isinstance(n, ast.ClassDef)}
    assert homes["RffMcc"] == "estimators"
    asked = [
        f"{path.name}: {ast.unparse(call)}"
        for path, tree in trees.items()
        for call in ast.walk(tree)
        if isinstance(call, ast.Call) and ast.unparse(call.func) in ("isinstance", "issubclass")
        for name in ast.unparse(call.args[1]).split(" | ")
        if not str(path.relative_to(root)).startswith(
            homes.get(name.removeprefix("estimators."), "")
        )
    ]
    assert asked == []
