"""Monte Carlo simulation of robust mmWave MIMO channel estimation, in JAX.

`Scenario.create` and `simulate` give one trial as a pure function, and `map_trials` runs such a
function over many trials. `run` runs an experiment and `load` opens stored results. The model's
parts are in `mmw_jax.channels`, `mmw_jax.training`, `mmw_jax.noise`, `mmw_jax.estimators` and
`mmw_jax.metrics`.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmw_jax.config import Experiment
    from mmw_jax.driver import Interrupted, run
    from mmw_jax.engine.mapping import map_trials
    from mmw_jax.results import load, summary
    from mmw_jax.scenario import Scenario
    from mmw_jax.settings import InputError
    from mmw_jax.trial import simulate

_HOMES = {
    "Experiment": "config",
    "InputError": "settings",
    "Interrupted": "driver",
    "Scenario": "scenario",
    "load": "results",
    "map_trials": "engine.mapping",
    "run": "driver",
    "simulate": "trial",
    "summary": "results",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Loads on first use, so that the core brings in no xarray, and stored results no JAX."""
    if home := _HOMES.get(name):
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    if name.isalpha() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
