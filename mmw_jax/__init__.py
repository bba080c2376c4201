"""Monte Carlo simulation of robust mmWave MIMO channel estimation, in JAX.

`run` runs an experiment and `load` opens stored results. The model's parts are in
`mmw_jax.channels`, `mmw_jax.training`, `mmw_jax.noise` and `mmw_jax.estimators`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmw_jax.driver import Interrupted, run
    from mmw_jax.experiment import Experiment
    from mmw_jax.results import load, summary
    from mmw_jax.settings import InputError

__all__ = ["Experiment", "InputError", "Interrupted", "load", "run", "summary"]

# Loaded on first use, so that importing a numerical layer brings in no xarray or pydantic.
_HOMES = {
    "Experiment": "experiment",
    "InputError": "settings",
    "Interrupted": "driver",
    "load": "results",
    "run": "driver",
    "summary": "results",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in (
        "channels",
        "estimators",
        "noise",
        "plots",
        "results",
        "testing",
        "theory",
        "training",
    ):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
