"""An experiment as users state it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from mmw_jax.engine.devices import Backend
from mmw_jax.estimators import Lms, RffMcc
from mmw_jax.scenario import ScenarioSettings
from mmw_jax.settings import Count, Positive
from mmw_jax.trial import DEFAULT_ITERATIONS

MAX_TRIALS = 10**7
DEFAULT_TRIALS: dict[Backend, int] = {"cpu": 32, "gpu": 2048, "tpu": 2048}

Trials = Annotated[int, Ge(1), Le(MAX_TRIALS)]


@dataclass(frozen=True, kw_only=True)
class Experiment(ScenarioSettings):
    """The top level of a config. From Python, a part is an object or the config's mapping."""

    trials: Trials | dict[Backend, Trials] = field(default_factory=DEFAULT_TRIALS.copy)
    """Monte Carlo trials per point: one number, or one for each back end."""
    iterations: Count = DEFAULT_ITERATIONS
    """Pilot blocks per trial."""
    step_size: Positive | None = None
    """μ, for each adaptive estimator that sets none. Default: 0.007, less if λ_max is large."""
    data_streams: Count | None = None
    """If set, also report the spectral efficiency of this many streams."""
    precision: Literal["auto", "float64"] = "auto"
    """`auto` computes in float32, and in float64 where rounding would limit the result."""
    keep_estimates: Annotated[int, Ge(0), Le(MAX_TRIALS)] = 0
    """Store H and Ĥ of this many first trials."""
    estimators: Any = field(default_factory=lambda: {"lms": Lms(), "rff_mcc": RffMcc()})
    """The estimators, each under a label of your choice."""
    metrics: Any = field(default_factory=dict)
    """Further metrics, each under the name of its column."""
    sweep: Any = field(default_factory=dict)
    """Axes, each a dotted key with its values or a name with labelled cases."""
