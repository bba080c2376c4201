"""A whole run, as the command line and Python both start it."""

from mmw_jax.driver.running import Interrupted, Run, check, run
