"""Tunes settings at each point of a study."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mmw_jax.config import Row, Source, Study, load
from mmw_jax.config.overrides import Overrides
from mmw_jax.config.tree import Keys
from mmw_jax.driver import check
from mmw_jax.engine import devices
from mmw_jax.engine.cache import programs_kept
from mmw_jax.settings import InputError, suggest
from mmw_jax.tune.problem import Objective
from mmw_jax.tune.sampling import DRAWS, Sampler, least_held_out
from mmw_jax.tune.targets import targets, written

DEFAULT_TRIALS = 16


@dataclass(frozen=True)
class Tuned:
    """One estimator's best values at one sweep point."""

    label: str
    point: dict[str, Any]
    """The point's label on each axis."""
    values: dict[str, float]
    """By each setting's name in the estimator's section, such as `step_size`."""
    mse_db: float
    """The steady-state error on the tuning trials. Report a sweep's figure, not this one."""
    evaluations: int
    remarks: tuple[str, ...]
    """What other than a minimum decided a value, and what was simulated differently."""

    @property
    def value(self) -> float:
        """The best value, if one setting was tuned."""
        first, *others = self.values
        if others:
            raise AttributeError(f"Several settings were tuned. Take one as values['{first}'].")
        return self.values[first]


class Tuner:
    """Checks all its input when it is made, before anything is computed."""

    def __init__(
        self,
        study: Study,
        keys: str | Sequence[str],
        trials: int = DEFAULT_TRIALS,
        backend: str | None = None,
    ) -> None:
        if not 1 <= trials <= DRAWS:
            raise InputError(f"The tuning trials must be from 1 to {DRAWS:,}, not {trials}.")
        given = [keys] if isinstance(keys, str) else keys
        self.reserved = {
            f"noise.{key}": value
            for row in study.rows
            for key, value in row.cell.scenario.noise.split()[0].items()
        }
        """The keys that keep a sweep off the data that are tuned on."""
        study = study.changed(self.reserved) if self.reserved else study
        self.study, self.trials = study, trials
        self.keys = list(dict.fromkeys(_parse(key, study) for key in given or [""]))
        self.names = [".".join(key) for key in self.keys]
        rows: dict[Any, Row] = {}
        for row in (row for row in study.rows if self.settings(row.label)):
            rows.setdefault((row.label, repr(self.point(row))), row)
        self.rows = list(rows.values())
        """The tuned estimators' rows, once each if a tuned setting is itself swept."""
        for row in self.rows:
            known = dict(targets(written(row, {})))
            for setting in (name for name in self.settings(row.label) if name not in known):
                advice = suggest(setting, known) if known else "This estimator has none."
                message = f"only a setting that takes a real number can be tuned. {advice}"
                raise InputError(f"estimators.{row.label}.{setting}: {message}")
        on = devices.select(backend)
        self.sampler = Sampler(on, max(row.trials(on.backend) for row in study.rows))
        counts = (row.cell.scenario.channel.distinct_channels() or 0 for row in self.rows)
        most = min((n - least_held_out(n) for n in counts if n > 1), default=math.inf)
        self.reserved |= {"trials": most} if self.sampler.scored > most else {}
        check(study, self.rows, on)

    def settings(self, label: str) -> list[str]:
        """Those of one estimator that are tuned."""
        return [".".join(key[2:]) for key in self.keys if key[1] == label]

    def point(self, row: Row) -> dict[str, Any]:
        """The row's label on each axis but those of the tuned settings."""
        shared = zip(self.study.shared_axes, row.index, strict=True)
        point = {axis.name: axis.labels[position] for axis, position in shared} | row.own_values
        return {name: label for name, label in point.items() if name not in self.names}

    def tune(self, row: Row) -> Tuned:
        """The best values for one of `rows`."""
        problem = Objective(row, self.settings(row.label), self.sampler, self.trials)
        values, found = problem.solve(), problem.found
        if (loss := [*found.values()][-1].loss) == math.inf:
            raise InputError(f"estimators.{row.label}: it diverged at every value that was tried.")
        remarks = [
            f"{name}: {one.remark}" if len(found) > 1 else one.remark
            for name, one in found.items()
            if one.remark
        ]
        remarks += problem.substitutions
        remarks += ["on the file's only channel"] * (
            row.cell.scenario.channel.distinct_channels() == 1
        )
        remarks += [f"score with {key}={value}" for key, value in self.reserved.items()]
        mse_db, count = 10 * loss / math.log(10), len(problem.tried)
        return Tuned(row.label, self.point(row), values, mse_db, count, tuple(remarks))


@programs_kept()
def tune(
    experiment: Source,
    key: str | Sequence[str],
    *,
    set: Overrides = None,
    trials: int = DEFAULT_TRIALS,
    backend: str | None = None,
) -> list[Tuned]:
    """The best value of `key`, such as `estimators.mcc.kernel_gamma`, at each sweep point.

    Of a list of keys, those of one estimator are tuned jointly.
    """
    tuner = Tuner(load(experiment, set), key, trials, backend)
    return [tuner.tune(row) for row in tuner.rows]


def _parse(key: str, study: Study) -> Keys:
    keys, labels = study.tree.split(key), study.tree.labels("estimators")
    if keys[0] != "estimators" or len(keys) < 3:
        example = f"estimators.{labels[0]}.step_size"
        raise InputError(f"{key or 'key'}: name a setting of one estimator, as in {example}.")
    if keys[1] not in labels:
        raise InputError(f"{key}: no estimator has that label. {suggest(keys[1], labels)}")
    return keys
