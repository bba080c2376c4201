"""The resolved config, which the results store, states the same experiment again."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from mmw_jax import InputError, config
from mmw_jax.arrays import Dictionary
from mmw_jax.channels import Channel
from mmw_jax.config import text
from mmw_jax.config.tree import PLACES
from mmw_jax.engine.fingerprint import Fingerprints
from mmw_jax.estimators import Estimator, Weight
from mmw_jax.noise import Noise
from mmw_jax.parts import built_in, values
from mmw_jax.parts import settings as settings_of
from mmw_jax.training import Training

SEEDED = settings(derandomize=True, database=None, deadline=None)


def allowed(hint):
    """Values that the annotation allows. Counts stay small enough to fit the link."""
    if len(members := list(values.options(hint))) > 1:
        return st.one_of(*map(allowed, members))
    if get_origin(hint) is Literal:
        return st.sampled_from(get_args(hint))
    if get_origin(hint) is not Annotated:
        return parts(hint) if hint in (*PLACES.values(), Weight) else st.from_type(hint)
    kind, *bounds = get_args(hint)
    low, high = (dataclasses.astuple(bound)[0] for bound in bounds)
    if kind is int:
        return st.integers(low, min(high, low + 3))
    return st.floats(low, high, exclude_min=True, exclude_max=True)


def fields(cls):
    return {name: allowed(setting.hint) for name, setting in settings_of(cls).items()}


def parts(kind):
    return st.one_of(
        st.fixed_dictionaries({"type": st.just(name)}, optional=fields(cls))
        for name, cls in built_in(kind).items()
        if Path not in [setting.hint for setting in settings_of(cls).values()]
    )


# Text that YAML would read as something else, were it written unquoted.
TRAPS = ["1.10", "1e3", "null", "no", "0:5:30", "a: b", "[x]", "#1", "μ = 0.1", "=SUM(A1)", "<<"]
LABELS = st.sampled_from(["a", "B", *TRAPS])
ARRAYS = st.integers(4, 6) | st.lists(st.integers(2, 3), min_size=2, max_size=2)
KEYS = {
    "seed": st.integers(0, 2**32 - 1),
    "trials": st.integers(1, 10**7) | st.fixed_dictionaries({"gpu": st.integers(1, 9)}),
    "snr_db": st.floats(-100, 250),
    "step_size": st.floats(1e-9, 10),
    "array": ARRAYS,
    "tx_array": ARRAYS,
    "dictionary": st.fixed_dictionaries({}, optional=fields(Dictionary)),
    "channel": parts(Channel),
    "training": parts(Training),
    "noise": parts(Noise),
}
DOTTED = KEYS | {
    "channel.paths": st.integers(1, 4),
    "channel.type": st.sampled_from(["geometric", "gauss_markov"]),
    "noise.type": st.sampled_from(["gaussian", "bernoulli_gaussian", "markov_bursts"]),
    "noise.probability": st.floats(0, 0.5),
    "estimators.x": parts(Estimator),
    "estimators.x.step_size": st.floats(1e-3, 1),
    "estimators.x.schedule.type": st.sampled_from(["harmonic", "exponential"]),
}


def some(strategies, most):
    keys = st.lists(st.sampled_from(list(strategies)), max_size=most, unique=True)
    return keys.flatmap(lambda names: st.fixed_dictionaries({n: strategies[n] for n in names}))


AXES = {key: st.lists(one, min_size=1, max_size=2, unique_by=repr) for key, one in DOTTED.items()}
AXES["case"] = st.dictionaries(LABELS, some(DOTTED, 2), min_size=1, max_size=2)
CONFIGS = st.builds(
    lambda keys, others, sweep: keys | {"estimators": {"x": "mcc"} | others, "sweep": sweep},
    some(KEYS, 4),
    st.dictionaries(LABELS, parts(Estimator), max_size=1),
    some(AXES, 2) | some({"case": AXES["case"]}, 1),
)


def meaning(study):
    hashes = Fingerprints()
    rows = [(r.index, r.name, r.trial_counts, hashes.of(r.cell, "float32")) for r in study.rows]
    assert all(row[-1] for row in rows)
    return [(axis.name, axis.labels) for axis in study.axes], rows


def assert_round_trip(study, folder):
    (folder / "again.yaml").write_text(study.resolved, encoding="utf-8")
    again = config.load(folder / "again.yaml")
    assert meaning(again) == meaning(study)
    return again


@pytest.mark.parametrize("examples", [30, pytest.param(250, marks=pytest.mark.slow)])
def test_any_config_with_any_overrides(tmp_path, examples):
    @settings(SEEDED, max_examples=examples)
    @given(CONFIGS, some(DOTTED, 2))
    def check(content, overrides):
        try:
            study = config.load(content, overrides)
        except config.ConfigError:
            reject()
        assert_round_trip(study, tmp_path)

    check()


@pytest.mark.parametrize("name", ["ray_traced", "noise_models", "custom_estimator", "scenario3"])
def test_bundled_configs_from_another_folder(tmp_path, name):
    study = config.load(name)
    assert assert_round_trip(study, tmp_path).resolved == study.resolved


WORDS = st.sampled_from(
    [*DOTTED, "type", "estimators", "sweep", "case", "x", "lms", "gaussian", "schedule", "", "1:2"]
)
JUNK = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(-1, 4) | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize("examples", [50, pytest.param(1000, marks=pytest.mark.slow)])
def test_any_structure_loads_or_is_refused_without_a_crash(tmp_path, examples):
    @settings(SEEDED, max_examples=examples)
    @given(st.dictionaries(WORDS, JUNK, max_size=2), st.dictionaries(WORDS, JUNK, max_size=1))
    def check(content, overrides):
        (tmp_path / "junk.yaml").write_text(text.dump(content), encoding="utf-8")
        with contextlib.suppress(InputError):
            assert config.load(tmp_path / "junk.yaml", overrides).rows

    check()
