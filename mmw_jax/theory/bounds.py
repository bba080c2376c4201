"""What no estimator can beat: the Fisher limit of a weight, and the Cramér–Rao bound."""

import operator
from typing import Any

import jax
import numpy as np
from scipy import special

from mmw_jax.adc import Adc
from mmw_jax.arrays import Link, Paths
from mmw_jax.noise import Mixture
from mmw_jax.scenario import Scenario
from mmw_jax.theory import quantised
from mmw_jax.theory.draws import Draws, once_per_draws, slices

MAX_PARAMETERS = 768
"""Beyond this many real unknowns (128 paths between planar arrays), no bound is computed."""
MAX_SLOPES = 2**24
"""Behind an ADC, nor beyond so many unknowns times samples of a block."""
MAX_CELLS = 2**26

_ROUNDING = 1e-11


def noise_mixture(scenario: Scenario) -> Mixture | None:
    """The law of the scenario's noise with absolute variances, if it is a Gaussian mixture."""
    mixture = scenario.noise.mixture()
    if mixture is None:
        return None
    return Mixture(mixture.probabilities, mixture.variances * float(scenario.background_variance))


def fisher_information(noise: Mixture, shared: int = 1) -> float:
    """J, for the location of one complex sample. Gaussian noise has J = 1/σ².

    Where `shared` samples have one draw of the variance, each tells something of the others'.

    >>> noise = Mixture(np.array([0.9, 0.1]), np.array([1.0, 100.0]))
    >>> round(fisher_information(noise), 4), round(fisher_information(noise, shared=8), 4)
    (0.8775, 0.901)
    """
    present = noise.probabilities > 0
    probabilities, variances = noise.probabilities[present], noise.variances[present]
    # The samples' total energy is Gamma under each component. The integrand is smooth in its
    # logarithm and vanishes at both ends, so a plain sum converges fast.
    step, ends = 0.02, np.log(shared * np.array([variances.min(), variances.max()]))
    energy = np.exp(np.arange(ends[0] - 15, ends[1] + 4, step))
    ratios = energy[:, None] / variances
    log_parts = np.log(probabilities) + shared * np.log(ratios) - ratios - special.gammaln(shared)
    density = np.exp(special.logsumexp(log_parts, axis=1))
    precision = special.softmax(log_parts, axis=1) @ (1 / variances)
    return float(step * np.sum(density * energy * precision**2) / shared)


def fisher_limit(step_size: float, noise: Mixture) -> float:
    """μ/((2 − μ)·J): the least floor of any weight that converges as fast as LMS, with Q = I."""
    return step_size / ((2 - step_size) * fisher_information(noise))


def cramer_rao_bound(scenario: Scenario, draws: Draws, blocks: int) -> float | None:
    """The least `mse` of an unbiased estimator from `blocks` blocks, averaged over `draws`.

    With D = ∂H/∂θ and A the map from H to one block, it is tr(Re(DᴴD)·I⁻¹) over the entries of H,
    where I = 2·J·blocks·Re(DᴴAᴴAD) and J is the noise's Fisher information. Angles and delays count
    as unknown even if the channel draws them on a grid.

    Behind an ADC, each sample has the information of its cell, which depends on where it lies.

    It is None without true paths or a known noise law, with an impairment, for a moving channel,
    for several blocks with redrawn beams, for an ADC with impulses that hit several chains, and
    where a draw's measurements leave its H undetermined.
    """
    noise, link = noise_mixture(scenario), scenario.link
    if noise is None or scenario.channel.moves or (scenario.training.redrawn and blocks > 1):
        return None
    if not all(part.is_transparent() for part in scenario.impairments.values()):
        return None
    beams = draws.combiners.shape[-1]
    shared = min(scenario.noise.shared_chains(link), beams)
    if not scenario.adc.is_transparent():
        settings: Any = scenario.adc.bits, scenario.adc.agc, *(tuple(x.tolist()) for x in noise)
        bound = _quantised_bound(link, draws, *settings) if shared == 1 else None
        return bound and bound / scenario.distinct_blocks(blocks)
    information, rest = fisher_information(noise, shared), beams % shared
    last = [fisher_information(noise, rest) / information] * rest if rest else []
    if (bound := _unit_bound(link, draws, *last)) is None:
        return None
    return bound / (information * scenario.distinct_blocks(blocks))


@once_per_draws
def _unit_bound(link: Link, draws: Draws, *last: float) -> float | None:
    """The bound for one block whose samples have J = 1, but for the `last` receive beams."""
    if not (parameters := _parameters(link, draws)):
        return None
    trials = len(draws.channels)
    roots = np.sqrt(np.append(np.ones(draws.combiners.shape[-1] - len(last)), last))
    entries, total = parameters * max(parameters, *link.shape), 0.0
    for part in slices(trials, link.subcarriers * entries):
        paths = jax.tree.map(operator.itemgetter(part), draws.paths)
        beams = draws.combiners[part] * roots, draws.precoders[part].astype(complex)
        cost, information = np.zeros((2, len(paths.gains), parameters, parameters))
        # Time samples are a unitary map of the subcarriers, so the information adds over either.
        for band in slices(link.subcarriers, entries):
            ends = _tangents(link, paths, band)
            cost += _gram(*ends)
            information += _gram(*(b.conj().mT @ end for b, end in zip(beams, ends, strict=True)))
        total += _trace_ratio(cost, information)
        if np.isinf(total):
            return None
    return total / (2 * trials * np.prod(link.channel_shape))


