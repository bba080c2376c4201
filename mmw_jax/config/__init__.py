"""From YAML or Python objects to checked cells, and back to YAML."""

from mmw_jax.config.problems import ConfigError
from mmw_jax.config.study import Row, Source, Study, load

__all__ = ["ConfigError", "Row", "Source", "Study", "load"]
