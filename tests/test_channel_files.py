import os
import re
import struct
from pathlib import Path

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.io

import mmw_jax
from mmw_jax.arrays import Geometry, Link, Paths
from mmw_jax.channels.file import File
from mmw_jax.readers import MAX_ENTRIES, files, read_array
from mmw_jax.settings import InputError, SettingError

MUNICH = Path(__file__).parents[1] / "configs/data/munich_32x32.npy"


def linear(rx, tx):
    return Link(Geometry(rx), Geometry(tx))


def gaussian(*shape):
    return np.random.default_rng(1).normal(size=(*shape, 2)) @ [1, 1j]


def unit_power(matrices):
    return matrices / np.sqrt(np.mean(np.abs(matrices) ** 2, axis=(-2, -1), keepdims=True))


def save_v73(path, **variables):
    """MATLAB's layout: a 512-byte header, reversed axes, and complex numbers as two fields."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            stored = np.rec.fromarrays([array.real.T, array.imag.T], names="real,imag")
            file[name] = stored if np.iscomplexobj(array) else array.T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save(folder, container, array, name="H"):
    path = folder / {"v5": "v5.mat", "v7.3": "v73.mat"}.get(container, f"h.{container}")
    {
        "npy": lambda: np.save(path, array),
        "npz": lambda: np.savez_compressed(path, **{name: array}),
        "v5": lambda: scipy.io.savemat(path, {name: array}, do_compression=True),
        "v7.3": lambda: save_v73(path, **{name: array}),
    }[container]()
    return path


def in_file_order(channel, seed=0):
    return channel.matrices[
        np.argsort(np.random.RandomState(seed).permutation(channel.distinct_channels()))
    ]


def refusal(path, link, **settings):
    with pytest.raises(SettingError) as error:
        File(path, **settings).prepare(link, 0)
    return error.value


CONTAINERS = ["npy", "npz", "v5", "v7.3"]


@pytest.mark.core
@pytest.mark.parametrize("shape", [(2, 3, 5), (4, 4, 4), (1, 4, 3), (4, 1, 3)])
def test_every_container_gives_the_same_matrices(tmp_path, shape):
    r, t, n = np.indices(shape)
    array = 100 * r + 10 * t + n + 1j
    link = linear(*shape[:2])
    by_default = File(save(tmp_path, "npy", array.transpose(2, 0, 1))).prepare(link, 0)
    np.testing.assert_allclose(in_file_order(by_default), unit_power(array.transpose(2, 0, 1)))
    for container in CONTAINERS:
        path = save(tmp_path, container, array)
        np.testing.assert_array_equal(read_array(path), array)
        axes = None if container.startswith("v") else "rx tx sample"
        channel = File(path, axes=axes).prepare(link, 0)
        np.testing.assert_array_equal(channel.matrices, by_default.matrices)


@pytest.mark.parametrize("container", CONTAINERS)
def test_one_matrix_needs_no_sample_axis(tmp_path, container):
    channel = File(save(tmp_path, container, gaussian(2, 3))).prepare(linear(2, 3), 0)
    np.testing.assert_allclose(channel.matrices, unit_power(gaussian(1, 2, 3)))


def test_the_bundled_channels_are_closest_to_plane_waves_in_our_element_order():
    def peak_share(geometry):
        link = Link(geometry, geometry)
        matrices = File(MUNICH).prepare(link, 0).matrices
        strongest = np.linalg.svd(matrices)[0][..., 0]
        planes = strongest.reshape(32, geometry.azimuth, geometry.elevation)
        return np.mean(np.abs(np.fft.fft2(planes, (64, 64))).max(axis=(1, 2)) ** 2 / 32)

    assert peak_share(Geometry(8, 4)) > peak_share(Geometry(4, 8))


def wave(columns, rows, cosines, order):
    """A plane wave on a columns × rows panel, numbered down the columns or along the rows."""
    places = [(x, z) for x in range(columns) for z in range(rows)]
    if order == "along rows":
        places.sort(key=lambda place: place[::-1])
    return np.exp(-1j * np.pi * np.array(places) @ cosines)


@pytest.mark.parametrize(
    ("source", "container", "variable", "order", "lay_out"),
    [
        ("sionna_cir", "npz", "a", "down columns", lambda h: h[None, :, None, :, None, None]),
        ("sionna_cir", "npy", "", "down columns", lambda h: h[None, None, :, None, :, None, None]),
        ("deepmimo", "npy", "", "along rows", lambda h: h[None, :, :, None]),
        ("quadriga", "v5", "coeff", "down columns", lambda h: h),
        ("matlab_cdl", "v7.3", "pathGains", "down columns", lambda h: h.T[None, None]),
    ],
)
def test_each_source_gives_our_single_path(tmp_path, source, container, variable, order, lay_out):
    link = Link(Geometry(3, 2), Geometry(2, 4))
    rx, tx = np.array([0.3, -0.55]), np.array([-0.8, 0.15])
    theirs = np.outer(wave(3, 2, rx, order), wave(2, 4, tx, order).conj())
    path = save(tmp_path, container, lay_out(theirs), variable)
    ours = Paths(jnp.array([48**0.5]), rx[None], tx[None]).matrix(link)
    read = File(path, source=source).prepare(link, 0).matrices
    np.testing.assert_allclose(read[0], ours, atol=1e-5)


def test_a_source_finds_its_variable_and_sums_the_paths(tmp_path):
    a = gaussian(5, 2, 1, 3, 4, 1)
    np.savez(tmp_path / "cir.npz", a=a, tau=np.ones((5, 1, 4)))
    channel = File(tmp_path / "cir.npz", source="sionna_cir").prepare(linear(2, 3), 0)
    np.testing.assert_allclose(in_file_order(channel), unit_power(a[:, :, 0, :, :, 0].sum(-1)))
    assert "paths summed" in channel.describe()


def test_sionna_s_batch_and_receivers_are_both_samples(tmp_path):
    a = gaussian(5, 3, 2, 2, 3, 4, 6)
    path, link = save(tmp_path, "npy", a), linear(2, 3)
    channel = File(path, source="sionna_cir", select={"transmitter": 1, "time": 5}).prepare(link, 0)
    expected = a[:, :, :, 1, :, :, 5].sum(-1).reshape(15, 2, 3)
    np.testing.assert_allclose(in_file_order(channel), unit_power(expected))


def test_sionna_s_receive_angles_are_the_mirrored_ones():
    """Its element index grows downwards. Rays leave the roof downwards, and arrive from above."""
    planes = np.load(MUNICH).reshape(-1, 8, 4, 8, 4)
    one_step = Paths(jnp.ones(1), jnp.array([[0, 0.25]]), jnp.array([[0, 0.25]]))
    ours = np.asarray(one_step.matrix(Link(Geometry(8, 4), Geometry(8, 4)))).reshape(1, 8, 4, 8, 4)

    def phase_steps(h, axis):
        h = np.moveaxis(h, axis, -1)
        return np.angle(np.sum(h[..., 1:] * h[..., :-1].conj(), axis=(1, 2, 3, 4)))

    rx, tx = (0.25 * phase_steps(planes, axis) / phase_steps(ours, axis) for axis in (2, 4))
    assert (tx > 0).all()
    assert np.mean(rx > 0) > 0.9  # The direction of arrival itself has a negative cosine.


@pytest.mark.parametrize(
    ("source", "advised", "second"),
    [
        ("sionna_cir", "first_half", "second_half"),
        ("matlab_cdl", "first_half", "second_half"),
        ("quadriga", "even", "odd"),
        (None, "first_half", "second_half"),
    ],
)
@pytest.mark.parametrize("rx_polarizations", [1, 2])
def test_the_advice_for_two_polarizations_keeps_one(
    tmp_path, source, advised, second, rx_polarizations
):
    parts, link = gaussian(rx_polarizations, 3, 2, 4), linear(3, 4)
    dual = (parts.transpose(1, 0, 3, 2) if advised == "even" else parts).reshape(-1, 8)
    array = {"sionna_cir": dual[None, :, None], "matlab_cdl": dual.T[None, None]}.get(source, dual)
    path = save(tmp_path, "v5", array)
    assert f"`polarization: {advised}`" in refusal(path, link, source=source).message
    for kept, index in ((advised, 0), (second, -1)):
        channel = File(path, source=source, polarization=kept).prepare(link, 0)
        np.testing.assert_allclose(channel.matrices[0], unit_power(parts[index, :, index]))
        assert f"one polarisation kept ({kept})" in channel.describe()


@pytest.mark.parametrize(
    ("store", "offset", "axes"),
    [
        (lambda h: np.stack([h.real, h.imag], 1) + 0.5, 0.5, "sample complex rx tx"),
        (lambda h: (h + 0.7 + 0.7j).astype(np.complex64), 0.7, None),
        (lambda h: np.stack([h, 0 * h], -1) - 3 - 3j, -3, "sample rx tx path"),
        (
            lambda h: np.stack([256 * h.real + 128, 256 * h.imag + 128], -1).astype(np.uint8),
            128,
            "sample rx tx complex",
        ),
    ],
)
def test_an_offset_is_refused_until_it_is_stated(tmp_path, store, offset, axes):
    array, link = np.round(30 * gaussian(40, 2, 3)) / 256, linear(2, 3)
    array[-1] = 0
    path = save(tmp_path, "npy", store(array))
    error = refusal(path, link, axes=axes)
    assert error.key == "offset"
    stated = float(re.search(r"one constant: its parts have the mean (\S+)\.", error.message)[1])
    assert stated == pytest.approx(offset, rel=0.05)
    assert refusal(path, link, axes=axes, offset=offset / 4).key == "offset"
    channel = File(path, axes=axes, offset=offset).prepare(link, 0)
    np.testing.assert_allclose(in_file_order(channel), unit_power(array[:-1]), atol=1e-5)
    assert File(path, axes=axes, offset=0).prepare(link, 0).distinct_channels() == 40


def test_a_broadside_line_of_sight_is_no_offset(tmp_path):
    array = 10 + gaussian(40, 2, 3)
    channel = File(save(tmp_path, "npy", array)).prepare(linear(2, 3), 0)
    np.testing.assert_allclose(in_file_order(channel), unit_power(array))


def save_cell(folder, container, items, shape):
    """A cell H, filled in MATLAB's linear order."""
    if container == "v5":
        cell = np.fromiter(items, object, len(items)).reshape(shape, order="F")
        return save(folder, container, cell)
    save_v73(folder / "v73.mat", **{f"#refs#/{n}": item for n, item in enumerate(items)})
    with h5py.File(folder / "v73.mat", "r+") as file:
        links = np.array([file[f"#refs#/{n}"].ref for n in range(len(items))], h5py.ref_dtype)
        file["H"] = links.reshape(shape[::-1])
        file["H"].attrs["MATLAB_class"] = np.bytes_("cell")
    return folder / "v73.mat"


