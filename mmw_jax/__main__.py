"""`python -m mmw_jax` is `mmw-jax`."""

from mmw_jax.cli import main

if __name__ == "__main__":
    main()
