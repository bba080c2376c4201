"""Whether the estimates are near the channel, and if they are not, which slip explains them."""

import numpy as np

from mmw_jax.arrays import Dictionary
from mmw_jax.testing.problem import EstimatorError, Problem


def distance(estimate: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(estimate - reference) / np.linalg.norm(reference))


def _gain(estimate: np.ndarray, reference: np.ndarray) -> complex | None:
    """The factor that takes `reference` to `estimate`, if one nearly does."""
    gain = np.vdot(reference, estimate) / np.vdot(reference, reference)
    return gain if gain and distance(estimate, gain * reference) < 0.3 else None


def check_channel(estimate: np.ndarray, problem: Problem, batch: bool) -> None:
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


def _diagnose(estimate: np.ndarray, problem: Problem) -> str:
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
        f"misses an easy channel: its NMSE is {20 * np.log10(distance(estimate, h)):+.1f} dB at "
        f"an SNR of 30 dB. The usual cause is a missing conjugate: {model}, and an inner product "
        "is jnp.vdot(a, b). A weight that is near zero for errors as large as the channel (about 6 "
        "here) also stalls a filter that starts from zero; `warm_start` mends that."
    )


def check_phase(estimate: np.ndarray, redrawn: np.ndarray, turned: np.ndarray) -> None:
    if not np.isfinite([estimate, redrawn, turned]).all():
        raise EstimatorError(
            "returns NaN or infinity under impulsive noise. Look for an exponential that "
            "overflows, or the root or logarithm of a negative number."
        )
    # An estimator that draws random numbers is symmetric only as far as two of its runs agree.
    if distance(turned, 1j * estimate) > 3 * distance(redrawn, estimate) + 2e-3:
        raise EstimatorError(
            "depends on the pilots' common phase: j·Y does not give j·Ĥ. A conjugate is probably "
            "missing: |e|² is jnp.abs(e) ** 2, not (e * e).real or e.real ** 2. If this is by "
            "design, pass phase_symmetric=False."
        )
