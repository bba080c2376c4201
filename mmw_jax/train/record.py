"""A training as it stands, in its one file: the best weights, and all that it needs to go on."""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmw_jax.estimators import parameters
from mmw_jax.settings import InputError

_STATE = "state/"


@dataclass
class Record:
    path: Path
    fixed: dict[str, np.ndarray]
    """The training's `identity`, and the `channels` and `recordings` that it sees."""
    planned: int
    state: Any
    """The latest arrays, and the optimiser's state."""
    best: dict[str, Any]
    done: int = 0
    losses: list[list[float]] = field(default_factory=list)
    """At each check: the step, the mean training loss since the last, and the held-out loss."""
    recent: list[float] = field(default_factory=list)
    """The training losses since the last check."""

    @property
    def best_check(self) -> list[float]:
        return min(self.losses, key=lambda check: np.nan_to_num(check[2], nan=np.inf))

    def resume(self, force: bool) -> None:
        """Takes over what the file holds, if that is this training. Another is never replaced."""
        if not self.path.exists():
            return
        stored = {}
        with contextlib.suppress(InputError):
            stored = parameters.read(self.path)
        if np.array_equal(stored.get("identity", []), self.fixed["identity"]):
            self.best, self.done = parameters.weights_in(stored), int(stored["steps"][1])
            self.losses, self.recent = stored["losses"].tolist(), stored["recent"].tolist()
            if self.done < self.planned:
                leaves, tree = jax.tree.flatten(self.state)
                leaves = [stored[f"{_STATE}{number}"] for number in range(len(leaves))]
                self.state = jax.tree.unflatten(tree, leaves)
        elif not force:
            kind = "weights from other code, settings or trials" if stored else "no sound weights"
            raise InputError(
                f"{self.path} is there already, and holds {kind}. Choose another name, or replace "
                "it with --force (force=True in Python)."
            )

    def save(self) -> None:
        """The file is replaced in one step, so a kill leaves the old one or the new one."""
        state = jax.tree.leaves(self.state) if self.done < self.planned else []
        arrays: dict[str, Any] = {
            "format_version": parameters.FORMAT_VERSION,
            "steps": [int(self.best_check[0]), self.done, self.planned],
            "losses": self.losses,
            "recent": self.recent,
            **self.fixed,
            **{parameters.PREFIX + name: array for name, array in self.best.items()},
            **{f"{_STATE}{number}": leaf for number, leaf in enumerate(state)},
        }
        partial = self.path.with_name(f".{self.path.name}.partial")
        with partial.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path)
