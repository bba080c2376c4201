"""Dictionaries, beams, channels and the sensing operator."""

import dense
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmw_jax import draws
from mmw_jax.arrays import Dictionary, Geometry, Link
from mmw_jax.channels import Geometric
from mmw_jax.operators import KroneckerSensing
from mmw_jax.training import Dft, Hybrid, RandomPhase

LINK = Link(Geometry(8, 4), Geometry(12), rf_chains=8)
geometries = st.builds(Geometry, st.integers(1, 4), st.integers(1, 3))
dictionaries = st.builds(Dictionary, st.integers(1, 2), st.sampled_from(["cosine", "angle"]))


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=10, database=None)
@given(geometries, geometries, dictionaries, st.integers(1, 7), st.integers(1, 7), st.integers(0))
def test_the_operator_is_the_dense_one_and_has_its_adjoint(rx, tx, grid, rows, columns, seed):
    link, rng = Link(rx, tx, 1, grid), np.random.default_rng(seed)
    shapes = (rx.size, rows), (tx.size, columns), link.beamspace_shape, (rows, columns), link.shape
    w, f, x, y, h = (rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in shapes)

    @jax.jit
    def apply_all(w, f):
        q = KroneckerSensing(link, w, f)
        forward = q.apply(x), q.measure(h), link.synthesize(x)
        return forward, (q.adjoint(y), q.backproject(y), link.analyze(h))

    forward, backward = apply_all(w, f)
    for given_, image, other, back in zip((x, h, x), forward, (y, y, h), backward, strict=True):
        bound = 1e-5 * np.linalg.norm(image) * np.linalg.norm(other)
        assert abs(np.vdot(other, image) - np.vdot(back, given_)) <= bound
    atoms = (
        dense.dictionary([end.azimuth, end.elevation], grid.oversampling, grid.spacing)
        for end in (rx, tx)
    )
    expected = dense.sensing(w, f, *atoms) @ dense.vec(x)
    found = dense.vec(np.asarray(forward[0]))
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.linalg.norm(expected))


@pytest.mark.parametrize("oversampling", [1, 2])
def test_the_cosine_grid_is_a_tight_frame(oversampling):
    atoms = Dictionary(oversampling).atoms(Geometry(8, 4))
    np.testing.assert_allclose(atoms @ atoms.conj().T, oversampling**2 * np.eye(32), atol=1e-12)


def test_the_printed_grid_is_not_orthogonal():
    assert np.linalg.cond(Dictionary(spacing="angle").atoms(Geometry(32))) > 1e11


def beams(training):
    sensing = jax.jit(lambda key: training.draw(key, LINK))(draws.trial_key(0, 0))
    return np.asarray(sensing.combiner), np.asarray(sensing.precoder)


def test_hybrid_beams_are_orthonormal_and_block_diagonal_at_baseband():
    combiner, precoder = beams(Hybrid())
    assert (combiner.shape, precoder.shape) == ((32, 24), (12, 9))
    for end in (combiner, precoder):
        np.testing.assert_allclose(end.conj().T @ end, np.eye(end.shape[1]), atol=1e-5)
    baseband = dense.dictionary([8, 4]).conj().T @ combiner
    np.testing.assert_array_equal(abs(baseband) > 1e-5, np.kron(np.eye(4), np.ones((8, 6))))


@pytest.mark.slow
@pytest.mark.parametrize(("count", "shares"), [(2, [1, 1, 0]), (10, [4, 4, 2]), (12, [5, 5, 2])])
def test_unequal_groups_share_the_hybrid_beams(count, shares):
    link, key = Link(Geometry(12), Geometry(12), rf_chains=5), draws.trial_key(0, 0)
    baseband = np.asarray(jax.jit(Hybrid(beams=count).draw)(key, link).factors()[1])
    own = np.arange(12)[:, None] // 5 == np.repeat(range(3), shares)
    q, r = np.linalg.qr(own * draws.complex_normal(draws.stream(key, "tx"), (12, count)))
    np.testing.assert_allclose(baseband, q * np.sign(np.diag(r)), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "chains", "counts"),
    [((16, 8), 4, (12, 6)), ((12, 7), 5, (11, 1)), ((12, 9), 2, (3, 9)), ((40, 36), 36, (5, 30))],
)
def test_hybrid_beams_act_block_by_block_as_their_matrices_do(shape, chains, counts):
    link, random = Link(*map(Geometry, shape), rf_chains=chains), np.random.default_rng(0)
    virtual, samples = (random.normal(size=(3, *s, 2)) @ [1, 1j] for s in (shape, counts))

    @jax.jit
    def applied(virtual, samples):
        q = Hybrid(rx_beams=counts[0], tx_beams=counts[1]).draw(draws.trial_key(0, 0), link)
        return q.combiner, q.precoder, q.measure_virtual(virtual), q.backproject_virtual(samples)

    combiner, precoder, measured, back = map(np.asarray, applied(virtual, samples))
    rx, tx = (link.dictionary.atoms(end) for end in (link.rx, link.tx))
    left, right = combiner.conj().T @ rx, tx.conj().T @ precoder
    np.testing.assert_allclose(left @ left.conj().T, np.eye(counts[0]), atol=1e-5)
    np.testing.assert_allclose(measured, left @ virtual @ right, atol=1e-4)
    np.testing.assert_allclose(back, left.conj().T @ samples @ right.conj().T, atol=1e-4)


def test_phase_shifters_have_constant_modulus_and_their_resolution():
    combiner, _ = beams(RandomPhase(beams=16, phase_bits=2))
    np.testing.assert_allclose((combiner * 32**0.5) ** 4, 1, atol=1e-4)
    assert len(np.unique(np.round(combiner * 32**0.5) + 0)) == 4


def test_pilot_slots():
    assert Dft().pilot_slots(LINK) == 12 * 4
    assert RandomPhase(rx_beams=17, tx_beams=5).pilot_slots(LINK) == 5 * 3


def channels(model, count):
    model = model.prepare(LINK, 0)
    one = jax.vmap(lambda trial: model.matrix(model.init(draws.trial_key(0, trial), LINK, trial)))
    return np.asarray(jax.jit(one)(np.arange(count)))


def test_channels_have_unit_entry_power_and_the_rank_of_their_paths():
    found = channels(Geometric(paths=3), 4000)
    assert np.mean(abs(found) ** 2) == pytest.approx(1, abs=0.03)
    assert np.linalg.matrix_rank(found[0], rtol=1e-4) == 3


def test_on_grid_paths_are_distinct_entries():
    left, right = dense.dictionary([8, 4]), dense.dictionary([12, 1])
    beamspace = left.conj().T @ channels(Geometric(paths=40, on_grid=True), 8) @ right
    assert ((abs(beamspace) > 1e-3).sum(axis=(1, 2)) == 40).all()


def test_full_correlation_makes_all_entries_equal():
    (found,) = channels(Geometric(correlation=1.0), 1)
    assert abs(found[0, 0]) > 0
    np.testing.assert_allclose(found, found[0, 0], rtol=1e-3)
