"""`python scripts/sweep.py ARGUMENTS` is `mmw-jax sweep ARGUMENTS`, for the checkout's code."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from mmw_jax.cli import main

    main(["sweep", *sys.argv[1:]])
