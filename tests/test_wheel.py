import subprocess
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SMALL = ["trials=2", "iterations=20", "snr_db=20", "estimators={lms: {type: lms}}"]
OWN_PARTS = """
import jax.numpy as jnp
import mmw_jax


class Loss(mmw_jax.impairments.Impairment):
    factor: float = 1.0

    def apply(self, samples, slots, key):
        return self.factor * samples


class Gain(mmw_jax.metrics.Metric):
    def measure(self, channel, estimate, scenario, key):
        unit = jnp.eye(2, dtype=complex)
        received = scenario.send(channel, unit, unit, unit, key).samples
        return jnp.linalg.norm(received) / jnp.linalg.norm(channel)
"""
OWN_CONFIG = """
{array: 2, iterations: 1, snr_db: 80, estimators: ls, metrics: {gain: {type: ./own.py:Gain}},
 impairments: {loss: {type: ./own.py:Loss, factor: [1, 0.5]}}}
"""


@pytest.mark.slow
def test_a_wheel_holds_the_configs_and_runs_them_outside_the_checkout(tmp_path, monkeypatch):
    """The new environment borrows this one's dependencies, but not its editable package."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home = tmp_path / "environment"
    venv.create(home, symlinks=True, with_pip=True)

    def call(program, *arguments):
        command = [home / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    call("pip", "wheel", "--no-deps", ROOT)
    call("pip", "install", "--no-deps", *tmp_path.glob("mmw_jax-*.whl"))
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))

    for path in (ROOT / "configs").rglob("*"):
        if path.is_file() and path.suffix != ".pyc":
            bundled = packages / "mmw_jax" / path.relative_to(ROOT)
            assert bundled.read_bytes() == path.read_bytes()
    assert call("python", "-c", "import mmw_jax; print(mmw_jax.__file__)").startswith(str(packages))

    settings = [word for setting in SMALL for word in ("--set", setting)]
    call("mmw-jax", "sweep", "--config", "scenario2", *settings, "--set", "array=[4, 2]")
    summary = pd.read_csv(tmp_path / "results/scenario2/summary.csv")
    assert summary.mse_db.notna().all()
    assert list(summary.trials) == [2]
    assert list((tmp_path / "results/scenario2").glob("*.pdf"))
    loads = "from mmw_jax.config import load; load('ray_traced'); load('learned')"
    call("python", "-c", loads)

    (tmp_path / "own.py").write_text(OWN_PARTS)
    (tmp_path / "own.yaml").write_text(OWN_CONFIG)
    call("mmw-jax", "sweep", "--config", "own.yaml")
    own = pd.read_csv(tmp_path / "results/own/summary.csv")
    assert list(own.gain) == pytest.approx([1, 0.5], abs=1e-3)
