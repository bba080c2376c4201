"""JAX as one would first write it: vmap over trials, scan over iterations, library functions."""

import time

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks import workload as w


def measure(workload: w.Workload, inputs: w.Inputs) -> w.Measurement:
    identity, count = workload.training == "dft", workload.features

    def trial(key: Array, truth: Array, left: Array, right: Array) -> Array:
        clean = truth if identity else left @ truth @ right

        def step(estimate: Array, key: Array) -> tuple[Array, None]:
            keys = jax.random.split(key, 5)
            impulse = jax.random.bernoulli(keys[0], w.PROBABILITY, clean.shape)
            deviation = w.NOISE_DEVIATION * jnp.where(impulse, w.VARIANCE_RATIO**0.5, 1)
            observed = clean + deviation * jax.random.normal(keys[1], clean.shape, jnp.complex64)
            predicted = estimate
            if not identity:
                observed = left.conj().T @ observed @ right.conj().T
                predicted = left.conj().T @ (left @ estimate @ right) @ right.conj().T
            width = jax.random.normal(keys[2], (count, 1, 1)) ** 2 / 2
            x, y = width * jax.random.normal(keys[3], (2, count, 1, 1))
            phase = jax.random.uniform(keys[4], (count, 1, 1), maxval=2 * jnp.pi)
            first, second = (
                jnp.cos(x * z.real + y * z.imag + phase) for z in (observed, predicted)
            )
            theta = 2 * jnp.mean(first * second, axis=0)
            return estimate + workload.step_size * theta * (observed - predicted), None

        def leg(estimate: Array, keys: Array) -> tuple[Array, Array]:
            estimate, _ = jax.lax.scan(step, estimate, keys)
            return estimate, jnp.mean(jnp.abs(estimate - truth) ** 2)

        keys = jax.random.split(key, (w.RECORDED, workload.error_every))
        return jax.lax.scan(leg, jnp.zeros_like(truth), keys)[1]

    arguments = jax.random.split(jax.random.key(0), workload.trials), *map(jnp.asarray, inputs)
    began = time.perf_counter()
    with jax.default_matmul_precision("highest"):
        compiled = jax.jit(jax.vmap(trial)).lower(*arguments).compile()
    compile_seconds = time.perf_counter() - began
    seconds, errors = w.best_of(lambda: jax.device_get(compiled(*arguments)))
    return w.Measurement(seconds, compile_seconds, w.floors(errors))
