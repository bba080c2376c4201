"""Least squares and Wiener filters."""
