"""Writes docs/config.md: `python scripts/config_reference.py`.

The tables come from the parts' fields and the strings under them; the rest is in `PAGE`.
"""

import ast
import inspect
import itertools
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from string import Template
from typing import Any

from mmw_jax import parts
from mmw_jax.adc import Adc
from mmw_jax.arrays import Calibration, Dictionary
from mmw_jax.arrays.link import MAX_COEFFICIENTS
from mmw_jax.channels import Channel
from mmw_jax.config import Experiment, experiment, study, text
from mmw_jax.estimators import AdaptiveEstimator, BatchEstimator, Schedule, Weight
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.impairments import Impairment
from mmw_jax.metrics import Metric
from mmw_jax.noise import Noise
from mmw_jax.parts import Part, values
from mmw_jax.scenario.settings import MAX_ANTENNAS
from mmw_jax.training import Training

TARGET = Path(__file__).parents[1] / "docs/config.md"

PAGE = """\
<!-- Written by scripts/config_reference.py. Edit that, or the strings under the fields. -->
# Config reference

A config is one YAML file, and every key has a default. `--dry-run` prints the config with all of
them filled in, as YAML that runs as it is. From Python, `mmw_jax.run` takes the same keys as a
mapping or an `Experiment`, and checks them in the same way; a type's class is its name in
CamelCase, as in `mmw_jax.noise.BernoulliGaussian`.

[Top level](#top-level) · [Sweeps](#sweeps) · [Overrides](#overrides) · [Limits](#limits) ·
[Channel](#channel) · [Calibration](#calibration) · [Dictionary](#dictionary) · [Training](#training) ·
[Impairments](#impairments) · [Noise](#noise) · [ADC](#adc) ·
[Filters](#filters) · [Schedules](#schedules) · [Trackers](#trackers) ·
[Batch estimators](#batch-estimators) · [Metrics](#metrics)

## Top level

$top

- A part is a mapping with a `type`, or the type alone: `noise: gaussian`. A type may be
  [your own](extending.md). An estimator's type defaults to its label: `estimators: [lms, mcc]`.
  An estimator of your own also takes [`weights: FILE`](learning.md).
- Keys and types ignore letter case. `1e4` is a whole number. Paths are relative to the config.
- `array: 32x32` is refused, as it could mean the link or one array. The paper's 32×32 link is
  `array: [8, 4]`.

A bad config ends with exit code 2 and a list of its problems, before anything is computed.

## Sweeps

The run is the full product of the axes.

```yaml
array: 4
estimators:
  lms: {type: lms}
  robust: {type: huber}
sweep:
  snr_db: 0:10:30                          # start:step:stop, stop included
  estimators.robust.threshold: [0.3, 1]    # multiplies this estimator's rows only
  impulses:                                # a name of your own: cases
    mild: {noise.variance_ratio: 10, step_size: 3e-3}
    harsh: {noise.variance_ratio: 100}
```

| Written | Meaning |
|---|---|
| `snr_db: [0, 10]` outside `sweep` | An axis too. So is a range, or a list of types |
| `sweep: {array: [[8, 4], [8, 8]]}` | Two planar arrays. A rising pair such as `[16, 32]` is two linear ones here; `[8, 4]` is refused as ambiguous |
| `sweep: {noise.type: [gaussian, markov_bursts]}` | Each type takes those of the section's settings that it has |
| `sweep: {noise: {a: {type: gaussian}, b: {probability: 0.1}}}` | Whole parts, with labels. Here, in a case and in `--set`, a mapping with a `type` replaces the part, and one without changes only its keys |

No two axes may set the same key. An axis over `trials` is named `requested_trials` in the results.

## Overrides

`--set KEY=VALUE` wins over the whole file, cases included. The value is YAML, so quote brackets
from the shell. A path is relative to the working folder.

| `--set` | Effect |
|---|---|
| `snr_db=25`, `snr_db=0:5:30` | Sets a value or makes an axis. On a swept key, replaces the axis |
| `impulses=mild` | Keeps only these cases |
| `noise.type=alpha_stable` | Drops the old type's settings, and the axes over keys that the new one lacks |
| `noise.alpha=1.2` | Where cases choose the type, reaches those whose type has the key |
| `estimators=[lms,sign]` | Runs only these. A label of the config keeps its settings and axes. So do `metrics` and `impairments` |
| `estimators.new.type=mcc` | Adds an estimator |
| `sweep={}` | Removes every axis |

## Limits

$limits

## Channel

[Models](models.md) explains the channels, beams and noises, and [Data files](data.md) the files.

$channel

## Calibration

$calibration

## Dictionary

$dictionary

## Training

$training

## Impairments

[Impairments](impairments.md) explains them. A type defaults to its label, as an estimator's does.

$impairments

## Noise

$noise

## ADC

[Few-bit ADCs](adc.md) explains the quantiser. `bits: none` in a sweep gives the row without one.

$adc

## Filters

These estimator types are the weights Θ of [one adaptive filter](filters.md). Each takes:

$filter

$weights

## Schedules

The types of a filter's `schedule`.

$schedules

## Trackers

These take one block at a time too, but [have no step size](tracking.md).

$trackers

## Batch estimators

[Choosing an estimator](choosing.md) compares them. Each takes:

$batch

$estimators

### A NumPy function

It takes its own further arguments, `blocks`, and:

$function

## Metrics

A metric's label is one word, and names [its columns](results.md#metrics). Its type defaults to its
label, as an estimator's does, and may be [your own](extending.md#a-metric).

$metrics
"""  # noqa: E501


