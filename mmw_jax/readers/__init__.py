"""Users' array files: NumPy, MATLAB up to v7.3, raw IQ and SigMF. Nothing is ever unpickled."""

from mmw_jax.readers.files import MAX_ENTRIES, contents, is_matlab, read_array, read_setting
