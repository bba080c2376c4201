"""A quick check of a new estimator, before hours are spent on it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import trial as core
from mmw_jax.arrays import Dictionary, Link, Paths
from mmw_jax.draws import trial_key
from mmw_jax.engine import checks, devices
from mmw_jax.engine.program import Program
from mmw_jax.estimators import Oracle, Pilots, as_estimator
from mmw_jax.operators import KroneckerSensing
from mmw_jax.parts import replaced
from mmw_jax.scenario import Scenario
from mmw_jax.settings import InputError
from mmw_jax.tracing import numerics

# Antennas and beams all differ in number, so that any transposed product has the wrong shape.
_ARRAYS = {"rx_array": (4, 2), "tx_array": (3, 2)}
_BEAMS = (10, 7)
_SIZES = (
    "In this check H is 8×6, W is 8×10, F is 6×7, and Y = Wᴴ·H·F + noise is 10×7 in each block. "
    "Do not assume square matrices."
)
_QUIET_VARIANCE = 1e-3
_ITERATIONS, _BLOCKS, _MOST_BLOCKS = 1000, 4, 64


class EstimatorError(AssertionError):
    """A fault in an estimator. The message says how to correct it."""


def check_estimator(estimator: Any, *, phase_symmetric: bool = True) -> str:
    """Runs an estimator on a small, easy problem, the way the engine would.

    Raises `EstimatorError` if it does not compile under vmap, returns the wrong shape, misses the
    channel or lacks a conjugate. Otherwise it returns a line that gives the error reached.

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
        with numerics("float32"), checks.explained("", chosen.named_part(), _more_advice):
            problem = _Problem.make(scenario.link, blocks)
            if chosen.runs_on_host():
                _estimate((chosen, problem), 0)
            else:
                checks.check_draws(_estimate, (chosen, problem))
            quiet, *noisy = Program([(chosen, problem)], 1, on).map(_estimate, np.arange(4))
        _check_channel(quiet, problem, batch)
        if phase_symmetric:
            _check_phase(*noisy)
    except EstimatorError as error:
        raise EstimatorError(f"{name}{error}") from None
    except InputError as error:
        raise EstimatorError(str(error)) from error.__cause__
    error_db = 20 * np.log10(_distance(quiet, problem.channel))
    return f"{name}passes, with an NMSE of {error_db:.1f} dB on the test channel."


def _more_advice(error: Exception) -> str:
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        return "Or write it as a plain NumPy function of (Y, W, F), which may do all this."
    return "" if checks.advice(error) else _SIZES


class _Problem(NamedTuple):
    """A two-path channel on the grid, seen through complex beams with W·Wᴴ = I and F·Fᴴ = I."""

    link: Link
    paths: Paths
    channel: np.ndarray
    combiner: np.ndarray
    precoder: np.ndarray
    quiet: np.ndarray
    noisy: np.ndarray

    @classmethod
    def make(cls, link: Link, blocks: int) -> "_Problem":
        random = np.random.RandomState(0)

        def normal(*shape: int) -> np.ndarray:
            return random.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5

        rx, tx = (Dictionary().cosines(end) for end in (link.rx, link.tx))
        paths = Paths(jnp.array([4 + 4j, -1 + 3j]), jnp.array(rx[[2, 7]]), jnp.array(tx[[3, 4]]))
        channel = np.asarray(paths.matrix(link))
        w, f = (np.linalg.qr(normal(*pair))[0].T for pair in zip(_BEAMS, link.shape, strict=True))
        clean, noise = w.conj().T @ channel @ f, normal(blocks, *_BEAMS)
        impulses = np.where(random.uniform(size=noise.shape) < 0.1, 10, 1)
        quiet, noisy = clean + _QUIET_VARIANCE**0.5 * noise, clean + 0.3 * impulses * noise
        return cls(link, paths, channel, w, f, quiet, noisy)


def _estimate(model: tuple[Any, _Problem], case: Any) -> jax.Array:
    """The estimate from quiet pilots (0), noisy ones, those with another key, or those times j."""
    estimator, problem = model
    turn = jnp.where(case == 3, 1j, 1)
    measurements = turn * jnp.where(case == 0, problem.quiet, problem.noisy)
    beams = (jnp.asarray(beams, complex) for beams in (problem.combiner, problem.precoder))
    paths = replaced(problem.paths, gains=turn * problem.paths.gains)
    oracle = Oracle(paths, _QUIET_VARIANCE, _QUIET_VARIANCE)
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


def _check_channel(estimate: np.ndarray, problem: _Problem, batch: bool) -> None:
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
            f"{len(problem.quiet)} blocks are to be averaged, not summed, and the beams need no "
            "further normalisation."
        )


def _diagnose(estimate: np.ndarray, problem: _Problem) -> str:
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
