"""Numba, parallel over trials, with every trick of the engine and loops that LLVM vectorises.

It uses the same generator, the same polynomial cosine and the same sum over b − l and b + l.
"""

import os
import time
from typing import Any

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic
from numpy import float32 as f4
from numpy import uint32 as u4

from benchmarks import workload as w

# 512-bit vectors, like the engine's. On an Intel CPU, LLVM would stop at 256.
if "+avx512f" in get_host_cpu_features():
    os.environ["NUMBA_CPU_FEATURES"] = f"{get_host_cpu_features()},-prefer-256-bit"
    numba.core.config.reload_config()

# Every fast-math flag but reassociation, which would undo the chains of multiply-adds.
FLAGS = {"contract", "nnan", "ninf", "nsz", "arcp", "afn"}
kernel = numba.njit(fastmath=FLAGS, error_model="numpy", forceinline=True)

GAIN, OFFSET = f4(0.04087000614279088), f4(-0.9999978490608309)
THRESHOLD = u4(w.PROBABILITY * 2**32)


@kernel
def raised_cosine(turns: Any) -> Any:
    value = turns - np.rint(turns)
    value = value * value - f4(2.280316000582223)
    value = value * value - f4(1.4152609186640979)
    value = value * value - f4(7.327652902155632)
    return value * value


@intrinsic
def threefry_words(context: Any, k0: Any, k1: Any, counter: Any) -> Any:
    """Threefry in 32-bit LLVM instructions. Numba's own would widen each step to 64 bits."""
    signature = numba.types.UniTuple(numba.uint32, 2)(numba.uint32, numba.uint32, numba.uint32)

    def generate(context: Any, ir: Any, signature: Any, arguments: Any) -> Any:
        k0, k1, counter = arguments
        word = k0.type
        keys = k0, k1, ir.xor(ir.xor(k0, k1), word(0x1BD11BDA))
        x, y = k0, ir.add(counter, k1)
        for group in range(5):
            for bits in ((13, 15, 26, 6), (17, 29, 16, 24))[group % 2]:
                x = ir.add(x, y)
                y = ir.xor(ir.or_(ir.shl(y, word(bits)), ir.lshr(y, word(32 - bits))), x)
            x = ir.add(x, keys[(group + 1) % 3])
            y = ir.add(y, ir.add(keys[(group + 2) % 3], word(group + 1)))
        return context.make_tuple(ir, signature.return_type, (x, y))

    return signature, generate


@kernel
def threefry(k0: Any, k1: Any, first: Any, second: Any) -> None:
    for i in range(len(first)):
        first[i], second[i] = threefry_words(k0, k1, u4(i))  # type: ignore[call-arg]


@kernel
def unit(word: Any) -> Any:
    return (f4(np.int32(word >> 9)) + f4(0.5)) * f4(2.0**-23)


@kernel
def logarithm(x: Any) -> Any:
    """ln x to 1e-6, as Numba's own is a scalar call."""
    exponent = np.int32(np.int32(f4(x).view(np.int32) - 0x3F3504F3) >> 23)
    mantissa = np.int32(f4(x).view(np.int32) - np.int32(exponent << 23)).view(f4)
    t = (mantissa - f4(1)) / (mantissa + f4(1))
    s = t * t
    return f4(exponent) * f4(0.69314718) + t * (
        f4(2) + s * (f4(2 / 3) + s * (f4(2 / 5) + s * f4(2 / 7)))
    )


@kernel
def gaussian(first: Any, second: Any, usual: Any, rare: Any, real: Any, imag: Any) -> None:
    for i in range(len(first)):
        real[i] = -logarithm(unit(first[i])) * (rare if second[i] < THRESHOLD else usual)
    for i in range(len(first)):
        imag[i] = unit(u4(second[i] * u4(0x9E3779B9) + u4(first[i] << 23)))
    for i in range(len(first)):
        radius, turns = np.sqrt(real[i]), imag[i]
        real[i] = radius * (GAIN * raised_cosine(turns) + OFFSET)
        imag[i] = radius * (GAIN * raised_cosine(turns - f4(0.25)) + OFFSET)


@kernel
def feature_sum(x: Any, y: Any, phase: Any, real: Any, imag: Any, total: Any) -> None:
    """Adds the cosines of one of the two planes. `phase` is None for b − l, which has none."""
    for k in range(0, len(x), 4):
        x0, x1, x2, x3 = x[k], x[k + 1], x[k + 2], x[k + 3]
        y0, y1, y2, y3 = y[k], y[k + 1], y[k + 2], y[k + 3]
        p0 = p1 = p2 = p3 = f4(0)
        if phase is not None:
            p0, p1, p2, p3 = phase[k], phase[k + 1], phase[k + 2], phase[k + 3]
        for i in range(len(total)):
            a, b = real[i], imag[i]
            partial = total[i] + raised_cosine(x0 * a + (y0 * b + p0))
            partial += raised_cosine(x1 * a + (y1 * b + p1))
            partial += raised_cosine(x2 * a + (y2 * b + p2))
            total[i] = partial + raised_cosine(x3 * a + (y3 * b + p3))


