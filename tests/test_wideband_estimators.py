"""`sw_omp` and `robust_lmmse`, against plain NumPy and on the CDL models."""

import dense
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_wideband import modulation, received

import mmw_jax
from mmw_jax import Scenario, simulate, trial
from mmw_jax.estimators import as_estimator
from mmw_jax.settings import InputError

RX, TX = (3, 2), (4, 1)
LINK = {"seed": 4, "rx_array": RX, "tx_array": TX, "subcarriers": 5}
PHASES = {"type": "random_phase", "rx_beams": 5, "tx_beams": 3}


@pytest.mark.slow
def test_sw_omp_is_the_plain_simultaneous_pursuit():
    scenario = Scenario.create(**LINK, training=PHASES, snr_db=40, noise="gaussian")
    found = simulate(scenario, {"type": "sw_omp", "max_atoms": 4, "false_alarm": 1}, 0, 2)
    _, w, f, _, blocks = received(scenario, 2)
    left, right = dense.dictionary(RX, 3), dense.dictionary(TX, 3)
    q = dense.sensing(w, f, left, right)
    y = blocks.mean(axis=0).mT.reshape(5, -1).T @ modulation(scenario.link).conj()
    support, residual = [], y
    for _ in range(4):
        scores = (abs(q.conj().T @ residual) ** 2).sum(axis=1) / (abs(q) ** 2).sum(axis=0)
        support.append(scores.argmax())
        gains = np.linalg.lstsq(q[:, support], y)[0]
        residual = y - q[:, support] @ gains
    tx, rx = np.divmod(support, left.shape[1])
    expected = (left[:, rx] * gains.T[:, None]) @ right[:, tx].conj().T
    np.testing.assert_allclose(found.estimate, expected, atol=1e-4)


@pytest.mark.slow
def test_sw_omp_takes_noise_for_an_atom_no_more_often_than_stated():
    scenario = Scenario.create(**LINK, snr_db=-60, noise="gaussian")
    estimator = {"type": "sw_omp", "oversampling": 1, "false_alarm": 0.2}
    fooled = jax.jit(jax.vmap(lambda n: simulate(scenario, estimator, n, 1).estimate.any()))
    assert 0.05 < fooled(jnp.arange(1000)).mean() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("redraw", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_robust_lmmse_without_outliers_is_the_wiener_filter_of_its_covariance(redraw):
    settings = {"training": PHASES | {"redraw": redraw}, "channel": "cdl", "snr_db": 60}
    scenario = Scenario.create(**LINK, **settings)
    estimator = as_estimator({"type": "robust_lmmse", "rank": 12}, scenario)

    @eqx.filter_jit
    def run(estimator):  # It is told of far more noise than there is, so all weights are 1.
        pilots = trial.pilots(scenario, 0, 3, oracle=True)[1]
        vars(pilots.oracle)["background_variance"] = 2.0
        block = pilots.stack()
        beams = block.sensing.combiner, block.sensing.precoder
        return trial.estimate(estimator, pilots), block.measurements, *beams

    found, y, w, f = (np.asarray(array, complex) for array in run(estimator))
    prior = estimator.covariance
    modes = np.einsum("kp,mprt->krtm", prior.profiles, prior.modes).reshape(120, 12)
    band = prior.profiles * prior.powers @ prior.profiles.conj().T
    covariance = modes @ modes.conj().T + np.kron(band, np.kron(prior.rx, prior.tx.T))
    beams = zip(np.broadcast_to(w, (3, 6, 5)), np.broadcast_to(f, (3, 4, 3)), strict=True)
    a = np.vstack([np.kron(modulation(scenario.link), np.kron(w.conj().T, f.T)) for w, f in beams])
    gain = covariance @ a.conj().T
    expected = gain @ np.linalg.solve(a @ gain + 2 * np.eye(len(a)), y.ravel())
    np.testing.assert_allclose(found.ravel(), expected, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", "ABCDE")
def test_impulses_cost_robust_lmmse_little_on_each_cdl_model(model):
    experiment = {
        "trials": 8,
        "iterations": 1,
        "array": [2, 2],
        "subcarriers": 64,
        "snr_db": 10,
        "channel": {"type": "cdl", "model": model},
        "estimators": {"it": {"type": "robust_lmmse", "rank": 128}},
        "sweep": {"noise.probability": [0, 0.1]},
    }
    clean, impulsive = mmw_jax.run(experiment, quiet=True).mse_db.values.ravel()
    assert clean < -10 - 6  # Least squares gives −10.
    assert 0 < impulsive - clean < 1.5


def test_robust_lmmse_learns_only_from_samples_that_no_trial_uses(tmp_path):
    matrices = np.eye(12).reshape(12, 3, 2, 2) + 0j
    np.save(path := tmp_path / "h.npy", matrices)
    channel = {"type": "file", "path": path, "axes": "sample subcarrier rx tx"}
    settings = {"array": 2, "subcarriers": 3, "channel": channel}
    scenario = Scenario.create(**settings)
    prior = (estimator := as_estimator("robust_lmmse", scenario)).covariance
    modes = np.einsum("kp,mprt->mkrt", prior.profiles, estimator.covariance.modes)
    changed = scenario.channel.matrices.copy()
    changed[:6] = 1
    other = eqx.tree_at(lambda s: s.channel.matrices, scenario, changed)
    again = as_estimator("robust_lmmse", other).covariance
    np.testing.assert_array_equal(again.rx, prior.rx)
    np.testing.assert_array_equal(np.einsum("kp,mprt->mkrt", again.profiles, again.modes), modes)
    with pytest.raises(InputError, match=r"trial.*below 6"):
        simulate(scenario, estimator, 6, 1)
    with pytest.raises(InputError, match=r"trials.*at most 6, not 7"):
        mmw_jax.run(settings | {"trials": 7, "iterations": 1, "estimators": ["robust_lmmse"]})
