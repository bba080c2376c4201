"""Users' array files: `.npy`, `.npz`, and `.mat` up to v7.3. Nothing is ever unpickled."""

from mmw_jax.readers.files import MAX_ENTRIES, VariableError, contents, is_matlab, read_array
from mmw_jax.readers.variable import Variable

__all__ = ["MAX_ENTRIES", "Variable", "VariableError", "contents", "is_matlab", "read_array"]
