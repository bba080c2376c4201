"""A sweep that first tunes settings at each of its points, on draws that it does not score."""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import xarray as xr
from tqdm.auto import tqdm

from mmw_jax.config import Row, Source, Study, load
from mmw_jax.config.overrides import Overrides
from mmw_jax.driver import Run, outputs
from mmw_jax.engine.cache import programs_kept
from mmw_jax.engine.fingerprint import Fingerprints, Unidentified
from mmw_jax.engine.store import FOLDER
from mmw_jax.host import quietly
from mmw_jax.settings import InputError
from mmw_jax.tune.lines import tuned_config
from mmw_jax.tune.targets import prepared
from mmw_jax.tune.tuner import DEFAULT_TRIALS, Tuned, Tuner


@programs_kept()
def run_tuned(
    experiment: Source,
    key: str | Sequence[str],
    out: str | Path | None = None,
    *,
    set: Overrides = None,
    tune_trials: int = DEFAULT_TRIALS,
    backend: str | None = None,
    fresh: bool = False,
    figures: bool = True,
    quiet: bool = False,
) -> xr.Dataset:
    """`mmw_jax.run`, with `key`, or each of a list of keys, tuned at every sweep point.

    The results' `config` attribute holds the tuned values. `tune_trials` is `tune`'s `trials`.
    """
    with quietly(quiet):
        tuner = Tuner(load(experiment, set), key, tune_trials, backend)
    run = Run(tuner.study, tuner.sampler.devices, out, fresh)
    return TunedSweep(tuner, run).tune(quiet)[0].execute(figures, quiet)


class TunedSweep:
    """A run whose settings are yet to be tuned. Making one checks that they can be."""

    def __init__(self, tuner: Tuner, run: Run) -> None:
        self.tuner, self.run, self._fingerprints = tuner, run, Fingerprints()
        for keys in tuner.keys:
            for axis in tuner.study.axes:
                shown = not axis.labelled and keys in axis.names()
                if shown or axis.keys in (keys, keys[2:]):
                    raise InputError(
                        f"{'.'.join(keys)} cannot be both tuned and swept. Take the axis "
                        f"'{axis.name}' out of the sweep."
                    )
        if most := tuner.reserved.get("trials"):
            raise InputError(
                f"The sweep's {tuner.sampler.scored:,} trials leave too few of the file's "
                "channels to tune on, and a tuned value must not be scored on those it was "
                f"tuned on. Use --set trials={most} or fewer."
            )

    def tune(self, quiet: bool = False) -> tuple[Run, list[Tuned]]:
        """The run with the tuned values, and those values."""
        tuner, run = self.tuner, self.run
        if run.out and run.devices.leader:
            outputs.check_writable(run.out)
        hidden = quiet or not run.devices.leader or None
        rows = tqdm(tuner.rows, "Tuning", unit="point", disable=hidden, leave=False)
        found = {row: self._stored_or_tuned(row) for row in rows}
        return Run(_with_values(tuner, found), run.devices, run.out, run.plan.fresh), [
            *found.values()
        ]

    def _stored_or_tuned(self, row: Row) -> Tuned:
        """Stored values hold on any device, where tuning again might round to others."""
        tuner, on, path = self.tuner, self.run.devices, self._path(row)
        if path and not self.run.plan.fresh:
            data = on.agree(lambda: path.read_bytes() if path.is_file() else b"")
            with contextlib.suppress(ValueError):  # It is absent, or was cut short.
                stored = json.loads(data)
                stored["remarks"] = tuple(stored["remarks"])
                return Tuned(**stored | {"label": row.label, "point": tuner.point(row)})
        tuned = tuner.tune(row)
        if path and on.leader:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(tuned)), encoding="utf-8")
        return tuned

    def _path(self, row: Row) -> Path | None:
        """The file for the row's values, named by all that they depend on, the search included."""
        tuner, cell = self.tuner, replace(row.cell, metrics={})
        if self.run.out is None:
            return None
        try:
            fingerprint = self._fingerprints.of(cell, cell.precision_on(self.run.devices))
        except Unidentified:
            return None
        task = (
            fingerprint,
            tuner.settings(row.label),
            tuner.trials,
            tuner.sampler.spare_channels(cell),
        )
        code = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
        name = hashlib.sha256(repr(task).encode() + code).hexdigest()[:32]
        return self.run.out / FOLDER / "tuned" / f"{name}.json"


def _with_values(tuner: Tuner, found: dict[Row, Tuned]) -> Study:
    """The study keeps its axes, so that the results are laid out as without tuning."""
    rows = [
        replace(row, cell=replace(row.cell, estimator=prepared(row, found[row].values)))
        if row in found
        else row
        for row in tuner.study.rows
    ]
    return replace(tuner.study, rows=rows, resolved=tuned_config(tuner, [*found.values()]))
