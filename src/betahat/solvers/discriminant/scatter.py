"""The weight, mean and scatter of each class (ESL 4.3), from moments or, for wide data, from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from betahat.core.arrays import EPSILON, Indices, Matrix, Vector, column_squares, ratio
from betahat.core.moments import Summary, pool_means

# An eigenvalue of cross-products is rounding error if it is below this share of the largest.
ROUNDING_SHARE = 1e-13


@dataclass(frozen=True)
class Spread:
    """A symmetric matrix, held as itself or as a root: rows whose cross-products it is."""

    values: Matrix
    is_root: bool

    @classmethod
    def sum(cls, parts: Sequence[Self]) -> Self:
        values = [part.values for part in parts]
        return replace(
            parts[0], values=np.concatenate(values) if parts[0].is_root else np.sum(values, axis=0)
        )

    def diagonal(self) -> Vector:
        return column_squares(self.values) if self.is_root else np.maximum(self.values.diagonal(), 0.0)

    def scaled(self, multiplier: Vector) -> Self:
        """The spread of the columns times these numbers."""
        right = self.values * multiplier
        return replace(self, values=right if self.is_root else multiplier[:, None] * right)

    def along(self, basis: Matrix) -> Self:
        """The spread of these combinations of the columns."""
        right = self.values @ basis
        return replace(self, values=right if self.is_root else basis.T @ right)

    def principal_axes(self, rounding: Vector) -> tuple[Vector, Matrix]:
        """The eigenvalues that are more than rounding error, and their vectors as columns.

        `rounding` is the variance that rounding alone could give each column.
        """
        matrix = self.values
        is_wide = len(matrix) < matrix.shape[1]
        if self.is_root:
            matrix = matrix @ matrix.T if is_wide else matrix.T @ matrix
        values, vectors = np.linalg.eigh(matrix)
        first = values.searchsorted(ROUNDING_SHARE * values.max(initial=0.0), side="right")
        values, vectors = values[first:], vectors[:, first:]
        if is_wide:
            vectors = self.values.T @ (vectors / np.sqrt(values))
        real = values > np.einsum("i,ij,ij->j", rounding, vectors, vectors)
        return (values, vectors) if real.all() else (values[real], vectors[:, real])


@dataclass(frozen=True)
class ClassScatter:
    """One entry a class. A class without rows has no weight, and its mean is the centre."""

    counts: Indices
    weights: Vector
    centre: Vector  # the overall mean
    means: Matrix  # less the centre
    scatters: list[Spread]

    @classmethod
    def of_moments(cls, summaries: Sequence[Summary | None], n_columns: int) -> Self:
        """From summaries whose first columns are the predictors."""
        counts, weights = np.zeros(len(summaries), np.intp), np.zeros(len(summaries))
        origins, offsets = np.zeros((2, len(summaries), n_columns))
        scatters = [Spread(np.zeros((n_columns, n_columns)), False)] * len(summaries)
        for k, summary in enumerate(summaries):
            if summary:
                counts[k], weights[k] = summary.n_rows, summary.weight
                origins[k], offsets[k] = summary.origin[:n_columns], summary.offset[:n_columns]
                scatters[k] = Spread(summary.spread[:n_columns, :n_columns], False)
        return cls._centred(counts, weights, origins, offsets, scatters)

    @classmethod
    def of_rows(cls, X: Matrix, classes: Indices, row_weights: Vector, n_classes: int) -> Self:
        weights = np.bincount(classes, row_weights, n_classes)
        origins, offsets = np.zeros((2, n_classes, X.shape[1]))
        scatters = []
        for k in range(n_classes):
            rows, shares = X[classes == k].astype(np.float64, copy=False), row_weights[classes == k]
            if len(rows):
                origins[k] = rows[shares.argmax()]
                rows -= origins[k]
                offsets[k] = shares @ rows / weights[k]
                rows -= offsets[k]
                rows *= np.sqrt(shares)[:, None]
            scatters.append(Spread(rows, True))
        return cls._centred(np.bincount(classes, minlength=n_classes), weights, origins, offsets, scatters)

    @classmethod
    def _centred(
        cls, counts: Indices, weights: Vector, origins: Matrix, offsets: Matrix, scatters: list[Spread]
    ) -> Self:
        origin, offset, _ = pool_means(weights, origins, offsets)
        centre = origin + offset
        return cls(counts, weights, centre, ((origins - centre) + offsets) * (weights > 0)[:, None], scatters)

    @property
    def shares(self) -> Vector:
        return np.asarray(self.weights / self.weights.sum())

    @property
    def divisors(self) -> Vector:
        """N_k - 1, which sum to N - K, with weights as repeated rows.

        A class that weighs less than two rows cannot be read so: its weights may have been scaled to sum
        to one. It gives up its mean weight instead, as if its weights had been scaled to average one.
        """
        return np.asarray(
            self.weights - np.where(self.weights > 2 - 1e-9, 1, ratio(self.weights, self.counts))
        )

    @property
    def sizes(self) -> Vector:
        """How far each column's values are from zero, which decides how finely they are stored."""
        return np.asarray(np.abs(self.centre + self.means).max(axis=0))

    def rounding_variances(self, variances: Vector) -> Vector:
        """The variance that storing columns of these variances, and multiplying them, could invent."""
        return np.asarray((EPSILON * self.sizes) ** 2 + ROUNDING_SHARE * variances)
