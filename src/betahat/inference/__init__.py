"""Covariances, tests, intervals and diagnostics."""
