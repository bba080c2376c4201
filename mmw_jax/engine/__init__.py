"""The only layer that vmaps, compiles and shards."""
