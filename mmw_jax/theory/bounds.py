"""What no estimator can beat: the Fisher limit of a weight, and the Cramér–Rao bound."""

import weakref

import numpy as np
from scipy import special

from mmw_jax.arrays import Geometry, Link
from mmw_jax.noise import Mixture
from mmw_jax.scenario import Scenario
from mmw_jax.theory.draws import Draws

MAX_PARAMETERS = 768
"""Beyond this many real unknowns (128 paths between planar arrays), no bound is computed."""

_ROUNDING = 1e-11
_CHUNK_ENTRIES = 2**20
_unit_bounds: "weakref.WeakKeyDictionary[Draws, float | None]" = weakref.WeakKeyDictionary()


def noise_mixture(scenario: Scenario) -> Mixture | None:
    """The law of the scenario's noise with absolute variances, if it is a Gaussian mixture."""
    mixture = scenario.noise.mixture()
    if mixture is None:
        return None
    return Mixture(mixture.probabilities, mixture.variances * float(scenario.background_variance))


def fisher_information(noise: Mixture) -> float:
    """J, for the location of one complex sample. Gaussian noise has J = 1/σ².

    >>> round(fisher_information(Mixture(np.array([0.9, 0.1]), np.array([1.0, 10.0]))), 4)
    0.8317
    """
    present = noise.probabilities > 0
    probabilities, variances = noise.probabilities[present], noise.variances[present]
    # The integrand is smooth in ln|w|² and vanishes at both ends, so a plain sum converges fast.
    step = 0.02
    energy = np.exp(np.arange(np.log(variances.min()) - 15, np.log(variances.max()) + 4, step))
    log_parts = np.log(probabilities / variances) - energy[:, None] / variances
    density = np.exp(special.logsumexp(log_parts, axis=1))
    precision = special.softmax(log_parts, axis=1) @ (1 / variances)
    return float(step * np.sum(density * (energy * precision) ** 2))


def fisher_limit(step_size: float, noise: Mixture) -> float:
    """μ/((2 − μ)·J): the least floor of any weight that converges as fast as LMS, with Q = I."""
    return step_size / ((2 - step_size) * fisher_information(noise))


def cramer_rao_bound(scenario: Scenario, draws: Draws, blocks: int) -> float | None:
    """The least `mse` of an unbiased estimator from `blocks` blocks, averaged over `draws`.

    With D = ∂H/∂θ and A the map from H to one block, it is tr(Re(DᴴD)·I⁻¹)/(N_rx·N_tx), where
    I = 2·J·blocks·Re(DᴴAᴴAD) and J is the noise's Fisher information. Angles count as unknown
    even if the channel draws them on the grid.

    It is None without true paths or a known noise law, for a moving channel, for several blocks
    with redrawn beams, and where a draw's measurements leave its H undetermined.
    """
    noise = noise_mixture(scenario)
    if noise is None or scenario.channel.moves or (scenario.training.redrawn and blocks > 1):
        return None
    if draws not in _unit_bounds:
        _unit_bounds[draws] = _unit_bound(scenario.link, draws)
    if (bound := _unit_bounds[draws]) is None:
        return None
    return bound / (fisher_information(noise) * scenario.distinct_blocks(blocks))


def _unit_bound(link: Link, draws: Draws) -> float | None:
    """The bound for one block in Gaussian noise of variance 1."""
    if draws.paths is None:
        return None
    trials, paths = draws.paths.gains.shape
    parameters = paths * (2 + len(link.rx.axes) + len(link.tx.axes))
    if parameters > MAX_PARAMETERS:
        return None
    gains = np.asarray(draws.paths.gains, complex)
    cosines = np.asarray(draws.paths.rx_cosines, float), np.asarray(draws.paths.tx_cosines, float)
    chunk = max(1, _CHUNK_ENTRIES // (parameters * max(parameters, *link.shape)))
    total = 0.0
    for start in range(0, trials, chunk):
        part = slice(start, start + chunk)
        rx, tx = _tangents(link, gains[part], cosines[0][part], cosines[1][part])
        seen_rx, seen_tx = (
            draws.combiners[part].conj().mT @ rx,
            draws.precoders[part].conj().mT @ tx,
        )
        total += _trace_ratio(_gram(rx, tx), _gram(seen_rx, seen_tx))
        if np.isinf(total):
            return None
    return total / (2 * trials * link.rx.size * link.tx.size)


def _axes(geometry: Geometry) -> list[np.ndarray]:
    """The centred element positions along each axis that has more than one."""
    return [axis - axis.mean() for axis in geometry.positions.T if axis.any()]


def _tangents(
    link: Link, gains: np.ndarray, rx_cosines: np.ndarray, tx_cosines: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Factors of ∂H/∂θ_k = rx[:, k]·tx[:, k]ᴴ, up to a real scale that the bound ignores."""
    rx = np.exp(1j * (np.angle(gains)[:, None] - np.pi * link.rx.positions @ rx_cosines.mT))
    tx = np.exp(-1j * np.pi * link.tx.positions @ tx_cosines.mT)
    pairs = [(rx, tx), (1j * rx, tx)]
    pairs += [(1j * (axis / axis.std())[:, None] * rx, tx) for axis in _axes(link.rx)]
    pairs += [(rx, 1j * (axis / axis.std())[:, None] * tx) for axis in _axes(link.tx)]
    rx_factors, tx_factors = zip(*pairs, strict=True)
    return np.concatenate(rx_factors, axis=-1), np.concatenate(tx_factors, axis=-1)


def _gram(rx: np.ndarray, tx: np.ndarray) -> np.ndarray:
    return ((rx.conj().mT @ rx) * (tx.mT @ tx.conj())).real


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
