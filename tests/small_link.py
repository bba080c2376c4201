"""A small link in NumPy, and estimators compiled for it once for all the tests that use them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from mmw_jax import config, trial
from mmw_jax.arrays import Dictionary, Geometry, Link, Paths
from mmw_jax.draws import trial_key
from mmw_jax.estimators import Oracle, Pilots
from mmw_jax.operators import KroneckerSensing

# All sizes differ, so that a transposed product cannot pass.
LINK = Link(Geometry(4, 3), Geometry(8))
BEAMS = (13, 9)
BLOCKS = 4
ITERATIONS = 1500


def normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def steering(geometry, cosines):
    return np.exp(-1j * np.pi * geometry.positions @ np.transpose(cosines)) / geometry.size**0.5


def matrix(paths):
    rx, tx = steering(LINK.rx, paths.rx_cosines), steering(LINK.tx, paths.tx_cosines)
    return (rx * paths.gains) @ tx.conj().T


def grid_paths(rng, count=3):
    """Paths on the default dictionary that share no direction, with a mean entry power of 1."""
    gains = np.exp(2j * np.pi * rng.random(count)) * (np.prod(LINK.shape) / count) ** 0.5
    ends = (rng.permutation(Dictionary().cosines(end))[:count] for end in (LINK.rx, LINK.tx))
    return Paths(gains, *ends)


def tight_beams(rng):
    """W and F with W·Wᴴ = I and F·Fᴴ = I."""
    return [np.linalg.qr(normal(rng, *pair))[0].T for pair in zip(BEAMS, LINK.shape, strict=True)]


def random_beams(rng, shape=BEAMS):
    return [normal(rng, n, beams) / n**0.5 for n, beams in zip(LINK.shape, shape, strict=True)]


def measuring(combiner, precoder):
    """The matrix that maps H.ravel() to Y.ravel()."""
    return np.kron(combiner.conj().T, precoder.T)


def error_db(estimate, truth):
    return 10 * np.log10(np.sum(np.abs(estimate - truth) ** 2) / np.sum(np.abs(truth) ** 2))


@functools.cache
def compiled(name):
    """Ĥ from (Y, W, F, true paths, noise variance), for the estimator with default settings."""
    settings = {"step_size": 0.02, "estimators": {name: {"type": name}}, "iterations": BLOCKS}
    estimator = config.load(settings | {"rx_array": [4, 3], "tx_array": 8}).rows[0].cell.estimator

    @jax.jit
    def estimate(measurements, combiner, precoder, paths, variance):
        sensing = KroneckerSensing(LINK, combiner, precoder)
        pilots = Pilots.recorded(measurements, sensing, Oracle(paths, variance, variance))
        return trial.estimate(estimator, pilots, trial_key(0, 0), ITERATIONS)

    def call(measurements, beams, paths, variance=0.0):
        arrays = (jnp.asarray(array, complex) for array in (measurements, *beams))
        return np.asarray(estimate(*arrays, paths, np.float32(variance)), complex)

    return call