@pytest.mark.parametrize("container", ["v5", "v7.3"])
def test_a_cell_s_arrays_are_samples(tmp_path, container):
    array, link = gaussian(6, 2, 3, 4), linear(2, 3)
    matrices = array.sum(-1)
    for items, shape, settings, expected in [
        (matrices, (1, 6), {}, matrices),
        (matrices, (6, 1), {"source": "quadriga"}, matrices),
        (array, (1, 6), {"source": "quadriga"}, matrices),
        (matrices[:1], (1, 1), {}, matrices[:1]),
        (matrices, (2, 3), {"axes": "rx tx tone sample", "select": {"tone": 1}}, matrices[1::2]),
    ]:
        channel = File(save_cell(tmp_path, container, items, shape), **settings).prepare(link, 0)
        np.testing.assert_allclose(in_file_order(channel), unit_power(expected))
    error = refusal(save_cell(tmp_path, container, matrices, (2, 3)), link)
    assert "`axes: rx tx sample subcarrier`" in error.message
    error = refusal(save_cell(tmp_path, container, [*matrices, array[0]], (1, 7)), link)
    assert "H{7} is 2×3×4 and H{1} is 2×3" in error.message


@pytest.mark.parametrize(
    ("item", "words"),
    [("text", "H{2} is not"), ({"a": 1}, "H{2} is not"), (np.ones((0, 0)), "H{2} is 0×0")],
)
def test_a_cell_s_odd_item_is_named(tmp_path, item, words):
    path = save_cell(tmp_path, "v5", [gaussian(2, 3), item], (1, 2))
    assert words in refusal(path, linear(2, 3)).message


