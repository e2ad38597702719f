"""Paths for squared error with a penalty that is not quadratic."""
