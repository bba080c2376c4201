"""Users' array files: `.npy`, `.npz`, and `.mat` up to v7.3. Nothing is ever unpickled."""

from mmw_jax.readers.files import MAX_ENTRIES, contents, is_matlab, read_array, read_setting