def test_real_and_imaginary_parts_are_joined(tmp_path):
    array = gaussian(5, 2, 3)
    path = save(tmp_path, "npy", np.stack([array.real, array.imag], axis=1))
    channel = File(path, axes="samples complex rx tx").prepare(linear(2, 3), 0)
    np.testing.assert_allclose(in_file_order(channel), unit_power(array))
    assert "real-valued" not in channel.describe()
    np.savez(tmp_path / "parts.npz", re=array.real, im=array.imag)
    assert "save one complex array" in refusal(tmp_path / "parts.npz", linear(2, 3)).message


def run_on(path, trials, **channel):
    settings = {"rx_array": 2, "tx_array": 3, "iterations": 1, "estimators": ["ls"]}
    settings |= {"noise": "gaussian", "channel": {"type": "file", "path": path} | channel}
    return mmw_jax.run(settings | {"trials": trials}).squeeze()


def test_a_run_gives_the_same_error_at_any_physical_scale(tmp_path):
    array, errors = gaussian(4, 2, 3), []
    for scale, dtype in ((1, complex), (1e-7, np.complex64), (1e-25, complex)):
        np.save(tmp_path / f"{scale}.npy", (scale * array).astype(dtype))
        errors.append(run_on(tmp_path / f"{scale}.npy", 8).nmse_db.item())
    assert errors[0] == pytest.approx(-20, abs=3)
    assert errors[1:] == pytest.approx(errors[:1] * 2, abs=1e-4)


