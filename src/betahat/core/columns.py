"""A few standardised columns, dense or sparse: what a solver holds of its working set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from betahat.core.arrays import Matrix, Vector, dense


@dataclass(frozen=True)
class Columns:
    """Column j is `values[j] - offsets[j] * constant`, so that centring leaves a sparse one sparse.

    `constant` is the intercept's column, of unit length, and `offsets` is `values @ constant`. Both are
    zero where the values are centred already or need no centring.
    """

    values: Any  # one row a column: C-ordered or CSR
    offsets: Vector
    constant: Vector

    @classmethod
    def plain(cls, values: Any) -> "Columns":
        values = values if sparse.issparse(values) else np.ascontiguousarray(values)
        return cls(values, np.zeros(values.shape[0]), np.zeros(values.shape[1]))

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def joined(self, more: "Columns") -> "Columns":
        stack = sparse.vstack if self.is_sparse else np.vstack
        return Columns(
            stack([self.values, more.values]), np.append(self.offsets, more.offsets), self.constant
        )

    def combine(self, coef: Matrix) -> Matrix:
        """Fitted values for each row of coefficients."""
        fitted = coef @ self.values
        return np.asarray(fitted - np.outer(coef @ self.offsets, self.constant) if self.is_sparse else fitted)

    def products(self, other: "Columns") -> Matrix:
        """A block of the Gram matrix."""
        products = dense(self.values @ other.values.T)
        return products - np.outer(self.offsets, other.offsets) if self.is_sparse else products

    def to_dense(self) -> Matrix:
        """One row a column."""
        return (
            dense(self.values) - np.outer(self.offsets, self.constant)
            if self.is_sparse
            else dense(self.values)
        )
