"""The rows of the breadth benchmark, read off the package's parts, and the config of each."""

import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmw_jax import config, parts
from mmw_jax.config import text
from mmw_jax.engine.simulation import traced_trial
from mmw_jax.estimators import BatchEstimator, Estimator
from mmw_jax.impairments import Impairment
from mmw_jax.metrics import Metric
from mmw_jax.parts import tracing, values
from mmw_jax.scenario import Scenario, ScenarioSettings
from mmw_jax.settings import InputError
from mmw_jax.trial import DEFAULT_ITERATIONS

BASELINE, CAPTURE = "lms", "estimate"
ONE_BLOCK = {"training": {"type": "random_phase"}, "iterations": 1}
"""Where batch estimators and metrics run. At 32×32, that is 256 measurements."""
ENTRIES = {"cpu": 2**14, "gpu": 2**22, "tpu": 2**22}
"""The entries of H in all trials of a row together. A larger H gets two shorter trials."""
SUBCARRIERS = 64
KINDS: dict[str, Any] = {
    **{key: one.kind for key, one in parts.settings(ScenarioSettings).items() if one.kind},
    "estimators": Estimator,
    "impairments": Impairment,
    "metrics": Metric,
}


class Size(NamedTuple):
    rx_array: list[int]
    tx_array: list[int]

    def __str__(self) -> str:
        return "×".join(str(end).replace(" ", "") for end in self)


SIZES = {"small": Size([8, 4], [8, 4]), "large": Size([8, 8], [8, 8])}


