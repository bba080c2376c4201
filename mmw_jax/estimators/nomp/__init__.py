"""The pieces of `robust_nomp`: a linearised path model, a fit of it, and the search among fits."""