def test_a_run_says_how_it_read_the_file_and_what_it_dropped(tmp_path, capsys):
    array = gaussian(3, 2, 10)
    array[..., [0, 4, 9]] = 0
    results = run_on(save(tmp_path, "npy", array), 8, axes=["tx", "rx", "sample"])
    assert np.isfinite(results.trial_nmse).all()
    assert results.channel_period == 7
    for text in (capsys.readouterr().out, str(results.attrs)):
        assert "(tx 3, rx 2, sample 10)" in text
        assert "(normalize: sample), 3 dropped" in text


@pytest.mark.slow
def test_repeats_of_a_channel_do_not_narrow_the_interval(tmp_path):
    """An estimate of zero has each channel's own power as its error, whatever the noise."""
    array = gaussian(4, 2, 3) * np.array([1, 2, 3, 4])[:, None, None]
    experiment = {
        "rx_array": 2,
        "tx_array": 3,
        "iterations": 1,
        "channel": {"type": "file", "path": save(tmp_path, "npy", array), "normalize": "dataset"},
        "estimators": {"zero": lambda Y, W, F: np.zeros((2, 3))},
        "sweep": {"trials": [4, 64]},
    }
    results = mmw_jax.run(experiment)
    once, repeated = (results.mse_high_db - results.mse_low_db).values.ravel()
    assert once > 3
    assert repeated == pytest.approx(once, rel=1e-4)


def test_subcarriers_must_be_selected_or_declared_samples(tmp_path):
    array, link = gaussian(5, 2, 3, 4), linear(2, 3)
    path = save(tmp_path, "npy", array)
    error = refusal(path, link, source="deepmimo")
    assert error.key == "select"
    assert "`select: {subcarrier: 0}`" in error.message
    assert "`axes: sample rx tx sample`" in error.message
    picked = File(path, source="deepmimo", select={"subcarrier": 2}).prepare(link, 0)
    np.testing.assert_allclose(in_file_order(picked), unit_power(array[..., 2]))
    joined = File(path, axes="sample rx tx sample").prepare(link, 0)
    np.testing.assert_allclose(in_file_order(joined)[6], unit_power(array[1, :, :, 2]))


@pytest.mark.parametrize("normalize", ["sample", "dataset"])
@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e-7, np.complex64), (1e-25, np.complex64), (1e-200, complex)]
)
def test_the_physical_scale_does_not_matter(tmp_path, normalize, scale, dtype):
    array = gaussian(4, 2, 3) * np.array([1, 10, 0.1, 3])[:, None, None]
    path = save(tmp_path, "npy", (scale * array).astype(dtype))
    channel = File(path, normalize=normalize).prepare(linear(2, 3), 0)
    whole = array / np.sqrt(np.mean(np.abs(array) ** 2))
    expected = unit_power(array) if normalize == "sample" else whole
    np.testing.assert_allclose(in_file_order(channel), expected, rtol=1e-6)
    assert f"normalize: {normalize}" in channel.describe()


@pytest.mark.parametrize("normalize", ["sample", "dataset"])
def test_blocked_users_are_dropped(tmp_path, normalize):
    array = gaussian(10, 2, 3)
    array[[0, 4, 9]] = 0
    channel = File(save(tmp_path, "npy", array), normalize=normalize).prepare(linear(2, 3), 0)
    assert channel.distinct_channels() == 7
    assert "3 dropped" in channel.describe()
    assert np.mean(np.abs(channel.matrices) ** 2) == pytest.approx(1)


