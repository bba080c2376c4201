"""The command beside a busy accelerator, in a notebook's kernel, and outside a cluster."""

import os
import subprocess
import sys

import command
import jax
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from mmw_jax import InputError, cli
from mmw_jax.engine import devices

SMALL = {"array": 2, "iterations": 1, "trials": 2, "estimators": "ls"}
BUSY = """
from jax.extend.backend import register_backend_factory

def start():
    raise RuntimeError("The device is already in use.")

def initialize():
    register_backend_factory("busy", start, priority=500, fail_quietly=False)
"""


@pytest.mark.slow
def test_the_cpu_can_be_used_beside_a_busy_accelerator(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/busy.py").write_text(BUSY)
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"JAX_PLATFORMS": "busy,cpu", "PYTHONPATH": paths}

    def run(*more):
        words = command.arguments(tmp_path, SMALL, tmp_path / "out", "--dry-run", *more)
        return subprocess.run(words, env=environment, capture_output=True, text=True)

    refused = run()
    assert refused.returncode == 2
    assert "Another process" in refused.stderr and "already in use" in refused.stderr
    assert run("--backend", "cpu").returncode == 0


def test_a_kernel_runs_the_command_itself(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    shell, before = InteractiveShell(), dict(os.environ)
    cli.load_ipython_extension(shell)
    shell.run_cell("%mmw-jax sweep --help").raise_error()
    assert "--distributed" in capsys.readouterr().out
    with pytest.raises(UsageError, match="code 2"):
        shell.run_line_magic("mmw-jax", "sweep --config 'no such.yaml' --backend cpu")
    assert "no such.yaml" in capsys.readouterr().err
    assert os.environ.get("JAX_PLATFORMS") == before.get("JAX_PLATFORMS")


@pytest.mark.parametrize(
    "error",
    [ValueError("coordinator_address should be defined."), KeyError("SLURM_STEP_NODELIST")],
    ids=["no cluster", "JAX 0.7 in a batch script without srun"],
)
def test_distributed_outside_a_cluster_says_what_to_do(error, monkeypatch):
    def initialize(*arguments):
        raise error

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with pytest.raises(InputError, match=r"finds no cluster here.*srun"):
        devices.join()
