"""Implementations of one workload. Each module has `measure(workload, inputs) -> Measurement`."""
