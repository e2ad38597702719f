"""Least squares on factors with very many levels, without their dummies.

Everywhere here `codes` has a row for each factor and a column for each row of the data. The levels of all
the factors are numbered in one run, so that factor f has those from `starts[f]` up to `starts[f + 1]`.
"""
