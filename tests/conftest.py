import gc
import os
import tempfile

import jax
import matplotlib

from mmw_jax.engine.devices import claim_cores

# Most of the tests' time goes to compiling, so their own programs take the engine's level too.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=2")
# The tests, and the processes that they start, leave the user's cache of programs alone.
_PROGRAMS = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
_folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _PROGRAMS.name)
jax.config.update("jax_compilation_cache_dir", _folder)
# Two devices, so that every test of the engine also tests its sharding.
jax.config.update("jax_num_cpu_devices", 2)
claim_cores()
matplotlib.use("Agg")
gc.set_threshold(100_000)  # As the command does: tracing makes many objects that live on.
