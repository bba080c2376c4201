"""Steps of an optimiser on fresh trials, with checks on held-out ones."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from annotated_types import Ge, Le
from matplotlib.figure import Figure
from tqdm.auto import tqdm

from mmw_jax import config
from mmw_jax.config.overrides import Overrides
from mmw_jax.driver import outputs
from mmw_jax.driver.running import say
from mmw_jax.engine import devices
from mmw_jax.engine.cache import programs_kept
from mmw_jax.engine.program import compiler_options
from mmw_jax.estimators import parameters
from mmw_jax.fastmath import choose
from mmw_jax.host import BAR, one_blas_thread, quietly, stop_requests
from mmw_jax.overwriting import check_replaceable, writing
from mmw_jax.parts import failures, tracing, values
from mmw_jax.plots import losses, style
from mmw_jax.settings import Count, Faults, InputError, Positive
from mmw_jax.train.problem import HELD_OUT_TRIALS, TrainingLoss
from mmw_jax.train.record import Record

CHECKS = 20
SAVE_SECONDS = 2.0
MOST_SKIPPED = 20
"""So many steps in a row without a finite gradient end a training."""


@dataclass(frozen=True)
class Trained:
    """What `train` returns. Losses are `mse_db`, averaged over the sweep's points."""

    estimator: Any
    """With the best weights. `run` and `simulate` take it."""
    weights: Path
    """The file that holds them."""
    losses: pd.DataFrame
    """`step`, `training_db` and `held_out_db` at each check."""
    figure: Figure
    """The loss curve."""


@programs_kept()
def train(
    experiment: config.Source,
    estimator: str,
    out: str | Path,
    *,
    set: Overrides = None,
    backend: str | None = None,
    steps: int = 1000,
    batch: int = 8,
    learning_rate: float = 0.01,
    optimizer: optax.GradientTransformation | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Trained:
    """Fits an estimator's arrays on trials that no sweep scores, or continues that.

    Args:
        experiment: What `mmw_jax.run` takes. The loss is the mean of `mse_db` over its points.
        estimator: The label of the estimator. Any `weights` that it names are not read.
        out: The `.npz` file for the best weights. The loss curve is saved beside it.
        set: Overrides, as for `run`.
        backend: `cpu`, `gpu` or `tpu`. Default: the best present.
        steps: Of the optimiser.
        batch: The fresh trials in one step. Each runs at every point.
        learning_rate: Adam's, at the peak between a short rise and a cosine fall.
        optimizer: Any of Optax's, in place of Adam with gradients clipped to a norm of 1.
        force: Replaces the files of another training.
        quiet: Print nothing.

    Raises:
        InputError: For a bad config, and for an estimator with no arrays or no gradient.
        KeyboardInterrupt: On Ctrl-C or SIGTERM, once the file is written.
    """
    steps, batch, learning_rate, path = _checked(steps, batch, learning_rate, out)
    with quietly(quiet):
        on, study = devices.select(backend), config.load(experiment, set, untrained=estimator)
    problem = TrainingLoss(study, on)
    pictures = style.files(path.with_name(f"{path.stem}_loss"))
    check_replaceable("train", pictures, force)
    outputs.check_writable(path.parent)
    if optimizer is None:
        rate = optax.warmup_cosine_decay_schedule(
            learning_rate / 10, learning_rate, steps // 20, steps
        )
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))
    with tracing.numerics(problem.precision), one_blas_thread():
        trainer = _Trainer(problem, optimizer, batch)
        record = trainer.record(path, steps)
        record.resume(force)
        if not quiet:
            say(_header(problem, record, batch))
        trainer.run(record, quiet)
    table = pd.DataFrame(record.losses, columns=["step", "training_db", "held_out_db"])
    figure = losses.draw(table := table.astype({"step": int}))
    with writing("train", pictures, force):
        style.save(figure, pictures[0].with_suffix(""))
    if not quiet:
        say(_ending(record, pictures[0]))
    if record.done < steps:
        raise KeyboardInterrupt
    return Trained(parameters.loaded(problem.estimator, path.resolve()), path, table, figure)


def _checked(steps: Any, batch: Any, rate: Any, out: str | Path) -> tuple[int, int, float, Path]:
    faults, path = Faults(), Path(out).expanduser()
    with faults.under("steps"):
        steps = values.check(steps, Count)
    with faults.under("batch"):
        batch = values.check(batch, Annotated[int, Ge(1), Le(2**20)])
    with faults.under("learning_rate"):
        rate = values.check(rate, Positive)
    if path.suffix.lower() != ".npz" or path.is_dir():
        faults.append(("out", f"must name a .npz file, not {path}."))
    faults.check()
    return steps, batch, rate, path


