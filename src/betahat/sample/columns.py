"""A few standardised columns, dense or sparse: what a solver holds of its working set."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from betahat.core.arrays import Matrix, Predictors, Vector, column_squares, dense
from betahat.core.lazy import lazy
from betahat.core.threads import WORTH_A_THREAD, parallel_map, thread_shares, workers


@dataclass(frozen=True)
class Columns:
    """Column j is `values[j] - offsets[j] * constant`, so that centring leaves a sparse one sparse.

    `constant` is the intercept's column, of unit length, and `offsets` is `values @ constant`. Both are
    zero where the values are centred already or need no centring.
    """

    values: Predictors  # one row a column: C-ordered or CSR
    offsets: Vector
    constant: Vector
    room: Matrix | None = None

    @classmethod
    def plain(cls, values: Predictors) -> "Columns":
        values = values if sparse.issparse(values) else np.ascontiguousarray(values)
        return cls(values, np.zeros(values.shape[0]), np.zeros(values.shape[1]))

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def joined(self, more: "Columns") -> "Columns":
        """These and some more. Dense ones grow in place while there is room, so join a list only once."""
        offsets, size = np.append(self.offsets, more.offsets), len(self) + len(more)
        if self.is_sparse:
            return Columns(sparse.vstack([self.values, more.values]), offsets, self.constant)
        room = self.room
        if room is None or len(room) < size:
            room = np.empty((max(3 * size // 2, 2**17 // max(1, len(self.constant))), len(self.constant)))
            room[: len(self)] = self.values
        room[len(self) : size] = more.values
        return Columns(room[:size], offsets, self.constant, room)

    def combine(self, coef: Matrix) -> Matrix:
        """Fitted values for each row of coefficients."""
        fitted = coef @ self.values
        return np.asarray(fitted - np.outer(coef @ self.offsets, self.constant) if self.is_sparse else fitted)

    @lazy
    def squares(self) -> Vector:
        """The squared length of each."""
        if not isinstance(self.values, np.ndarray):
            return np.asarray(np.maximum(self.values.power(2).sum(axis=1) - self.offsets**2, 0.0))
        return column_squares(self.values.T)

    def correlate(self, residual: Vector) -> Vector:
        return np.asarray(self.values @ residual - self.offsets * (self.constant @ residual))

    def row_products(self, weights: Vector) -> Matrix:
        """The Gram matrix of the rows (the dual form), given a weight for each column."""
        roots = np.sqrt(weights)
        if not self.is_sparse:
            scaled = self.values * roots[:, None]
            return np.asarray(scaled.T @ scaled)
        scaled, offsets = sparse.diags_array(roots) @ self.values, roots * self.offsets
        cross = np.outer(offsets @ scaled - offsets @ offsets / 2 * self.constant, self.constant)
        return np.asarray(dense(scaled.T @ scaled) - cross - cross.T)

    def products(self, other: "Columns") -> Matrix:
        """A block of the Gram matrix."""
        if self.is_sparse:
            return np.asarray(dense(self.values @ other.values.T) - np.outer(self.offsets, other.offsets))
        cost = self.values.size * len(other) / 50
        if other is self or cost < WORTH_A_THREAD or workers() == 1:
            return np.asarray(self.values @ other.values.T)
        shares = thread_shares(len(other))
        return np.hstack(parallel_map(lambda share: self.values @ other.values[share].T, shares))

    def to_dense(self) -> Matrix:
        """One row a column."""
        return (
            dense(self.values) - np.outer(self.offsets, self.constant)
            if self.is_sparse
            else dense(self.values)
        )
