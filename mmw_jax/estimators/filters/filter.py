"""The one adaptive filter behind LMS and the whole correntropy family, and its weights' base."""

import abc
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le, Lt
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray

from mmw_jax.arrays import Link
from mmw_jax.draws import Shape
from mmw_jax.estimators.base import DEFAULT_STEP_SIZE, Estimator, default_step
from mmw_jax.estimators.filters.frame import Frame
from mmw_jax.estimators.filters.options import Options
from mmw_jax.estimators.filters.schedules import Constant, Schedule
from mmw_jax.estimators.virtual import VirtualEstimator
from mmw_jax.fastmath import scaled, stored
from mmw_jax.inference.pilots import Pilots
from mmw_jax.operators import Beamspace, Block, Matrix
from mmw_jax.parts import for_theory, replaced, settings, shared
from mmw_jax.scenario import Scenario
from mmw_jax.settings import InputError, NonNegative, Positive


class Fit(NamedTuple):
    """How the filter's prediction l compares with the observation b, entry by entry."""

    predicted: Complex[Array, "rows columns"]
    error: Complex[Array, "rows columns"]

    @property
    def observed(self) -> Complex[Array, "rows columns"]:
        return self.predicted + self.error


class Weight(Estimator):
    """The real factor Θ by which the filter scales each entry of the error.

    A weight stands for the filter that uses it, and so takes that filter's settings too.
    """

    default_domain: ClassVar[str] = "beamspace"

    step_size: Positive | None = shared(None)
    """μ. Default: the experiment's `step_size`."""
    schedule: Schedule = shared(Constant())
    """How μ changes from block to block."""
    momentum: Annotated[float, Ge(0), Lt(1)] | None = shared(None)
    """The share of the previous update that is added to each new one. Default: none."""
    zero_attraction: NonNegative | None = shared(None)
    """ρ of an ℓ₁ penalty: each step also moves a coefficient by μρ towards zero. Default: none."""
    normalized: bool = shared(False)
    """Take μ relative to λ_max of each block's own beams, as NLMS does."""
    proportionate: Annotated[float, Ge(0), Lt(1)] | None = shared(None)
    """The share of the step that coefficients get by their size, as in IPNLMS. 0.5 is usual."""
    warm_start: Annotated[int, Ge(0), Le(10**9)] = shared(0)
    """The number of first iterations that run as LMS."""
    error_domain: Literal["beamspace", "measurement"] | None = shared(None)
    """Where Θ weights the error. Default: `beamspace`, but for `auto_mcc` or many subcarriers."""

    def init(self, key: PRNGKeyArray, shape: Shape) -> Any:
        """The state before the first block."""
        return None

    @abc.abstractmethod
    def step(self, state: Any, fit: Fit, key: PRNGKeyArray) -> tuple[Float[Array, "..."], Any]:
        """Θ for one block, and the next state."""

    @for_theory
    def moments(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The mean and variance of Θ given |e|, on the host, if they depend on nothing else.

        The theory gives no number without them.
        """
        return None

    @for_theory
    def is_unweighted(self) -> bool:
        """Whether Θ = 1, for which the theory is exact."""
        return False

    def stall_exponent(self, setting: str) -> float | None:
        """α, if the setting is the γ of a factor exp(−γ|e|^α), which stalls on large errors."""
        return None

    def smooth_in(self, setting: str) -> "tuple[Weight, str] | None":
        """A weight to tune in its place if its own derivative is noise, and what differs."""
        return None

    def is_adaptive(self) -> bool:
        return True

    def float64_reason(self, scenario: Scenario, iterations: int) -> str | None:
        return None

    def for_scenario(self, scenario: Scenario | None, step_size: float | None) -> Estimator:
        if step_size is None and filter_settings(self).get("normalized"):
            step_size = DEFAULT_STEP_SIZE
        if step_size is None:  # The filter works on the dictionary, whose gain is part of λ_max.
            step_size = default_step(scenario) / (scenario.link.dictionary_gain if scenario else 1)
        return AdaptiveFilter(self, step_size)


class ErrorWeight(Weight):
    """A weight that is a function of the error alone."""

    @abc.abstractmethod
    def weigh(self, error: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Θ."""

    def step(self, state: None, fit: Fit, key: PRNGKeyArray) -> tuple[Float[Array, "..."], None]:
        return self.weigh(fit.error), None


def filter_settings(weight: Weight) -> dict[str, Any]:
    """Those that the weight carries. A field of its own by the same name remains its own."""
    own = settings(type(weight))
    return {name: getattr(weight, name) for name in settings(Weight) if own[name].shared}


class WeightedUpdate(NamedTuple):
    """ĥ ← ĥ + μ·Θ⊙e, as the theory and the tuner need to know it."""

    weight: Weight
    step_size: float
    warm_start: int
    domain: Callable[[Link], str]
    is_plain: bool
    """Whether nothing else enters the update, and μ is constant, as in Eq. 20."""
    normalized: bool = False


class FilterState(NamedTuple):
    coefficients: Matrix | Beamspace
    """The virtual channel V̂. The sparse options need X̂ itself, which it keeps as `Frame` does."""
    weight: Any
    options: Any
    blocks: Int[Array, ""]


class AdaptiveFilter(VirtualEstimator):
    """ĥ ← ĥ + μ·Θ⊙e from ĥ = 0, with b = Qᴴy, l = QᴴQ·ĥ and e = b − l (Eq. 14 and 18).

    In the measurement domain, ĥ ← ĥ + μ·Qᴴ(Θ⊙e) with b = y and l = Q·ĥ. The two agree when
    Q = I; the second stays robust under beams that spread an impulse over all coefficients.

    With several subcarriers, the measurements are time samples and the beamspace is that of each
    subcarrier. The same beams serve all, so in the measurement domain the filter keeps ĥ as time
    samples too, and an iteration needs no DFT.

    Only zero attraction and proportionate steps depend on X̂ except through Ĥ. Without them the
    filter keeps Ĥ, as the virtual channel, and goes to a finer dictionary's coefficients only to
    weight them.
    """

    weight: Weight
    step_size: Positive

    def __init__(self, weight: Weight, step_size: float = DEFAULT_STEP_SIZE) -> None:
        own = filter_settings(weight).get("step_size")
        self.weight = weight if own is None else replaced(weight, step_size=None)
        self.step_size = step_size if own is None else own

    def _setting(self, name: str) -> Any:
        return filter_settings(self.weight).get(name, settings(Weight)[name].default)

    def domain(self, link: Link) -> str:
        """Where Θ weights the error on this link."""
        default = "measurement" if link.band else self.weight.default_domain
        return self._setting("error_domain") or default

    def keeps_time_samples(self, link: Link) -> bool:
        return self.domain(link) == "measurement" or self.weight.is_unweighted()

    @property
    def _options(self) -> Options:
        return Options(self.step_size, *map(self._setting, Options._fields[1:]))

    def prepare(self, link: Link, seed: int) -> Self:
        weight: Any = self.weight.prepare(link, seed)  # It may be a new one, with none of these.
        kept = {name: self._setting(name) for name in filter_settings(weight)}
        return replaced(self, weight=replaced(weight, **kept))

    def init_from(self, pilots: Pilots, key: PRNGKeyArray) -> FilterState:
        link, options = pilots.link, self._options
        kept = link.beamspace_shape if options.are_sparse else link.shape
        zero = jnp.zeros((*link.band, *kept), complex)
        shape = pilots.shape[-2:] if self.domain(link) == "measurement" else link.beamspace_shape
        weight = link.over_band(lambda: self.weight.init(key, shape))()
        return FilterState(zero, weight, options.init(zero, pilots), jnp.int32(0))

    def step(self, state: FilterState, block: Block, key: PRNGKeyArray) -> FilterState:
        """Eq. 18."""
        link = block.sensing.link
        in_time, virtual = self.keeps_time_samples(link), self.virtual_estimate(state, link)
        compare = _on_measurements if in_time else _in_beamspace
        fit, weighted_error = compare(block, virtual, self._options.are_sparse)
        theta, weight = weigh(self.weight, state.weight, state.blocks, fit, key, link)
        change, options = self._options.update(weighted_error(theta), state, block.sensing, in_time)
        return FilterState(state.coefficients + change, weight, options, state.blocks + 1)

    def virtual_estimate(self, state: FilterState, link: Link) -> Matrix:
        sparse = self._options.are_sparse
        return Frame(link).synthesize(state.coefficients) if sparse else state.coefficients

    def named_part(self) -> Weight:
        return self.weight

    def relative_cost(self, iterations: int) -> float:
        return self.weight.relative_cost(iterations)

    def weighted_update(self) -> WeightedUpdate:
        modelled = ("step_size", "schedule", "warm_start", "error_domain")
        others = [value for k, value in filter_settings(self.weight).items() if k not in modelled]
        plain = self._setting("schedule").is_constant() and not any(others)
        warm_start = self._setting("warm_start")
        relative = self._setting("normalized")
        return WeightedUpdate(self.weight, self.step_size, warm_start, self.domain, plain, relative)

    def float64_reason(self, scenario: Scenario, iterations: int) -> str | None:
        own = self.weight.float64_reason(scenario, iterations)
        return own or super().float64_reason(scenario, iterations)

    def _last_step(self, scenario: Scenario, iterations: int) -> float:
        with jax.ensure_compile_time_eval():
            step = float(self._setting("schedule").build(self.step_size)(iterations))
            moments = self.weight.moments(np.sqrt([float(scenario.background_variance)]))
        return step * min(1.0, max(float(moments[0][0]), 1e-3)) if moments else step


Comparison = tuple[Fit, Callable[[Array], Array]]
"""b against l, and the map from Θ to Θ⊙e in the coefficients that the filter keeps."""


def _on_measurements(block: Block, virtual: Matrix, sparse: bool) -> Comparison:
    """b = y and l = Q·ĥ."""
    frame, predicted = Frame(block.sensing.link), block.sensing.measure_virtual(virtual)
    error, kept = block.measurements - predicted, frame.analyze if sparse else frame.round_trip
    return Fit(predicted, error), lambda theta: kept(
        block.sensing.backproject_virtual(scaled(theta, error))
    )


def _in_beamspace(block: Block, virtual: Matrix, sparse: bool) -> Comparison:
    """b = Qᴴy and l = QᴴQ·ĥ."""
    sensing, link = block.sensing, block.sensing.link
    frame, predicted = Frame(link), sensing.measure_virtual(virtual)
    both = predicted, link.to_subcarriers(block.measurements) - predicted
    predicted, error = (frame.analyze(sensing.backproject_virtual(z)) for z in both)

    def weighted(theta: Array) -> Array:
        if not link.dictionary.unitary:  # Each part of Θ⊙e would have its own copy of Θ.
            theta = stored(lambda same: same, theta)
        return scaled(theta, error) if sparse else frame.synthesize(scaled(theta, error))

    return Fit(frame.uncentred(predicted), frame.uncentred(error)), weighted


def weigh(
    weight: Weight, state: Any, blocks: Array, fit: Fit, key: PRNGKeyArray, link: Link
) -> tuple[Float[Array, "..."], Any]:
    """Θ for the block that follows so many, and the weight's next state."""

    def one(own: Any, fit: Fit) -> tuple[Array, Any]:
        theta, following = _checked(weight.step(own, fit, key), fit.error.shape)
        return jnp.broadcast_to(theta, fit.error.shape), following

    theta, following = link.over_band(one)(state, fit)
    if warm_start := filter_settings(weight).get("warm_start"):
        theta = jnp.where(blocks < warm_start, 1, theta)
    return theta, following


def _checked(result: Any, shape: Shape) -> tuple[Float[Array, "..."], Any]:
    if not isinstance(result, tuple) or len(result) != 2 or not eqx.is_array_like(result[0]):
        raise InputError("A weight must return Θ from `weigh`, or the pair (Θ, state) from `step`.")
    if jnp.iscomplexobj(result[0]):
        raise InputError(
            "This is a complex weight, and Θ must be real. A conjugate is probably missing: "
            "|e|² is jnp.abs(e) ** 2 or (e * e.conj()).real, not e ** 2."
        )
    found = jnp.shape(result[0])
    if len(found) > 2 or any(
        n not in (1, m) for n, m in zip(found[::-1], shape[::-1], strict=False)
    ):
        raise InputError(
            f"Θ has the shape {found} for an error of shape {shape}. Return one weight "
            "for each entry of the error."
        )
    return result
