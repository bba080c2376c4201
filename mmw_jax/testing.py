"""A quick check of a new estimator, before hours are spent on it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import trial as core
from mmw_jax.arrays import Dictionary, Link, Paths
from mmw_jax.channels import Channel
from mmw_jax.draws import complex_normal, stream, trial_key
from mmw_jax.engine import checks, devices
from mmw_jax.engine.program import Program
from mmw_jax.engine.simulation import Cell
from mmw_jax.estimators import Oracle, Pilots, as_estimator
from mmw_jax.metrics.beams import orthonormal
from mmw_jax.operators import KroneckerSensing
from mmw_jax.parts import failures, replaced
from mmw_jax.parts.tracing import numerics
from mmw_jax.scenario import Scenario
from mmw_jax.settings import InputError
from mmw_jax.training import Training

# Antennas and beams all differ in number, so that any transposed product has the wrong shape.
_ARRAYS = {"rx_array": (4, 2), "tx_array": (3, 2)}
_BEAMS = (10, 7)
_SIZES = (
    "In this check H is 8×6, W is 8×10, F is 6×7, and Y = Wᴴ·H·F + noise is 10×7 in each block. "
    "Do not assume square matrices."
)
_LOW_VARIANCE = 1e-3
_ITERATIONS, _BLOCKS, _MOST_BLOCKS = 1000, 4, 64
_OTHER_LINKS = {"redrawn beams": (True, 1), "several subcarriers": (False, 3)}
_OTHER_ADVICE = {
    "redrawn beams": "Each block then has its own W and F. Take them from that block's `sensing`, "
    "and average only after mapping each block back, or raise SettingError if pilots.redrawn.",
    "several subcarriers": "With `wideband = True` it gets time samples, which "
    "link.to_subcarriers takes to the subcarriers. Without that, it runs on each alone.",
}


class EstimatorError(AssertionError):
    """A fault in an estimator. The message says how to correct it."""


def check_estimator(estimator: Any, *, phase_symmetric: bool = True) -> str:
    """Runs an estimator on a small, easy problem, the way the engine would.

    Raises `EstimatorError` if it does not compile under vmap, returns the wrong shape, misses the
    channel or lacks a conjugate. Otherwise it returns a line that gives the error reached.
    It also tries redrawn beams and several subcarriers: there an estimator may stop with an error,
    which the line then says, but must not give a wrong H.

    Args:
        estimator: Whatever a config takes: an estimator or a weight (class or object), a NumPy
            function of (Y, W, F), a `type` such as `./mine.py:Mine`, or a mapping of settings.
        phase_symmetric: Whether pilots times j must give the estimate times j. Turn it off for an
            estimator that need not obey this, such as a neural network.
    """
    on, name = devices.select(), ""
    try:
        scenario = Scenario.create(**_ARRAYS)
        chosen = as_estimator(estimator, scenario, step_size=0.05)
        name, batch = f"{type(chosen.named_part()).__name__} ", not chosen.is_adaptive()
        blocks = min(chosen.blocks or _BLOCKS, _MOST_BLOCKS) if batch else _ITERATIONS
        with numerics("float32"), failures.explained("", chosen.named_part(), _more_advice):
            problem = _TestCase.make(scenario.link, blocks)
            if chosen.runs_on_host():
                _estimate((chosen, problem), 0)
            else:
                failures.check_draws(_estimate, (chosen, problem))
            low_noise, *noisy = Program([(chosen, problem)], 1, on).map(_estimate, np.arange(4))
        _check_channel(low_noise, problem, batch)
        if phase_symmetric:
            _check_phase(*noisy)
        refused = [name for name in _OTHER_LINKS if not _runs_on(estimator, name, blocks, on)]
    except EstimatorError as error:
        raise EstimatorError(f"{name}{error}") from None
    except InputError as error:
        raise EstimatorError(str(error)) from error.__cause__
    limits = f" It stops with an error on {' and on '.join(refused)}." if refused else ""
    error_db = 20 * np.log10(_distance(low_noise, problem.channel))
    return f"{name}passes, with an NMSE of {error_db:.1f} dB on the test channel.{limits}"


class _TightBeams(Training):
    """Beams of the test's numbers, with W·Wᴴ = I and F·Fᴴ = I."""

    redraw: bool

    @property
    def redrawn(self) -> bool:
        return self.redraw

    def draw(self, key: jax.Array, link: Link) -> list[jax.Array]:
        ends = zip(("rx", "tx"), _BEAMS, link.shape, strict=True)
        return [orthonormal(complex_normal(stream(key, end), (*shape,))).T for end, *shape in ends]


