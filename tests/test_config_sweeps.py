"""Axes, labelled cases, and what `--set` does to them."""

import pytest

from mmw_jax import config
from mmw_jax.estimators import AdaptiveFilter, Harmonic, Huber, Lms, Mcc, RffMcc
from mmw_jax.noise import AlphaStable, BernoulliGaussian, Gaussian, MarkovBursts

CASES = "sweep: {case: {mild: {snr_db: 30, step_size: 3e-3}, 1.10: {snr_db: 0}}}"
NOISES = "sweep: {model: {a: {noise: gaussian}, b: {noise: {type: markov_bursts}}}}"
WIDTHS = """\
estimators: {lms: , wide: {type: mcc, warm_start: 9}}
sweep: {estimators.wide.kernel_gamma: [1, 2]}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, *overrides):
        default = "" if "estimators:" in content else "\nestimators: [lms]"
        (tmp_path / "mine.yaml").write_text(content + default, encoding="utf-8")
        return config.load(tmp_path / "mine.yaml", overrides)

    return load


def labels(study):
    return {axis.name: axis.labels for axis in study.axes}


def each(study, name):
    return [getattr(row.cell.scenario, name) for row in study.rows]


def estimators(study):
    return {row.name: row.cell.estimator for row in study.rows}


def test_the_axes_make_a_full_product(load):
    study = load("sweep: {array: [[4, 2], 16], snr_db: [0, 10], noise: {probability: 0.2}}")
    assert labels(study) == {
        "array": ["[4, 2]", "16"],
        "snr_db": [0, 10],
        "noise.probability": [0.2],
    }
    assert [row.index for row in study.rows] == [(0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 1, 0)]
    assert [link.rx.size for link in each(study, "link")] == [8, 8, 16, 16]
    assert each(study, "snr_db") == [0, 10, 0, 10]
    assert each(study, "noise") == [BernoulliGaussian(0.2)] * 4


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sweep: {snr_db: 10}", {"snr_db": [10]}),
        ("snr_db: 10:-10:-10", {"snr_db": [10, 0, -10]}),
        ("seed: 1:3", {"seed": [1, 2, 3]}),
        ("noise: {probability: 0.1:0.1:0.3}", {"noise.probability": [0.1, 0.2, 0.3]}),
        ("trials: [4, 1e1]", {"requested_trials": [4, 10]}),
        ("array: [4, 8]", {}),
        ("array: [4, 8, 16]", {"array": [4, 8, 16]}),
        ("array: 16:-8:8", {"array": [16, 8]}),
        ("sweep: {array: [16, 32]}", {"array": [16, 32]}),
        ("training: [dft, {type: hybrid, beams: 8}]", {"training": ["dft", "hybrid, beams=8"]}),
        ("training: {type: [DFT, hybrid], beams: 8}", {"training.type": ["dft", "hybrid"]}),
        ("channel: {on_grid: [true, false]}", {"channel.on_grid": ["true", "false"]}),
        (
            "estimators: {lms: {momentum: [None, 0.5]}}",
            {"estimators.lms.momentum": ["none", "0.5"]},
        ),
        (
            "sweep: {noise: [bernoulli_gaussian], seed: 1}",
            {"noise": ["bernoulli_gaussian"], "seed": [1]},
        ),
    ],
)
def test_what_makes_an_axis(load, content, expected):
    assert labels(load(content)) == expected


def test_cases_vary_keys_together_and_keep_their_labels_as_text(load):
    study = load(CASES)
    assert labels(study) == {"case": ["mild", "1.10"]}
    assert each(study, "snr_db") == [30, 0]
    assert [row.cell.estimator.step_size for row in study.rows] == [3e-3, 7e-3]


def test_a_mapping_changes_only_its_keys_unless_it_has_a_type(load):
    study = load("""\
noise: {type: markov_bursts, probability: 0.1}
sweep:
  case:
    nested: {noise: {variance_ratio: 10}}
    dotted: {noise.variance_ratio: 10}
    whole: {noise: {type: markov_bursts, variance_ratio: 10}}
    as it is:
