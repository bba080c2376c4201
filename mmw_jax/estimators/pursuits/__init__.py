"""Sparse estimators on a grid."""
