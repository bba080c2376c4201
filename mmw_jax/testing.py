"""A quick check of a new estimator, before hours are spent on it."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import config
from mmw_jax.arrays import Dictionary, Link, Paths
from mmw_jax.draws import trial_key
from mmw_jax.engine import devices
from mmw_jax.estimators import (
    AdaptiveEstimator,
    AdaptiveFilter,
    BatchEstimator,
    Estimator,
    Fit,
    Oracle,
    Pilots,
)
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.estimators.recorded import estimate_from
from mmw_jax.operators import Block, KroneckerSensing
from mmw_jax.settings import InputError

# Antennas and beams all differ in number, so that any transposed product has the wrong shape.
_SETTINGS = {"rx_array": (4, 2), "tx_array": (3, 2), "step_size": 0.05, "iterations": 10**9}
_BEAMS = (10, 7)
_ITERATIONS = 1000
_BLOCKS = 4
_QUIET_VARIANCE = 1e-3

_TRACED = "Trials are vmapped and float settings are traced, so neither has a value in Python."
_MENDS: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: f"{_TRACED} Replace `if` with jnp.where or lax.cond, "
    "`while` with lax.while_loop, and max and min with jnp.maximum and jnp.minimum.",
    jax.errors.TracerArrayConversionError: f"{_TRACED} Call jax.numpy in place of numpy and scipy, "
    "and index only JAX arrays with a computed index.",
    jax.errors.TracerIntegerConversionError: f"{_TRACED} Loop with lax.fori_loop, or annotate the "
    "setting that counts the rounds as `int`.",
    jax.errors.NonConcreteBooleanIndexError: "A shape cannot depend on the data. Replace x[mask] "
    "with jnp.where(mask, x, 0).",
    jax.errors.ConcretizationTypeError: f"{_TRACED} Leave out float(), int(), .item() and `math`, "
    "and keep every shape independent of the data.",
}
_OR_NUMPY = "Or write it as a plain NumPy function of (Y, W, F), which may do all this."


class EstimatorError(AssertionError):
    """A fault in an estimator. The message says how to mend it."""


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
    devices.claim_cores()  # A run that follows in this process could not, once JAX has started.
    try:
        cell = config.load(_SETTINGS | {"estimators": {"yours": estimator}}).rows[0].cell
    except config.ConfigError as error:
        raise EstimatorError(str(error)) from None
    chosen = cell.estimator
    name = type(getattr(chosen, "weight", chosen)).__name__
    batch = isinstance(chosen, BatchEstimator)
    blocks = min(getattr(chosen, "blocks", None) or _BLOCKS, 64) if batch else _ITERATIONS
    problem = _Problem.make(cell.scenario.link, blocks)
    with _explained(name):
        _check_shapes(chosen, problem)
        quiet, *noisy = _run(chosen, problem)
        _check_channel(quiet, problem, batch)
        if phase_symmetric:
            _check_phase(*noisy)
    error_db = 20 * np.log10(_distance(quiet, problem.channel))
    return f"{name} passes, with an NMSE of {error_db:.1f} dB on the test channel."


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except EstimatorError as error:
        raise EstimatorError(f"{name} {error}") from None
    except Exception as error:
        first_line = (str(error).strip().splitlines() or [""])[0]
        failure = f"{name} failed{_users_line(error)}\n{type(error).__name__}: {first_line}"
        raise EstimatorError(f"{failure}\n{_mend(error)}".strip()) from error


def _users_line(error: Exception) -> str:
    library = Path(np.__file__).parents[1], Path(jax.__file__).parents[1], Path(__file__).parent
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, library))
        and frame.filename != contextlib.__file__
    ]
    if not frames:
        return ":"
    return f" at line {frames[-1].lineno} of {Path(frames[-1].filename).name}: {frames[-1].line}"


def _mend(error: Exception) -> str:
    for kind, advice in _MENDS.items():
        if isinstance(error, kind):
            return f"It does not vmap. {advice} {_OR_NUMPY}"
    if "immutable" in str(error):
        return "Replace x[index] = value with x = x.at[index].set(value)."
    if "carry" in str(error):
        return (
            "A loop's state must keep its shape and dtype. Start it as it will go on, as in "
            "jnp.zeros(link.shape, complex)."
        )
    if isinstance(error, InputError):
        return ""
    return (
        f"In this check H is 8×6, W is 8×{_BEAMS[0]}, F is 6×{_BEAMS[1]}, and each block "
        f"Y = Wᴴ·H·F + noise is {_BEAMS[0]}×{_BEAMS[1]}. Do not assume square matrices."
    )


def _sensing(problem: _Problem) -> KroneckerSensing:
    beams = (jnp.asarray(beams, complex) for beams in (problem.combiner, problem.precoder))
    return KroneckerSensing(problem.link, *beams)


def _check_shapes(estimator: Estimator, problem: _Problem) -> None:
    """Looks at each method alone, where a fault is easier to name than inside a loop."""
    key, sensing = trial_key(0, 0), _sensing(problem)
    if isinstance(estimator, NumpyEstimator):
        # On the host, an exception still has its traceback.
        settings = {name: value for name, value in vars(estimator).items() if name != "blocks"}
        arrays = (a.copy() for a in (problem.quiet, problem.combiner, problem.precoder))
        _check_matrix(type(estimator).function(*arrays, **settings), problem.link)
    if isinstance(estimator, AdaptiveFilter):
        weight, fit = estimator.weight, Fit(*jnp.ones((2, *_BEAMS), complex))
        result = jax.eval_shape(lambda: weight.step(weight.init(key, _BEAMS), fit, key))
        _check_weight(result)
    if isinstance(estimator, AdaptiveEstimator):
        block = Block(jnp.asarray(problem.quiet[0], complex), sensing)
        before = jax.eval_shape(lambda: estimator.init(sensing, key))
        after = jax.eval_shape(lambda: estimator.step(estimator.init(sensing, key), block, key))
        if _layout(before) != _layout(after):
            raise EstimatorError(
                f"starts with the state {_layout(before)}, and `step` returns {_layout(after)}. "
                "The two must agree: start a matrix as jnp.zeros(sensing.link.shape, complex), "
                "and return the whole new state from `step`."
            )


def _layout(state: Any) -> str:
    described = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", state)
    return str(described).replace("'", "")


def _check_weight(result: Any) -> None:
    if not isinstance(result, tuple) or len(result) != 2 or not hasattr(result[0], "shape"):
        raise EstimatorError("must return Θ from `weigh`, or the pair (Θ, state) from `step`.")
    if jnp.iscomplexobj(result[0]):
        raise EstimatorError(
            "gives a complex weight, and Θ must be real. A conjugate is probably missing: "
            "|e|² is jnp.abs(e) ** 2 or (e * e.conj()).real, not e ** 2."
        )
    if result[0].shape not in (_BEAMS, ()):
        raise EstimatorError(
            f"gives a weight of shape {result[0].shape} for an error of shape {_BEAMS}. Return one "
            "weight for each entry of the error."
        )


def _check_matrix(estimate: Any, link: Link) -> None:
    shape = getattr(estimate, "shape", None)
    if shape != link.shape:
        advice = {
            None: "Return that one array and nothing else.",
            link.shape[::-1]: "Transpose it: the rows are the receive antennas.",
            _BEAMS: "That is the shape of Y; W·Y·Fᴴ, or sensing.backproject(Y), maps it back.",
            (link.rx.size * link.tx.size,): "If it is vec H, use reshape(tx, rx).T.",
        }.get(shape, "Take the sizes from link.shape, or from the rows of W and F.")
        found = type(estimate).__name__ if shape is None else f"the shape {shape}"
        raise EstimatorError(f"returns {found}, and H is {link.shape}, rx × tx. {advice}")
    if not jnp.iscomplexobj(estimate):
        raise EstimatorError(
            f"returns {estimate.dtype} numbers, and H is complex. Look for an abs or a .real too "
            "many, or an array that was started without dtype=complex."
        )


def _run(estimator: Estimator, problem: _Problem) -> np.ndarray:
    """The estimates from quiet pilots, noisy ones, those with another key, and those times j."""
    floats, rest = eqx.partition(estimator, lambda leaf: isinstance(leaf, float))

    def trial(floats: Estimator, measurements: jax.Array, index: jax.Array, turn: Any) -> jax.Array:
        paths = eqx.tree_at(lambda paths: paths.gains, problem.paths, turn * problem.paths.gains)
        oracle = Oracle(paths, _QUIET_VARIANCE) if estimator.uses_oracle else None
        pilots = Pilots.recorded(turn * measurements, _sensing(problem), oracle)
        key = trial_key(0, index)
        estimate = estimate_from(eqx.combine(floats, rest), pilots, key, _ITERATIONS)
        _check_matrix(estimate, problem.link)
        return estimate

    measurements = jnp.asarray(np.stack([problem.quiet, *[problem.noisy] * 3]), complex)
    arguments = measurements, jnp.array([0, 0, 1, 0]), jnp.array([1, 1, 1, 1j])
    return np.asarray(jax.jit(jax.vmap(trial, (None, 0, 0, 0)))(floats, *arguments), complex)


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
        "here) also stalls a filter that starts from zero; `warm_start` mends that."
    )


def _check_phase(estimate: np.ndarray, redrawn: np.ndarray, turned: np.ndarray) -> None:
    if not np.isfinite([estimate, redrawn, turned]).all():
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
