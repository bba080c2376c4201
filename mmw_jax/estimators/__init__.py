"""Channel estimators, and the weights and schedules of the adaptive filter."""

from mmw_jax.estimators.base import AdaptiveEstimator, BatchEstimator, Estimator, as_estimator
from mmw_jax.estimators.filters.auto_mcc import AutoMcc
from mmw_jax.estimators.filters.filter import AdaptiveFilter, ErrorWeight, Fit, Weight
from mmw_jax.estimators.filters.random_features import RffMcc
from mmw_jax.estimators.filters.schedules import Constant, Exponential, Harmonic, Schedule
from mmw_jax.estimators.filters.weights import GeneralizedMcc, Huber, Lms, Mcc, Sign
from mmw_jax.estimators.linear.least_squares import Lmmse, Ls, OracleLs
from mmw_jax.estimators.linear.robust_lmmse import RobustLmmse
from mmw_jax.estimators.numpy_function import NumpyEstimator
from mmw_jax.estimators.paths.robust_nomp import RobustNomp
from mmw_jax.estimators.pursuits.omp import Omp, SwOmp
from mmw_jax.estimators.pursuits.sbl import RobustSbl, Sbl
from mmw_jax.estimators.trackers.auto_kalman import AutoKalman
from mmw_jax.estimators.trackers.kalman import OracleKalman
from mmw_jax.estimators.trackers.rls import Rls, Rmcc
from mmw_jax.inference.oracle import Oracle
from mmw_jax.inference.pilots import Pilots
