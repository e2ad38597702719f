"""Quadratic discriminant functions (ESL 4.12) with regularised covariances (ESL 4.13 and 4.14).

Sphere the target, gamma S + (1 - gamma) sigma^2 I, and rotate to a class's principal axes. Its covariance,
alpha S_k + (1 - alpha) target, is then diagonal for every alpha, so one decomposition and one product with
the rows serve them all. Only the axes along which the class varies are kept: it is spherical in the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from betahat.core.arrays import Indices, Matrix, Selector, Vector, column_squares, ratio, slices
from betahat.core.lazy import lazy
from betahat.core.path import ABSENT, Grid, Path, log_softmax
from betahat.solvers.discriminant.distances import Triangles
from betahat.solvers.discriminant.linear import log_priors, projected
from betahat.solvers.discriminant.pooled import Pooled
from betahat.solvers.discriminant.scatter import ClassScatter

PIECE_VALUES = 2**15  # so many coordinates, and their rotation, stay in the second-level cache
MANY_ROWS = 1000  # so many repay a triangular factor for each class
FARTHEST = 1e100  # the square of a longer distance could overflow


@dataclass(frozen=True)
class Shape:
    """A class in sphered coordinates: its mean, and its variance along orthonormal axes (columns)."""

    mean: Vector
    axes: Matrix
    variances: Vector
    is_estimated: bool  # a single row says nothing of its class's covariance, which is then the target

    @property
    def n_flat(self) -> int:
        """The number of directions in which it has no variance."""
        return len(self.mean) - len(self.variances)

    def regularised(self, alphas: Vector) -> tuple[Matrix, Vector]:
        """The variances along the axes (axes x alphas) and in the flat directions.

        At alpha = 1, where the latter would be zero, they take the target's.
        """
        flat = np.where((alphas < 1) & self.is_estimated, 1 - alphas, 1.0)
        return self.variances[:, None] * alphas + (1 - alphas), flat

    def log_determinants(self, alphas: Vector) -> Vector:
        variances, flat = self.regularised(alphas)
        return np.asarray(np.log(variances).sum(axis=0) + self.n_flat * np.log(flat))

    def squared_distances(self, sphered: Matrix, alphas: Vector) -> Matrix:
        """Rows x alphas."""
        variances, flat = self.regularised(alphas)
        deviations = sphered - self.mean
        squares = deviations @ self.axes
        squares *= squares
        if not self.n_flat:
            return np.asarray(squares @ (1 / variances))
        return np.asarray(squares @ (1 / variances - 1 / flat) + column_squares(deviations.T)[:, None] / flat)

    def whitening(self, alpha: float, basis: Matrix) -> Matrix:
        """The map from `[x 1]` to coordinates of zero mean and unit covariance, if `x @ basis` is sphered."""
        variances, flat = (values**-0.5 for values in self.regularised(np.array([alpha])))
        deviations = np.column_stack([basis.T, -self.mean])
        return np.asarray(flat * deviations + self.axes @ ((variances - flat) * (self.axes.T @ deviations)))


@dataclass(frozen=True)
class Family:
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
    families: list[Family] = field(repr=False)
    alphas: Vector = field(repr=False)
    family_of: Indices = field(repr=False)
    per_point = ("alphas", "family_of")

    def take(self, points: Selector) -> Self:
        path = super().take(points)
        used, family_of = np.unique(path.family_of, return_inverse=True)
        return replace(path, families=[self.families[number] for number in used], family_of=family_of)

    def predict(self, X: Any) -> Matrix:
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

    def _by_axes(self, X: Any) -> Matrix:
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

    def _by_triangles(self, X: Any) -> Matrix | None:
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
    priors: Vector,
    grid: Grid,
) -> QuadraticPath:
    """`pooled_for` gives the coordinates for a gamma. An empty grid is QDA, as alpha = 1 is at any gamma."""
    alphas = grid.get("alpha", np.ones(1))
    gammas, family_of = np.unique(np.where(alphas < 1, grid.get("gamma", 1.0), 1.0), return_inverse=True)
    roots = ratio(1.0, np.sqrt(classes.divisors))
    blurs = np.array([scatter.diagonal() for scatter in classes.scatters]) * roots[:, None] ** 2
    bases: list[Matrix] = []
    families = []
    for gamma in gammas:
        pooled = pooled_for(gamma)
        if not bases or pooled.basis is not bases[-1]:
            bases.append(pooled.basis)
            scatters = [scatter.along(pooled.basis) for scatter in classes.scatters]
            blur = classes.blur(blurs) @ pooled.basis**2
        sphering, shapes = pooled.sphering(gamma), []
        for k, scatter in enumerate(scatters):
            least = blur[k] * sphering**2
            variances, axes = scatter.scaled(sphering * roots[k]).principal_axes(least)
            shapes.append(Shape(pooled.means[k] * sphering, axes, variances, bool(roots[k])))
        families.append(Family(len(bases) - 1, sphering, shapes))
    return QuadraticPath(grid, classes.centre, log_priors(priors), bases, families, alphas, family_of)