""")
    assert each(study, "noise") == [
        *[MarkovBursts(0.1, 10.0)] * 2,
        MarkovBursts(0.01, 10.0),
        MarkovBursts(0.1),
    ]


def test_a_swept_type_keeps_the_settings_that_it_shares(load):
    study = load("noise: {probability: 0.1}\nsweep: {noise.type: [gaussian, markov_bursts]}")
    assert each(study, "noise") == [Gaussian(), MarkovBursts(0.1)]


def test_an_estimators_axis_multiplies_its_rows_only(load):
    study = load(WIDTHS + "snr_db: [0, 10]")
    assert len(study.rows) == 6
    assert [axis.name for axis in study.shared_axes] == ["snr_db"]
    assert estimators(study) == {
        "lms": AdaptiveFilter(Lms(), 7e-3),
        "wide (kernel_gamma=1.0)": AdaptiveFilter(Mcc(1.0, warm_start=9), 7e-3),
        "wide (kernel_gamma=2.0)": AdaptiveFilter(Mcc(2.0, warm_start=9), 7e-3),
    }


def test_a_case_reaches_into_an_estimator_that_an_axis_replaces(load):
    study = load("sweep: {case: {a: {estimators.lms.momentum: 0.5}}, estimators.lms: [mcc, huber]}")
    assert list(estimators(study).values()) == [
        AdaptiveFilter(weight(momentum=0.5), 7e-3) for weight in (Mcc, Huber)
    ]


def test_a_label_may_hold_dots_and_capitals(load):
    study = load("estimators: {MCC 0.5: {type: mcc}}", "estimators.mcc 0.5.Kernel_Gamma=0.5")
    assert estimators(study) == {"MCC 0.5": AdaptiveFilter(Mcc(0.5), 7e-3)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sweep: {array: [8, 4]}", r"sweep.array: is ambiguous. Write \[\[8, 4\]\] for one"),
        ("sweep: {snr: [1, 2]}", "sweep.snr: unknown key. Did you mean 'snr_db'"),
        ("sweep: {p: [0, 1]}", "sweep.p: unknown key. Did you mean 'noise.probability'"),
        ("sweep: {noise.probabilty: [0, 1]}", "noise.probabilty: .* mean 'probability'"),
        ("sweep: {estimators.lsm.momentum: 0}", ".*no estimator has the label 'lsm'. .* 'lms'"),
        ("sweep: {estimators: [lms, mcc]}", ".*as a whole cannot be swept"),
        ("sweep: [snr_db]", "sweep: must map keys to values"),
        ("sweep: {snr_db: []}", "sweep.snr_db: has no values"),
        ("sweep: {snr_db: [1, 1.0]}", "sweep.snr_db: lists 1.0 twice"),
        ("sweep: {snr_db: {start: 0, stop: 30}}", "sweep.snr_db: must be a list, or a range"),
        ("sweep: {mse_db: {a: {seed: 1}}}", "sweep.mse_db: is the name of a result"),
        ("sweep: {c: {a: {type: gaussian}}}", "sweep.c: a case says whose type"),
        ("sweep: {c: {a: {seed: [1, 2]}}}", "seed: .*One value belongs here"),
        ("sweep: {c: {a: {noise: [gaussian]}}}", "noise: takes one value here"),
        ("sweep: {c: {a: {channel.paths: 1, channel: {paths: 2}}}}", ".*channel.paths twice"),
        ("{seed: [1, 2], sweep: {seed: 3}, estimators: lms}", "seed: is swept twice"),
        ("sweep: {c: {a: {seed: 1}}, seed: [1, 2]}", "seed: is swept twice"),
        ("sweep: {channel: [{type: geometric, paths: 3}], channel.paths: 1}", ".*swept twice"),
        ("sweep: {noise: [gaussian], noise.type: [gaussian]}", "noise.type: is swept twice"),
        ("array: [4, 8, 16]\nrx_array: 2\ntx_array: 2", "array: changes nothing"),
        ("step_size: [1, 2]\nestimators: {lms: {step_size: 1}}", "step_size: changes nothing"),
    ],
)
def test_a_bad_sweep_is_refused(load, content, message):
    with pytest.raises(config.ConfigError, match=f"has 1 problem:\n  line 1: {message}"):
        load(content)


@pytest.mark.parametrize(
    ("content", "overrides", "expected"),
    [
        ("snr_db: [1, 2]\nseed: 1:2", ["snr_db=5"], {"seed": [1, 2], "snr_db": [5]}),
        ("sweep: {snr_db: [1, 2]}", ["SNR_dB = 0:10:20"], {"snr_db": [0, 10, 20]}),
        ("sweep: {snr_db: [1, 2]}", ["sweep.snr_db=7"], {"snr_db": [7]}),
        ("sweep: {snr_db: [1, 2]}", ["sweep={}"], {}),
        ("sweep: {array: [[8, 4], [8, 8]]}", ["array=[4,4]"], {"array": ["[4, 4]"]}),
        ("seed: 1", ["seed=[1,2]"], {"seed": [1, 2]}),
        ("seed: 1", ["training.type=[dft,hybrid]"], {"training.type": ["dft", "hybrid"]}),
        (CASES, ["case=1.10"], {"case": ["1.10"]}),
        (CASES, ["sweep.case=[mild]"], {"case": ["mild"]}),
        ("noise: {probability: [0, 1]}", ["noise.type=gaussian"], {}),
        ("noise: {probability: [0, 1]}", ["noise=gaussian"], {}),
        ("noise: {probability: [0]}", ["noise.type=markov_bursts"], {"noise.probability": [0]}),
        (WIDTHS, ["estimators=lms"], {}),
    ],
)
def test_set_replaces_narrows_or_drops_an_axis(load, content, overrides, expected):
    assert labels(load(content, *overrides)) == expected


@pytest.mark.parametrize(
    ("override", "expected"),
    [("snr_db=5", [5, 5]), ("snr_db=[5,6]", [5, 6, 5, 6]), ("sweep.snr_db=[5,6]", [5, 6, 5, 6])],
)
def test_set_wins_over_cases(load, override, expected):
    study = load(CASES, override)
    assert each(study, "snr_db") == expected
    assert study.rows[0].cell.estimator.step_size == 3e-3


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["noise.type=gaussian"], Gaussian()),
        (["noise.type=markov_bursts"], MarkovBursts()),
        (["noise.type=bernoulli_gaussian"], BernoulliGaussian(0.1)),
        (["noise.alpha=1.2", "noise.type=alpha_stable"], AlphaStable(1.2)),
        (["noise.alpha=1.2", "noise=alpha_stable"], AlphaStable(1.2)),
        (["noise={variance_ratio: 5}"], BernoulliGaussian(0.1, 5.0)),
        (["noise.probability=0.2", "noise.probability=0.3"], BernoulliGaussian(0.3)),
    ],
)
def test_set_on_a_type_drops_the_old_types_settings(load, overrides, expected):
    assert each(load("noise: {probability: 0.1}", *overrides), "noise") == [expected]


def test_set_reaches_the_cases_whose_type_has_the_key(load):
    study = load(NOISES, "noise.burst_length=7", "noise.probability=0.2")
    assert each(study, "noise") == [Gaussian(), MarkovBursts(0.2, burst_length=7.0)]


def test_set_on_one_back_ends_trials_leaves_the_others(load):
    (row,) = load("trials: 8", "trials.gpu=1e3").rows
    assert [row.trials(backend) for backend in ("cpu", "gpu", "tpu")] == [8, 1000, 8]


def test_set_chooses_estimators_by_label_and_adds_others(load):
    study = load(WIDTHS, "estimators=[rff_mcc,wide]", "estimators.wide.kernel_gamma=3")
    assert list(estimators(study).items()) == [
        ("rff_mcc", AdaptiveFilter(RffMcc(), 7e-3)),
        ("wide (kernel_gamma=3.0)", AdaptiveFilter(Mcc(3.0, warm_start=9), 7e-3)),
    ]
    added = ["estimators.x.schedule.hold=5", "estimators.x.schedule=harmonic", "estimators.x=huber"]
    assert estimators(load("seed: 1", *added)) == {
        "lms": AdaptiveFilter(Lms(), 7e-3),
        "x": AdaptiveFilter(Huber(schedule=Harmonic(hold=5.0)), 7e-3),
    }


def test_set_from_python_takes_objects():
    study = config.load("scenario2", {"noise": Gaussian(), "snr_db": range(2), "array": (4, 2)})
    assert labels(study) == {"array": ["[4, 2]"], "snr_db": [0, 1]}
    assert each(study, "noise") == [Gaussian()] * 6


@pytest.mark.parametrize(
    ("content", "override", "message"),
    [
        ("seed: 1", "snr_db", "snr_db: must be KEY=VALUE"),
        ("seed: 1", "snr=3", "snr: unknown key. Did you mean 'snr_db'"),
        ("seed: 1", "snr_db=[1,2", "snr_db: the text is not valid YAML"),
        ("seed: 1", "array=8,4", r"array: .*write \[8, 4\]"),
        ("seed: 1", "estimators.lsm.momentum=0", ".*no such label. Did you mean 'lms'"),
        ("rx_array: 2\ntx_array: 2", "array=4", "array: changes nothing"),
        (CASES, "case=mil", "case: no such case. Did you mean 'mild'"),
        (NOISES, "noise.alpha=1", "noise.alpha: unknown key .* of alpha_stable"),
        ("channel: [{paths: 1}, {paths: 3}]", "channel.paths=2", ".*'channel' lists values of it"),
        ("seed: [1, 2]", "sweep.case={a: {seed: 3}}", "seed: is swept twice"),
    ],
)
def test_a_bad_set_is_refused(load, content, override, message):
    with pytest.raises(config.ConfigError, match=f"has 1 problem:\n  --set: {message}"):
        load(content, override)
