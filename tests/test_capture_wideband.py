"""`estimate` on captures with subcarriers, which are made here as a receiver would make them."""

import numpy as np
import pytest
import scipy.io
from test_capture_defaults import mean_block, normal, turns

from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.capture import band, estimate
from mmw_jax.capture.running import FoundPaths, Runner
from mmw_jax.cli import main
from mmw_jax.readers.captures import read_capture
from mmw_jax.readers.subcarriers import Subcarriers

K, BANDWIDTH, CARRIER = 32, 2e9, 28e9
SETTINGS = {"rx_array": 8, "tx_array": 4, "subcarriers": K, "bandwidth_hz": BANDWIDTH}
PILOT = 1j ** np.random.default_rng(1).integers(4, size=K)
PATHS = {"gain": [1j, -0.5], "rx": [0.31, -0.63], "tx": [0.18, -0.77], "delay_ns": [1.3, 4.1]}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def channel_of(gain, rx, tx, delay_ns):
    hertz = (np.arange(K)[:, None, None] - K // 2) * BANDWIDTH / K
    rx, tx = (
        np.exp(-1j * np.pi * (1 + hertz / CARRIER) * np.arange(size)[:, None] * cosines)
        for size, cosines in ((8, rx), (4, tx))
    )
    return (rx * gain * np.exp(-2e-9j * np.pi * hertz * delay_ns)) @ tx.conj().mT


def diffuse(rng):
    """Two hundred rays within an eighth of the delays that the band tells apart."""
    return channel_of(normal(rng, 200) / 14, *rng.uniform(-1, 1, (2, 200)), rng.uniform(1, 3, 200))


def received(rng, channel, blocks=1, probability=0.05, beams=None):
    """Noise of variance 0.01 and its impulses are added in time, ahead of the receiver's FFT."""
    w, f = beams or (np.fft.fft(np.eye(n), norm="ortho") for n in (8, 4))
    clean = w.conj().mT[..., None, :, :] @ channel @ f[..., None, :, :]
    noise = 0.1 * normal(rng, blocks, K, *clean.shape[-2:])
    noise *= np.where(rng.random(noise.shape) < probability, 30, 1)
    noise = np.fft.fftshift(np.fft.fft(noise, axis=1, norm="ortho"), 1) / PILOT[:, None, None]
    return {"Y": clean + noise, "W": w, "F": f, "pilot": PILOT}


def least_squares(arrays):
    return mean_block(arrays["Y"], arrays["W"], arrays["F"])


def error_db(found, channel):
    return 10 * np.log10(np.mean(abs(found - channel) ** 2))


@pytest.mark.parametrize(
    ("layout", "sizes", "suffix"),
    [
        *((layout, (3, 6, 5, 4), "npz") for layout in ("bkrt", "brtk", "rtkb", "kbrt")),
        ("krt", (1, 4, 4, 4), "npz"),
        ("rtk", (1, 4, 4, 4), "mat"),
        ("rtkb", (4, 4, 4, 4), "mat"),
        ("kr", (1, 6, 5, 1), "mat"),
        ("bk", (3, 6, 1, 1), "npz"),
    ],
)
def test_the_subcarriers_are_found_in_each_usual_layout(rng, tmp_path, layout, sizes, suffix):
    y = normal(rng, *sizes)
    arrays = {"Y": np.einsum(f"bkrt->{layout}", y), "W": np.eye(sizes[2]), "F": np.eye(sizes[3])}
    np.savez(tmp_path / "in.npz", **arrays)
    scipy.io.savemat(tmp_path / "in.mat", arrays)
    for axis, expected in (
        (Subcarriers(sizes[1]), y),
        (Subcarriers(sizes[1], {"subcarrier": 2}), y[:, [2]]),
    ):
        read = read_capture(tmp_path / f"in.{suffix}", sizes[2:], axis)
        np.testing.assert_array_equal(read.measurements, expected)


@pytest.mark.slow
def test_a_narrowband_function_runs_on_each_subcarrier_in_the_captures_order(rng, tmp_path):
    arrays = received(rng, channel_of(**PATHS), 8)
    found = estimate(arrays, **SETTINGS, estimator=mean_block)
    np.testing.assert_allclose(found.channel, least_squares(arrays), atol=1e-9)
    assert found.noise["probability"] == pytest.approx(0.05, rel=0.1)
    assert found.noise["background_variance"] == pytest.approx(0.01, rel=0.1)
    shifted = arrays | {"Y": np.fft.ifftshift(arrays["Y"], 1), "pilot": np.fft.ifftshift(PILOT)}
    other = estimate(shifted, **SETTINGS, estimator=mean_block, fft_order=True)
    np.testing.assert_allclose(other.channel, np.fft.ifftshift(found.channel, 0), atol=1e-9)
    assert other.noise == found.noise
    one = estimate(arrays, rx_array=8, tx_array=4, select={"subcarrier": 5}, estimator=mean_block)
    np.testing.assert_allclose(one.channel, found.channel[5], atol=1e-9)


def test_noise_is_flat_in_delay_and_faint_scatter_is_not(rng):
    link = Link(Geometry(8), Geometry(4), subcarriers=K)
    noises = [received(rng, np.zeros((K, 8, 4)))["Y"] for _ in range(50)]
    assert all(band.is_flat_in_delay(link.to_time(noise), link) for noise in noises)
    faint = received(rng, 0.05 * diffuse(rng), probability=0)["Y"]
    assert not band.is_flat_in_delay(link.to_time(faint), link)


@pytest.mark.slow
def test_the_command_lists_the_paths_with_their_delays(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    arrays = received(rng, channel := channel_of(**PATHS))
    np.savez("in.npz", **arrays | {"Y": 1e-7 * arrays["Y"][0]})
    with pytest.raises(SystemExit, match="0"):
        main(f"estimate in.npz --array 8 --tx-array 4 --subcarriers {K} --bandwidth-hz 2e9".split())
    saved, printed = np.load("in_estimate.npz"), capsys.readouterr().out
    assert error_db(1e7 * saved["H"], channel) < -38
    np.testing.assert_allclose(1e7 * saved["path_gain"], PATHS["gain"], atol=0.05)
    for name, column in ("rx", "rx_cos_azimuth"), ("tx", "tx_cos_azimuth"), ("delay_ns",) * 2:
        np.testing.assert_allclose(saved[f"path_{column}"], PATHS[name], atol=0.01)
    assert saved["probability"] == pytest.approx(0.05, rel=0.3)
    assert "32 subcarriers over 2000 MHz, at 28 GHz" in printed and "delay_ns" in printed
    assert (tmp_path / "in_estimate_beamspace.png").stat().st_size > 10_000


@pytest.mark.slow
def test_one_block_of_a_diffuse_channel_is_least_squares_without_the_impulses(rng):
    channel = channel_of(**PATHS) + 0.1 * diffuse(rng)
    assert error_db(estimate(received(rng, channel), **SETTINGS).channel, channel) < -20 + 1


@pytest.fixture
def no_search(monkeypatch):
    none = Paths(np.zeros(0, complex), np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0))
    no_paths = FoundPaths(none, np.zeros((K, 8, 0)), np.zeros((K, 4, 0)))
    monkeypatch.setattr(Runner, "search", lambda *_: no_paths)


@pytest.mark.parametrize("make", [diffuse, lambda rng: normal(rng, K, 8, 4)])
def test_a_strong_channel_is_never_taken_for_impulses(rng, no_search, make):
    for _ in range(8):
        arrays = received(rng, 100 * make(rng), probability=0)
        assert error_db(estimate(arrays, **SETTINGS).channel, least_squares(arrays)) < -60


@pytest.mark.parametrize("blocks", [2, 3])
def test_more_blocks_rid_a_diffuse_channel_of_impulses_drift_and_noise(rng, no_search, blocks):
    """It beats what least squares would reach with neither impulses nor drift."""
    arrays = received(rng, channel := diffuse(rng), blocks)
    found = estimate(arrays | {"Y": arrays["Y"] * turns(rng, blocks, 1, 1, 1)}, **SETTINGS)
    turn = np.exp(1j * np.angle(np.vdot(found.channel, channel)))
    assert error_db(turn * found.channel, channel) < 10 * np.log10(0.01 / blocks) - 2
    assert found.block_phases_deg is not None


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (dict, "", "subcarriers: is 1, but Y has the shape (2, 32, 8, 4)"),
        (dict, "--subcarriers 64", "is 64, but Y has the shape (2, 32, 8, 4), which holds 32"),
        (dict, "--subcarriers 32 --bandwidth-hz 3e10", "bandwidth_hz: must be at most carrier_hz"),
        (dict, "--select {subcarrier: 32}", "select: `subcarrier` must be from 0 to 31"),
        (dict, "--select {block: 0}", "select: can only pick a subcarrier"),
        (dict, "--select 0", "select: must be a mapping"),
        (lambda a: a | {"pilot": PILOT[1:]}, "--subcarriers 32", "pilot has the shape (31,)"),
        (lambda a: a | {"Y": a["Y"].mT}, "--subcarriers 32", "subcarriers × 8 × 4, or"),
        (
            lambda a: a | {"Y": a["Y"] * (np.arange(K) != 16)[:, None, None]},
            "--subcarriers 32",
            "all zero on 1 of its subcarriers, first on number 16",
        ),
    ],
)
def test_settings_that_do_not_fit_are_named(rng, tmp_path, capsys, change, options, words):
    np.savez(tmp_path / "in.npz", **change(received(rng, channel_of(**PATHS), 2)))
    more = options.split(maxsplit=1 if "select" in options else -1)
    with pytest.raises(SystemExit, match="2"):
        main([*f"estimate {tmp_path}/in.npz --array 8 --tx-array 4".split(), *more])
    assert words in capsys.readouterr().err
