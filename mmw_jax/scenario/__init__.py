"""What an estimator faces: a channel, the beams that probe it, and the receiver behind them."""

from mmw_jax.scenario.settings import ARRAY_KEYS, PARTS, Antennas, ScenarioSettings, build
from mmw_jax.scenario.signal_path import Received, Scenario, ScenarioState
