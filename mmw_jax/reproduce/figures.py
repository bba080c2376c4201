"""Each figure: the bundled config behind it, the part of that config's sweep, and its drawing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from mmw_jax.reproduce import drawing


class Recipe(NamedTuple):
    subject: str
    config: str
    overrides: tuple[str, ...]
    draw: Callable[[pd.DataFrame], Figure]

    def settings(self, overrides: Sequence[str]) -> list[str]:
        """Its overrides, then the user's. Whoever chooses the estimators gets none of ours."""
        chosen = any(item.partition("=")[0].strip() == "estimators" for item in overrides)
        own = [item for item in self.overrides if not (chosen and item.startswith("estimators."))]
        return [*own, *overrides]


_SMALL, _LARGE = ("link=32x32",), ("link=64x64",)
_LS = "estimators.ls={type: ls}"
_SMALL_WIDTH = "estimators.mcc.kernel_gamma=1.09e-3"  # See the head of scenario2.yaml.

FIGURES = {
    1: Recipe("Scenario 1", "scenario1", _SMALL, drawing.learning),
    2: Recipe("Scenario 1", "scenario1", _LARGE, drawing.learning),
    3: Recipe("Scenario 2", "scenario2", ("array=[8,4]", _SMALL_WIDTH, _LS), drawing.learning),
    4: Recipe("Scenario 2", "scenario2", ("array=[8,8]", _LS), drawing.learning),
    5: Recipe("Scenario 3", "scenario3", ("scatterers=four",), drawing.learning),
    6: Recipe("Scenario 3", "scenario3", ("scatterers=five",), drawing.learning),
    7: Recipe("Step size", "step_size", (), drawing.step_size),
    8: Recipe("SNR and Γ", "snr_variance_ratio", _SMALL, drawing.snr),
    9: Recipe("SNR and Γ", "snr_variance_ratio", _LARGE, drawing.snr),
    10: Recipe("SNR and p", "snr_probability", _SMALL, drawing.snr),
    11: Recipe("SNR and p", "snr_probability", _LARGE, drawing.snr),
    12: Recipe("Kernel width", "kernel_width", (), drawing.kernel_width),
    13: Recipe("Number of features", "features", (), drawing.features),
}


def stem(number: int) -> str:
    """The name of a figure's files, and of the folder with its results."""
    return f"figure{number:02}"
