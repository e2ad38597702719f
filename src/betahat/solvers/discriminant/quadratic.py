"""Quadratic discriminant functions (ESL 4.12) with regularised covariances (ESL 4.13 and 4.14).

Sphere the target, gamma S + (1 - gamma) sigma^2 I, and rotate to a class's principal axes. Its covariance,
alpha S_k + (1 - alpha) target, is then diagonal for every alpha, so one decomposition and one product with
the rows serve them all. Only the axes along which the class varies are kept: it is spherical in the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from betahat.core.arrays import Indices, Matrix, Selector, Vector, ratio, slices
from betahat.core.path import ABSENT, Grid, Path, log_softmax
from betahat.solvers.discriminant.linear import log_priors, projected
from betahat.solvers.discriminant.pooled import Pooled
from betahat.solvers.discriminant.scatter import ClassScatter

PIECE_VALUES = 2**15  # so many coordinates, and their rotation, stay in the second-level cache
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

    def log_densities(self, sphered: Matrix, alphas: Vector) -> Matrix:
        """Rows x alphas, up to a constant. At alpha = 1 a flat direction takes the target's variance."""
        variances = np.outer(self.variances, alphas) + (1 - alphas)
        flat = np.where((alphas < 1) & self.is_estimated, 1 - alphas, 1.0)
        deviations = sphered - self.mean
        squares = deviations @ self.axes
        squares *= squares
        if self.n_flat:
            distances = squares @ (1 / variances - 1 / flat)
            distances += np.einsum("ij,ij->i", deviations, deviations)[:, None] / flat
        else:
            distances = squares @ (1 / variances)
        distances += np.log(variances).sum(axis=0) + self.n_flat * np.log(flat)
        return np.asarray(distances / -2)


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
        present = (self.log_priors > ABSENT).nonzero()[0]
        scores = np.empty((len(present), X.shape[0], len(self)))
        rank = max(basis.shape[1] for basis in self.bases)
        for rows in slices(X.shape[0], max(256, PIECE_VALUES // (rank + 1))):
            coordinates = [_within_reach(projected(X[rows], self.centre, basis)) for basis in self.bases]
            for number, family in enumerate(self.families):
                points, sphered = self.family_of == number, coordinates[family.basis] * family.sphering
                for place, k in enumerate(present):
                    scores[place, rows][:, points] = family.shapes[k].log_densities(
                        sphered, self.alphas[points]
                    )
        scores += self.log_priors[present, None, None]
        result = np.full((*scores.shape[1:], len(self.log_priors)), ABSENT)
        result[..., present] = log_softmax(np.moveaxis(scores, 0, -1))
        return result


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
