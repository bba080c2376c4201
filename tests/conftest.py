import gc
import os

import jax
import matplotlib

from mmw_jax.engine.devices import claim_cores

# Most of the tests' time goes to compiling, so their own programs take the engine's level too.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=2")
# Two devices, so that every test of the engine also tests its sharding.
jax.config.update("jax_num_cpu_devices", 2)
claim_cores()
matplotlib.use("Agg")
gc.set_threshold(100_000)  # As the command does: tracing makes many objects that live on.
