import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import mmw_jax
from mmw_jax import InputError, Scenario, config, draws, trial
from mmw_jax.channels import Channel
from mmw_jax.impairments import FrequencyOffset, Impairment, PhaseNoise
from mmw_jax.metrics import Metric


class White(Channel):
    def init(self, key, link, trial):
        return draws.complex_normal(key, link.channel_shape)


class Clock(Impairment):
    def apply(self, samples, slots, key):
        return slots + 0j


class Counter(Impairment):
    def init(self, key):
        return jnp.zeros(())

    def step(self, state, samples, slots, key):
        return jnp.full_like(samples, state), state + 1


LINK = {"rx_array": 5, "tx_array": 3, "rx_rf_chains": 2, "noise": "gaussian"}


def slots(subcarriers):
    """Three groups of receive beams, three transmit beams, and the samples of a symbol."""
    time, row, column = np.indices((subcarriers, 5, 3))
    return row // 2 + 3 * column + time / subcarriers


@pytest.mark.parametrize("subcarriers", [1, pytest.param(4, marks=pytest.mark.core)])
@pytest.mark.parametrize(
    ("impairment", "coherence"),
    [
        (FrequencyOffset(0.02), lambda s: np.cos(2 * np.pi * 0.02 * s)),
        (PhaseNoise(0.05), lambda s: np.exp(-0.05 * s / 2)),
    ],
)
def test_least_squares_has_the_closed_form_error(impairment, coherence, subcarriers):
    scenario = Scenario.create(
        **LINK, subcarriers=subcarriers, channel=White(), impairments=impairment
    )
    errors = mmw_jax.map_trials(lambda n: mmw_jax.simulate(scenario, "ls", n, 1).mse, 20_000)
    expected = 0.01 + np.mean(2 - 2 * coherence(slots(subcarriers)))
    assert np.mean(errors) == pytest.approx(expected, abs=4 * stats.sem(np.float64(errors)))
    assert stats.sem(np.float64(errors)) < 0.01 * expected


def pilots_and_data(impairments, subcarriers=1, **more):
    scenario = Scenario.create(
        **LINK, subcarriers=subcarriers, snr_db=200, impairments=impairments, **more
    )

    def run():
        channel, pilots = trial.pilots(scenario, 0, 3)
        later, key = scenario.after_pilots(0, 3), draws.trial_key(0, 0)
        given = (
            channel,
            jnp.ones((5, 1)),
            jnp.ones((3, 1)),
            jnp.ones((*scenario.link.band, 1, 4)),
            key,
        )
        first = later.send(*given)
        return pilots.stack().measurements, first.samples, later.send(*given, first.clock).samples

    return jax.jit(run)()


def test_time_runs_through_the_beams_and_blocks_and_on_into_the_data():
    pilots, first, second = pilots_and_data(Clock(), subcarriers=2)
    np.testing.assert_allclose(pilots, slots(2) + 9 * np.arange(3)[:, None, None, None], atol=1e-6)
    data = 27 + np.arange(8) + np.array([[0], [0.5]])
    np.testing.assert_allclose(np.concatenate([first, second], -1)[:, 0], data, atol=1e-6)


def test_a_state_lasts_through_the_blocks_and_the_data():
    pilots, *data = pilots_and_data(Counter())
    np.testing.assert_allclose([*pilots[:, 0, 0], *(x[0, 0] for x in data)], range(5), atol=1e-6)


@pytest.mark.slow
def test_an_offset_turns_the_data_from_where_the_pilots_ended():
    plain, turned = (pilots_and_data(given)[2][0] for given in ([], FrequencyOffset(0.013)))
    np.testing.assert_allclose(turned / plain, np.exp(2j * np.pi * 0.013 * np.arange(31, 35)), 1e-4)


def test_impairments_act_in_the_order_given():
    pilots, *_ = pilots_and_data({"z": Clock(), "a": FrequencyOffset(0.25)})
    np.testing.assert_allclose(pilots[0], (slots(1) * 1j ** slots(1))[0], atol=1e-5)


def test_phase_noise_keeps_growing_over_blocks_and_all_chains_share_it():
    scenario = Scenario.create(**LINK, snr_db=100, channel=White(), impairments=PhaseNoise(1e-3))

    def phases(number):
        channel, pilots = trial.pilots(scenario, number, 10)
        return jnp.angle(pilots.stack().measurements / pilots.sensing.measure(channel))

    found = np.asarray(mmw_jax.map_trials(phases, 4000))
    np.testing.assert_allclose(found[:, :, 0], found[:, :, 1], atol=0.02)
    np.testing.assert_allclose(found[:, 1:, 0, 0].var(0), 9e-3 * np.arange(1, 10), rtol=0.1)


