"""The pieces of `robust_nomp`: a linearised path model, one fit of it, and the search among fits."""
