"""Moments, folds, linear algebra and paths, on NumPy and SciPy alone."""
