"""Linear discriminant functions (ESL 4.10) in the leading canonical coordinates (ESL 4.3.3)."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from betahat.core.arrays import Matrix, Predictors, Vector
from betahat.core.path import ABSENT, Grid, LogitPath
from betahat.solvers.discriminant.pooled import Pooled


def projected(X: Predictors, centre: Vector, basis: Matrix) -> Matrix:
    """`(X - centre) @ basis`. Centring first keeps the digits of timestamps, but would fill a sparse X."""
    return np.asarray(X @ basis - centre @ basis if sparse.issparse(X) else (X - centre) @ basis)


def log_priors(priors: Vector) -> Vector:
    return np.asarray(np.log(priors, out=np.full(len(priors), ABSENT), where=priors > 0))


@dataclass(frozen=True)
class CentredPath(LogitPath):
    """Linear functions that are evaluated about a centre, since steep ones would cancel about zero."""

    centre: Vector = field(repr=False)
    at_centre: Matrix = field(repr=False)
    per_point = ("coef", "intercept", "at_centre")  # type: ignore[assignment]
    takes_codes = False

    @classmethod
    def about(cls, centre: Vector, grid: Grid, coef: Matrix, at_centre: Matrix) -> Self:
        """From one function for each class: points x classes x features."""
        logits = LogitPath.of(grid, coef, at_centre)
        return cls(grid, logits.coef, logits.intercept - logits.coef @ centre, centre, logits.intercept)

    def scores(self, X: Predictors) -> Matrix:
        flat = projected(X, self.centre, self.coef.reshape(self.at_centre.size, len(self.centre)).T)
        flat += self.at_centre.ravel()
        return flat.reshape(len(flat), *self.at_centre.shape)


@dataclass(frozen=True)
class Canonical:
    """Coordinates `(x - centre) @ scalings - shift`, in which the pooled covariance is the identity.

    They are in order of the variance between the classes, weighted by the priors. The mean of the class
    means is zero on each, and the first class is not above it.
    """

    centre: Vector
    scalings: Matrix
    shift: Vector
    centroids: Matrix
    between: Vector

    def coordinates(self, X: Predictors, count: int) -> Matrix:
        return np.asarray(projected(X, self.centre, self.scalings[:, :count]) - self.shift[:count])


def canonical(pooled: Pooled, centre: Vector, priors: Vector) -> Canonical:
    """The principal components of the sphered class means."""
    sphering = pooled.sphering()
    means = pooled.means * sphering
    middle = priors @ means
    means = (means - middle) * (priors > 0)[:, None]
    rotation, lengths, _ = np.linalg.svd(means.T * np.sqrt(priors), full_matrices=False)
    count = min(np.count_nonzero(priors) - 1, pooled.rank)
    rotation = rotation[:, :count] * np.where(means[0] @ rotation[:, :count] > 0, -1.0, 1.0)
    scalings = pooled.basis @ (sphering[:, None] * rotation)
    return Canonical(centre, scalings, middle @ rotation, means @ rotation, lengths[:count] ** 2)


def linear_path(space: Canonical, priors: Vector, grid: Grid) -> CentredPath:
    """The nearest centroid, allowing for the priors, in each number of leading coordinates."""
    in_use = np.arange(len(space.between)) < grid["n_components"][:, None]
    centroids = space.centroids * in_use[:, None]
    at_centre = log_priors(priors) - (centroids * (centroids / 2 + space.shift)).sum(axis=2)
    return CentredPath.about(space.centre, grid, centroids @ space.scalings.T, at_centre)