def test_trials_visit_every_sample_in_an_order_that_the_seed_sets(tmp_path):
    path, link = save(tmp_path, "npy", gaussian(12, 2, 3)), linear(2, 3)

    def visited(seed):
        channel = File(path).prepare(link, seed)
        return jax.vmap(lambda trial: channel.init(None, link, trial))(jnp.arange(24))[:, 0, 0]

    first, stored = visited(0), unit_power(gaussian(12, 2, 3))[:, 0, 0]
    np.testing.assert_array_equal(first[:12], first[12:])
    np.testing.assert_allclose(np.sort(first[:12]), np.sort(stored), rtol=1e-6)
    assert not np.allclose(first[:12], stored)
    assert not np.allclose(first, visited(1))


def test_a_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(files, "read_array", lambda *a: reads.append(a) or read_array(*a))
    path = save(tmp_path, "npy", gaussian(3, 2, 2))
    sweep = {"array": 2, "channel": {"type": "file", "path": path}, "snr_db": [0, 10, 20]}
    before = [row.cell.scenario.channel for row in mmw_jax.config.load(sweep).rows]
    assert len(reads) == 1
    np.save(path, -gaussian(3, 2, 2))
    np.testing.assert_array_equal(File(path).prepare(linear(2, 2), 0).matrices, -before[0].matrices)


def with_nan():
    array = gaussian(5, 2, 3)
    array[3, 1, 1] = np.nan
    return array


@pytest.mark.parametrize(
    ("array", "settings", "key", "words"),
    [
        (np.zeros((5, 2, 3)), {}, "path", "all 5 matrices in h.npy are zero"),
        (with_nan(), {}, "path", "NaN or infinity in 1 of its 5 matrices, first in sample 3"),
        (gaussian(2, 3, 5), {}, "path", "write `axes: rx tx sample`"),
        (gaussian(5, 3, 2), {}, "path", "write `axes: sample tx rx`"),
        (gaussian(5, 4, 16), {}, "path", "`rx_array: 4` and `tx_array: 16`"),
        (gaussian(5, 2, 3, 4), {}, "axes", "shape (5, 2, 3, 4)"),
        (gaussian(5, 6), {}, "path", "each matrix as a vector"),
        (np.ones((5, 2, 3, 2)), {"axes": "sample rx tx iq"}, "select", "sample rx tx complex`"),
        (gaussian(5, 2, 3, 2), {"axes": "sample rx tx complex"}, "axes", "in a real array"),
        (gaussian(0, 2, 3), {}, "path", "empty"),
        (gaussian(5, 2, 3), {"axes": "user receive send"}, "axes", "must name `rx` and `tx`"),
        (gaussian(5, 2, 3), {"axes": "rx rx tx"}, "axes", "names `rx` twice"),
        (gaussian(5, 2, 3), {"select": {"tone": 0}}, "select", "sample 5, rx 2, tx 3"),
        (gaussian(5, 2, 3), {"select": {"sample": 5}}, "select", "from 0 to 4, not 5"),
        (gaussian(5, 2, 3), {"polarization": "even"}, "polarization", "neither end"),
        (gaussian(5, 2, 3), {"variable": "H"}, "variable", "leave `variable` out"),
    ],
)
def test_a_file_that_does_not_fit_is_explained(tmp_path, array, settings, key, words):
    error = refusal(save(tmp_path, "npy", array), linear(2, 3), **settings)
    assert error.key == key
    assert words in error.message


@pytest.mark.parametrize("name", ["two.npz", "v5.mat", "v73.mat"])
def test_several_arrays_are_listed(tmp_path, name):
    arrays = {"delays": np.ones((1, 5)), "G": gaussian(2, 3, 5)}
    np.savez(tmp_path / "two.npz", **arrays)
    scipy.io.savemat(tmp_path / "v5.mat", arrays)
    save_v73(tmp_path / "v73.mat", **arrays)
    for variable in (None, "H"):
        error = refusal(tmp_path / name, linear(2, 3), variable=variable)
        assert error.key == "variable"
        assert all(words in error.message for words in ("delays (1×5", "G (2×3×5", "`variable: G`"))
    np.testing.assert_array_equal(read_array(tmp_path / name, "G"), arrays["G"])


class MakesFolder:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize("container", ["npy", "npz"])
def test_saved_python_objects_are_never_loaded(tmp_path, container):
    path = save(tmp_path, container, np.array({"H": MakesFolder(tmp_path / "ran")}))
    with pytest.raises(InputError, match=r"Python object.*np\.save"):
        read_array(path)
    assert not (tmp_path / "ran").exists()


