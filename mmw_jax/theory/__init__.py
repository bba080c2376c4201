"""What the filters should do, computed on the host in float64 and never from simulated errors."""

from mmw_jax.theory import printed
from mmw_jax.theory.comparison import curve_gap_db
from mmw_jax.theory.draws import Draws
from mmw_jax.theory.fisher import fisher_information, fisher_limit
from mmw_jax.theory.lms import lms_curve, lms_floor
from mmw_jax.theory.modes import Modes, find_modes
from mmw_jax.theory.prediction import Prediction, noise_mixture, predict
from mmw_jax.theory.weighted import WeightedFilter

__all__ = [
    "Draws",
    "Modes",
    "Prediction",
    "WeightedFilter",
    "curve_gap_db",
    "find_modes",
    "fisher_information",
    "fisher_limit",
    "lms_curve",
    "lms_floor",
    "noise_mixture",
    "predict",
    "printed",
]
