"""Additive models: a curve for each number, shrunk effects for each factor, and the pairs that matter."""
