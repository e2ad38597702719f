"""Least squares of the class indicators on the columns (ESL 4.3), from the class moments.

The indicators are constant within a class, so the scatter within the classes acts as rows whose response
is zero, and each class mean as one row with its class's weight.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Matrix, Predictors
from betahat.core.path import Grid
from betahat.solvers.discriminant.linear import CentredPath
from betahat.solvers.discriminant.pooled import Pooled
from betahat.solvers.discriminant.scatter import ClassScatter

# The least that a fitted value counts for as a probability, as a share of 1/K. The largest is at least 1/K.
LEAST_SHARE = 0.01


@dataclass(frozen=True)
class IndicatorPath(CentredPath):
    """The scores are fitted values; for two classes, the second's less the first's."""

    def fitted_values(self, X: Predictors) -> Matrix:
        """Rows x points x classes."""
        scores = self.scores(X)
        return scores if scores.ndim == 3 else np.stack([1 - scores, 1 + scores], axis=-1) / 2

    def predict(self, X: Predictors) -> Matrix:
        values = self.fitted_values(X)
        np.maximum(values, LEAST_SHARE / values.shape[2], out=values)
        return np.asarray(np.log(values / values.sum(axis=2, keepdims=True)))


def indicator_path(classes: ClassScatter, pooled: Pooled, grid: Grid) -> IndicatorPath:
    roots, shares = np.sqrt(classes.weights)[:, None], classes.shares
    middle = shares @ pooled.means
    within = np.diag(np.sqrt(pooled.variances * classes.divisors.sum()))
    orthonormal, upper = np.linalg.qr(np.vstack([roots * (pooled.means - middle), within]))
    indicators = roots * (np.eye(len(shares)) - shares)
    coef = np.linalg.solve(upper, orthonormal[: len(shares)].T @ indicators)
    return IndicatorPath.about(
        classes.centre, grid, (pooled.basis @ coef).T[None], (shares - middle @ coef)[None]
    )
