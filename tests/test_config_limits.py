"""Past a limit, a config is refused before it can use much time or memory."""

import subprocess
import sys

import pytest

from mmw_jax import InputError, config

NINE_FOLD = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
RANGES = "".join(f"  e{n}: {{type: lms, warm_start: 0:9998}}\n" for n in range(100))

TOO_MUCH = {
    "bytes": ("#" * (128 * 1024 + 1), "128 KiB"),
    "depth": ("seed: " + "[" * 40 + "]" * 40, "more than 32 levels"),
    "depth beyond the parser": ("seed:\n" + "- " * 60_000, "more than 32 levels"),
    "an alias of itself": ("seed: &a [*a]", "an alias contains itself"),
    "aliases of lists": ("a0: &a0 [1]\n" + NINE_FOLD, "more than 100,000 values"),
    "aliases of long text": (f"a: &a {'x' * 50_000}\nseed: [[{'*a,' * 300}]]", "100,000 values"),
    "ranges": ("estimators:\n" + RANGES, "more than 100,000 values"),
    "one range": ("snr_db: 0:1e-999:1e999", "more than 10,000 values"),
    "rows": ("seed: 0:5000", "gives 10,002 rows .* the limit is 10,000"),
    "axes": ("sweep:\n" + "".join(f" c{n}: {{a: , b: }}\n" for n in range(99)), "over 1e15 rows"),
    "digits": ("seed: 0x" + "f" * 100_000, "more than 100 digits"),
    "digits as text": (f"seed: '{'1' * 100_000}'", "seed: must be a whole number"),
    "antennas": ("rx_array: [25, 41]", "1 to 1024 antennas"),
    "coefficients": ("array: 1024\ndictionary: {oversampling: 3}", "the limit is 4,194,304"),
    "trials": ("trials: 10000001", "≤ 1e7"),
    "problems": ("".join(f"key{n}: 1\n" for n in range(200)), "has at least 100 problems"),
}


@pytest.mark.parametrize(("content", "message"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused_in_a_short_message(tmp_path, content, message):
    (tmp_path / "large.yaml").write_text(content)
    with pytest.raises(InputError, match=message) as caught:
        config.load(tmp_path / "large.yaml")
    assert len(str(caught.value)) < 10_000


def test_the_limits_themselves_are_allowed(tmp_path):
    content = "trials: 1e7\narray: [1024, 1]\ndictionary: {oversampling: 2}\n"
    (tmp_path / "large.yaml").write_text(content.ljust(128 * 1024, "#"), newline="")
    row = config.load(tmp_path / "large.yaml").rows[0]
    assert (row.trials("cpu"), row.cell.scenario.link.beamspace_shape) == (10**7, (2048, 2048))


def test_an_endless_python_range_is_refused():
    with pytest.raises(InputError, match="seed: has more than 10,000 values"):
        config.load({"seed": range(10**15)})


@pytest.mark.slow
def test_the_most_rows_load():
    assert len(config.load({"snr_db": "0:99", "seed": "1:50"}).rows) == 10_000


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from mmw_jax import cli
for path in sys.argv[1:]:
    try:
        cli.main(["sweep", "--config", path])
    except SystemExit as stop:
        print(stop.code)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_the_command_refuses_each_within_2_gib(tmp_path):
    paths = [tmp_path / f"{name}.yaml" for name in TOO_MUCH]
    for path in paths:
        path.write_text(TOO_MUCH[path.stem][0])
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stdout.split() == ["2"] * len(paths), done.stderr
    assert "Traceback" not in done.stderr