@once_per_draws
def _quantised_bound(link: Link, draws: Draws, bits: float, agc: Any, *law: Any) -> float | None:
    """The bound for one block behind an ADC, over as many trials as `MAX_CELLS` allows."""
    noise, parameters = Mixture(*map(np.array, law)), _parameters(link, draws)
    samples = link.subcarriers * draws.combiners.shape[-1] * draws.precoders.shape[-1]
    if not 0 < parameters * samples <= MAX_SLOPES:
        return None
    trials = max(1, int(MAX_CELLS / (samples * quantised.cells(bits, noise))))
    beams = [end[:trials].astype(complex) for end in (draws.combiners, draws.precoders)]
    paths = jax.tree.map(operator.itemgetter(slice(trials)), draws.paths)
    channels = draws.channels[:trials].reshape(len(beams[0]), -1, *link.shape)
    clean = link.to_time(beams[0][:, None].conj().mT @ channels @ beams[1][:, None])
    steps, total = quantised.steps(Adc(bits, agc), clean, noise), 0.0
    for part in slices(len(clean), samples * parameters):
        ends = _tangents(link, jax.tree.map(operator.itemgetter(part), paths), slice(None))
        rx, tx = (b[part].conj().mT @ end for b, end in zip(beams, ends, strict=True))
        slopes = link.to_time(np.einsum("knrp,kntp->npkrt", rx, tx.conj()))
        slopes = slopes.reshape(*slopes.shape[:2], 1, -1)
        parts = np.concatenate([slopes.real, slopes.imag], axis=2)
        each = quantised.information(clean[part].reshape(-1, samples), steps[part], bits, noise)
        weighted = np.einsum("abns,npbs->npas", each, parts).reshape(*parts.shape[:2], -1)
        total += _trace_ratio(_gram(*ends), weighted @ parts.reshape(weighted.shape).mT)
    return None if np.isinf(total) else total / (len(clean) * np.prod(link.channel_shape))


def _parameters(link: Link, draws: Draws) -> int:
    """The real unknowns of a draw, or 0 if it has no paths or too many."""
    if draws.paths is None or (link.band and draws.paths.delays_ns is None):
        return 0
    each = 2 + len(link.rx.axes) + len(link.tx.axes) + len(link.band)
    count = draws.paths.gains.shape[1] * each
    return count if count <= MAX_PARAMETERS else 0


def _tangents(link: Link, paths: Paths, band: slice) -> tuple[np.ndarray, np.ndarray]:
    """Factors of ∂H/∂θ_n = rx[:, n]·tx[:, n]ᴴ, each [subcarriers, trials, elements, unknowns].

    The bound depends only on what they span, so each is scaled, and centred, to suit rounding.
    """

    def standardized(slopes: np.ndarray) -> np.ndarray:
        """The rows that vary."""
        rows = slopes[slopes.std(axis=1) > 0]
        return (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)

    at = np.s_[band, None, None, None]
    squint, delays = link.squint[at], 0 if paths.delays_ns is None else paths.delays_ns[:, None]
    phases = np.angle(paths.gains)[:, None] + 2 * np.pi * link.turns_per_ns[at] * delays
    rx = np.exp(1j * phases) * link.rx.steering(squint * paths.rx_cosines)
    tx = link.tx.steering(squint * paths.tx_cosines)
    pairs = [(rx, tx), (1j * rx, tx)]
    pairs += [(1j * squint * x[:, None] * rx, tx) for x in standardized(link.rx.slopes().T)]
    pairs += [(rx, 1j * squint * x[:, None] * tx) for x in standardized(link.tx.slopes().T)]
    pairs += [(1j * x[at] * rx, tx) for x in standardized(link.turns_per_ns[None])]
    rx_factors, tx_factors = zip(*pairs, strict=True)
    return np.concatenate(rx_factors, axis=-1), np.concatenate(tx_factors, axis=-1)


def _gram(rx: np.ndarray, tx: np.ndarray) -> np.ndarray:
    return ((rx.conj().mT @ rx) * (tx.mT @ tx.conj())).real.sum(0)


def _trace_ratio(cost: np.ndarray, information: np.ndarray) -> float:
    """Σ tr(cost·information⁻¹) over the trials, leaving out directions that do not change H.

    It is infinite if another direction, one that does change H, cannot be measured.
    """
    values, vectors = np.linalg.eigh(cost)
    matters = values > _ROUNDING * values[:, -1:]
    basis = vectors / np.sqrt(np.where(matters, values, np.inf))[:, None]
    gains, directions = np.linalg.eigh(basis.mT @ information @ basis)
    # The directions left out have a gain of zero and lie outside the basis.
    inside = (matters[:, :, None] * directions**2).sum(axis=1) > 0.5
    rounding = 10 * np.finfo(float).eps * values[:, -1:] * ((basis @ directions) ** 2).sum(axis=1)
    if np.any(inside & (gains <= rounding * gains[:, -1:])):
        return np.inf
    return float(np.sum(1 / gains[inside]))
