"""The SVD that a GPU runs, on a CPU, and the factorisations in the programs lowered for CUDA."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_link import error_db, normal
from test_accelerators import faults, lowered

from mmw_jax.fastmath.svd import jacobi

slow = pytest.mark.slow


@pytest.mark.parametrize(
    "shape",
    [(41, 37), *(pytest.param(shape, marks=slow) for shape in [(24, 64), (1024, 2), (40, 1)])],
)
def test_jacobi_keeps_weak_modes_and_finds_the_rank(shape):
    rng, count = np.random.default_rng(0), min(shape)
    left, right = (np.linalg.qr(normal(rng, size, count))[0] for size in shape)
    spectra = [np.ones(count), np.logspace(0, -5, count), np.arange(count) < count / 2]
    cases = np.array([left * values @ right.T for values in spectra] + [np.ones(shape)])
    scales = np.array([1e-30, 1, 1e30, 1])[:, None, None]
    given = jnp.asarray([*scales * cases, np.zeros(shape)], complex)
    *found, zero = zip(
        *(np.asarray(x, complex) for x in jax.jit(jax.vmap(jacobi))(given)), strict=True
    )
    for case, scale, (left, values, right) in zip(cases, scales.ravel(), found, strict=True):
        expected, values = np.linalg.svd(case, compute_uv=False), values.real / scale
        np.testing.assert_allclose(values, expected, rtol=2e-6, atol=3e-7 * expected[0])
        assert error_db(left * values @ right, case) < -115
        for vectors in (left[:, values > 0], right[values > 0].T):
            gram = vectors.conj().T @ vectors
            np.testing.assert_allclose(gram, np.eye(len(gram)), atol=3e-6)
    assert not zero[1].any()
    np.testing.assert_allclose(
        [np.linalg.norm(zero[0], axis=0), np.linalg.norm(zero[2], axis=1)], 1
    )


@slow
def test_jacobi_has_the_derivative_of_the_singular_values():
    matrix = jnp.asarray(normal(np.random.default_rng(0), 6, 4), complex)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    slope = jax.jit(jax.grad(lambda matrix: jacobi(matrix).values.sum()))(matrix)
    np.testing.assert_allclose(slope, (left @ right).conj(), atol=1e-5)


def one_after_another(text):
    """The calls of cuSOLVER that loop over a batch: QRs, and spectra of more than 32 rows."""
    calls = re.findall(r"@cusolver_(?!potrf)(\w+)\(.*: \(tensor<(?:\d+x)+(\d+)x(\d+)x[cf]", text)
    return [
        name
        for name, *shape in calls
        if not name.startswith(("gesvdj", "syevd")) or max(map(int, shape)) > 32
    ]


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        ("oracle_ls", {}),
        pytest.param("ls", {"data_streams": 2}, marks=slow),
        pytest.param("lmmse", {"data_streams": 2, "subcarriers": 40}, marks=slow),
    ],
)
def test_a_gpu_factorises_all_trials_at_once(estimator, settings):
    text = lowered("cuda", estimator, {"array": [8, 5], **settings})
    assert one_after_another(text) == faults(text) == []


def test_the_check_sees_each_factorisation_that_loops():
    def found(function, size):
        traced = jax.jit(function).trace(jax.ShapeDtypeStruct((3, size, size), np.complex64))
        return one_after_another(traced.lower(lowering_platforms=("cuda",)).as_text())

    for function in (jnp.linalg.svd, jnp.linalg.eigh):
        assert found(function, 33) and not found(function, 32)
    assert found(jnp.linalg.qr, 4)
