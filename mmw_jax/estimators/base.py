"""The two kinds of estimator. Both see only what a receiver knows, and return a complex H."""

import abc
import inspect
import math
from pathlib import Path
from typing import Any, ClassVar

import equinox as eqx
from jaxtyping import PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.estimators import parameters
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Block, Matrix, Sensing
from mmw_jax.parts import (
    Part,
    for_theory,
    is_built_in,
    make,
    replaced,
    settings,
    settings_of,
    shared,
)
from mmw_jax.parts.values import is_tracer
from mmw_jax.scenario import Scenario
from mmw_jax.settings import Count, SettingError

DEFAULT_STEP_SIZE = 7e-3

# The limits of float32 are in docs/long-runs.md, with the measurements behind them.
SMALLEST_UPDATE = 2.0**-25
SMALLEST_ERROR = 1e-11


class Estimator(Part):
    """A channel estimator. Its methods here tell the rest of the package what it is."""

    uses_oracle: ClassVar[bool] = False
    """Set by an estimator that reads `Pilots.oracle`. The results mark it."""
    wideband: ClassVar[bool] = False
    """Set by one that takes the time samples of all subcarriers. Any other runs on each alone."""

    _loaded: str | None = eqx.field(init=False, default=None, repr=False)
    """Where its weights are from, once it has loaded some."""

    def __init_subclass__(cls, **options: Any) -> None:
        """Gives a user's class the setting `weights`, unless that name has another use in it."""
        hints, name = inspect.get_annotations(cls), parameters.SETTING
        declared = any(name in inspect.get_annotations(base) for base in cls.mro())
        if not (is_built_in(cls) or declared or hasattr(cls, name)):
            cls.__annotations__ = hints | {name: Path | None}
            setattr(cls, name, shared(None, optional=True))
        elif name in vars(cls) and name not in hints and callable(vars(cls)[name]):
            cls.__annotations__ = hints | {name: ClassVar[Any]}
        super().__init_subclass__(**options)

    def for_scenario(self, scenario: Scenario | None, step_size: float | None) -> "Estimator":
        """The estimator that runs there. `step_size` is the experiment's, if it sets one."""
        changes: dict[str, Any] = {
            name: inner.for_scenario(scenario, step_size) for name, inner in self._inner().items()
        }
        if settings_of(self).get("step_size", 0) is None:
            changes["step_size"] = default_step(scenario) if step_size is None else step_size
        return replaced(self, **changes)

    def prepare(self, link: Link, seed: int) -> Part:
        link = link if self.wideband else link.narrowband
        return replaced(
            self,
            **{
                k: parameters.restored(one, one.prepare(link, seed))
                for k, one in self._inner().items()
            },
        )

    def describe(self) -> str | None:
        return self._loaded

    def _inner(self) -> dict[str, "Estimator"]:
        """The settings that are annotated `Estimator`, and so are run as any other is."""
        return {k: getattr(self, k) for k, s in settings(type(self)).items() if s.kind is Estimator}

    @abc.abstractmethod
    def is_adaptive(self) -> bool:
        """Whether it takes one block at a time, and so has a learning curve."""

    def named_part(self) -> Part:
        """The part whose type and settings a config gives: this one, or a filter's weight."""
        return self

    def block_count(self, iterations: int) -> int:
        """The pilot blocks that it sees in a trial of so many iterations."""
        return iterations

    def relative_cost(self, iterations: int) -> float:
        """A trial's rough cost per coefficient, in iterations of LMS. It paces the progress bar."""
        return iterations

    def trial_limit(self) -> int | None:
        """The most trials that can score it, if it has learned from the channels of later ones."""
        return min(
            filter(None, (one.trial_limit() for one in self._inner().values())), default=None
        )

    def runs_on_host(self) -> bool:
        """Whether it is host code, which JAX can neither look into nor differentiate."""
        return False

    @for_theory
    def weighted_update(self) -> Any:
        """Its `WeightedUpdate`, if that is ĥ ← ĥ + μ·Θ⊙e from ĥ = 0."""
        return None

    def fit_paths(self, pilots: Pilots) -> Any:
        """The `PathFit` behind its estimate, if it finds paths."""
        return None

    def float64_reason(self, scenario: Scenario, iterations: int) -> str | None:
        """Why the rounding of float32 would show in its error, if it would."""
        blocks = scenario.distinct_blocks(self.block_count(iterations))
        if scenario.background_variance / blocks / self._pooled(scenario) < SMALLEST_ERROR:
            return "the error could fall to the rounding of float32"
        return None

    def _pooled(self, scenario: Scenario) -> int:
        """The measurements of one block that could all go into the estimate of one entry."""
        return math.prod(scenario.block_shape)


