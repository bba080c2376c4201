"""Recordings as radios write them: their formats, their background and their theory."""

import json

import numpy as np
import pytest
from scipy import signal

import mmw_jax
from mmw_jax.noise.recording import Recording
from mmw_jax.readers import read_array
from mmw_jax.settings import InputError, SettingError

TIME = np.arange(20_000)
TONE = np.exp(0.8j * TIME)


def gaussian(count=20_000, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 2)) @ [1, 1j] / np.sqrt(2)


def at_random(share):
    return np.random.default_rng(1).random(len(TIME)) < share


def pulses(duty, ratio):
    return np.where(1000 * duty > TIME % 1000, ratio**0.5, 1)


def replay(folder, samples, **settings):
    np.save(folder / "noise.npy", samples)
    return Recording(folder / "noise.npy", **settings).prepare(None, 0)


def background_db(noise, kept):
    """The variance that was taken for the background of the samples `kept`."""
    return 10 * np.log10(np.var(kept) / np.var(noise.samples))


@pytest.mark.parametrize(
    "dropped",
    [TIME % 1000 < 400, TIME > 3000, at_random(0.4), TIME == 777],
    ids=["gaps", "padding", "scattered", "one"],
)
@pytest.mark.parametrize("offset", [0, 5 - 2j])
def test_dropouts_are_no_noise_samples(tmp_path, dropped, offset):
    noise = replay(tmp_path, np.where(dropped, 0, gaussian() + offset))
    assert f"{dropped.sum():,} zeros, left out as dropouts" in noise.describe()
    whole = replay(tmp_path, gaussian()[~dropped] + offset)
    np.testing.assert_array_equal(noise.samples, whole.samples)
    assert noise.total_variance() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("steps", [2, 3, 30])
def test_a_converter_s_own_zeros_stay(tmp_path, steps):
    samples, dropped = np.round(steps * gaussian()), TIME % 1000 < 400
    noise = replay(tmp_path, samples)
    assert len(noise.samples) >= len(samples) - 5
    assert background_db(noise, samples) == pytest.approx(20 * np.log10(steps), abs=0.5)
    assert len(replay(tmp_path, samples * ~dropped).samples) == pytest.approx(12_000, abs=20)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda w: w * pulses(0.2, 100),
        lambda w: w * pulses(0.45, 900),
        lambda w: w * np.where(at_random(0.3), 10, 1),
        lambda w: w + TONE,
        lambda w: w + 30 * TONE,
        lambda w: w + 1000 * TONE + 10 * TONE**3,
        lambda w: w + 30 * np.exp(0.8j * TIME + 5e-7j * TIME**2),
        lambda w: w * np.where(at_random(0.02), 100, 1) + 10 * TONE,
        lambda w: w + 30 * TONE * (TIME % 100 < 20),
        lambda w: np.where(TIME == 777, 1e9, w),
        lambda w: signal.resample(w[:5000], len(w)),
    ],
)
def test_the_background_is_found_beneath_interference(tmp_path, spoil):
    samples = spoil(gaussian())
    assert background_db(replay(tmp_path, 1e-9 * samples), samples) == pytest.approx(0, abs=0.5)


def test_a_heavy_tail_keeps_the_median_as_its_background(tmp_path):
    samples = np.random.default_rng(0).standard_t(2, size=(20_000, 2)) @ [1, 1j]
    powers = np.abs(replay(tmp_path, samples).samples) ** 2
    assert np.median(powers) == pytest.approx(np.log(2), rel=1e-4)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda w: w * pulses(0.55, 900), r"4\d% of its samples have the variance (1|0\.9)"),
        (lambda w: w * pulses(0.97, 900), "[34]% of its samples"),
        (lambda w: w * pulses(0.9, 10), "at times"),
        (lambda w: w * np.where(TIME % 500 < 450, 3, 1), "at times"),
        (lambda w: w / pulses(0.4, 1e12), "weak ones are gaps"),
        (lambda w: w + 10 * np.sign(w[::-1].real), "far from Gaussian"),
    ],
)
def test_an_unclear_background_must_be_stated(tmp_path, spoil, words):
    samples = spoil(gaussian())
    with pytest.raises(SettingError, match=f"background: .*{words}.*Set `background`"):
        replay(tmp_path, samples)
    stated = replay(tmp_path, 1e-3 * samples, background=1e-6)
    assert background_db(stated, samples) == pytest.approx(0, abs=1e-3)


def quantised(dtype):
    """Interleaved I and Q, and the samples that they stand for."""
    parts = np.round(20 * gaussian(2000).view(float)) + 128 * (np.dtype(dtype).kind == "u")
    return parts.astype(dtype), parts.view(complex)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.cf32", "<f4"), ("a.cfile", "<f4"), ("a.ci16", "<i2"), ("a.CS8", "i1"), ("a.cu8", "u1")],
)
def test_raw_iq_is_read_up_to_its_last_whole_sample(tmp_path, name, dtype):
    parts, samples = quantised(dtype)
    (tmp_path / name).write_bytes(parts.tobytes() + b"\x01")
    noise = Recording(tmp_path / name).prepare(None, 0)
    np.testing.assert_array_equal(noise.samples, replay(tmp_path, samples).samples)


