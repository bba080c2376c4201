"""One point of the tree, checked and made into a scenario and its estimators."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from mmw_jax.arrays import Geometry, Link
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
        self._refused: set[str] = set()
        """The point's keys that have a problem, so that no check rests on their stand-ins."""

    def point(self, tree: Section) -> tuple[Experiment, Scenario | None]:
        """The point's settings, with defaults in place of bad ones, and its scenario."""
        arguments = self._arguments(tree, ())
        self._refused = set(tree) - set(arguments)
        given = {name: value for name, value in arguments.items() if value is not None}
        experiment = Experiment(**given)
        link = self._link(experiment, tree)
        parts: dict[str, Any] = {
            name: self._prepare(given[name], link, experiment.seed, tree[name], (name,))
            for name in ("channel", "training", "noise")
            if link is not None and name in given
        }
        parts = {name: part for name, part in parts.items() if part is not None}
        self._check_together(experiment, link, parts, tree)
        if link is None or len(parts) < 3:
            return experiment, None
        return experiment, Scenario(
            link,
            **parts,
            snr_db=experiment.snr_db,
            snr_reference=experiment.snr_reference,
            observations=experiment.observations,
        )

    def cell(
        self, experiment: Experiment, scenario: Scenario | None, section: Section, label: str
    ) -> Cell | None:
        at = ("estimators", label)
        estimator = self._part(section, at)
        blocks = estimator.blocks if isinstance(estimator, BatchEstimator) else None
        if (blocks or 0) > experiment.iterations and "iterations" not in self._refused:
            message = f"must be at most the {experiment.iterations} iterations, not {blocks}."
            self.report(section, at, SettingError("blocks", message))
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
        sentence = message if message.endswith((".", "?")) else f"{message}."
        self.problems.add(".".join(filter(None, (*at, key))), origin_of(section, key), sentence)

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
        if section.listed:
            message = "takes one value here; several make an axis of their own."
            self.problems.add(".".join((*at, *section.listed[0])), section.listed[2], message)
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
        except dataclasses.FrozenInstanceError:
            advice = "Declare settings as fields, as in 'width: float = 1', and drop __init__."
            message = f"{cls.__name__} sets an attribute that is no field. {advice}"
            self.report(section, at, InputError(message))
            return None
        except (ValueError, TypeError) as error:
            self.report(section, at, error)
            return None

    def _prepare(self, part: Any, link: Link, seed: int, section: Section, at: Keys) -> Any:
        """The prepared part. Equal parts share one, so that a file's data is held once."""
        fields = [getattr(part, field.name) for field in dataclasses.fields(part)]
        leaves = jax.tree.leaves(fields, is_leaf=lambda value: isinstance(value, eqx.Module))
        plain = all(isinstance(leaf, int | float | str | Path) for leaf in leaves)
        # Other values, such as arrays, cannot be compared by their text.
        key = (type(part), repr(fields) if plain else id(part), link, seed)
        if key not in self._prepared:
            try:
                self._prepared[key] = part, part.prepare(link, seed)
            except (InputError, OSError) as error:
                self._prepared[key] = part, error
        prepared = self._prepared[key][1]
        if isinstance(prepared, Exception):
            self.report(section, at, prepared)
            return None
        return prepared

    def _link(self, experiment: Experiment, tree: Section) -> Link | None:
        ends = []
        for key in ("rx_array", "tx_array"):
            if key not in self._refused and getattr(experiment, key) is None:
                key = "array"
            if key in self._refused:
                continue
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
        chains = experiment.rf_chains or min(8, fewest)
        if chains > fewest:
            message = f"must be at most the smaller end's {fewest} antennas, not {chains}."
            self.report(tree, (), SettingError("rf_chains", message))
            self._refused.add("rf_chains")
        link = Link(ends[0], ends[1], min(chains, fewest), experiment.dictionary)
        if (count := math.prod(link.beamspace_shape)) > MAX_COEFFICIENTS:
            message = f"gives {count:,} coefficients; the limit is {MAX_COEFFICIENTS:,}."
            self.report(tree["dictionary"], ("dictionary",), SettingError("oversampling", message))
            return None
        return link

    def _check_together(
        self, experiment: Experiment, link: Link | None, parts: dict[str, Any], tree: Section
    ) -> None:
        """Settings that contradict each other. `parts` holds those that could be prepared."""
        no_variance = "noise" in parts and parts["noise"].total_variance() is None
        if experiment.snr_reference == "total" and no_variance:
            message = "cannot be total for a noise with no known, finite variance. Use background."
            self.report(tree, (), SettingError("snr_reference", message))
        if link is not None and parts.keys() >= {"noise", "training"}:
            try:
                parts["noise"].check_block(parts["training"].shape(link))
            except InputError as error:
                self.report(tree["noise"], ("noise",), error)
        moves = "channel" in parts and parts["channel"].moves
        if experiment.observations == "fixed" and (moves or experiment.training.redrawn):
            message = "cannot be fixed with redrawn beams or a moving channel. Use fresh."
            self.report(tree, (), SettingError("observations", message))
        streams = experiment.data_streams or 0
        if link is not None and streams > link.rf_chains and "rf_chains" not in self._refused:
            message = f"must be at most the {link.rf_chains} RF chains, not {streams}."
            self.report(tree, (), SettingError("data_streams", message))


def _with(module: Any, name: str, value: Any) -> Any:
    return eqx.tree_at(lambda m: getattr(m, name), module, value, is_leaf=lambda leaf: leaf is None)


def _refuse_product(value: Any) -> None:
    if isinstance(value, str) and (
        match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×*]\s*(\d{1,9})\s*", value)
    ):
        first, second = map(int, match.groups())
        planar = f"For a planar array of {first * second} elements at each end"
        raise InputError(
            f"'{value}' has two readings. For a link of {first} receive and {second} transmit "
            f"antennas, write rx_array: {first} and tx_array: {second} (linear; the paper's 32 is "
            f"array: [8, 4], and its 64 is [8, 8]). {planar}, write array: [{first}, {second}]."
        )