class _TestChannel(Channel):
    paths: Paths

    def init(self, key: jax.Array, link: Link, trial: jax.Array) -> jax.Array:
        return self.paths.matrix(link)

    def true_paths(self, state: Any) -> Paths:
        return self.paths


def _runs_on(estimator: Any, other: str, blocks: int, on: devices.Devices) -> bool:
    """Whether it takes that link. Raises `EstimatorError` if it does, and misses the channel."""
    redraw, subcarriers = _OTHER_LINKS[other]
    plain = Scenario.create(**_ARRAYS, subcarriers=subcarriers, snr_db=30, noise="gaussian")
    paths = replaced(_test_paths(plain.link), delays_ns=jnp.array([0.0, 10.0]))
    scenario = replaced(plain, channel=_TestChannel(paths), training=_TightBeams(redraw))
    chosen = as_estimator(estimator, plain, step_size=0.05)
    try:
        with numerics("float32"), failures.explained("", chosen.named_part()):
            checks.check(Cell(scenario, chosen, blocks), "float32")
    except InputError:
        return False
    (channel,), (found,) = Program([(scenario, chosen, blocks)], 1, on).map(
        _simulated, np.arange(1)
    )
    gain = _gain(found, channel) if np.isfinite(found).all() else None
    if gain is None or abs(np.angle(gain)) > 0.3:
        raise EstimatorError(
            f"misses the channel with {other}: its NMSE is "
            f"{20 * np.log10(_distance(found, channel)):+.1f} dB. {_OTHER_ADVICE[other]}"
        )
    return True


def _simulated(model: tuple[Scenario, Any, int], trial: jax.Array) -> tuple[jax.Array, jax.Array]:
    found = core.run_trial(*model[:2], trial, model[2])
    return found.channel, found.estimate


def _test_paths(link: Link) -> Paths:
    rx, tx = (Dictionary().cosines(end) for end in (link.rx, link.tx))
    return Paths(jnp.array([4 + 4j, -1 + 3j]), jnp.array(rx[[2, 7]]), jnp.array(tx[[3, 4]]))


def _more_advice(error: Exception) -> str:
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        return "Or write it as a plain NumPy function of (Y, W, F), which may do all this."
    return "" if failures.advice(error) else _SIZES


class _TestCase(NamedTuple):
    """A two-path channel on the grid, seen through complex beams with W·Wᴴ = I and F·Fᴴ = I."""

    link: Link
    paths: Paths
    channel: np.ndarray
    combiner: np.ndarray
    precoder: np.ndarray
    low_noise: np.ndarray
    noisy: np.ndarray

    @classmethod
    def make(cls, link: Link, blocks: int) -> "_TestCase":
        random = np.random.RandomState(0)

        def normal(*shape: int) -> np.ndarray:
            return random.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5

        paths = _test_paths(link)
        channel = np.asarray(paths.matrix(link))
        w, f = (np.linalg.qr(normal(*pair))[0].T for pair in zip(_BEAMS, link.shape, strict=True))
        clean, noise = w.conj().T @ channel @ f, normal(blocks, *_BEAMS)
        impulses = np.where(random.uniform(size=noise.shape) < 0.1, 10, 1)
        low_noise, noisy = clean + _LOW_VARIANCE**0.5 * noise, clean + 0.3 * impulses * noise
        return cls(link, paths, channel, w, f, low_noise, noisy)


def _estimate(model: tuple[Any, _TestCase], case: Any) -> jax.Array:
    """The estimate from clean pilots (0), noisy ones, those with another key, or those times j."""
    estimator, problem = model
    turn = jnp.where(case == 3, 1j, 1)
    measurements = turn * jnp.where(case == 0, problem.low_noise, problem.noisy)
    beams = (jnp.asarray(beams, complex) for beams in (problem.combiner, problem.precoder))
    paths = replaced(problem.paths, gains=turn * problem.paths.gains)
    oracle = Oracle(paths, _LOW_VARIANCE, _LOW_VARIANCE)
    told = oracle if estimator.uses_oracle else None
    pilots = Pilots.recorded(measurements, KroneckerSensing(problem.link, *beams), told)
    found = core.estimate(estimator, pilots, trial_key(0, case == 2), _ITERATIONS)
    if not jnp.iscomplexobj(found):
        raise InputError(
            f"The estimator returns {found.dtype} numbers, and H is complex. Look for an abs or a "
            ".real too many, or an array that was started without dtype=complex."
        )
    return found