class _Trainer:
    def __init__(self, problem: TrainingLoss, optimizer: Any, batch: int) -> None:
        self.problem, self.optimizer, self.batch = problem, optimizer, batch
        options = compiler_options(problem.devices, all(r.cell.blocks == 1 for r in problem.rows))
        self.errors = jax.jit(problem.errors, static_argnums=2, compiler_options=options)
        self.step = jax.jit(self._step, compiler_options=options)

    def record(self, path: Path, steps: int) -> Record:
        """That of a training that has yet to begin."""
        problem = self.problem
        arrays = jax.tree.map(jnp.asarray, problem.start)
        state = arrays, self.optimizer.init(arrays)
        update = tracing.program_digest(jax.make_jaxpr(self.optimizer.update)(arrays, *state[::-1]))
        fixed = {"channels": problem.channels, "recordings": problem.recordings}
        fixed["identity"] = problem.identity(steps, self.batch, update)
        return Record(path, fixed, steps, state, arrays)

    def _step(self, state: Any, inputs: Any) -> tuple[Any, jax.Array]:
        """The next state and the loss; or, if the gradient is not finite, this state and NaN."""

        def loss(arrays: Any) -> jax.Array:
            return jnp.log(self.problem.errors(arrays, inputs, self.batch)).mean()

        value, slopes = jax.value_and_grad(loss)(state[0])
        # For a complex array, JAX gives the conjugate of the direction of steepest ascent.
        updates, following = self.optimizer.update(jax.tree.map(jnp.conj, slopes), *state[::-1])
        finite = jnp.all(jnp.array([jnp.isfinite(x).all() for x in (value, *slopes.values())]))
        moved = choose(finite, (optax.apply_updates(state[0], updates), following), state)
        return moved, jnp.where(finite, value * (10 / math.log(10)), jnp.nan)

    def _check(self, record: Record) -> None:
        arrays, count = record.state[0], min(self.batch, HELD_OUT_TRIALS)
        firsts = range(0, HELD_OUT_TRIALS - count + 1, count)
        each = [self.errors(arrays, self.problem.inputs(n, count, True), count) for n in firsts]
        held_out = (10 * np.log10(np.mean(each, axis=0, dtype=float))).mean()
        training, record.recent = pd.Series(record.recent, dtype=float).mean(), []
        record.losses.append([record.done, training, held_out])
        if record.best_check is record.losses[-1]:
            record.best = arrays

    def run(self, record: Record, quiet: bool) -> None:
        """Takes the steps that are left, unless it is interrupted."""
        if record.done == record.planned:
            return
        problem, row = self.problem, self.problem.rows[0]
        record.state = jax.tree.map(lambda x: problem.devices.put(np.asarray(x)), record.state)
        with failures.explained(f"estimators.{row.label}", problem.estimator.named_part()):
            step = self.step.lower(record.state, problem.inputs(0, self.batch)).compile()
        every, saved_at, skipped = math.ceil(record.planned / CHECKS), -math.inf, 0
        with (
            stop_requests() as stop,
            tqdm(initial=record.done, total=record.planned, disable=quiet, **BAR) as bar,
        ):
            if not record.losses:
                self._check(record)
            while record.done < record.planned and not stop.is_set():
                inputs = problem.inputs(record.done * self.batch, self.batch)
                record.state, loss = step(record.state, inputs)
                record.done, record.recent = record.done + 1, [*record.recent, float(loss)]
                skipped = skipped + 1 if math.isnan(loss) else 0
                if skipped >= min(MOST_SKIPPED, record.planned):
                    raise InputError(
                        f"The gradient of {row.label} was NaN or infinite in the {skipped} steps "
                        f"up to {record.done}. Add a small number inside any abs, sqrt or log of "
                        "0, also in the unused branch of a `where`, or lower the learning rate."
                    )
                if record.done % every == 0 or record.done == record.planned:
                    self._check(record)
                if not skipped and time.monotonic() - saved_at > SAVE_SECONDS:
                    record.save()
                    saved_at = time.monotonic()
                now, best = record.losses[-1][2], record.best_check[2]
                bar.set_description_str(f"held out {now:.2f} dB, best {best:.2f}", refresh=False)
                bar.update()
            record.save()


def _header(problem: TrainingLoss, record: Record, batch: int) -> str:
    numbers = sum(np.size(array) for array in problem.start.values())
    points, (training, validation) = len(problem.rows), problem.groups[0][0]
    lines = {
        "Back end": problem.devices,
        "Training": f"{numbers:,} numbers of {problem.rows[0].label}",
        "Work": f"{record.planned:,} steps of {batch:,} trials at {points:,} point"
        f"{'s' * (points > 1)}; {record.done:,} steps reused",
        "Channels": training.period > 1
        and f"{len(training.places):,} to train on and {len(validation.places):,} held out, which "
        "the sweep does not score",
        "Note": len(problem.recordings) > 0
        and "It trains on one half of the noise recording, and a sweep may score only the other",
    }
    return "\n".join(f"{title:<9} {text}" for title, text in lines.items() if text)


def _ending(record: Record, picture: Path) -> str:
    step, _, best = record.best_check
    found = (
        f"Held-out loss: {record.losses[0][2]:.2f} dB at first, {best:.2f} dB at step {step:,.0f}."
    )
    if not step:
        found = f"No step improved on the first weights, whose held-out loss is {best:.2f} dB."
    stopped = "Interrupted; run again to continue. " * (record.done < record.planned)
    return f"{found}\n{stopped}The best weights are in {record.path}, and the curve in {picture}."