def save_sigmf(folder, data, datatype, captures=({"core:sample_start": 0},), **fields):
    fields = {"datatype": datatype, "version": "1.2.0"} | fields
    meta = {"global": {f"core:{k}": v for k, v in fields.items()}, "captures": captures}
    (folder / "a.sigmf-meta").write_text(json.dumps(meta | {"annotations": []}))
    (folder / fields.get("dataset", "a.sigmf-data")).write_bytes(data)
    return folder / "a.sigmf-meta"


@pytest.mark.parametrize(
    ("datatype", "dtype"),
    [("cf32_le", "<f4"), ("cf64_le", "<f8"), ("ci16_le", "<i2"), ("ci16_be", ">i2"), ("cu8", "u1")],
)
def test_sigmf_is_read_by_either_file_or_as_an_archive(tmp_path, datatype, dtype):
    import sigmf

    parts, samples = quantised(dtype)
    meta = save_sigmf(tmp_path, parts.tobytes(), datatype)
    sigmf.fromfile(meta).archive(tmp_path / "b.sigmf")
    for path in (meta, tmp_path / "a.sigmf-data", tmp_path / "b.sigmf"):
        np.testing.assert_array_equal(read_array(path), samples)


def test_sigmf_headers_are_never_read_as_samples(tmp_path):
    parts, samples = quantised("<i2")
    data = b"".join(b"header: " + half.tobytes() for half in np.split(parts, 2))
    captures = [{"core:sample_start": start, "core:header_bytes": 8} for start in (0, 1000)]
    meta = save_sigmf(tmp_path, data[:4008], "ci16_le", captures[:1], dataset="radio.bin")
    np.testing.assert_array_equal(read_array(meta), samples[:1000])
    with pytest.raises(InputError, match="headers between its captures"):
        read_array(save_sigmf(tmp_path, data, "ci16_le", captures, dataset="radio.bin"))


def test_a_damaged_or_unsuitable_sigmf_pair_is_refused(tmp_path):
    data = quantised("<f4")[0].tobytes()
    for datatype, fields, words in [
        ("cf32_le", {"sha512": 128 * "0"}, "hash"),
        ("cf32_le", {"num_channels": 2}, r"shape \(1000, 2\).*one antenna"),
        ("rf32_le", {}, "a real array"),
    ]:
        with pytest.raises(SettingError, match=f"path: .*{words}"):
            Recording(save_sigmf(tmp_path, data, datatype, **fields)).prepare(None, 0)
    for kept, lost in [("meta", "data"), ("data", "meta")]:
        save_sigmf(tmp_path, data, "cf32_le").with_suffix(f".sigmf-{lost}").unlink()
        with pytest.raises(InputError, match=f"needs a.sigmf-{lost} beside it"):
            read_array(tmp_path / f"a.sigmf-{kept}")


@pytest.mark.parametrize(
    ("spoil", "white"),
    [
        (lambda w: w, True),
        (lambda w: w * pulses(0.2, 100), True),
        (lambda w: w + 30 * TONE, False),
        (lambda w: w + np.roll(w, 1), False),
        (lambda w: np.tile(w[:2000], 10), False),
        (lambda w: np.where(TIME == 777, 1e4, w), False),
    ],
)
def test_only_a_white_recording_is_uncorrelated(tmp_path, spoil, white):
    noise = replay(tmp_path, spoil(gaussian()))
    assert noise.is_uncorrelated() is white
    assert ("theory of LMS does not apply" in noise.describe()) is not white


def lms_in(folder, samples):
    np.save(folder / "noise.npy", samples)
    noise = {"type": "recording", "path": folder / "noise.npy"}
    settings = {"array": 4, "trials": 16, "noise": noise, "estimators": ["lms"]}
    return mmw_jax.run(settings).squeeze()


@pytest.mark.slow
def test_a_faint_carrier_that_lms_gathers_has_no_theory(tmp_path):
    """It is 17 dB below the noise, and has the same phase in every block of 16."""
    white = lms_in(tmp_path, gaussian())
    assert white.mse_db.item() == pytest.approx(white.theory_db.item(), abs=0.5)
    faint = lms_in(tmp_path, gaussian() + 0.14 * np.exp(2j * np.pi * TIME / 16))
    assert faint.mse_db > white.mse_db + 3
    assert np.isnan(faint.theory_db)


@pytest.mark.slow
def test_the_theory_holds_wherever_a_recording_offers_it(tmp_path):
    recordings = [gaussian(count, seed) for count in (1000, 4000) for seed in range(6)]
    recordings += [gaussian() + amplitude * TONE for amplitude in (0.1, 0.2, 0.5, 30)]
    rows = [lms_in(tmp_path, samples) for samples in recordings]
    gaps = np.abs([row.mse_db.item() - row.theory_db.item() for row in rows])
    assert np.nanmax(gaps) < 0.5
    assert 4 <= np.isnan(gaps).sum() <= len(gaps) - 4
