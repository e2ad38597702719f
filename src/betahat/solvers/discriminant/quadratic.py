"""Quadratic discriminant functions (ESL 4.12) with regularised covariances (ESL 4.13 and 4.14).

Sphere the target, gamma S + (1 - gamma) sigma^2 I, and rotate to a class's principal axes. Its covariance,
alpha S_k + (1 - alpha) target, is then diagonal for every alpha, so one decomposition and one product with
the rows serve them all. Only the axes along which the class varies are kept: it is spherical in the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from betahat.core.arrays import Indices, Matrix, Predictors, Selector, Vector, slices
from betahat.core.lazy import lazy
from betahat.core.path import ABSENT, Grid, Path, log_softmax
from betahat.solvers.discriminant.distances import Triangles
from betahat.solvers.discriminant.linear import log_priors, projected
from betahat.solvers.discriminant.pooled import Pooled
from betahat.solvers.discriminant.scatter import ClassScatter
from betahat.solvers.discriminant.shapes import Shape, Shapes

PIECE_VALUES = 2**15  # so many coordinates, and their rotation, stay in the second-level cache
MANY_ROWS = 1000  # so many repay a triangular factor for each class
FARTHEST = 1e100  # the square of a longer distance could overflow
FILLED_FROM = 0.99  # the alpha beyond which too little of the target is left to fill a flat direction


@dataclass(frozen=True)
class SpheredClasses:
    """The classes for one gamma, in the coordinates of one of the path's bases times `sphering`."""

    basis: int
    sphering: Vector
    shapes: list[Shape]


@dataclass(frozen=True)
class QuadraticPath(Path):
    """Gaussian classes. Each point is an alpha and the number of a family."""

    centre: Vector = field(repr=False)
    log_priors: Vector = field(repr=False)
    bases: list[Matrix] = field(repr=False)
    families: list[SpheredClasses] = field(repr=False)
    alphas: Vector = field(repr=False)
    family_of: Indices = field(repr=False)
    per_point = ("alphas", "family_of")

    def take(self, points: Selector) -> Self:
        path = super().take(points)
        used, family_of = np.unique(path.family_of, return_inverse=True)
        return replace(path, families=[self.families[number] for number in used], family_of=family_of)

    def predict(self, X: Predictors) -> Matrix:
        scores = self._by_triangles(X)
        if scores is None:
            scores = self._by_axes(X)
        scores *= -0.5
        scores += self._constants[:, None]
        result = np.full((*scores.shape[1:], len(self.log_priors)), ABSENT)
        result[..., self._present] = log_softmax(np.moveaxis(scores, 0, -1))
        return result

    @property
    def _present(self) -> Indices:
        return (self.log_priors > ABSENT).nonzero()[0]

    @lazy
    def _constants(self) -> Matrix:
        """The terms of ESL 4.12 that do not involve the row, as classes x points."""
        logs = np.empty((len(self.log_priors), len(self)))
        for number, family in enumerate(self.families):
            points = self.family_of == number
            logs[:, points] = [shape.log_determinants(self.alphas[points]) for shape in family.shapes]
        return np.asarray((self.log_priors[:, None] - logs / 2)[self._present])

    def _by_axes(self, X: Predictors) -> Matrix:
        """Squared distances, as classes x rows x points."""
        distances = np.empty((len(self._present), X.shape[0], len(self)))
        rank = max(basis.shape[1] for basis in self.bases)
        for rows in slices(X.shape[0], max(256, PIECE_VALUES // (rank + 1))):
            coordinates = [_within_reach(projected(X[rows], self.centre, basis)) for basis in self.bases]
            for number, family in enumerate(self.families):
                points, sphered = self.family_of == number, coordinates[family.basis] * family.sphering
                for of_class, k in zip(distances, self._present, strict=True):
                    of_class[rows, points] = family.shapes[k].squared_distances(sphered, self.alphas[points])
        return distances

    def _by_triangles(self, X: Predictors) -> Matrix | None:
        """The same, sooner for one point and many rows. None where it would be slower, or overflows."""
        n_columns, rank = self.bases[0].shape
        if len(self) > 1 or X.shape[0] < MANY_ROWS or 2 * rank <= n_columns:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            distances = self._triangles.squared_distances(X, self.centre)
        return distances[..., None] if distances.max() < FARTHEST**2 else None

    @lazy
    def _triangles(self) -> Triangles:
        family = self.families[self.family_of[0]]
        basis = self.bases[family.basis] * family.sphering
        return Triangles.of([family.shapes[k].whitening(self.alphas[0], basis) for k in self._present])


def _within_reach(coordinates: Matrix) -> Matrix:
    """Absurdly distant rows, drawn in along their own directions, which alone decide their class."""
    if max(coordinates.max(initial=0.0), -coordinates.min(initial=0.0)) > FARTHEST:
        coordinates /= np.maximum(np.abs(coordinates).max(axis=1, keepdims=True) / FARTHEST, 1.0)
    return coordinates


def quadratic_path(
    classes: ClassScatter,
    pooled_for: Callable[[float], Pooled],
    filled: Callable[[], list[Shape]],
    priors: Vector,
    grid: Grid,
) -> QuadraticPath:
    """`pooled_for` gives the coordinates for a gamma, and `filled` the classes as QDA takes them.

    An empty grid is QDA, as alpha = 1 is at any gamma.
    """
    alphas = grid.get("alpha", np.ones(1))
    gammas = np.where(alphas < 1, grid.get("gamma", 1.0), 1.0)
    settings, family_of = np.unique(
        np.column_stack([gammas, fill_shares(alphas)]), axis=0, return_inverse=True
    )
    bases: list[Matrix] = []
    families, own = [], None
    for gamma, share in settings:
        pooled = pooled_for(gamma)
        if not bases or pooled.basis is not bases[-1]:
            bases.append(pooled.basis)
            own = None
        sphering = pooled.sphering(gamma)
        if share == 1:
            shapes = filled()
        else:
            own = own or Shapes(classes, pooled)
            shapes = own.at(gamma)
        if 0 < share < 1:
            change = pooled_for(1.0).unsphering() @ (pooled.basis * sphering)
            shapes = [_between(*ends, change, share) for ends in zip(shapes, filled(), strict=True)]
        families.append(SpheredClasses(len(bases) - 1, sphering, shapes))
    return QuadraticPath(grid, classes.centre, log_priors(priors), bases, families, alphas, family_of.ravel())


def fill_shares(alphas: Vector) -> Vector:
    """How far each class's covariance is taken towards the filled one, so that RDA runs into QDA."""
    return np.asarray(np.clip((alphas - FILLED_FROM) / (1 - FILLED_FROM), 0.0, 1.0))


def _between(own: Shape, filled: Shape, change: Matrix, share: float) -> Shape:
    """`change` takes the coordinates of the second to those of the first."""
    start, end = own.covariance(flat=not own.is_estimated), change.T @ filled.covariance(flat=1.0) @ change
    variances, axes = np.linalg.eigh(start + share * (end - start))
    return Shape(own.mean, axes, variances.clip(0.0), True)
