"""Recursions with no step size: Kalman filters and recursive least squares."""
