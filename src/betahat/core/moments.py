"""Mergeable weighted summaries of the columns of [X y]: all that squared error needs of the rows.

A mean is kept as one of the data's own values plus a small offset. Differences of nearby values are
exact, so timestamps lose no digits and a constant column has a scatter of exactly zero. Summaries are
only ever added: subtracting a fold from the total would let one outlier in it ruin the rest.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from betahat.core.arrays import Matrix, Vector, column_squares


@dataclass(frozen=True)
class Summary(ABC):
    """The count, total weight, mean and spread of some rows."""

    n_rows: int
    weight: float
    origin: Vector
    offset: Vector
    spread: Matrix

    @property
    def mean(self) -> Vector:
        return np.asarray(self.origin + self.offset)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """The summary of all the parts' rows together."""
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts])
        origins, offsets = np.array([p.origin for p in parts]), np.array([p.offset for p in parts])
        origin, offset, between = pool_means(weights, origins, offsets)
        spread = cls._add([part.spread for part in parts], between)
        return cls(sum(part.n_rows for part in parts), float(weights.sum()), origin, offset, spread)

    def uncentred(self) -> Self:
        """The same rows with their spread taken about zero, for a model without an intercept."""
        spread = self._add([self.spread], np.sqrt(self.weight) * self.mean[None])
        zeros = np.zeros_like(self.origin)
        return type(self)(self.n_rows, self.weight, zeros, zeros, spread)

    def squared_error(self, coef: Matrix, intercept: Vector) -> Vector:
        """The weighted residual sum of squares of the last column, for each row of coefficients."""
        mean = self.mean
        directions = np.empty((len(mean), len(coef)))
        directions[:-1], directions[-1] = coef.T, -1.0
        return np.asarray(self.scatter_along(directions) + self.weight * (mean @ directions + intercept) ** 2)

    @abstractmethod
    def scatter_along(self, directions: Matrix) -> Vector:
        """The weighted, centred sum of squares of each combination of columns."""

    @abstractmethod
    def squares(self) -> Vector:
        """The weighted, centred sum of squares of each column."""

    @staticmethod
    @abstractmethod
    def _add(spreads: Sequence[Matrix], rows: Matrix) -> Matrix:
        """The sum of some spreads and that of a few more centred rows."""


class Moments(Summary):
    """The spread is the matrix of centred cross-products: fast, but it squares the condition number."""

    def scatter_along(self, directions: Matrix) -> Vector:
        return np.asarray(np.maximum(np.einsum("ij,ij->j", directions, self.spread @ directions), 0.0))

    def squares(self) -> Vector:
        return np.maximum(self.spread.diagonal(), 0.0)

    @staticmethod
    def _add(spreads: Sequence[Matrix], rows: Matrix) -> Matrix:
        total: Matrix = rows.T @ rows
        for spread in spreads:
            total += spread
        return total


class QRFactor(Summary):
    """The spread is R from a QR factorisation of the centred rows, merged by stacking (TSQR)."""

    def scatter_along(self, directions: Matrix) -> Vector:
        return column_squares(self.spread @ directions)

    def squares(self) -> Vector:
        return column_squares(self.spread)

    @staticmethod
    def _add(spreads: Sequence[Matrix], rows: Matrix) -> Matrix:
        return np.asarray(np.linalg.qr(np.concatenate([*spreads, rows]), mode="r"))


def pool_means(weights: Vector, origins: Matrix, offsets: Matrix) -> tuple[Vector, Vector, Matrix]:
    """The origin and offset of the overall mean, and rows that carry the scatter between the parts."""
    origin = origins[weights.argmax()]
    means = (origins - origin) + offsets
    offset = weights @ means / weights.sum()
    return origin, offset, np.sqrt(weights)[:, None] * (means - offset)
