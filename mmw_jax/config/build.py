"""One point of the tree, checked and made into a scenario and its estimators."""

import dataclasses
import math
import re
from typing import Any

import equinox as eqx

from mmw_jax.arrays import Dictionary, Geometry, Link
from mmw_jax.config import catalog, values
from mmw_jax.config.problems import Problems, Section, origin_of
from mmw_jax.config.tree import Keys
from mmw_jax.estimators import AdaptiveFilter, BatchEstimator, Estimator, Weight
from mmw_jax.experiment import Cell, Experiment
from mmw_jax.scenario import Scenario
from mmw_jax.settings import InputError, SettingError

MAX_ANTENNAS = 1024
MAX_COEFFICIENTS = 2**22


class Builder:
    """Calls the real constructors. A method returns None once it has reported a problem."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self._prepared: dict[Any, Any] = {}

    def point(self, tree: Section) -> tuple[Experiment, Scenario | None]:
        """The point's settings, with defaults in place of bad ones, and its scenario."""
        before = self.problems.count
        given = {k: v for k, v in self._arguments(tree, ()).items() if v is not None}
        experiment = Experiment(**given)
        link = self._link(experiment, tree)
        if link is None:
            return experiment, None
        parts = {
            name: self._prepare(
                getattr(experiment, name), link, experiment.seed, tree[name], (name,)
            )
            for name in ("channel", "training", "noise")
        }
        if any(part is None for part in parts.values()):
            return experiment, None
        scenario = Scenario(
            link,
            **parts,
            snr_db=experiment.snr_db,
            snr_reference=experiment.snr_reference,
            observations=experiment.observations,
        )
        self._check_scenario(experiment, scenario, tree)
        return experiment, scenario if self.problems.count == before else None

    def cell(
        self, experiment: Experiment, scenario: Scenario | None, section: Section, label: str
    ) -> Cell | None:
        at = ("estimators", label)
        estimator = self._part(section, at)
        if estimator is None or scenario is None:
            return None
        if isinstance(estimator, Weight):
            estimator = AdaptiveFilter(estimator)
        if getattr(estimator, "step_size", 0) is None:
            estimator = _with(estimator, "step_size", experiment.step_size)
        if isinstance(estimator, AdaptiveFilter):
            weight = self._prepare(estimator.weight, scenario.link, experiment.seed, section, at)
            estimator = None if weight is None else _with(estimator, "weight", weight)
        if estimator is not None:
            estimator = self._prepare(estimator, scenario.link, experiment.seed, section, at)
        if not isinstance(estimator, Estimator):
            return None
        if (
            isinstance(estimator, BatchEstimator)
            and (estimator.blocks or 0) > experiment.iterations
        ):
            message = (
                f"must be at most the {experiment.iterations} iterations, not {estimator.blocks}."
            )
            self.report(section, at, SettingError("blocks", message))
        return Cell(
            scenario,
            estimator,
            experiment.iterations,
            experiment.seed,
            experiment.data_streams,
            experiment.precision,
        )

    def report(self, section: Section, at: Keys, error: Exception) -> None:
        key, message = (
            (error.key, error.message) if isinstance(error, SettingError) else ("", str(error))
        )
        self.problems.add(".".join(filter(None, (*at, key))), origin_of(section, key), message)

    def _arguments(self, section: Section, at: Keys) -> dict[str, Any]:
        arguments = {}
        for name, setting in catalog.settings(section["type"]).items():
            try:
                if not at and name in ("estimators", "sweep"):
                    continue
                if name not in section:
                    if setting.default is catalog.REQUIRED:
                        raise InputError(f"is required: {values.describe(setting.hint)}.")
                elif setting.kind:
                    arguments[name] = self._part(section[name], (*at, name))
                else:
                    if not at and name.endswith("array"):
                        _refuse_product(section[name])
                    origin = origin_of(section, name)
                    arguments[name] = values.check(section[name], setting.hint, origin)
            except InputError as error:
                self.report(section, at, SettingError(name, str(error)))
        return arguments

    def _part(self, section: Section, at: Keys) -> Any:
        cls, before = section["type"], self.problems.count
        if cls is None:
            return section.get("ready")
        arguments = self._arguments(section, at)
        if self.problems.count > before:
            return None
        own = {name: arguments.pop(name) for name in catalog.own_settings(cls) if name in arguments}
        try:
            return (
                AdaptiveFilter(cls(**own), **arguments) if issubclass(cls, Weight) else cls(**own)
            )
        except (ValueError, TypeError) as error:
            self.report(section, at, error)
            return None

    def _prepare(self, part: Any, link: Link, seed: int, section: Section, at: Keys) -> Any:
        """The prepared part. Equal parts share one, so that a file's data is held once."""
        fields = [repr(getattr(part, field.name)) for field in dataclasses.fields(part)]
        has_data = any(map(eqx.is_array, eqx.tree_flatten_one_level(part)[0]))
        key = (
            type(part),
            id(part) if has_data or at[0] == "estimators" else None,
            *fields,
            link,
            seed,
        )
        if key not in self._prepared:
            try:
                self._prepared[key] = part, part.prepare(link, seed)
            except InputError as error:
                self._prepared[key] = part, error
        prepared = self._prepared[key][1]
        if isinstance(prepared, InputError):
            self.report(section, at, prepared)
            return None
        return prepared

    def _link(self, experiment: Experiment, tree: Section) -> Link | None:
        ends = []
        for key in ("rx_array", "tx_array"):
            key = "array" if getattr(experiment, key) is None else key
            given = getattr(experiment, key)
            shape = given if isinstance(given, tuple) else (given, 1)
            if min(shape) < 1 or math.prod(shape) > MAX_ANTENNAS:
                message = f"must have 1 to {MAX_ANTENNAS} antennas, not {tree[key]}."
                self.report(tree, (), SettingError(key, message))
            else:
                ends.append(Geometry(*shape))
        if len(ends) < 2:
            return None
        fewest = min(end.size for end in ends)
        dictionary: Dictionary = experiment.dictionary
        link = Link(*ends, experiment.rf_chains or min(8, fewest), dictionary)  # type: ignore[call-arg,arg-type]
        if link.rf_chains > fewest:
            message = f"must be at most the smaller end's {fewest} antennas, not {link.rf_chains}."
            self.report(tree, (), SettingError("rf_chains", message))
        if math.prod(link.beamspace_shape) > MAX_COEFFICIENTS:
            message = f"gives {math.prod(link.beamspace_shape):,} coefficients; the limit is {MAX_COEFFICIENTS:,}."
            self.report(tree["dictionary"], ("dictionary",), SettingError("oversampling", message))
            return None
        return link

    def _check_scenario(self, experiment: Experiment, scenario: Scenario, tree: Section) -> None:
        if scenario.snr_reference == "total" and scenario.noise.total_variance() is None:
            message = "cannot be total for a noise with no known, finite variance. Use background."
            self.report(tree, (), SettingError("snr_reference", message))
        if scenario.observations == "fixed" and (
            scenario.channel.moves or scenario.training.redrawn
        ):
            message = "cannot be fixed with redrawn beams or a moving channel. Use fresh."
            self.report(tree, (), SettingError("observations", message))
        if (experiment.data_streams or 0) > scenario.link.rf_chains:
            message = f"must be at most the {scenario.link.rf_chains} RF chains."
            self.report(tree, (), SettingError("data_streams", message))


def _with(module: Any, name: str, value: Any) -> Any:
    return eqx.tree_at(lambda m: getattr(m, name), module, value, is_leaf=lambda leaf: leaf is None)


def _refuse_product(value: Any) -> None:
    if isinstance(value, str) and (
        match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×*]\s*(\d{1,9})\s*", value)
    ):
        first, second = map(int, match.groups())
        raise InputError(
            f"'{value}' has two readings. For a link of {first} receive and {second} transmit "
            f"antennas, write rx_array: {first} and tx_array: {second} (linear; the paper's 32 is "
            f"array: [8, 4], and its 64 is [8, 8]). For a planar array of {first * second} "
            f"elements at each end, write array: [{first}, {second}]."
        )