def test_matlab_structs_and_objects_get_the_way_to_export(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    scipy.io.savemat(tmp_path / "struct.mat", {"c": {"coeff": gaussian(2, 3)}})
    plain = save(tmp_path, "v5", gaussian(2, 3)).read_bytes()
    names = b"".join(element(1, text) for text in (b"c", b"MCOS", b"qd_channel"))
    instance = element(14, element(6, struct.pack("<II", 17, 0)) + names + element(14, b""))
    (tmp_path / "object.mat").write_bytes(plain[:128] + instance)
    with h5py.File(tmp_path / "struct73.mat", "w", userblock_size=512) as file:
        file.create_group("c").attrs["MATLAB_class"] = np.bytes_("struct")
    for name in ("struct.mat", "object.mat", "struct73.mat"):
        with pytest.raises(InputError, match=r"coeff = c\.coeff; save"):
            read_array(tmp_path / name)
    (tmp_path / "both.mat").write_bytes(plain + instance)
    np.testing.assert_array_equal(read_array(tmp_path / "both.mat", "H"), gaussian(2, 3))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_file_cut_short_is_bad_input(tmp_path, container, kept):
    path = save(tmp_path, container, gaussian(8, 8, 8))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cannot be read"):
        read_array(path)


def test_missing_and_foreign_files(tmp_path):
    (tmp_path / "h.csv").write_text("1,2")
    assert "there is no file" in refusal(tmp_path / "h.npy", linear(1, 2)).message
    assert ".npy, .npz or .mat" in refusal(tmp_path / "h.csv", linear(1, 2)).message


def test_a_file_past_the_limit_is_refused_from_its_header(tmp_path):
    header = {"descr": "<c8", "fortran_order": False, "shape": (MAX_ENTRIES // 1024 + 1, 32, 32)}
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="the limit is 268,435,456"):
        read_array(tmp_path / "huge.npy")


def wide(rx, tx, subcarriers):
    return Link(Geometry(rx), Geometry(tx), subcarriers=subcarriers, bandwidth_hz=40e6)


def whole_band(array):
    return array / np.sqrt(np.mean(np.abs(array) ** 2, axis=(1, 2, 3), keepdims=True))


@pytest.mark.parametrize("container", ["npy", "v5", "v7.3"])
def test_a_subcarrier_axis_is_used_whole(tmp_path, container):
    array = gaussian(5, 2, 3, 4) * [1, 2, 3, 4]
    channel = File(save(tmp_path, container, array), source="deepmimo").prepare(wide(2, 3, 4), 0)
    np.testing.assert_allclose(in_file_order(channel), whole_band(array.transpose(0, 3, 1, 2)))


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"axes": "sample rx tx subcarrier"}, "`subcarriers` is 8. Set `subcarriers: 4`"),
        ({"axes": "sample rx tx subcarrier", "select": {"subcarrier": 1}}, "`select` picks one"),
        ({"axes": "sample rx tx sample"}, "Name its axis of frequencies `subcarrier`"),
        ({"axes": "sample rx tx path"}, "several `subcarriers` need their delays"),
    ],
)
def test_a_file_with_another_number_of_subcarriers_is_refused(tmp_path, settings, advice):
    path = save(tmp_path, "npy", gaussian(5, 2, 3, 4))
    assert advice in refusal(path, wide(2, 3, 8), **settings).message


@pytest.mark.parametrize("per_antenna", [False, True])
def test_path_gains_and_delays_give_each_subcarrier(tmp_path, per_antenna):
    gains = gaussian(4, 2, 1, 3, 5, 1)
    gains[..., -1, :] = 0
    shared = (4, 2, 1, 3, 5) if per_antenna else (4, 1, 1, 1, 5)
    delays = np.where(np.arange(5) < 4, np.random.default_rng(2).uniform(0, 2e-7, shared), -1)
    saved = delays if per_antenna else delays[:, 0, 0]
    np.savez(path := tmp_path / "cir.npz", a=gains, tau=saved)
    channel = File(path, source="sionna_cir").prepare(wide(2, 3, 5), 0)
    expected = [
        (gains[..., 0] * np.exp(-2j * np.pi * hertz * delays)).sum(axis=(2, 4))
        for hertz in (-16e6, -8e6, 0, 8e6, 16e6)
    ]
    np.testing.assert_allclose(in_file_order(channel), whole_band(np.stack(expected, axis=1)))
    for wrong, advice in ((1e9 * saved, "must be in seconds"), (saved[:3], "have the shape")):
        np.savez(path, a=gains, tau=wrong)
        assert advice in refusal(path, wide(2, 3, 5), source="sionna_cir").message
