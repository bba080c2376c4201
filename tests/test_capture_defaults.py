"""`estimate` away from the paper's channels. Most cases share a shape, and so one compilation."""

import jax
import numpy as np
import pytest
import scipy.io

from mmw_jax import Scenario, simulate, trial
from mmw_jax.capture import estimate
from mmw_jax.cli import main
from mmw_jax.settings import InputError

DFT = np.fft.fft(np.eye(16)) / 4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def turns(rng, *shape):
    return np.exp(2j * np.pi * rng.random(shape))


def two_paths():
    rx, tx = np.exp(-1j * np.pi * np.arange(16)[:, None] * [[[0.3, -0.55]], [[-0.2, 0.7]]])
    return (rx * [1, 0.7j]) @ tx.conj().T


def pilots(rng, channel, w=None, f=None, blocks=8):
    w, f = (turns(rng, 16, 12) / 4 if x is None else x for x in (w, f))
    clean = w.conj().mT @ channel @ f
    return {"Y": clean + 0.1 * normal(rng, blocks, *clean.shape[-2:]), "W": w, "F": f}


def least_squares(arrays):
    y, w, f = arrays.values()
    return np.linalg.pinv(w.conj().T) @ y.mean(0) @ np.linalg.pinv(f)


def error_db(found, channel):
    """After the best common phase."""
    found = found * np.exp(1j * np.angle(np.vdot(found, channel)))
    return 10 * np.log10(np.mean(abs(found - channel) ** 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "method", "gain"),
    [
        (lambda rng: two_paths(), "paths", 10),
        (lambda rng: two_paths() + 0.1 * normal(rng, 16, 16), "paths and scatter", 10),
        (lambda rng: normal(rng, 16, 16), "unstructured", -1),
        (lambda rng: turns(rng, 16, 1) * two_paths(), "unstructured", -1),
    ],
    ids=["sparse", "rician", "rich", "uncalibrated"],
)
def test_the_default_keeps_up_with_least_squares_and_gains_on_paths(rng, make, method, gain):
    arrays = pilots(rng, channel := make(rng))
    found = estimate(arrays, 16)
    assert error_db(found.channel, channel) < error_db(least_squares(arrays), channel) - gain
    assert f"chose: {method}\n" in str(found)
    assert found.block_phases_deg is None
    assert found.noise["background_variance"] == pytest.approx(0.01, rel=0.15)
    floor = 10 * np.log10(0.01 / np.mean(abs(arrays["Y"]) ** 2))
    assert floor - 1 < found.held_out_db < floor + 2


@pytest.mark.slow
@pytest.mark.parametrize(("scatter", "beams"), [(0.3, 16), (1, 16), (1, 15)])
def test_one_orthogonal_block_does_not_take_scatter_for_noise(rng, scatter, beams):
    channel = two_paths() + scatter * normal(rng, 16, 16)
    arrays = pilots(rng, channel, DFT[:, :beams], DFT, blocks=1)
    found = estimate(arrays, 16)
    assert error_db(found.channel, channel) < error_db(least_squares(arrays), channel) + 1
    assert found.noise is None


@pytest.mark.slow
@pytest.mark.parametrize("size", [1e3, 1e9, 1e200])
def test_a_corrupt_sample_changes_nothing(rng, size):
    arrays = pilots(rng, two_paths())
    before = error_db(estimate(arrays, 16).channel, two_paths())
    arrays["Y"][0, 1, 2] = size
    found = estimate(arrays, 16)
    assert error_db(found.channel, two_paths()) < min(before + 1, -40)
    assert found.noise["probability"] == pytest.approx(1 / arrays["Y"].size)


@pytest.mark.slow
@pytest.mark.parametrize("new_beams", [False, True])
def test_the_default_follows_a_phase_per_block(rng, new_beams):
    beams = turns(rng, 2, 8, 16, 4) / 4 if new_beams else (None, None)
    arrays = pilots(rng, two_paths(), *beams)
    steady = estimate(arrays, 16)
    assert error_db(steady.channel, two_paths()) < -30
    assert steady.block_phases_deg is None
    found = estimate(arrays | {"Y": arrays["Y"] * turns(rng, 8, 1, 1)}, 16)
    assert error_db(found.channel, two_paths()) < error_db(steady.channel, two_paths()) + 3
    assert "Drift" in str(found)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rff_mcc", pytest.param("huber", marks=pytest.mark.slow)])
def test_a_spike_does_not_set_the_scale_of_a_robust_filter(rng, name):
    arrays = pilots(rng, two_paths(), DFT, DFT, blocks=16)
    before = error_db(estimate(arrays, 16, estimator=name).channel, two_paths())
    arrays["Y"][0, 1, 2] = 1e5
    assert error_db(estimate(arrays, 16, estimator=name).channel, two_paths()) < before + 1 < -25


def mean_block(Y, W, F):
    return least_squares({"Y": Y, "W": W, "F": F})