def meanings(cls: type) -> dict[str, str]:
    """The string under each field of the class and of its bases."""
    found = {}
    for base in filter(parts.is_built_in, reversed(cls.__mro__)):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for field, below in itertools.pairwise(getattr(definition, "body", [])):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                found[ast.unparse(field.target)] = " ".join(ast.literal_eval(below.value).split())
    return found


def written(value: Any) -> str:
    """A default as a config states it."""
    if isinstance(value, Part):
        return parts.type_name(type(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, bool | None):
        return {True: "true", False: "false", None: "null"}[value]
    if isinstance(value, int | float):
        return values.number(value)
    return str(list(value) if isinstance(value, tuple) else value)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def settings_table(cls: type, without: Iterable[str] = ()) -> str:
    rows, meaning = [], meanings(cls)
    for name, setting in parts.settings(cls).items():
        if name in without:
            continue
        default = f"`{written(setting.default)}`"
        if setting.default is parts.REQUIRED or (
            setting.kind and not parts.has_types(setting.kind)
        ):
            default = "" if setting.kind else "required"
        if setting.kind or name in ("estimators", "impairments", "metrics", "sweep"):
            anchor = {"estimators": "filters", "sweep": "sweeps", "schedule": "schedules"}
            anchor["weight"] = "filters"
            allowed = f"[see below](#{anchor.get(name, name)})"
        else:
            allowed = values.describe(setting.hint)
        rows.append([f"`{name}`", default, allowed, meaning[name]])
    return table(["Key", "Default", "Allowed", "Meaning"], rows) if rows else ""


def types(kind: type) -> str:
    """A heading, the first paragraph of the docstring and a table, for each type."""
    paragraphs = []
    for name, cls in parts.built_in(kind).items():
        summary = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0]
        paragraphs += [f"### `{name}`", summary, settings_table(cls, parts.settings(kind))]
    return "\n\n".join(filter(None, paragraphs))


def render() -> str:
    limits = [
        ["The config file", f"{text.MAX_BYTES // 1024} KiB"],
        ["Nesting", f"{text.MAX_DEPTH} levels"],
        ["Values, once aliases and ranges are expanded", f"{text.MAX_VALUES:,}"],
        ["Rows (points × estimators)", f"{study.MAX_ROWS:,}"],
        ["Antennas at one end", f"{MAX_ANTENNAS:,}"],
        ["Coefficients (receive atoms × transmit atoms)", f"{MAX_COEFFICIENTS:,}"],
        ["Trials per row", f"{experiment.MAX_TRIALS:,}"],
    ]
    return Template(PAGE).substitute(
        top=settings_table(Experiment),
        limits=table(["What", "At most"], limits),
        channel=types(Channel),
        calibration=settings_table(Calibration),
        impairments=types(Impairment),
        dictionary=settings_table(Dictionary),
        training=types(Training),
        noise=types(Noise),
        adc=settings_table(Adc),
        filter=settings_table(Weight),
        weights=types(Weight),
        trackers=types(AdaptiveEstimator),
        schedules=types(Schedule),
        batch=settings_table(BatchEstimator),
        estimators=types(BatchEstimator),
        function=settings_table(NumpyEstimator, without=["blocks"]),
        metrics=types(Metric),
    )


if __name__ == "__main__":
    TARGET.write_text(render(), encoding="utf-8")
