"""The covariance of each class, on its principal axes, in coordinates where the target is the identity."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Matrix, Vector, column_squares, ratio
from betahat.solvers.discriminant.pooled import Pooled
from betahat.solvers.discriminant.scatter import ClassScatter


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

    def covariance(self, flat: float) -> Matrix:
        """As a matrix, given its variance in the flat directions."""
        return np.asarray((self.axes * (self.variances - flat)) @ self.axes.T + flat * np.eye(len(self.mean)))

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


class Shapes:
    """The classes in some pooled coordinates, for any gamma."""

    def __init__(self, classes: ClassScatter, pooled: Pooled) -> None:
        self.pooled, self.roots = pooled, ratio(1.0, np.sqrt(classes.divisors))
        roundings = np.array([scatter.diagonal() for scatter in classes.scatters]) * self.roots[:, None] ** 2
        self.scatters = [scatter.along(pooled.basis) for scatter in classes.scatters]
        self.roundings = classes.rounding_variances(roundings) @ pooled.basis**2

    def at(self, gamma: float) -> list[Shape]:
        sphering, shapes = self.pooled.sphering(gamma), []
        for mean, scatter, root, rounding in zip(
            self.pooled.means, self.scatters, self.roots, self.roundings, strict=True
        ):
            variances, axes = scatter.scaled(sphering * root).principal_axes(rounding * sphering**2)
            shapes.append(Shape(mean * sphering, axes, variances, bool(root)))
        return shapes
