"""Least squares in an orthonormal basis built from the columns in their own order (ESL algorithm 3.1).

A column that adds nothing to those before it is aliased: it gets no basis vector, as in R's `lm`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr_delete

from betahat.core.arrays import Indices, Mask, Matrix, Vector, column_squares
from betahat.core.lazy import lazy
from betahat.core.threads import checkpoint

# Cross-products cannot tell an alias from a column with less than this share of its variance left.
SUSPECT_SHARE = 1e-11


@dataclass(frozen=True)
class QR:
    """Columns and responses as coordinates in that basis."""

    kept: Indices
    columns: Matrix  # rank x columns; upper triangular on the kept ones
    responses: Matrix  # rank x responses
    remainder: Vector  # the squared length of each response outside the basis

    @property
    def rank(self) -> int:
        return len(self.kept)

    @lazy
    def inverse(self) -> Matrix:
        """The inverse of the triangle of kept columns."""
        return invert_upper(self.columns[:, self.kept])

    @lazy
    def aliased(self) -> Indices:
        left_out = np.ones(self.columns.shape[1], dtype=bool)
        left_out[self.kept] = False
        return left_out.nonzero()[0]

    def solve(self) -> Matrix:
        """Least-squares coefficients, one row a response, with zero for aliased columns."""
        coef = np.zeros((self.responses.shape[1], self.columns.shape[1]))
        if self.rank:
            coef[:, self.kept] = lapack.dtrtrs(self.columns[:, self.kept], self.responses)[0].T
        return coef

    def null_space(self) -> Matrix:
        """For each aliased column, the combination of it and the kept ones that vanishes."""
        combinations = np.zeros((self.columns.shape[1], len(self.aliased)))
        combinations[self.kept] = -self.inverse @ self.columns[:, self.aliased]
        combinations[self.aliased, np.arange(len(self.aliased))] = 1.0
        return combinations


def invert_upper(triangle: Matrix) -> Matrix:
    return np.asarray(lapack.dtrtri(triangle)[0]) if len(triangle) else triangle


def damped_cholesky(hessian: Matrix, ridge: float = 0.0) -> Matrix:
    """The upper factor, after adding `ridge` of the largest entry, or as much more as rounding requires."""
    largest = hessian.diagonal().max(initial=1e-200)
    while True:
        damped = hessian.copy()
        damped.ravel()[:: len(damped) + 1] += ridge * largest
        upper, failed = lapack.dpotrf(damped.T, overwrite_a=True)
        if not failed or ridge > 1:
            return np.asarray(upper)
        ridge = max(100 * ridge, 1e-15)


def solve_cholesky(upper: Matrix, vector: Vector) -> Vector:
    return np.asarray(lapack.dpotrs(upper, vector)[0]) if len(vector) else vector


def from_gram(gram: Matrix, n_columns: int, usable: Mask) -> QR | None:
    """Factorise the cross-products of [X y] on the usable columns. None if those are not independent."""
    kept = usable.nonzero()[0]
    everything = len(kept) == n_columns
    rows = gram[:n_columns] if everything else gram[kept]
    upper, failed = lapack.dpotrf(rows[:, :n_columns] if everything else rows[:, kept])
    if failed:
        return None
    rest = rows[:, n_columns:] if everything else rows
    solved = lapack.dtrtrs(upper, rest, trans=1)[0] if len(kept) else rest
    columns, responses = (upper, solved) if everything else (solved[:, :n_columns], solved[:, n_columns:])
    if not everything:
        columns[:, kept] = upper
    remainder = np.maximum(gram.diagonal()[n_columns:] - column_squares(responses), 0.0)
    return QR(kept, columns, responses, remainder)


def clearly_independent(gram: Matrix) -> Mask:
    """The columns that keep a visible share of their variance after regression on those before."""
    factor = np.zeros_like(gram)
    independent = np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        left = gram[j, j:] - factor[:j, j] @ factor[:j, j:]
        if left[0] > SUSPECT_SHARE * gram[j, j]:
            independent[j], factor[j, j:] = True, left / np.sqrt(left[0])
    return independent


def from_rows(columns: Matrix, responses: Matrix, noise: Vector) -> QR:
    """Factorise the rows themselves, or any matrix with their cross-products.

    `noise` is the length of each column's rounding error. A column is aliased when what regression on the
    earlier ones leaves of it is no longer than the rounding error of that combination of columns.
    """
    n_rows, n_columns = columns.shape
    if n_rows > n_columns:
        upper = np.asarray(np.linalg.qr(np.concatenate([columns, responses], axis=1), mode="r"))
        columns, responses = upper[:, :n_columns], upper[:, n_columns:]
        inside, outside = responses[:n_columns], column_squares(responses[n_columns:])
        qr = QR(np.arange(n_columns), columns[:n_columns], inside, outside)
        if (np.abs(columns.diagonal()) > noise).all() and (noise @ np.abs(qr.inverse) < 1).all():
            return qr
    return _gram_schmidt(columns, responses, noise)


class GrowingQR:
    """The factorisation of columns that come and go one at a time, by Gram-Schmidt."""

    def __init__(self, n_rows: int, noise: Vector) -> None:
        """`noise` is as for `from_rows`, for every column that may come."""
        self.noise, self.most = noise, min(n_rows, len(noise))
        self.kept: list[int] = []
        self._basis, self._upper = np.zeros((0, n_rows)), np.zeros((0, 0), order="F")  # with room to spare

    @property
    def basis(self) -> Matrix:
        """Q, one row a vector."""
        return self._basis[: len(self.kept)]

    @property
    def upper(self) -> Matrix:
        return self._upper[: len(self.kept), : len(self.kept)]

    def coordinates(self, vector: Vector) -> Vector:
        return np.asarray(self.basis @ vector)

    def vector(self, coordinates: Vector) -> Vector:
        return np.asarray(coordinates @ self.basis)

    def solve(self, right: Vector, transposed: bool = False) -> Vector:
        """Divide by R, where it lies."""
        if not len(right):
            return right
        return np.asarray(lapack.dtrtrs(self._upper[:, : len(right)], right, trans=transposed)[0])

    def add(self, j: int, column: Vector) -> bool:
        """Refuses a column in the span of the others, to within the rounding error of that combination."""
        size, left, coordinates = len(self.kept), column, np.zeros(len(self.kept))
        if size == self.most:
            return False
        for _ in range(2):  # twice is enough for orthogonality to rounding
            step = self.coordinates(left)
            left, coordinates = left - self.vector(step), coordinates + step
        length, own = np.linalg.norm(left), self.noise[j]
        if length <= own or not length > own + np.abs(self.solve(coordinates)) @ self.noise[self.kept]:
            return False
        if size == len(self._upper):
            self._upper = np.asfortranarray(np.pad(self._upper, (0, min(64 + size, self.most - size))))
        self._upper[:size, size], self._upper[size, size] = coordinates, length
        self._store(j, left / length)
        self.kept.append(j)
        return True

    def _store(self, j: int, unit: Vector) -> None:
        if len(self._basis) < len(self._upper):
            known, self._basis = self.basis, np.empty((len(self._upper), len(unit)))
            self._basis[: len(known)] = known
        self._basis[len(self.kept)] = unit

    def drop(self, position: int) -> None:
        basis, upper = qr_delete(self.basis.T, self.upper, position, which="col")
        del self.kept[position]
        self.basis[:], self.upper[:] = basis.T[: len(self.kept)], upper[: len(self.kept)]


def _gram_schmidt(columns: Matrix, responses: Matrix, noise: Vector) -> QR:
    growing = GrowingQR(len(columns), noise)
    for j in (np.sqrt(column_squares(columns)) > noise).nonzero()[0].tolist():
        checkpoint()
        if growing.add(j, columns[:, j]) and len(growing.kept) == growing.most:
            break
    basis, indices = growing.basis, np.array(growing.kept, dtype=np.intp)
    coordinates, inside = basis @ columns, basis @ responses
    coordinates[indices[:, None] > np.arange(columns.shape[1])] = 0.0
    return QR(indices, coordinates, inside, column_squares(responses - basis.T @ inside))
