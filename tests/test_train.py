import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import mmw_jax
from mmw_jax import InputError, Scenario, config, simulate
from mmw_jax.engine import devices
from mmw_jax.estimators import BatchEstimator, ErrorWeight, as_estimator, parameters
from mmw_jax.parts import derived, replaced
from mmw_jax.train import train
from mmw_jax.train.problem import TrainingLoss
from mmw_jax.train.record import Record


class Gains(BatchEstimator):
    """Least squares times a complex gain for each receive antenna, which `prepare` makes."""

    gains: jax.Array = derived()

    def prepare(self, link, seed):
        return replaced(self, gains=jnp.full((link.rx.size, 1), 0.2 + 0.5j))

    def estimate(self, pilots, key):
        return self.gains * pilots.sensing.backproject(pilots.stack().measurements[0])


BASE = {"array": 2, "iterations": 1, "trials": 8, "noise": "gaussian", "snr_db": 0}
BASE |= {"estimators": {"mine": Gains}}
QUICK = {"steps": 300, "batch": 32, "learning_rate": 0.03, "quiet": True}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Its config names weights that do not exist yet."""
    path = tmp_path_factory.mktemp("train") / "w.npz"
    estimators = {label: {"type": Gains, "weights": path} for label in ("other", "mine")}
    return train(BASE | {"estimators": estimators}, "mine", path, **QUICK)


@pytest.mark.slow
@pytest.mark.core
def test_training_finds_the_wiener_gain_and_keeps_the_best(trained):
    np.testing.assert_allclose(trained.estimator.gains, 0.5, atol=0.06)
    losses, stored = trained.losses, np.load(trained.weights, allow_pickle=False)
    assert losses.held_out_db.min() == pytest.approx(-3, abs=0.6)
    assert stored["steps"].tolist() == [losses.step[losses.held_out_db.argmin()], 300, 300]
    assert all(stored[name].dtype.kind in "iufc" for name in stored)
    assert trained.weights.with_name("w_loss.png").stat().st_size > 10_000


@pytest.mark.slow
def test_the_file_and_the_returned_estimator_run_alike_everywhere(trained):
    estimators = {"file": {"type": Gains, "weights": trained.weights}, "object": trained.estimator}
    results = mmw_jax.run(BASE | {"estimators": estimators}, quiet=True)
    scenario = Scenario.create(array=2, noise="gaussian", snr_db=0)
    error = simulate(scenario, Gains(weights=trained.weights), 3, 1).mse
    np.testing.assert_allclose(results.trial_mse[:, 3], error, rtol=1e-5)
    assert "w.npz are from step" in results.notes
    changed = replaced(trained.estimator, gains=jnp.zeros((2, 1), complex))
    assert not as_estimator(changed, scenario).gains.any()


@pytest.mark.slow
def test_a_stopped_training_goes_on_to_the_same_weights(trained, tmp_path, monkeypatch):
    save, path = Record.save, tmp_path / "w.npz"

    def save_and_stop(record):
        save(record)
        if record.done == 1:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Record, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(BASE, "mine", path, **QUICK)
    assert (
        "stopped at step 1" in as_estimator(Gains(weights=path), Scenario.create(array=2))._loaded
    )
    resumed = train(BASE, "mine", path, **QUICK)
    np.testing.assert_array_equal(resumed.losses, trained.losses)
    np.testing.assert_array_equal(resumed.estimator.gains, trained.estimator.gains)


def test_another_trainings_file_is_not_replaced(trained, tmp_path):
    (mine := tmp_path / "mine.npz").write_text("notes")
    before = trained.weights.read_bytes()
    with pytest.raises(InputError, match="holds weights from other code, settings or trials"):
        train(BASE, "mine", trained.weights, **QUICK | {"learning_rate": 0.02})
    with pytest.raises(InputError, match=r"holds no sound weights.*--force"):
        train(BASE, "mine", mine, **QUICK)
    assert (trained.weights.read_bytes(), mine.read_text()) == (before, "notes")


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("The file's code ran.",)


def test_a_bad_weights_file_says_what_is_wrong(trained, tmp_path):
    whole, stored, path = (
        trained.weights.read_bytes(),
        dict(np.load(trained.weights)),
        tmp_path / "w.npz",
    )

    def refused(message, **changes):
        with pytest.raises(InputError, match=f"estimators.mine.weights: .*{message}"):
            config.load(BASE | changes, {"estimators.mine.weights": path})

    refused("there is no file")
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        refused("cut short")
    path.write_bytes(whole)
    refused(
        r"another shape: as `gains` it has a complex array of shape \(2, 1\).*\(3, 1\)", array=3
    )
    for changes, message in [
        ({"weights/gains": np.array([Explosive()])}, "holds Python objects"),
        ({"weights/gains": np.ones((2, 1))}, "it has a real array"),
        ({"weights/more": np.ones(2)}, "Gains has nothing"),
        ({"weights/gains": np.full((2, 1), np.nan + 0j)}, "holds NaN"),
        ({"format_version": 2}, "newer mmw_jax"),
        ({"steps": np.arange(5)}, "not a file that `mmw-jax train` wrote"),
    ]:
        np.savez(path, **stored | changes)
        refused(message)


@pytest.fixture
def channels(tmp_path):
    """40 channels, of which 4 come twice."""
    samples = np.random.default_rng(0).normal(size=(36, 2, 2, 2)) @ [1, 1j]
    np.save(tmp_path / "h.npy", np.concatenate([samples, samples[:4]]))
    np.save(tmp_path / "copy.npy", np.complex64(1e-6 * samples[::-1]))
    return BASE | {"channel": {"type": "file", "path": tmp_path / "h.npy"}}


def test_training_takes_no_channel_that_any_row_scores(channels):
    problem = TrainingLoss(config.load(channels | {"seed": [0, 1]}), devices.select())
    files = [row.cell.scenario.channel.matrices[:, 0, 0] for row in problem.rows]
    scored = {*files[0][:8], *files[1][:8]}
    for (trials, _), own in zip(problem.groups, files, strict=True):
        numbers = trials[0].numbers(0, 10**4), trials[1].numbers(0, 128)
        assert 10**7 < min(map(min, numbers)) <= max(map(max, numbers)) < 2**31
        assert len({*numbers[0], *numbers[1]}) == 10**4 + 128
        assert not {*numbers[0] % 40} & {*numbers[1] % 40}
        assert {*own[numbers[0] % 40], *own[numbers[1] % 40]} == {*own} - scored


@pytest.mark.slow
def test_a_sweep_of_samples_that_were_trained_on_is_refused(channels, tmp_path):
    np.save(tmp_path / "noise.npy", np.random.default_rng(1).normal(size=(2000, 2)) @ [1, 1j])
    recording = {"noise": {"type": "recording", "path": tmp_path / "noise.npy"}}
    found = train(channels | recording, "mine", tmp_path / "w.npz", steps=2, quiet=True)
    scored = channels | {"estimators": {"mine": found.estimator}}
    assert mmw_jax.run(scored, quiet=True).trials == 8
    for change in ({"trials": 12}, {"seed": 1}, {"channel.path": tmp_path / "copy.npy"}):
        with pytest.raises(InputError, match=r"w.npz was trained on .* channels that this sweep"):
            mmw_jax.run(scored, set=change)
    with pytest.raises(InputError, match="trained on the noise recording"):
        mmw_jax.run(scored | recording)
    with pytest.raises(InputError, match="scores 40 of the 40 channels"):
        train(channels | {"trials": 40}, "mine", tmp_path / "all.npz")


class Network(ErrorWeight):
    mlp: eqx.nn.MLP

    def __init__(self):
        self.mlp = eqx.nn.MLP("scalar", "scalar", 8, 1, key=jax.random.key(0))

    def weigh(self, error):
        levels = jnp.log(error.real**2 + error.imag**2 + 1e-9)
        return jax.nn.sigmoid(jnp.vectorize(self.mlp)(levels))


@pytest.mark.slow
def test_a_network_trains_through_a_filter_on_several_links(tmp_path):
    experiment = {"array": 2, "iterations": 30, "step_size": 0.5, "trials": 64, "snr_db": 10}
    experiment |= {
        "noise": {"probability": 0.1},
        "subcarriers": [1, 4],
        "estimators": {"net": Network},
    }
    optimizer = optax.adamw(0.03)
    train(experiment, "net", tmp_path / "w.npz", steps=60, batch=5, optimizer=optimizer, quiet=True)
    both = {"estimators.fitted": {"type": Network, "weights": tmp_path / "w.npz"}}
    results = mmw_jax.run(experiment, set=both, quiet=True)
    assert (results.difference_db.sel(estimator="fitted") < -1).all()


class Field(Gains):
    weights: float = 2.0


class Kinked(Gains):
    def estimate(self, pilots, key):
        return super().estimate(pilots, key) + jnp.sqrt(0 * self.gains.real)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"estimator": "min"}, "none has the label 'min'. Did you mean 'mine'"),
        ({"estimators": {"mine": "ls"}}, {}, "mine has no arrays to train"),
        ({"estimators": {"mine": Field}}, {}, "its own use for the name `weights`"),
        ({"array": [2, 3]}, {}, "other shapes at some of the sweep's points"),
        (
            {"sweep": {"estimators.mine.blocks": [1, None]}},
            {},
            "one value of estimators.mine.blocks",
        ),
        ({}, {"steps": 0, "out": "w.pt"}, r"steps: must be a whole.*\nout: must name a .npz"),
        ({"estimators": {"mine": Kinked}}, {}, "gradient of mine was NaN"),
    ],
)
def test_what_cannot_be_trained_says_why(changes, options, message, tmp_path):
    changes = {"sweep": changes} if "array" in changes else changes
    with pytest.raises(InputError, match=message):
        train(BASE | changes, **{"estimator": "mine", "out": tmp_path / "w.npz"} | options)
    assert not list(tmp_path.iterdir())


def test_an_estimator_keeps_its_own_use_of_the_name_weights():
    class Method(Gains):
        def weights(self):
            return 3

    class Property(ErrorWeight):
        weights = property(lambda self: 4)

        def weigh(self, error):
            return abs(error)

    scenario = Scenario.create(array=2)
    made = [as_estimator(cls, scenario).named_part() for cls in (Field, Method, Property)]
    assert (made[0].weights, made[1].weights(), made[2].weights) == (2, 3, 4)
    assert not any(map(parameters.file_of, made))


@pytest.mark.slow
def test_the_command_goes_on_after_a_kill(tmp_path):
    command = [sys.executable, "-m", "mmw_jax", "train", "--config", "learned", "--steps", "300"]
    command += [
        "--estimator",
        "unrolled",
        "--out",
        "w.npz",
        "--set",
        "array=4",
        "--set",
        "snr_db=5",
    ]
    command += ["--set", "training.beams=4"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and not (tmp_path / "w.npz").exists():
            time.sleep(0.005)
        first.kill()
    done = parameters.read(tmp_path / "w.npz")["steps"][1]
    second = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert 0 < done < 300
    assert f"{done} steps reused" in second.stdout
    assert "held out" in second.stderr
    assert "--set estimators.unrolled.weights=w.npz" in second.stdout
    assert {"w.npz", "w_loss.png", "w_loss.pdf"} <= {path.name for path in Path(tmp_path).iterdir()}


@pytest.mark.slow
def test_the_bundled_weights_beat_robust_sbl_on_a_new_seed():
    results = mmw_jax.run("learned", set={"seed": 1, "trials": 32, "metrics": None}, quiet=True)
    assert results.difference_high_db.sel(estimator="unrolled").mean() < -1
