import jax
import matplotlib

# Two devices, so that every test of the engine also tests its sharding.
jax.config.update("jax_num_cpu_devices", 2)
matplotlib.use("Agg")
