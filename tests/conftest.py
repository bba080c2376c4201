import gc

import jax
import matplotlib

from mmw_jax.engine.devices import claim_cores

# Two devices, so that every test of the engine also tests its sharding.
jax.config.update("jax_num_cpu_devices", 2)
claim_cores()
matplotlib.use("Agg")
gc.set_threshold(100_000)  # As the command does: tracing makes many objects that live on.
