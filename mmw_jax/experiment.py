"""An experiment as users state it, and the cells into which it resolves."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from mmw_jax.arrays import Dictionary
from mmw_jax.channels import Channel, Geometric
from mmw_jax.estimators import BatchEstimator, Estimator, Lms, RffMcc, Weight
from mmw_jax.noise import BernoulliGaussian, Noise
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Count, Positive
from mmw_jax.training import Dft, Training

Backend = Literal["cpu", "gpu", "tpu"]
Trials = Annotated[int, Ge(1), Le(10**7)]
Antennas = int | tuple[int, int]

DEFAULT_TRIALS: dict[Backend, int] = {"cpu": 32, "gpu": 2048, "tpu": 2048}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The top level of a config. From Python, a part is an object or the config's mapping."""

    seed: Annotated[int, Ge(0), Le(2**32 - 1)] = 0
    """The source of every random draw."""
    trials: Trials | dict[Backend, Trials] = field(default_factory=DEFAULT_TRIALS.copy)
    """Monte Carlo trials per point: one number, or one for each back end."""
    iterations: Count = 5000
    """Pilot blocks per trial."""
    array: Antennas = (8, 4)
    """The antennas at both ends: `[azimuth, elevation]`, or one number for a linear array."""
    tx_array: Antennas | None = None
    """Overrides `array` at the transmitter."""
    rx_array: Antennas | None = None
    """Overrides `array` at the receiver."""
    rf_chains: Count | None = None
    """RF chains at each end. Default: 8, or the smaller end's antennas if that is fewer."""
    snr_db: Annotated[float, Ge(-100), Le(250)] = 20.0
    """Pilot power over noise variance, in dB."""
    snr_reference: Literal["background", "total"] = "background"
    """Whether that variance leaves the impulses out or counts them."""
    step_size: Positive = 7e-3
    """μ, for each adaptive estimator that sets none of its own."""
    observations: Literal["fresh", "fixed"] = "fresh"
    """Whether each iteration sees a new block, or all reuse the first."""
    data_streams: Count | None = None
    """If set, also report the spectral efficiency of this many streams."""
    precision: Literal["auto", "float64"] = "auto"
    """`auto` computes in float32, and in float64 where rounding would limit the result."""
    channel: Channel = field(default_factory=Geometric)
    """The channel model."""
    dictionary: Dictionary = field(default_factory=Dictionary)
    """The beamspace grid."""
    training: Training = field(default_factory=Dft)
    """The pilot beams."""
    noise: Noise = field(default_factory=BernoulliGaussian)
    """The noise model."""
    estimators: dict[str, Estimator | Weight | Any] = field(
        default_factory=lambda: {"lms": Lms(), "rff_mcc": RffMcc()}
    )
    """The estimators, each under a label of your choice."""
    sweep: dict[str, Any] = field(default_factory=dict)
    """Axes, each a dotted key with its values or a name with labelled cases."""


@dataclass(frozen=True, eq=False)
class Cell:
    """One estimator at one resolved point: all that decides the outcome of a trial."""

    scenario: Scenario
    estimator: Estimator
    iterations: int
    seed: int = 0
    data_streams: int | None = None
    precision: Literal["auto", "float64"] = "auto"

    @property
    def blocks(self) -> int:
        """The pilot blocks that the estimator sees."""
        own = self.estimator.blocks if isinstance(self.estimator, BatchEstimator) else None
        return own or self.iterations
