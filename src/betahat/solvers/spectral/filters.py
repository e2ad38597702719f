"""Ridge, principal components and partial least squares: each keeps a share of every principal component.

A filter has one row for each point of a path, and one column for each component.
"""

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.spectrum import Spectrum


def filtered(spectrum: Spectrum, shares: Matrix) -> Matrix:
    """Standardised coefficients that keep these shares of the least-squares fit."""
    return spectrum.coefficients(shares * spectrum.projections)


def ridge_shares(variances: Vector, penalties: Vector) -> Matrix:
    """The share of each principal component that ridge keeps (ESL 3.47). Rows sum to df (ESL 3.50)."""
    return np.asarray(variances / (variances + penalties[:, None]))


def penalties_for_df(variances: Vector, df: Vector) -> Vector:
    """The ridge penalties with these effective degrees of freedom: infinite for none, zero for all."""
    penalties = np.where(df > 0, 0.0, np.inf)
    inside = (df > 0) & (df < len(variances))
    if inside.any():
        wanted = df[inside]
        low = np.log(variances[-1] * (len(variances) / wanted - 1))
        high = np.log(variances[0] * (len(variances) / wanted - 1))
        for _ in range(62):
            middle = (low + high) / 2
            too_weak = ridge_shares(variances, np.exp(middle)).sum(axis=1) > wanted
            low, high = np.where(too_weak, middle, low), np.where(too_weak, high, middle)
        penalties[inside] = np.exp((low + high) / 2)
    return penalties


def leading_shares(spectrum: Spectrum, counts: Indices) -> Matrix:
    """All of the first components and none of the rest (ESL 3.61)."""
    return np.asarray(np.arange(len(spectrum.variances)) < counts[:, None], dtype=np.float64)