@pytest.mark.slow
def test_theory_is_withheld_unless_every_stage_offers_it():
    experiment = {"array": 2, "iterations": 20, "trials": 2, "estimators": "lms"}
    offset = {"impairments": {"frequency_offset": {"cycles_per_slot": [0, 1e-3]}}}
    swept = mmw_jax.run(experiment | offset, quiet=True).squeeze()
    own = mmw_jax.run(experiment | {"impairments": Clock}, quiet=True).squeeze()
    for name in ("theory_db", "crb_db", "paper_eq30_db"):
        assert [*np.isnan(swept[name].values), np.isnan(own[name].item())] == [False, True, True]


@pytest.mark.slow
def test_calibration_has_its_deviations_and_stays_for_a_trial():
    plain = Scenario.create(**LINK, channel={"type": "gauss_markov", "coefficient": 0.9})
    faulty = plain.replace(calibration={"gain_db": 1, "phase_deg": 10})

    def ratios(number):
        return [
            trial.pilots(faulty, number, n)[0] / trial.pilots(plain, number, n)[0] for n in (1, 3)
        ]

    early, late = mmw_jax.map_trials(ratios, 4000)
    np.testing.assert_allclose(early, late, rtol=1e-3)
    assert np.linalg.svd(early[0], compute_uv=False)[1] < 1e-5
    assert np.std(20 * np.log10(abs(early))) == pytest.approx(2**0.5, rel=0.03)
    assert np.std(np.angle(early, deg=True)) == pytest.approx(10 * 2**0.5, rel=0.03)


@pytest.mark.slow
def test_calibration_leaves_least_squares_and_hurts_what_relies_on_paths():
    experiment = {"array": 8, "iterations": 2, "trials": 16, "snr_db": 30, "step_size": 1}
    experiment |= {"channel": {"type": "gauss_markov", "coefficient": 1}}
    experiment |= {"estimators": ["ls", "lms", "oracle_ls"], "calibration": {"phase_deg": [0, 10]}}
    errors = mmw_jax.run(experiment, quiet=True).mse_db.values
    np.testing.assert_allclose(errors[0, :2], errors[1, :2], atol=0.01)
    assert errors[1, 2] > errors[0, 2] + 20


@pytest.mark.slow
def test_calibration_withholds_the_bound_and_keeps_the_filters_theory():
    experiment = {"array": 2, "iterations": 20, "trials": 2, "estimators": "lms"}
    found = mmw_jax.run(experiment | {"calibration": {"gain_db": [0, 1]}}, quiet=True).squeeze()
    assert np.isnan(found.crb_db.values).tolist() == [False, True]
    assert np.isfinite(found.theory_db).all()


def impairment(**methods):
    return type("Mine", (Impairment,), methods)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("phase_nose", "Did you mean 'phase_noise'"),
        ({"phase_noise": {"variance_per_slot": -1}}, "phase_noise.variance_per_slot: must be"),
        (["phase_noise", "phase_noise"], "twice"),
        (impairment(), "must define apply, or init and step"),
        (impairment(apply=lambda self, samples, slots, key: samples[0]), "must keep their shape"),
        (impairment(apply=lambda self, samples, slots, key: abs(samples)), "gives real samples"),
        (impairment(apply=lambda self, x, slots, key: x * np.random.rand()), "outside JAX"),
        (impairment(step=lambda self, state, samples, slots, key: samples), r"\(samples, state\)"),
        (impairment(step=lambda self, state, samples, slots, key: (samples, 1.0)), "loop's state"),
    ],
)
def test_a_bad_impairment_is_named(given, words):
    with pytest.raises(InputError, match=f"(?s)impairments.*{words}"):
        mmw_jax.run({"array": 2, "impairments": given}, quiet=True)


def test_create_replace_and_the_config_agree():
    given = {"wander": {"type": "phase_noise"}, "frequency_offset": {"cycles_per_slot": 0.5}}
    study = config.load({"impairments": given})
    expected = [("wander", PhaseNoise()), ("frequency_offset", FrequencyOffset(0.5))]
    created = Scenario.create(impairments=given)
    for scenario in (study.rows[0].cell.scenario, created, created.replace(array=2)):
        assert list(scenario.impairments.items()) == expected
    assert study.resolved.index("wander") < study.resolved.index("cycles_per_slot: 0.5")


def test_data_need_to_know_when_they_are_sent():
    class Sends(Metric):
        def measure(self, channel, estimate, scenario, key):
            return abs(scenario.send(channel, channel, channel, channel, key).samples).sum()

    scenario, channel = Scenario.create(array=2, impairments="phase_noise"), jnp.eye(2) + 0j
    with pytest.raises(InputError, match="number of pilot `blocks`"):
        trial.measure(scenario, Sends(), 0, channel, channel)