def test_any_estimator_gets_aligned_blocks_and_a_report_of_the_noise(rng):
    arrays = pilots(rng, two_paths(), DFT, DFT, blocks=16)
    impulses, phases = rng.random((16, 16, 16)) < 0.05, turns(rng, 16, 1, 1)
    arrays["Y"] += impulses * 3 * turns(rng, 16, 16, 16)
    found = estimate(arrays | {"Y": arrays["Y"] * phases}, 16, estimator=mean_block)
    assert error_db(found.channel, least_squares(arrays)) < -50
    left = phases.ravel() * np.exp(-1j * np.radians(found.block_phases_deg))
    assert np.abs(np.angle(left / left[0])).max() < 0.03
    assert found.noise["probability"] == pytest.approx(impulses.mean(), rel=0.05)
    assert found.noise["background_variance"] == pytest.approx(0.01, rel=0.1)
    assert found.noise["variance_ratio"] == pytest.approx(900, rel=0.1)


@pytest.mark.parametrize(
    "estimator",
    [
        mean_block,
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("auto", "robust_nomp", "huber")),
    ],
)
def test_a_second_capture_of_the_same_shapes_compiles_nothing(rng, caplog, estimator):
    """The later ones make other choices: they are rich, drift, and hold a corrupt sample."""
    beams = {"w": DFT, "f": DFT, "blocks": 16} if estimator == "huber" else {}
    estimate(pilots(rng, two_paths(), **beams), 16, estimator=estimator)
    with jax.log_compiles():
        for channel in normal(rng, 16, 16), two_paths() + 0.1 * normal(rng, 16, 16):
            arrays = pilots(rng, channel, **beams)
            arrays["Y"] *= 1e-6 * turns(rng, len(arrays["Y"]), 1, 1)
            arrays["Y"][0, 1, 2] = 1
            estimate(arrays, 16, estimator=estimator)
        jax.jit(lambda x: x)(1.0)
    compiled = [line for line in caplog.messages if "XLA compilation" in line]
    assert len(compiled) == 1 and "lambda" in compiled[0]


def test_held_out_pilots_expose_a_fit_that_only_repeats_its_data(rng):
    arrays = pilots(rng, normal(rng, 16, 16), DFT, DFT, blocks=1)
    found = estimate(arrays, 16, estimator=mean_block)
    assert found.residual_db < -200
    assert found.held_out_db == pytest.approx(0, abs=0.01)
    assert found.noise is None


def test_beams_may_change_from_block_to_block(rng, tmp_path):
    channel, w, f = normal(rng, 4, 4), turns(rng, 12, 4, 2), turns(rng, 4, 4)
    y = pilots(rng, channel, w, f, blocks=12)["Y"]
    design = np.concatenate([np.kron(one.conj().T, f.T) for one in w])
    expected = np.linalg.lstsq(design, y.ravel())[0].reshape(4, 4)
    last = {"Y": np.moveaxis(y, 0, -1), "W": np.moveaxis(w, 0, -1), "F": f}
    scipy.io.savemat(tmp_path / "in.mat", last)
    for source in {"Y": y, "W": w, "F": f}, tmp_path / "in.mat":
        np.testing.assert_allclose(estimate(source, 4, estimator="ls").channel, expected, atol=1e-9)
    drifting = estimate({"Y": y * turns(rng, 12, 1, 1), "W": w, "F": f}, 4, estimator="ls")
    assert error_db(drifting.channel, channel) < error_db(expected, channel) + 3


@pytest.mark.parametrize("name", ["h.npy", "h_beamspace.png", "h_beamspace.pdf"])
def test_a_file_of_someone_elses_is_kept(rng, tmp_path, name):
    (tmp_path / name).write_text("notes")
    with pytest.raises(InputError, match="--force"):
        estimate(pilots(rng, two_paths()), 16, estimator=mean_block, out=tmp_path / "h.npy")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


@pytest.mark.slow
def test_force_replaces_a_file_which_is_then_the_commands_own(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", **pilots(rng, two_paths()))
    (tmp_path / "h.npz").write_text("notes")
    for options, status in ("", "2"), ("--force", "0"), ("", "0"):
        with pytest.raises(SystemExit, match=status):
            main(f"estimate in.npz --array 16 --out h.npz {options}".split())
    assert np.load("h.npz")["method"] == "paths"


def test_a_batch_estimator_gets_a_fixed_observation_once():
    scenario = Scenario.create(array=4, snr_db=0, observations="fixed")
    assert trial.pilots(scenario, 0, 50)[1].count == 1


@pytest.mark.slow
def test_repeats_of_a_fixed_observation_do_not_change_the_error():
    scenario = Scenario.create(array=4, snr_db=0, observations="fixed")
    once, often = (float(simulate(scenario, "lmmse", 0, iterations=n).mse) for n in (1, 50))
    assert often == pytest.approx(once, rel=1e-5)
