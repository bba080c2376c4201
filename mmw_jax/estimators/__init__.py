"""Channel estimators, and the weights and schedules of the adaptive filter."""

from mmw_jax.estimators.auto_kalman import AutoKalman
from mmw_jax.estimators.auto_mcc import AutoMcc
from mmw_jax.estimators.base import AdaptiveEstimator, BatchEstimator, Estimator, as_estimator
from mmw_jax.estimators.filter import AdaptiveFilter, ErrorWeight, Fit, Weight
from mmw_jax.estimators.kalman import OracleKalman
from mmw_jax.estimators.least_squares import Lmmse, Ls, OracleLs
from mmw_jax.estimators.omp import Omp, SwOmp
from mmw_jax.estimators.pilots import Oracle, Pilots
from mmw_jax.estimators.random_features import RffMcc
from mmw_jax.estimators.rls import Rls, Rmcc
from mmw_jax.estimators.robust_lmmse import RobustLmmse
from mmw_jax.estimators.robust_nomp import RobustNomp
from mmw_jax.estimators.sbl import RobustSbl, Sbl
from mmw_jax.estimators.schedules import Constant, Exponential, Harmonic, Schedule
from mmw_jax.estimators.weights import GeneralizedMcc, Huber, Lms, Mcc, Sign
