"""From YAML or Python objects to checked cells, and back to YAML."""

from mmw_jax.config.experiment import Experiment
from mmw_jax.config.study import Row, Source, Study, load
from mmw_jax.config.text import ConfigError