def _distance(estimate: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(estimate - reference) / np.linalg.norm(reference))


def _gain(estimate: np.ndarray, reference: np.ndarray) -> complex | None:
    """The factor that takes `reference` to `estimate`, if one nearly does."""
    gain = np.vdot(reference, estimate) / np.vdot(reference, reference)
    return gain if gain and _distance(estimate, gain * reference) < 0.3 else None


def _check_channel(estimate: np.ndarray, problem: _TestCase, batch: bool) -> None:
    if not np.isfinite(estimate).all():
        raise EstimatorError(
            "returns NaN or infinity on an easy problem. Look for a division by zero, the inverse "
            "of a singular matrix, or an update that runs away through a wrong sign, too large a "
            "step or a missing conjugate (the adjoint of A is A.conj().T, not A.T)."
        )
    gain = _gain(estimate, problem.channel)
    if gain is None:
        raise EstimatorError(_diagnose(estimate, problem))
    # An adaptive estimator with a small step of its own may still be on its way.
    if abs(gain - 1) > 0.4 and (batch or abs(gain) > 1 or abs(np.angle(gain)) > 0.3):
        raise EstimatorError(
            f"returns about ({gain:.2g})·H. Look for a lost sign or factor: the "
            f"{len(problem.low_noise)} blocks are to be averaged, not summed, and the beams "
            "need no further normalisation."
        )


def _diagnose(estimate: np.ndarray, problem: _TestCase) -> str:
    h, w, f = problem.channel, problem.combiner, problem.precoder
    y = w.conj().T @ h @ f
    rx, tx = (Dictionary().atoms(end) for end in (problem.link.rx, problem.link.tx))
    x = rx.conj().T @ h @ tx
    model = "Y = Wᴴ·H·F, so its adjoint is W @ Y @ F.conj().T"
    suspects = [
        (h.conj(), "returns the conjugate of H. Remove a .conj(), or add the one that is missing"),
        (w @ y @ f.T, f"lacks a conjugate on F: it uses F.T for Fᴴ. {model}"),
        (w.conj() @ y @ f.conj().T, f"has the wrong conjugate on W: it uses W.T for Wᴴ. {model}"),
        (w.conj() @ y @ f.T, f"has the wrong conjugate on both W and F. {model}"),
        (x, "returns the beamspace X, not H. Return link.synthesize(X), which is Λ_rx·X·Λ_txᴴ"),
        (rx @ x @ tx.T, "lacks a conjugate on the transmit dictionary. H = Λ_rx·X·Λ_txᴴ"),
        (
            h.T.reshape(h.shape),
            "reshapes in the wrong order. vec stacks columns: reshape(tx, rx).T",
        ),
    ]
    for suspect, advice in suspects:
        if _gain(estimate, suspect):
            return f"{advice}."
    return (
        f"misses an easy channel: its NMSE is {20 * np.log10(_distance(estimate, h)):+.1f} dB at "
        f"an SNR of 30 dB. The usual cause is a missing conjugate: {model}, and an inner product "
        "is jnp.vdot(a, b). A weight that is near zero for errors as large as the channel (about 6 "
        "here) also stalls a filter that starts from zero; `warm_start` prevents that."
    )


def _check_phase(estimate: np.ndarray, redrawn: np.ndarray, turned: np.ndarray) -> None:
    if not np.isfinite(np.stack([estimate, redrawn, turned])).all():
        raise EstimatorError(
            "returns NaN or infinity under impulsive noise. Look for an exponential that "
            "overflows, or the root or logarithm of a negative number."
        )
    # An estimator that draws random numbers is symmetric only as far as two of its runs agree.
    if _distance(turned, 1j * estimate) > 3 * _distance(redrawn, estimate) + 2e-3:
        raise EstimatorError(
            "depends on the pilots' common phase: j·Y does not give j·Ĥ. A conjugate is probably "
            "missing: |e|² is jnp.abs(e) ** 2, not (e * e).real or e.real ** 2. If this is by "
            "design, pass phase_symmetric=False."
        )
