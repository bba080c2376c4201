"""`robust_nomp`, which fits paths off the grid."""
