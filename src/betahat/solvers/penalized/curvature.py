"""The Hessian of a penalty, on the coefficients at which it is smooth."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.solvers.penalized.penalty import Penalty


@dataclass(frozen=True)
class PenaltyHessian:
    """Within a group it has one value along the direction of the coefficients, and another across it."""

    along: Vector  # one value a column
    across: Vector
    directions: sparse.csc_array | None  # groups x columns, each row of unit length. None without groups

    @classmethod
    def of(cls, penalty: Penalty, point: int, columns: Indices, beta: Vector) -> "PenaltyHessian":
        """For some columns, whose coefficients are `beta`."""
        groups = columns if penalty.groups is None else penalty.groups[columns]
        lengths = np.maximum(np.sqrt(np.bincount(groups, beta**2))[groups], 1e-150)
        slope = penalty.factor[groups] * penalty.strength[point] * lengths ** (penalty.q - 2)
        ridge = penalty.factor[groups] * penalty.ridge[point]
        along = (penalty.q - 1) * slope + ridge
        if penalty.groups is None or not len(columns):
            return cls(along, along, None)
        directions = sparse.csc_array((beta / lengths, groups, np.arange(len(columns) + 1)))
        return cls(along, slope + ridge, directions)

    def plus(self, diagonal: Vector) -> "PenaltyHessian":
        """With a little more curvature. A group's columns all get their mean, which keeps its form."""
        if self.directions is not None:
            groups = self.directions.indices
            diagonal = np.bincount(groups, diagonal)[groups] / np.bincount(groups)[groups]
        return replace(self, along=self.along + diagonal, across=self.across + diagonal)

    def times(self, matrix: Matrix, power: float = 1.0) -> Matrix:
        """The product of one of its powers with a matrix."""
        along, across = self.along[:, None] ** power, self.across[:, None] ** power
        if self.directions is None:
            return np.asarray(along * matrix)
        return np.asarray(
            across * matrix + (along - across) * (self.directions.T @ (self.directions @ matrix))
        )

    def solve(self, diagonal: Vector, vector: Vector) -> Vector:
        """With a positive diagonal added to it, by Sherman and Morrison's formula."""
        inverse = 1 / (diagonal + self.across)
        if self.directions is None:
            return np.asarray(inverse * vector)
        groups, units = self.directions.indices, self.directions.data
        left = np.bincount(groups, units**2 * inverse * (diagonal + self.along))[groups]
        outward = (self.directions @ (inverse * vector))[groups] / (left + (left == 0))
        return np.asarray(inverse * (vector + (self.across - self.along) * outward * units))