class Row(NamedTuple):
    name: str
    changes: dict[str, Any]
    """The keys in which its config differs from that of plain `lms`."""

    def config(self, size: Size, folder: Path, backend: str = "cpu") -> dict[str, Any]:
        """Its config at that size. The files that it reads are made in `folder`."""
        found: dict[str, Any] = {"estimators": [BASELINE]} | self.changes
        if "subcarriers" in found:
            size = Size(*([-(-end[0] // 2), *end[1:]] for end in size))
        shape = math.prod(size.rx_array), math.prod(size.tx_array)
        for key, samples in {"channel": (64, *shape), "noise": (2**18,)}.items():
            if "path" in found.get(key, ()):
                np.save(path := folder / f"{key}.npy", _normal(samples))
                found[key] = found[key] | {"path": str(path)}
        trials = ENTRIES[backend] / math.prod(shape) / found.get("subcarriers", 1)
        iterations = max(100, round(DEFAULT_ITERATIONS * min(1, trials)))
        counts = {"trials": 2 * max(1, int(trials / 2)), "iterations": iterations}
        return counts | size._asdict() | found

    def wideband(self) -> "Row":
        """The same with many subcarriers. Its arrays have half the columns."""
        return Row(f"{self.name}, K = {SUBCARRIERS}", self.changes | {"subcarriers": SUBCARRIERS})


def _normal(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j]


def write_capture(settings: dict[str, Any], path: Path, trial: int) -> None:
    """The first block of one trial of a config, as a user's capture."""
    keys = settings.keys() & parts.settings(ScenarioSettings)
    scenario = Scenario.create(**{key: settings[key] for key in keys})
    _, block = scenario.source(trial)(scenario.init(trial), 0)
    np.savez(path, Y=block.measurements, W=block.sensing.combiner, F=block.sensing.precoder)


def _types(key: str) -> dict[str, type]:
    """The built-in parts for a key of the config, with the default one first."""
    default = getattr(ScenarioSettings(), key, None)
    return dict(sorted(parts.built_in(KINDS[key]).items(), key=lambda x: x[1] is not type(default)))


def _row(key: str, name: str, **settings: Any) -> Row:
    """The part of that type, with those settings, in place of the default one."""
    cls = parts.built_in(KINDS[key])[name]
    part: dict[str, Any] = {"type": name} if parts.has_types(cls) else {}
    part |= {"path": None} if "path" in parts.settings(cls) else {}
    changes: dict[str, Any] = {key: part | settings}
    if key in ("estimators", "impairments", "metrics"):
        changes = {key: {name: changes[key]}}
    if issubclass(cls, BatchEstimator | Metric):
        changes = ONE_BLOCK | {"estimators": ["ls"]} | changes
    named = [name] * (parts.has_types(cls) or not settings)
    named += [field if value is True else f"{field}: {value}" for field, value in settings.items()]
    return Row(", ".join(named).replace("False", "false"), changes)


def part_rows() -> Iterator[Row]:
    """Plain `lms`, which stands for the default parts too, and a row for each other part."""
    yield _row("estimators", BASELINE)
    for key in KINDS:
        for name, cls in _types(key).items():
            if name != BASELINE and cls is not type(getattr(ScenarioSettings(), key, None)):
                yield _row(key, name)


def named_rows() -> Iterator[Row]:
    """Those that no rule finds."""
    yield (fine := _row("dictionary", "dictionary", oversampling=2))
    yield Row(f"mcc, {fine.name}", fine.changes | _row("estimators", "mcc").changes)
    yield from (_row("training", name, redraw=True) for name in ("hybrid", "random_phase"))
    yield Row(CAPTURE, ONE_BLOCK)
    yield from (coarse := _row("adc", "adc", bits=3), coarse.wideband())
    yield _row("adc", "adc", bits=3, agc="rms")
    yield Row(
        f"robust_nomp, {coarse.name}", coarse.changes | _row("estimators", "robust_nomp").changes
    )
    yield _row("calibration", "calibration", phase_deg=5)
    yield _row("impairments", "phase_noise").wideband()
    yield _row("metrics", "ber").wideband()
    folder = text.find("learned").parent
    plug_in = {"type": f"{folder}/unrolled.py:Unrolled", "weights": f"{folder}/unrolled.npz"}
    yield Row("unrolled", ONE_BLOCK | {"estimators": {"unrolled": plug_in}})


def wideband_rows() -> Iterator[Row]:
    """Each channel model, each batch estimator that takes the whole band, and a few others."""
    joint = [k for k, cls in _types("estimators").items() if getattr(cls, "wideband", False)]
    for name in (BASELINE, "auto_mcc", "rff_mcc", "ls", *joint):
        yield _row("estimators", name).wideband()
    yield _row("estimators", "auto_mcc", error_domain="beamspace").wideband()
    for name, cls in list(_types("channel").items())[1:]:
        if "path" not in parts.settings(cls):
            yield _row("channel", name).wideband()


def setting_rows(wanted: Callable[[Row], bool]) -> Iterator[Row]:
    """For each flag or choice of words, the first value that gives another program.

    A setting that several parts share is tried on the first of them, and with many subcarriers if
    it changes nothing with one.
    """
    for key in KINDS:
        owners: dict[str, tuple[str, parts.Setting]] = {}
        for name, cls in _types(key).items():
            owners = {field: (name, one) for field, one in parts.settings(cls).items()} | owners
        for field, (name, setting) in sorted(owners.items()):
            tried = [(_row(key, name, **{field: x}), _row(key, name)) for x in _choices(setting)]
            for row, plain in (*tried, *((a.wideband(), b.wideband()) for a, b in tried)):
                if wanted(row) and _program(row) not in (None, _program(plain)):
                    yield row
                    break


def _choices(setting: parts.Setting) -> list[Any]:
    if setting.kind:
        types = parts.built_in(setting.kind)
        return [name for name, cls in types.items() if not isinstance(setting.default, cls)]
    members = (True, False) if setting.hint is bool else values.members(setting.hint)
    return [one for one in members if isinstance(one, str | bool) and one != setting.default]


_programs: dict[str, str | None] = {}


def _program(row: Row) -> str | None:
    """The digest of what the row computes on a small link, or None if its config is refused."""
    if row.name not in _programs:
        with tempfile.TemporaryDirectory() as folder:
            try:
                cell = config.load(row.config(Size([2, 2], [4]), Path(folder))).rows[0].cell
                _programs[row.name] = tracing.program_digest(
                    tracing.trace(traced_trial, cell.model)
                )
            except InputError:
                _programs[row.name] = None
    return _programs[row.name]


def rows(only: list[str] | None = None) -> list[Row]:
    """All rows, or those whose names hold any of these texts. Plain `lms` is always the first."""

    def wanted(row: Row) -> bool:
        return only is None or row.name == BASELINE or any(word in row.name for word in only)

    found = [
        *filter(wanted, (*part_rows(), *named_rows(), *wideband_rows())),
        *setting_rows(wanted),
    ]
    distinct = {row.name: row for row in found}
    return sorted(distinct.values(), key=lambda row: "subcarriers" in row.changes)
