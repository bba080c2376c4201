"""The compiled, sharded engine against tests/dense.py, step by step on the same draws."""

import functools

import dense
import jax
import numpy as np
import pytest

from mmw_jax import config, draws
from mmw_jax.channels.geometric import draw_paths
from mmw_jax.engine import devices
from mmw_jax.engine.simulation import Simulation
from mmw_jax.parts.tracing import numerics

STEPS, TRIALS, SNR_DB, STEP_SIZE = 30, 2, 15, 0.1
PROBABILITY, RATIO, GAMMA, PATHS = 0.1, 50.0, 0.02, 3
slow, core = pytest.mark.slow, pytest.mark.core


def engine_estimates(simulation):
    """The virtual Ĥ after each step, as steps × trials × rx × tx."""
    found, (cell,) = [], simulation.cells
    with numerics(simulation.precision):
        trials = simulation.devices.put(np.arange(TRIALS, dtype=np.int32), by_trial=True)
        state = simulation.start(trials)
        for step in range(STEPS):
            stops = simulation.stops([step, step + 1])
            state, _ = simulation.advance(simulation.leaves, trials, state, *stops)
            virtual = cell.estimator.virtual_estimate(state.estimator, cell.scenario.link)
            found.append(np.array(virtual)[:, 0])
    return np.array(found)


def draws_of(cell, trial):
    """A trial's paths, and each step's beams, unit noise and features."""
    scenario, weight = cell.scenario, cell.estimator.weight
    key = draws.trial_key(scenario.seed, trial)

    def at(index):
        def keyed(name, index=index):
            return draws.fold_in(draws.stream(key, name), index)

        beams = keyed("beams", index * scenario.training.redrawn)
        sensing = scenario.training.draw(beams, scenario.link)
        noise_key = keyed("noise", index * (scenario.observations == "fresh"))
        unit = draws.complex_normal(noise_key, sensing.shape)
        impulse = abs(draws.gaussian_mixture(noise_key, sensing.shape, PROBABILITY, 0.0)) == 0
        features = None
        if hasattr(weight, "draw"):
            once = draws.stream(key, "estimator state")
            features = weight.draw(keyed("estimator") if weight.redraw_features else once)
        return sensing.combiner, sensing.precoder, unit, impulse, features

    paths = draw_paths(draws.stream(key, "channel"), scenario.link, PATHS)
    return paths, jax.vmap(at)(np.arange(STEPS))


def dense_trial(cell, drawn, rx, tx, settings):
    """The virtual Ĥ and the `mse` after each step."""
    paths, steps = jax.tree.map(lambda a: np.asarray(a, np.result_type(a.dtype, float)), drawn)
    gains = paths.gains / np.sqrt(np.prod(rx + tx) / PATHS)
    correlation = settings.get("channel.correlation", 0.0)
    h = dense.channel(rx, tx, gains, paths.rx_cosines, paths.tx_cosines, correlation)
    left, right = (dense.dictionary(end, **settings.get("dictionary", {})) for end in (rx, tx))
    step_size = settings.get("step_size", STEP_SIZE)
    x, estimates, errors = np.zeros(left.shape[1] * right.shape[1]), [], []
    for step in range(STEPS):
        w, f, unit, impulse, features = jax.tree.map(lambda a: a[step], steps)  # noqa: B023
        if "training" not in settings:
            w, f = dense.dictionary(rx), dense.dictionary(tx)
        noise = unit * np.sqrt(10 ** (-SNR_DB / 10) * np.where(impulse, RATIO, 1))
        y = dense.vec(w.conj().T @ h @ f + noise)
        if features is None:
            gamma = getattr(cell.estimator.weight, "kernel_gamma", 0)
            weight = functools.partial(dense.mcc_weight, gamma=gamma)
        else:
            angles = {
                "frequencies": 2 * np.pi * features[:, :2],
                "phases": 2 * np.pi * features[:, 2],
            }
            weight = functools.partial(dense.rff_weight, **angles)
        q = dense.sensing(w, f, left, right)
        pull = step_size * (cell.estimator.weight.zero_attraction or 0) * np.sign(x)
        x = -pull + dense.update(
            x, q, y, weight, step_size, cell.estimator.domain(cell.scenario.link)
        )
        estimate = left @ x.reshape(left.shape[1], -1, order="F") @ right.conj().T
        estimates.append(dense.dictionary(rx).conj().T @ estimate @ dense.dictionary(tx))
        errors.append(np.mean(abs(h - estimate) ** 2))
    return np.array(estimates), np.array(errors)


RFF = {"type": "rff_mcc", "features": 10, "kernel_scale": 0.5}
MCC = {"type": "mcc", "kernel_gamma": GAMMA}
HYBRID, PHASES = {"type": "hybrid", "beams": 5}, {"type": "random_phase", "rx_beams": 5}
FINE = {"dictionary": {"oversampling": 2}, "step_size": STEP_SIZE / 8}
ON_MEASUREMENTS = {"error_domain": "measurement"}
REDRAWN = {"type": "random_phase", "redraw": True, "phase_bits": 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        pytest.param(RFF, {}, marks=core),
        pytest.param(RFF, {"training": HYBRID, "rf_chains": 3}),
        pytest.param(RFF, {"training": PHASES, "channel.correlation": 0.6}, marks=core),
        pytest.param(RFF, FINE),
        pytest.param(MCC | {"zero_attraction": 0.02}, FINE | {"training": PHASES}, marks=slow),
        pytest.param(MCC | ON_MEASUREMENTS, FINE | {"training": HYBRID}, marks=slow),
        pytest.param({"type": "lms"}, {"dictionary": {"spacing": "angle"}}, marks=slow),
        pytest.param(MCC | ON_MEASUREMENTS, {"training": REDRAWN}, marks=slow),
        pytest.param(RFF | {"redraw_features": False}, {"observations": "fixed"}, marks=slow),
        pytest.param(RFF, {"training": HYBRID, "precision": "float64"}, marks=slow),
    ],
)
def test_every_step_agrees(estimator, settings):
    rx, tx = [4, 2], [6, 1]
    experiment = {
        "seed": 7,
        "iterations": STEPS,
        "rx_array": rx,
        "tx_array": tx[0],
        "snr_db": SNR_DB,
        "step_size": STEP_SIZE,
        "channel": {"paths": PATHS},
        "noise": {"probability": PROBABILITY, "variance_ratio": RATIO},
        "estimators": {"it": estimator},
    }
    cell = config.load(experiment, settings).rows[0].cell
    simulation = Simulation([cell], devices.select("cpu"), settings.get("precision", "float32"))
    estimates = engine_estimates(simulation)
    ((outcomes,),) = simulation.run(np.arange(TRIALS))
    drawn = jax.jit(functools.partial(draws_of, cell))
    for trial in range(TRIALS):
        expected, errors = dense_trial(cell, drawn(trial), rx, tx, settings)
        scale = abs(expected).max()
        np.testing.assert_allclose(estimates[:, trial], expected, atol=1e-4 * scale)
        np.testing.assert_allclose(outcomes.curves[trial, 1:], errors, rtol=1e-3)
        assert errors[-1] < 0.9 * errors[0]
