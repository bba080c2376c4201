"""A config as people save and type it gives the clean result, or a message with the cause."""

import numpy as np
import pytest

from mmw_jax import Experiment, InputError, cli, config
from mmw_jax.arrays import Geometry
from mmw_jax.channels import Geometric
from mmw_jax.config import text
from mmw_jax.estimators import AdaptiveFilter, Harmonic, Lms, Mcc, RffMcc
from mmw_jax.noise import BernoulliGaussian

CLEAN = """\
# Γ = 100, and μ is small.
trials: 10000
step_size: 0.003
array: [4, 2]
noise:
  type: bernoulli_gaussian
  probability: 0.1
estimators:
  paper: {type: rff_mcc, features: exact}
sweep:
  snr_db: [0, 5, 10]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "mine.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(path)

    return load


def problems(load, content):
    with pytest.raises(config.ConfigError) as caught:
        load(content)
    return [line.strip() for line in str(caught.value).splitlines()[1:]]


@pytest.mark.core
def test_a_config_becomes_its_cells(load):
    study = load(CLEAN)
    assert study.name == "mine"
    assert [row.cell.scenario.snr_db for row in study.rows] == [0, 5, 10]
    row = study.rows[0]
    assert row.trials("gpu") == 10_000
    assert row.cell.estimator == AdaptiveFilter(RffMcc("exact"), 0.003)
    assert row.cell.scenario.noise == BernoulliGaussian(0.1, 100.0)
    assert row.cell.scenario.link.rx == row.cell.scenario.link.tx == Geometry(4, 2)


def test_the_defaults_are_the_papers_scenario_2():
    lms, paper = config.load({}).rows
    assert (lms.label, paper.label) == ("lms", "rff_mcc")
    assert (lms.trials("cpu"), lms.trials("tpu"), lms.cell.iterations) == (32, 2048, 5000)
    assert paper.cell.estimator == AdaptiveFilter(RffMcc(64, 1.0), 7e-3)
    scenario = lms.cell.scenario
    assert (scenario.link.rx, scenario.link.rf_chains, scenario.snr_db) == (Geometry(8, 4), 8, 20)
    assert scenario.noise == BernoulliGaussian(0.01, 100.0)
    assert scenario.channel == Geometric(2).prepare(scenario.link, 0)


def test_unequal_ends_and_the_rf_chains_that_fit():
    link = (
        config.load({"array": 16, "rx_array": [2, 2], "tx_array": "None"})
        .rows[0]
        .cell.scenario.link
    )
    assert (link.rx, link.tx, link.chains) == (Geometry(2, 2), Geometry(16), (4, 8))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_as_editors_save_it(load, encoding, newline):
    assert load(CLEAN.replace("\n", newline).encode(encoding)).resolved == load(CLEAN).resolved


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("10000", "1e4"),
        ("10000", "10_000"),
        ("10000", "'10000'"),
        ("0.003", "3e-3"),
        ("0.003", ".3E-2"),
        ("[0, 5, 10]", "0:5:10"),
        ("[0, 5, 10]", "0:5:14"),
        ("[0, 5, 10]", "[0:5:5, 10]"),
        ("[0, 5, 10]", "[0 5 10]"),
        ("[0, 5, 10]", "\n  - 0\n  - 5\n  - 010"),
        ("[4, 2]", "[4 2]"),
        ("sweep:\n  snr_db", "snr_db"),
        ("snr_db", "SNR_dB"),
        ("step_size", "Step-Size"),
        ("type: bernoulli_gaussian", "Type: BernoulliGaussian"),
        ("  type: bernoulli_gaussian\n", ""),
        ("rff_mcc", "RFF-MCC"),
        ("exact", "Exact"),
        ("  paper:", "  - paper:"),
        ("{type: rff_mcc,", "{<<: {type: rff_mcc, features: 4},"),
        ("trials", "---\ntrials"),
    ],
)
def test_as_people_type_it(load, clean, typed):
    assert clean in CLEAN
    assert load(CLEAN.replace(clean, typed)).resolved == load(CLEAN).resolved


@pytest.mark.parametrize(
    ("content", "start", "advice"),
    [
        ("seed: 1\ntrails: 3", "line 2: trails: unknown key", "mean 'trials'? Allowed: seed, "),
        ("mu: 0.1", "line 1: mu: unknown key", "mean 'step_size'?"),
        ("noise:\n  Γ: 10", "line 2: noise.γ: unknown key", "mean 'variance_ratio'?"),
        ("noise:\nprobability: 0.1", "line 2: probability: unknown", "belong under 'noise'"),
        ("noise.probability: 0.1", "line 1: noise.probability: unknown", "nest them"),
        ("noise: {probability:0.1}", "line 1: noise.probability:0.1: ", "needs a space"),
        ("noise: {probability: 0,5}", "line 1: noise.5: ", "write 0.5"),
        ("training: {beams: 8}", "line 1: training.beams: unknown key for dft", "of hybrid, "),
        ("noise:\n  type: gausian", "line 2: noise.type: unknown type", "mean 'gaussian'?"),
        ("estimators: {a: {step_size: 1}}", "line 1: estimators.a: needs a 'type'", "auto_mcc"),
        ("estimators: lms, mcc", "line 1: estimators.", "[brackets]"),
        ("estimators: [lms, lms]", "line 1: estimators: lists lms twice", "a label"),
        ("estimators: {}", "line 1: estimators: must map labels", "{type: lms}"),
        ("dictionary: 2", "line 1: dictionary: must hold settings", "oversampling"),
        ("dictionary: {spacing: cosin}", "line 1: dictionary.spacing: must", "mean 'cosine'?"),
        ("seed: 1\n\nseed: 2", "line 3: seed: is a duplicate of line 1", "Keep one"),
        ("snr_db: 1\nSNR_dB: 2", "line 2: snr_db: is a duplicate of line 1", "Keep one"),
        ("channel:\n paths: 1\n paths: 1", "line 3: channel.paths: is a duplicate", "line 2"),
        ("trials: {cpu: 1, CPU: 2}", "line 1: trials: sets a key twice", "Keep one"),
        ("trials: {cuda: 8}", "line 1: trials: must be", "Allowed: cpu, gpu, tpu"),
        ("trials: 1.5", "line 1: trials: must be a whole number ≥ 1 and ≤ 1e7", "not 1.5"),
        ("trials: true", "line 1: trials: must be", "not true"),
        ("trials: 1,000", "line 1: trials: must be", "no comma"),
        ("snr_db: .nan", "line 1: snr_db: must be a number ≥ -100 and ≤ 250", "not nan"),
        ("step_size: NaN", "line 1: step_size: must be a number > 0", "not 'NaN'"),
        ("step_size: .inf", "line 1: step_size: must be a number > 0", "not inf"),
        ("step_size: 1e40", "line 1: step_size: must be a number > 0", "too large"),
        ("snr_db:", "line 1: snr_db: must be", "not empty"),
        ("snr_db: 20 dB", "line 1: snr_db: must be", "no unit"),
        ("snr_db: −5", "line 1: snr_db: must be", "U+2212 (minus sign)"),
        ("snr_db: 10, 20", "line 1: snr_db: must be", "write [10, 20]"),
        ("snr_db: linspace(0, 30, 7)", "line 1: snr_db: must be", "start:step:stop"),
        ("snr_db: 0:30:5", "line 1: snr_db: the range 0:30:5 holds only 0", "start:step:stop"),
        ("snr_db: 30:5:0", "line 1: snr_db: the range 30:5:0 is empty", "start:step:stop"),
        ("array: 32x32", "line 1: array: '32x32' has two readings", "rx_array: 32 and tx_array"),
        ("tx_array: 8 × 4", "line 1: tx_array: '8 × 4' has two readings", "array: [8, 4]."),
        ("array: (8, 4)", "line 1: array: must be", "write [8, 4]"),
        ("array: [8, 4, 2]", "line 1: array: must be", "a list of 2"),
        ("array: [8, 0]", "line 1: array: must have 1 to 1024 antennas", "not [8, 0]"),
        ("array: 4\nrx_rf_chains: 8", "line 2: rx_rf_chains: must be at most", "4 antennas, not 8"),
        ("data_streams: 9", "line 1: data_streams: must be at most", "8 RF chains"),
        ("training:\n type: hybrid\n beams: 40", "line 3: training.beams: must be", "32 rx"),
        ("estimators:\n ls: {blocks: 5001}", "line 2: estimators.ls.blocks: must", "5000 iter"),
        ("noise: alpha_stable\nsnr_reference: total", "line 2: snr_reference: ", "background"),
        ("channel: gauss_markov\nobservations: fixed", "line 2: observations: ", "Use fresh"),
        ("channel: {type: file}", "line 1: channel.path: is required", "a file's path"),
        ("channel: {type: file, path: ~h.npy}", "line 1: channel.path: there is no", "~h.npy"),
        ('channel: {type: file, path: "C:\\new.npy"}', "line 1: channel.path: ", "forward slash"),
        ('channel: {type: file, path: "C:\\Users"}', "line 1: the text is not", "forward slash"),
        ("noise:\n\tprobability: 0.1", "line 2: the text is not valid YAML", "not tabs"),
        ("estimators:\n lms:\n\xa0\xa0step_size: 1", "line 3: the text holds a no-break", "plain"),
        ("```yaml\nseed: 1\n```", "line 1: the text is not valid YAML", "backticks"),
        ("seed:1\ntrials: 3", "line 2: the text is not valid YAML", "space after each colon"),
        ("seed: 1\n---\nseed: 2", "line 2: the text is not valid YAML", "one document"),
        ("%YAML 1.3\n---\nseed: 1", "the text is not valid YAML", "version"),
        ("seed: !!python/name:os.sep ''", "line 1: the text has the tag", "plain values only"),
        ("seed: 1\n# 32×32".encode("cp1252"), "line 2: the text is not UTF-8", "Save it as"),
        ("# seed: 1", "the config is empty", "snr_db: 20"),
        ("seed = 1", "the config holds no keys, only 'seed = 1'", "snr_db: 20"),
    ],
)
def test_a_fault_gets_one_message_with_its_line_and_the_fix(load, content, start, advice):
    (message,) = problems(load, content)
    assert message.startswith(start)
    assert advice in message


def test_all_problems_come_at_once_in_the_order_of_their_lines(load):
    content = """\
