import jax
import jax.numpy as jnp

from mmw_jax.arrays import Dictionary
from mmw_jax.estimators import BatchEstimator
from mmw_jax.fastmath import power, sandwich
from mmw_jax.parts import derived, replaced
from mmw_jax.settings import Count, SettingError

START = {"cutoff": 10, "steepness": 2, "focus": 30, "threshold": 10, "sharpness": 4, "step": 1}


class Unrolled(BatchEstimator):
    """Robust thresholding of one path after another, with constants of its own in each layer."""

    paths: Count = 4
    rounds: Count = 4
    logs: dict = derived()  # What `train` fits: the constants' logarithms, so they stay positive.

    def prepare(self, link, seed):
        ones = jnp.ones(self.rounds * self.paths)
        return replaced(self, logs={name: jnp.log(value * ones) for name, value in START.items()})

    def estimate(self, pilots, key):
        if pilots.redrawn:
            raise SettingError("type", "Unrolled needs the same beams in every block.")
        Y, W, F = pilots.stack().measurements, pilots.sensing.combiner, pilots.sensing.precoder
        ends = (pilots.link.rx, W), (pilots.link.tx, F)
        coarse_rx, coarse_tx = (grid(*end, oversampling=2)[1] for end in ends)
        fine_rx, fine_tx = (grid(*end, oversampling=6) for end in ends)

        def layer(paths, logs):
            """Estimates the oldest path again, and puts it last."""
            c, seen = jax.tree.map(jnp.exp, logs), W.conj().T @ paths @ F
            # Errors far above the typical one are impulses, and get little weight.
            error = Y - seen.sum(axis=0)
            level = jnp.log(power(error) + 1e-20)
            weights = jax.nn.sigmoid(c["steepness"] * (logs["cutoff"] + level.mean() - level))
            residual = c["step"] * (weights * error).mean(axis=0)
            target = seen[0] + residual
            # A coarse search finds the path, and thresholds on fine grids give its two ends.
            found = power(sandwich(coarse_rx.conj().T, target, coarse_tx)).max(axis=0).argmax()
            rx, seen_rx = threshold(*fine_rx, target @ coarse_tx[:, found], c["focus"])
            tx, seen_tx = threshold(*fine_tx, target.conj().T @ seen_rx, c["focus"])
            gain = seen_rx.conj() @ target @ seen_tx
            # The path is kept if it stands out from the residual.
            snr = jnp.log((power(gain) + 1e-20) / (power(residual).mean() + 1e-20))
            gain *= jax.nn.sigmoid(c["sharpness"] * (snr - logs["threshold"]))
            return jnp.concatenate([paths[1:], gain * jnp.outer(rx, tx.conj())[None]]), None

        start = jnp.zeros((self.paths, *pilots.link.shape), complex)
        return jax.lax.scan(layer, start, self.logs)[0].sum(axis=0)


def grid(geometry, beams, oversampling):
    """Steering vectors, and what the beams see of them, scaled so that the latter has norm 1."""
    atoms = jnp.asarray(Dictionary(oversampling).atoms(geometry))
    seen = beams.conj().T @ atoms
    scale = jax.lax.rsqrt(power(seen).sum(axis=0) + 1e-6)
    return atoms * scale, seen * scale


def threshold(atoms, seen, signal, focus):
    """The blend of the atoms that match the signal nearly as well as the best, scaled likewise."""
    match = signal @ seen.conj()
    match *= jax.lax.rsqrt(power(match).max() + 1e-20)
    kept = match * jnp.exp(focus * (power(match) - 1))
    scale = jax.lax.rsqrt(power(seen @ kept).sum() + 1e-12)
    return scale * (atoms @ kept), scale * (seen @ kept)
