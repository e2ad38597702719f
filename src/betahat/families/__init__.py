"""Distributions of the response, one a file: all that the solvers know of a likelihood."""