estimators:
  ls: {blocks: 6000}
  mcc: {kernel_gamma: -1, warmstart: 3}
noise: alpha_stable
snr_reference: total
channel: {type: file, path: absent.npy}
seed: 1
seed: 2
sweep:
  snr_db: [0, 10, 1000]
  training.beems: [1, 2]
"""
    assert [message.split(": ")[:2] for message in problems(load, content)] == [
        ["line 2", "estimators.ls.blocks"],
        ["line 3", "estimators.mcc.warmstart"],
        ["line 3", "estimators.mcc.kernel_gamma"],
        ["line 5", "snr_reference"],
        ["line 6", "channel.path"],
        ["line 8", "seed"],
        ["line 10", "snr_db"],
        ["line 11", "training.beems"],
    ]


@pytest.mark.parametrize(
    "content",
    [
        "array: 64x64\nrf_chains: 40\ntraining: {type: hybrid, beams: 48}",
        "iterations: many\nestimators: {ls: {blocks: 6000}}",
        "rf_chains: sixteen\ndata_streams: 12",
    ],
)
def test_a_refused_value_causes_no_false_problem_elsewhere(load, content):
    (message,) = problems(load, content)
    assert message.startswith("line 1: ")


def test_a_name_that_is_near_nothing_gets_the_list_and_no_guess(load):
    (message,) = problems(load, "noise: {xyz: 1}")
    assert message.endswith("gaussian. Allowed: probability, variance_ratio, hits, timing.")


def test_paths_are_relative_to_the_config_and_in_set_to_the_shell(tmp_path, monkeypatch):
    for folder, count in (("project", 3), ("shell", 5)):
        (tmp_path / folder / "data").mkdir(parents=True)
        np.save(tmp_path / folder / "data/h.npy", np.ones((2, 2, count), complex))
    path = tmp_path / "project/mine.yaml"
    path.write_text("array: 2\nchannel: {type: file, path: data\\h.npy, axes: [rx, tx, sample]}")
    monkeypatch.chdir(tmp_path / "shell")
    assert config.load(path).rows[0].cell.scenario.channel.distinct_channels() == 3
    assert (
        config.load(path, "channel.path=data/h.npy")
        .rows[0]
        .cell.scenario.channel.distinct_channels()
        == 5
    )


@pytest.mark.core
def test_python_objects_give_the_config_that_yaml_gives(load):
    experiment = Experiment(
        trials=np.int64(10_000),
        step_size=3e-3,
        array=np.array([4, 2]),
        noise=BernoulliGaussian(probability=np.float64(0.1)),
        estimators={"paper": RffMcc(features="exact")},
        snr_db=np.arange(0, 11, 5),
    )
    assert config.load(experiment).resolved == load(CLEAN).resolved


def test_python_objects_are_checked_as_yaml_is():
    experiment = Experiment(
        trials=0,
        channel=BernoulliGaussian(),
        noise={"type": BernoulliGaussian, "probability": 2, "variance_ratio": float("nan")},
        estimators={
            "a": {"type": Mcc, "kernel_gamma": -1, "schedule": {"type": Harmonic, "half_life": 0}},
            "b": Harmonic(),
        },
    )
    assert {message.split(": ")[0] for message in problems(config.load, experiment)} == {
        "trials",
        "channel.type",
        "noise.probability",
        "noise.variance_ratio",
        "estimators.a.kernel_gamma",
        "estimators.a.schedule.half_life",
        "estimators.b.type",
    }


def test_estimators_in_a_list_are_labelled_by_their_types():
    study = config.load({"estimators": [Lms(), Mcc, "sign", {"type": "huber"}, {"mine": "ls"}]})
    assert [row.label for row in study.rows] == ["lms", "mcc", "sign", "huber", "mine"]


@pytest.mark.parametrize("name", text.bundled())
def test_every_bundled_config_loads_by_name_from_anywhere(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = {"estimators.robust_lmmse.rank": 4} if name == "wideband_cdl" else {}
    study = config.load(name, quick)
    assert study.name == name
    assert study.rows


def test_an_absent_config_gets_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match=r"Did you mean 'scenario2'\? Bundled: .*tracking"):
        config.load("senario2")
    (tmp_path / "mine.yml").touch()
    with pytest.raises(InputError, match=r"Did you mean '.*mine\.yml'"):
        config.load(tmp_path / "mine.yaml")


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_the_command_refuses_with_code_2_and_writes_nothing(tmp_path, monkeypatch, capsys, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("trails: 3\n")
    with pytest.raises(SystemExit, match=r"^2$"):
        cli.main(["sweep", "--config", "mine.yaml", "--set", "snr_db=high", *options])
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("Error: mine.yaml has 2 problems:\n  --set: snr_db: must be")
    assert "line 1: trails" in printed.err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.yaml"]