class AdaptiveEstimator(Estimator):
    """An estimator that takes one block at a time, and so has a learning curve."""

    @abc.abstractmethod
    def init(self, sensing: Sensing, key: PRNGKeyArray) -> Any:
        """The state before the first block."""

    def init_from(self, pilots: Pilots, key: PRNGKeyArray) -> Any:
        """`init`, for one that needs the first block, the oracle, or whether beams are redrawn."""
        return self.init(pilots.sensing, key)

    @abc.abstractmethod
    def step(self, state: Any, block: Block, key: PRNGKeyArray) -> Any:
        """The state after one more block."""

    @abc.abstractmethod
    def estimate(self, state: Any, link: Link) -> Matrix:
        """Ĥ."""

    def virtual_pair(self, state: Any, truth: Matrix, link: Link) -> tuple[Matrix, Matrix] | None:
        """Two arrays that differ as H and Ĥ do, if it can give them faster than those.

        `truth` is the time samples of the virtual channel.
        """
        return None

    def is_adaptive(self) -> bool:
        return True

    def float64_reason(self, scenario: Scenario, iterations: int) -> str | None:
        variance, step = scenario.background_variance, self._last_step(scenario, iterations)
        if step is None:
            return super().float64_reason(scenario, iterations)
        peak = math.sqrt(math.prod(scenario.link.shape))
        if step * math.sqrt(variance) < SMALLEST_UPDATE * peak or step * variance < SMALLEST_ERROR:
            return "float32 would round away the filter's updates at this SNR and step size"
        return super().float64_reason(scenario, 1) if scenario.observations == "fixed" else None

    def _last_step(self, scenario: Scenario, iterations: int) -> float | None:
        step = settings_of(self).get("step_size")
        return step if isinstance(step, float) else None


class BatchEstimator(Estimator):
    """An estimator that takes all its blocks at once."""

    blocks: Count | None = eqx.field(default=None, kw_only=True)
    """The pilot blocks that it uses. Default: all `iterations`."""

    @abc.abstractmethod
    def estimate(self, pilots: Pilots, key: PRNGKeyArray) -> Matrix:
        """Ĥ.

        A run traces this once before it computes anything, so raise `SettingError` here for
        pilots that are beyond the estimator's limits.
        """

    def is_adaptive(self) -> bool:
        return False

    def block_count(self, iterations: int) -> int:
        if (self.blocks or 0) > iterations:
            message = f"must be at most the {iterations} iterations, not {self.blocks}."
            raise SettingError("blocks", message)
        return self.blocks or iterations

    def relative_cost(self, iterations: int) -> float:
        return self.block_count(iterations) + 2000


def default_step(scenario: Scenario | None) -> float:
    """0.007, over the gain of an end that has more beams than antennas."""
    ends = zip(scenario.block_shape[-2:], scenario.link.shape, strict=True) if scenario else ()
    return DEFAULT_STEP_SIZE / math.prod(max(1, beams / antennas) for beams, antennas in ends)


def as_estimator(
    value: Any, scenario: Scenario | None = None, step_size: float | None = None
) -> Any:
    """An estimator that is ready to run, from whatever a config takes for one.

    That is an estimator or a weight (object or class), a NumPy function of (Y, W, F), a type's
    name, or a mapping of a `type` and settings. It is prepared for `scenario` if one is given. If
    it sets no step size, it takes `step_size`, or else a config's default for that scenario.

    >>> fine = Scenario.create(array=8, dictionary={"oversampling": 2})
    >>> as_estimator("lms").step_size, as_estimator("lms", fine).step_size
    (0.007, 0.00175)
    """
    estimator = make(Estimator, value).for_scenario(scenario, step_size)  # type: ignore[type-abstract]
    return prepared(estimator, scenario) if scenario else estimator


def prepared(estimator: Estimator, scenario: Scenario, prepare: Any = None) -> Any:
    """The estimator after its `prepare`, which may make a network, and with its `weights`.

    `prepare` is a `parts.Preparer`, if equal estimators are to share that work.
    """
    seed = scenario.seed if is_tracer(scenario.seed) else int(scenario.seed)
    ready = (prepare or type(estimator).prepare)(estimator, scenario.link, seed)
    return parameters.restored(estimator, ready)
