"""The noises beyond the paper, each against its law."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import io, stats

from mmw_jax import config, draws
from mmw_jax.arrays import Geometry, Link
from mmw_jax.noise.alpha_stable import AlphaStable, _root_of_positive_stable
from mmw_jax.noise.markov import MarkovBursts, _states
from mmw_jax.noise.middleton import MiddletonClassA
from mmw_jax.noise.recording import Recording
from mmw_jax.settings import SettingError

LINK = Link(Geometry(8), Geometry(5))
KEY = draws.trial_key(0, 0)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _blocks(noise, blocks, shape, key):
    def step(state, index):
        samples, state = noise.step(state, draws.fold_in(key, index), shape)
        return state, samples

    return jax.lax.scan(step, noise.init(draws.stream(key, "start"), shape), jnp.arange(blocks))[1]


def series(noise, blocks=500, shape=(50, 40), key=KEY):
    """The samples of one trial in time order."""
    return np.asarray(_blocks(noise, blocks, shape, key), complex).transpose(0, 2, 1).ravel()


def assert_mean(values, expected):
    assert abs(values.mean() - expected) <= 4 * values.std() / np.sqrt(len(values))


@pytest.mark.parametrize(("index", "ratio"), [(0.1, 0.1), (1e-3, 1.0), (1.0, 0.01), (10.0, 1e-3)])
def test_class_a_is_a_poisson_mixture(index, ratio):
    noise = MiddletonClassA(index, ratio)
    power = np.abs(series(noise)) ** 2
    sources = np.arange(60)
    chances, variances = stats.poisson.pmf(sources, index), 1 + sources / (index * ratio)

    def distribution(levels):
        return 1 - np.exp(-levels[:, None] / variances) @ chances

    assert stats.kstest(power[:100_000], distribution).pvalue > 1e-3
    assert_mean(power, 1 + 1 / ratio)
    assert noise.total_variance() == pytest.approx(chances @ variances)
    mixture = noise.mixture()
    size = len(mixture.variances)
    np.testing.assert_allclose(mixture.probabilities, chances[:size], rtol=1e-6)
    np.testing.assert_allclose(mixture.variances, variances[:size])
    assert mixture.probabilities @ mixture.variances == pytest.approx(1 + 1 / ratio)


@pytest.mark.parametrize("alpha", [0.5, 1.0, pytest.param(1.5, marks=pytest.mark.core), 1.99, 2.0])
def test_alpha_stable_has_its_characteristic_function(alpha):
    samples = series(AlphaStable(alpha))
    assert np.isfinite(np.abs(samples).astype(np.float32) ** 2).all()
    for t in (0.05, 0.5j, 1 + 1j, -3):
        assert_mean(np.exp(1j * (np.conj(t) * samples).real), np.exp(-((abs(t) / 2) ** alpha)))


@pytest.mark.parametrize("alpha", [0.5, 1.0, 1.9999999, 2.0])
def test_alpha_stable_is_accurate_at_the_most_extreme_draws(alpha):
    ends = np.float32([2.0**-24, 1e-4, 0.3, 0.5, 1 - 1e-4, 1 - 2.0**-24])
    index, levels = np.float32(alpha / 2), -np.log(ends)
    found = jax.jit(_root_of_positive_stable)(index, ends[:, None], levels)
    a, angle = float(index), np.pi * ends[:, None].astype(float)
    rest = (np.sin((1 - a) * angle) / levels) ** (1 - a) / np.sin(angle)
    assert np.isfinite(found).all()
    # Next to α = 2, the product α·u is within a rounding of 1, and its sine is no better.
    np.testing.assert_allclose(
        found, np.sqrt(np.sin(a * angle) * rest ** (1 / a)), rtol=2e-5 if alpha % 0.5 == 0 else 0.01
    )


def test_noises_promise_the_theory_only_what_holds():
    assert AlphaStable().total_variance() is None
    assert AlphaStable().mixture() is None
    assert MarkovBursts().mixture() is None


@pytest.mark.parametrize("shape", [(1, 7), (32, 3), (75, 4)])
def test_the_chain_is_that_of_a_loop(shape):
    switches = (
        np.random.default_rng(0).random((2, 40, *shape)) < np.geomspace(1e-3, 1, 40)[:, None, None]
    )
    before = np.arange(40) % 2 == 0
    found = np.asarray(jax.jit(jax.vmap(_states))(before, *switches))
    state = before
    for column, row in np.ndindex(shape[::-1]):
        start, stop = switches[:, :, row, column]
        state = start | (state & ~stop)
        np.testing.assert_array_equal(found[:, row, column], state)


def bursting(probability, length, **layout):
    return np.abs(series(MarkovBursts(probability, 1e12, length), **layout)) > 10


@pytest.mark.parametrize(("probability", "length"), [(0.1, 20.0), (0.3, 400.0), (0.2, 1.25)])
def test_bursts_have_geometric_lengths_across_blocks(probability, length):
    flags = bursting(probability, length, blocks=25_000, shape=(8, 5))
    runs = np.diff(np.flatnonzero(np.diff(flags)) + 1)
    first = int(flags[0])
    bursts, gaps = runs[first::2], runs[1 - first :: 2]
    assert_mean(bursts, length)
    assert_mean(gaps, length * (1 - probability) / probability)
    assert_mean(bursts > int(length), (1 - 1 / length) ** int(length))


@pytest.mark.slow
def test_bursts_start_in_their_stationary_law():
    keys = jax.vmap(draws.trial_key, (None, 0))(0, jnp.arange(20_000))
    noise = MarkovBursts(0.2, 30.0, 1e6)
    samples = jax.vmap(lambda key: _blocks(noise, 1, (1, 1), key))(keys)
    assert_mean(np.abs(np.ravel(samples)) ** 2, noise.total_variance())
    assert noise.total_variance() == pytest.approx(6.8)


def test_no_bursts_at_probability_zero():
    assert not bursting(0.0, 1.0, blocks=25_000, shape=(8, 5)).any()


def test_bursts_shorter_than_chance_are_refused():
    MarkovBursts(0.2, burst_length=1.25).prepare(LINK, 0)
    with pytest.raises(SettingError, match=r"burst_length: must be at least .* 2,"):
        MarkovBursts(0.5, burst_length=1.5).prepare(LINK, 0)


@pytest.fixture
def recorded():
    generator = np.random.default_rng(0)
    return generator.normal(size=(4000, 2)) @ [1, 1j] / np.sqrt(2)


def replay(folder, samples):
    np.save(folder / "noise.npy", samples)
    return Recording(folder / "noise.npy").prepare(LINK, 0)


def test_a_lap_plays_the_whole_recording_in_order(tmp_path, recorded):
    noise = replay(tmp_path, recorded)
    played = series(noise, 100, (8, 5))
    shift = np.abs(noise.samples).argmax() - np.abs(played).argmax()
    turn = played / np.roll(noise.samples, -shift)
    np.testing.assert_allclose(turn, turn[0] / abs(turn[0]), atol=1e-5)
    assert noise.total_variance() == pytest.approx(np.mean(np.abs(played) ** 2), rel=1e-5)
    other = series(noise, 100, (8, 5), draws.trial_key(0, 1))
    assert np.abs(other).argmax() != np.abs(played).argmax()


def test_a_short_recording_gives_no_false_floor(tmp_path, recorded):
    """The file is exactly 100 blocks long, so plain looping would stop averaging there."""
    noise = replay(tmp_path, recorded)
    averages = series(noise, 25_000, (8, 5)).reshape(25_000, 40).mean(0)
    assert 0.5 < np.mean(np.abs(averages) ** 2) * 25_000 < 2
    assert "not independent" in noise.describe()
    assert noise.mixture() is None


@pytest.mark.parametrize("scale", [1e-200, 1e-7, 32768])
def test_the_background_ignores_scale_offset_and_impulses(tmp_path, recorded, scale):
    recorded[::200] *= 1000
    samples = replay(tmp_path, scale * (recorded + 3 - 2j)).samples
    quiet = np.delete(samples, np.s_[::200])
    assert np.mean(np.abs(quiet) ** 2) == pytest.approx(1, abs=0.07)


def test_a_matlab_column_reads_as_a_vector(tmp_path, recorded):
    io.savemat(tmp_path / "noise.mat", {"iq": recorded[:, None], "rate": 1e6})
    noise = Recording(tmp_path / "noise.mat", "iq").prepare(LINK, 0)
    np.testing.assert_array_equal(noise.samples, replay(tmp_path, recorded).samples)
    with pytest.raises(SettingError, match=r"variable: .*iq"):
        Recording(tmp_path / "noise.mat").prepare(LINK, 0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: w.real, r"a real array of shape \(4000,\)"),
        (lambda w: w.real + 0j, "a real array"),
        (lambda w: w.reshape(-1, 2), r"complex array of shape \(2000, 2\)"),
        (lambda w: w[:10], "10 samples; at least 1,000"),
        (lambda w: np.append(w, np.nan), "NaN or infinity in 1 of its samples, first in .* 4000"),
        (lambda w: 0 * w, "all 4,000 samples in noise.npy are zero"),
        (lambda w: np.pad(w[:900], 50), r"900 samples \(and 100 zeros, .*at least 1,000"),
        (lambda w: np.round(w / 2), "repeat the one before.*more gain"),
        (lambda w: np.pad(w, 1000, "edge"), "repeat the one before.*fill gaps"),
        (lambda w: np.insert(np.pad(w, 9), 777, 3e19), r"sample 777 .* is 3e\+19"),
        (lambda w: np.insert(w, 5, 1e300), r"sample 5 .* is 1e\+300"),
    ],
)
def test_an_unusable_recording_is_refused(tmp_path, recorded, spoil, message):
    with pytest.raises(SettingError, match=f"path: .*{message}"):
        replay(tmp_path, spoil(recorded))


def test_a_recording_must_exist_and_fill_a_block(tmp_path, recorded):
    with pytest.raises(SettingError, match="path: there is no file"):
        Recording(tmp_path / "absent.npy").prepare(LINK, 0)
    np.save(tmp_path / "noise.npy", recorded)
    with pytest.raises(config.ConfigError, match=r"noise.path: .*4,000 samples .* block of 4,096"):
        config.load({"array": [8, 8], "noise": Recording(tmp_path / "noise.npy")})
