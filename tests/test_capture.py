import numpy as np
import pytest
import scipy.io

from mmw_jax.arrays import Geometry, Link
from mmw_jax.capture import estimate
from mmw_jax.cli import main
from mmw_jax.plots.beamspace import beamspace
from mmw_jax.settings import InputError

GAINS = np.array([1.0j, -0.4])
RX = np.array([[0.31, -0.42], [-0.63, 0.27]])
TX = np.array([0.18, -0.77])
ENDS = {"rx_array": (4, 3), "tx_array": 8}


def capture(blocks=3, beams=(10, 7)):
    """Two paths between a [4, 3] array and a line of 8, in noise with p = 0.1 and Γ = 400."""
    random = np.random.default_rng(0)
    rx = np.exp(-1j * np.pi * np.array([(a, e) for a in range(4) for e in range(3)]) @ RX.T)
    channel = (rx * GAINS) @ np.exp(-1j * np.pi * np.outer(np.arange(8), TX)).conj().T
    w, f = (
        np.exp(2j * np.pi * random.random((n, m))) / n**0.5
        for n, m in zip((12, 8), beams, strict=True)
    )
    noise = random.normal(size=(blocks, *beams, 2)) @ [1, 1j] * (1e-3 / 2) ** 0.5
    noise *= np.where(random.random(noise.shape) < 0.1, 20, 1)
    return channel, {"Y": w.conj().T @ channel @ f + noise, "W": w, "F": f}


def nmse_db(found, channel):
    return 20 * np.log10(np.linalg.norm(found - channel) / np.linalg.norm(channel))


@pytest.mark.slow
def test_the_command_finds_the_paths_and_the_noise_in_physical_units(tmp_path, capsys):
    channel, arrays = capture()
    scaled = {"Y": 1e-12 * arrays["Y"], "W": 2000 * arrays["W"], "F": 1e-3 * arrays["F"]}
    scipy.io.savemat(tmp_path / "in.mat", scaled | {"Y": np.moveaxis(scaled["Y"], 0, -1)})
    command = f"estimate {tmp_path}/in.mat --array 4,3 --tx-array 8 --out {tmp_path}/new/h.mat"
    with pytest.raises(SystemExit, match="0"):
        main(command.split())
    saved = scipy.io.loadmat(tmp_path / "new/h.mat", squeeze_me=True)
    assert nmse_db(saved["H"], 5e-13 * channel) < -35
    np.testing.assert_allclose(saved["path_gain"], 5e-13 * GAINS, rtol=0.05)
    np.testing.assert_allclose(saved["path_rx_cos_azimuth"], RX[:, 0], atol=0.01)
    np.testing.assert_allclose(saved["path_rx_cos_elevation"], RX[:, 1], atol=0.01)
    np.testing.assert_allclose(saved["path_tx_cos_azimuth"], TX, atol=0.01)
    assert "path_tx_cos_elevation" not in saved
    np.testing.assert_allclose(saved["background_variance"], 1e-27, rtol=0.3)
    # About twenty impulses differ much from their law, so compare with those that were drawn.
    noise = np.abs(arrays["Y"] - arrays["W"].conj().T @ channel @ arrays["F"]) ** 2 / 1e-3
    assert saved["probability"] == pytest.approx(np.mean(noise > 10), rel=0.2)
    assert saved["variance_ratio"] == pytest.approx(noise[noise > 10].mean(), rel=0.2)
    printed = capsys.readouterr().out
    assert "3 blocks of 10 rx × 7 tx beams" in printed
    assert "Paths     2" in printed
    assert (tmp_path / "new/h_beamspace.png").stat().st_size > 10_000


@pytest.mark.core
@pytest.mark.parametrize("scales", [(1, 1, 1), (1e-170, 1e30, 1e-60), (1e25, 1e-25, 3e4)])
def test_least_squares_is_the_textbook_one_at_any_scale(scales):
    _, arrays = capture()
    y, w, f = arrays.values()
    expected = np.linalg.pinv(w.conj().T) @ y.mean(axis=0) @ np.linalg.pinv(f)
    scaled = {name: scale * arrays[name] for name, scale in zip("YWF", scales, strict=True)}
    result = estimate(scaled, **ENDS, estimator="ls")
    assert nmse_db(result.channel / (scales[0] / scales[1] / scales[2]), expected) < -60
    assert result.paths is None


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_a_cube_of_blocks_follows_its_formats_order(tmp_path, suffix):
    _, arrays = capture(blocks=7, beams=(7, 7))
    np.savez(tmp_path / "in.npz", **arrays)
    scipy.io.savemat(tmp_path / "in.mat", arrays | {"Y": np.moveaxis(arrays["Y"], 0, -1)})
    estimate(tmp_path / f"in.{suffix}", **ENDS, estimator="ls", out=tmp_path / "h.npy")
    expected = estimate(arrays, **ENDS, estimator="ls").channel
    np.testing.assert_array_equal(np.load(tmp_path / "h.npy"), expected)


