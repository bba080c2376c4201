"""What estimators share: the pilots, their likelihood, the noise fit, linear solves and grids."""
