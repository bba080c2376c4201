"""A few seeded combinations of all parts. scripts/across_features.py runs any number."""

import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from mmw_jax import config, parts
from mmw_jax.driver import Run
from mmw_jax.engine import devices
from mmw_jax.metrics import Metric

sys.path.insert(0, str(Path(__file__).parents[1]))
from scripts import across_features


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_combination_obeys_physics(seed, tmp_path):
    drawn, run = across_features.accepted(seed, tmp_path)
    assert list(across_features.violations(run)) == [], drawn


def test_the_draws_reach_every_part(tmp_path):
    random = np.random.default_rng(0)
    text = str([across_features.draw(random, tmp_path) for _ in range(300)])
    kinds = "Channel", "Training", "Impairment", "Noise", "Estimator", "Metric"
    names = [name for kind in kinds for name in parts.built_in(getattr(across_features, kind))]
    assert len(names) > 30
    assert [name for name in names if f"'type': '{name}'" not in text] == []


@pytest.mark.slow
def test_a_metric_that_skips_the_signal_path_is_caught():
    class Rate(Metric):
        data_streams: int = 1

        def measure(self, channel, estimate, scenario, key):
            rate = jnp.log2(1 + abs(channel).max() ** 2 / scenario.background_variance)
            return {"value": rate, "perfect": rate}

    experiment = {"array": 2, "trials": 8, "keep_estimates": 8, "iterations": 1, "estimators": "ls"}
    experiment |= {"adc": {"bits": 1}, "impairments": "phase_noise", "metrics": {"metric": Rate}}
    found = " ".join(across_features.violations(Run(config.load(experiment), devices.select())))
    for words in ("passes 1 bits", "the ADC has no effect", "phase_noise has no effect"):
        assert words in found