def test_a_numpy_function_estimates_a_single_antennas_capture():
    def mine(Y, W, F):
        return np.linalg.pinv(W.conj().T) @ Y[0] / F

    channel, arrays = capture(beams=(20, 1))
    w, h = arrays["W"], 1e-9 * channel[:, :1]
    arrays = {"Y": 2j * w.conj().T @ h[:, 0], "W": w, "F": 2j}
    assert nmse_db(estimate(arrays, (4, 3), tx_array=1, estimator=mine).channel, h) < -200
    with pytest.raises(InputError, match=r"failed at line \d+ of test_capture.py"):
        estimate(arrays, (4, 3), tx_array=1, estimator=lambda Y, W, F: W @ W)


@pytest.mark.slow
def test_an_adaptive_filter_converges_on_a_few_blocks():
    channel, arrays = capture(beams=(36, 24))
    result = estimate(arrays, **ENDS, estimator="lms")
    assert nmse_db(result.channel, estimate(arrays, **ENDS, estimator="ls").channel) < -30
    assert nmse_db(result.channel, channel) < -20
    with pytest.raises(InputError, match="diverged"):
        estimate(arrays, **ENDS, estimator={"type": "lms", "step_size": 1})


def test_the_figure_marks_a_path_where_its_power_is():
    link, cosines = Link(Geometry(4, 3), Geometry(8)), (RX[:1], np.array([[0.95, 0]]))
    rx, tx = link.rx.steering(cosines[0]), link.tx.steering(cosines[1])
    panel = beamspace(np.asarray(rx @ tx.conj().T), link, cosines).axes[0]
    level = panel.images[0].get_array()
    assert np.unravel_index(level.argmax(), level.shape) == (3 * 3 + 1, 0)
    assert panel.lines[0].get_xydata().tolist() == [[0, 10]]


def test_the_capture_is_never_overwritten(tmp_path):
    np.savez(tmp_path / "in.npz", **capture()[1])
    (tmp_path / "link.npz").symlink_to(tmp_path / "in.npz")
    before = (tmp_path / "in.npz").read_bytes()
    for name in ("in.npz", "link.npz", "missing/../in.npz"):
        with pytest.raises(InputError, match="the capture itself"):
            estimate(tmp_path / "in.npz", **ENDS, estimator="ls", out=tmp_path / name)
    assert (tmp_path / "in.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda a: {"Y": a["Y"], "W_rf": a["W"]}, "", "W_rf (12×10 complex128), and no W or F"),
        (lambda a: a | {"W": a["W"].conj().T}, "", "save its transpose"),
        (lambda a: a | {"Y": a["Y"][0].T}, "", "swap its rx and tx axes"),
        (lambda a: a | {"Y": a["Y"] * np.nan}, "", "Y has NaN"),
        (lambda a: a | {"F": 0 * a["F"]}, "", "F is all zero"),
        (lambda a: a | {"W": np.stack([a["W"]] * 2)}, "", "beams for 2 blocks, and Y has 3"),
        (dict, "--tx-array 4,4", "F is 8×7, so it has 8 tx antennas, but the tx array has 16"),
        (dict, "--array 4x3", "two readings"),
        (dict, "--estimator robust_omp", "Did you mean 'robust_nomp'"),
        (dict, "--estimator lmmse", "which a capture lacks"),
        (dict, "--out h.csv", "must be a .npy, .npz or .mat"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(
    tmp_path, monkeypatch, capsys, change, options, words
):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", **change(capture()[1]))
    with pytest.raises(SystemExit, match="2"):
        main(f"estimate in.npz --array 4,3 --tx-array 8 {options}".split())
    assert words in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.npz"]


def test_the_layout_is_never_guessed():
    with pytest.raises(InputError, match="--array 8,4"):
        estimate(capture()[1])