@numba.njit(fastmath=True)
def distance(first: Any, second: Any) -> Any:
    total = f4(0)
    for i in range(len(first)):
        total += (first[i] - second[i]) * (first[i] - second[i])
    return total


@kernel
def split(matrix: Any, real: Any, imag: Any) -> None:
    flat = matrix.ravel()
    for i in range(len(flat)):
        real[i], imag[i] = flat[i].real, flat[i].imag


@kernel
def join(real: Any, imag: Any, matrix: Any) -> Any:
    flat = matrix.ravel()
    for i in range(len(flat)):
        flat[i] = complex(real[i], imag[i])
    return matrix


@kernel
def trial(
    seed: int, truth: Any, left: Any, right: Any, settings: tuple[Any, ...], errors: Any
) -> None:
    identity, count, step, error_every = settings
    clean = truth.copy() if identity else left @ truth @ right
    left_adjoint, right_adjoint = left.conj().T.copy(), right.conj().T.copy()
    block, estimate, size = np.empty_like(clean), np.empty_like(truth), truth.size
    cr, ci, yr, yi = [np.zeros(clean.size, f4) for _ in range(4)]
    tr, ti, xr, xi, br, bi, lr, li, er, ei, sr, si, total = [np.zeros(size, f4) for _ in range(13)]
    first, second = [np.zeros(clean.size, u4) for _ in range(2)]
    first_feature, second_feature = [np.zeros(2 * count, u4) for _ in range(2)]
    gr, gi = [np.zeros(2 * count, f4) for _ in range(2)]
    x, y, phase = [np.zeros(count, f4) for _ in range(3)]
    split(clean, cr, ci)
    split(truth, tr, ti)
    variance = f4(w.NOISE_DEVIATION**2)
    if identity:
        br, bi, lr, li = yr, yi, xr, xi
    for iteration in range(len(errors) * error_every):
        threefry(u4(2 * seed), u4(iteration), first, second)
        gaussian(first, second, variance, variance * f4(w.VARIANCE_RATIO), yr, yi)
        for i in range(len(yr)):
            yr[i] += cr[i]
        for i in range(len(yr)):
            yi[i] += ci[i]
        if not identity:
            split(left_adjoint @ join(yr, yi, block) @ right_adjoint, br, bi)
            split(left_adjoint @ (left @ join(xr, xi, estimate) @ right) @ right_adjoint, lr, li)
        threefry(u4(2 * seed + 1), u4(iteration), first_feature, second_feature)
        gaussian(first_feature, second_feature, f4(1), f4(1), gr, gi)
        for k in range(count):
            frequency = gr[count + k] ** 2 * f4(2**0.5 / (2 * np.pi))
            x[k], y[k] = frequency * gr[k], frequency * gi[k]
            phase[k] = unit(u4(first_feature[k] << 23) | u4(first_feature[count + k] << 23) >> 9)
        for i in range(size):
            er[i], sr[i] = br[i] - lr[i], br[i] + lr[i]
        for i in range(size):
            ei[i], si[i] = bi[i] - li[i], bi[i] + li[i]
        total[:] = 0
        feature_sum(x, y, None, er, ei, total)
        feature_sum(x, y, phase, sr, si, total)
        for i in range(size):
            gain = step * (total[i] * (GAIN / f4(count)) + f4(2) * OFFSET)
            xr[i] += gain * er[i]
            xi[i] += gain * ei[i]
        if (iteration + 1) % error_every == 0:
            errors[iteration // error_every] = (distance(xr, tr) + distance(xi, ti)) / size


@numba.njit(parallel=True)
def trials(truth: Any, left: Any, right: Any, settings: tuple[Any, ...], legs: int) -> Any:
    errors = np.empty((len(truth), legs))
    for index in numba.prange(len(truth)):
        trial(index, truth[index], left[index], right[index], settings, errors[index])
    return errors


def measure(workload: w.Workload, inputs: w.Inputs) -> w.Measurement:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Read when the kernel first loads SciPy's BLAS.
    identity = workload.training == "dft"
    settings = identity, workload.features, f4(workload.step_size), workload.error_every
    began = time.perf_counter()
    trials(*inputs, settings, 1)
    compile_seconds = time.perf_counter() - began
    seconds, errors = w.best_of(lambda: trials(*inputs, settings, w.RECORDED))
    return w.Measurement(seconds, compile_seconds, w.floors(errors))
