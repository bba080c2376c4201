"""What the filters should do, computed on the host in float64 and never from simulated errors."""

from mmw_jax.theory import printed
from mmw_jax.theory.bounds import cramer_rao_bound, fisher_information, fisher_limit, noise_mixture
from mmw_jax.theory.draws import Draws
from mmw_jax.theory.lms import Modes, find_modes, lms_curve, lms_floor
from mmw_jax.theory.prediction import Prediction, curve_gap_db, predict
from mmw_jax.theory.weighted import WeightedFilter
