"""The matrix of predictors, dense or sparse, for problems that are solved on the rows.

Every training set shares one design and gives the rows outside it zero weight, so nothing is copied.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Predictors, Selector, Vector, slices
from betahat.core.compile import kernel
from betahat.core.threads import parallel_map, thread_shares
from betahat.sample.columns import Columns
from betahat.sample.problem import Scaling

TILE_VALUES = 2**20
WORTH_A_COPY = 2**17  # values


@dataclass(frozen=True)
class ColumnStatistics:
    """Weighted means, variances, and covariances with a centred response."""

    mean: Vector
    variance: Vector
    covariance: Vector


class Design(ABC):
    screens = False  # whether rough correlations will be asked for, so that it can prepare in its first pass

    def __init__(self, X: Predictors) -> None:
        self.X = X

    @abstractmethod
    def statistics(self, weights: Vector, response: Vector) -> ColumnStatistics:
        """For weights that sum to one."""

    @abstractmethod
    def columns(self, indices: Indices, rows: Selector, roots: Vector, scaling: Scaling) -> Columns:
        """Some standardised columns on some rows, each row times the root of its weight."""

    @abstractmethod
    def correlate(self, residuals: Matrix, scaling: Scaling, slack: float = 0.0) -> Matrix:
        """Products of weighted residuals with the standardised columns.

        Each may be wrong by `slack`, if the residuals have unit weighted length.
        """


def design_of(X: Predictors) -> Design:
    return SparseDesign(X) if sparse.issparse(X) else DenseDesign(X)


class DenseDesign(Design):
    """Screens columns on a float32 copy, which is half the memory to read."""

    def __init__(self, X: Matrix) -> None:
        super().__init__(X)
        self._lock = threading.Lock()
        self._rough: Matrix | None = None  # X less `_rough_origin`

    def _shares(self, function: Callable[[slice], None]) -> None:
        """Give each thread some of the columns."""
        shares = thread_shares(self.X.shape[1])
        parallel_map(function, shares, cost=self.X.size / 10)

    def _sums(self, origin: Vector, weights: Vector, response: Vector, copy: bool) -> Matrix:
        """One pass, which also makes the rough copy if that is wanted."""
        by_column = self.X.strides[0] < self.X.strides[1]
        X, sums = self.X.T if by_column else self.X, np.zeros((3, len(origin)))
        rough = np.empty(X.shape if copy else (0, 0), dtype=np.float32)
        add = _add_down_columns if by_column else _add_along_rows
        self._shares(
            lambda share: add(X, share.start, share.stop, origin, weights, weights * response, sums, rough)
        )
        if copy:
            self._rough_origin, self._rough = origin, rough.T if by_column else rough
        return sums

    def statistics(self, weights: Vector, response: Vector) -> ColumnStatistics:
        origin = self.X[weights.argmax()].astype(np.float64)
        sums = None
        if self.screens and self.X.size > WORTH_A_COPY:
            with self._lock:
                if self._rough is None:
                    sums = self._sums(origin, weights, response, copy=True)
        offset, covariance, squares = self._sums(origin, weights, response, False) if sums is None else sums
        return ColumnStatistics(origin + offset, np.maximum(squares - offset**2, 0.0), covariance)

    def columns(self, indices: Indices, rows: Selector, roots: Vector, scaling: Scaling) -> Columns:
        values, numbers = np.empty((len(indices), len(roots))), np.arange(len(self.X))[rows]
        centre, multiplier = scaling.centre[indices], scaling.multiplier[indices]
        parallel_map(
            lambda some: _standardise(
                self.X, numbers, indices[some], centre[some], multiplier[some], roots, values[some]
            ),
            thread_shares(len(indices)),
            cost=values.size,
        )
        return Columns.plain(values)

    def correlate(self, residuals: Matrix, scaling: Scaling, slack: float = 0.0) -> Matrix:
        if slack and self.X.size > WORTH_A_COPY:
            with self._lock:
                if self._rough is None:
                    self._sums(scaling.centre, np.zeros(len(self.X)), np.zeros(len(self.X)), copy=True)
            if self._rough is not None and self._rough_error(scaling) <= slack:
                size = np.abs(residuals).max() or 1.0
                shift = scaling.centre - self._rough_origin
                return self._times(
                    (residuals / size).astype(np.float32), self._rough, shift, size * scaling.multiplier
                )
        return self._times(residuals, self.X, scaling.centre, scaling.multiplier)

    def _rough_error(self, scaling: Scaling) -> float:
        """A generous bound: rounding errors add up as the root of their number."""
        lengths = scaling.deviation + np.abs(scaling.centre - self._rough_origin)
        if lengths.max() > 1e25 or scaling.multiplier.max() > 1e25:  # beyond the range of float32
            return np.inf
        return float(2.0**-24 * (8 + np.sqrt(len(self.X))) * (lengths * scaling.multiplier).max())

    def _times(self, residuals: Matrix, values: Matrix, centre: Vector, multiplier: Vector) -> Matrix:
        result, sums = np.empty((len(residuals), len(centre))), residuals.sum(axis=1)[:, None]
        centre = centre.astype(residuals.dtype)

        def fill(share: slice) -> None:
            for tile in slices(share.stop - share.start, max(256, TILE_VALUES // len(values)), share.start):
                products = residuals @ values[:, tile]
                products -= sums * centre[tile]
                np.multiply(products, multiplier[tile], out=result[:, tile])

        self._shares(fill)
        return result


@kernel(reorder=True)
def _add_along_rows(
    X: Matrix,
    first: int,
    last: int,
    origin: Vector,
    weights: Vector,
    responses: Vector,
    sums: Matrix,
    rough: Matrix,
) -> None:
    """The weighted sums of the shifted values, of their products with the response, and of their squares."""
    for start in range(first, last, 8192):
        stop = min(start + 8192, last)
        shift, plain, crossed, squared = (
            origin[start:stop],
            sums[0, start:stop],
            sums[1, start:stop],
            sums[2, start:stop],
        )
        for i in range(len(X)):
            row, weight, response = X[i, start:stop], weights[i], responses[i]
            for j in range(len(row) if weight else 0):
                value = row[j] - shift[j]
                plain[j] += weight * value
                crossed[j] += response * value
                squared[j] += weight * value * value
            if len(rough):
                target = rough[i, start:stop]
                for j in range(len(row)):
                    target[j] = row[j] - shift[j]


@kernel(reorder=True)
def _add_down_columns(
    columns: Matrix,
    first: int,
    last: int,
    origin: Vector,
    weights: Vector,
    responses: Vector,
    sums: Matrix,
    rough: Matrix,
) -> None:
    """The same, where each column is together in memory."""
    for j in range(first, last):
        column, shift, plain, crossed, squared = columns[j], origin[j], 0.0, 0.0, 0.0
        for i in range(len(column)):
            value = column[i] - shift
            plain += weights[i] * value
            crossed += responses[i] * value
            squared += weights[i] * value * value
        sums[0, j], sums[1, j], sums[2, j] = plain, crossed, squared
        for i in range(len(column) if len(rough) else 0):
            rough[j, i] = column[i] - shift


@kernel
def _standardise(
    X: Matrix, rows: Indices, columns: Indices, centre: Vector, multiplier: Vector, roots: Vector, out: Matrix
) -> None:
    """A few rows at a time, so that neither order of X misses the cache on every value."""
    for first in range(0, len(rows), 16):
        for k in range(len(columns)):
            for i in range(first, min(first + 16, len(rows))):
                out[k, i] = (X[rows[i], columns[k]] - centre[k]) * multiplier[k] * roots[i]


class SparseDesign(Design):
    """Holds the transpose, so that a column is a run of stored values.

    A column that is mostly filled is stored whole, so that it can be centred. Its mean may dwarf its spread.
    """

    def __init__(self, X: Predictors) -> None:
        super().__init__(X)
        self.transposed = sparse.csr_array(X.T.astype(np.float64))
        self.transposed.sum_duplicates()
        counts, n_rows = np.diff(self.transposed.indptr), X.shape[0]
        self._is_whole = 2 * counts > n_rows
        if len(lacking := (self._is_whole & (counts < n_rows)).nonzero()[0]):
            entries, zeros = self.transposed.tocoo(), np.zeros(len(lacking) * n_rows)
            places = (
                np.append(entries.row, lacking.repeat(n_rows)),
                np.append(entries.col, np.tile(np.arange(n_rows), len(lacking))),
            )
            self.transposed = sparse.csr_array((np.append(entries.data, zeros), places), entries.shape)

    def statistics(self, weights: Vector, response: Vector) -> ColumnStatistics:
        stored = self.transposed
        counts = np.diff(stored.indptr)

        def sums(values: Vector, multipliers: Vector = weights) -> Vector:
            return np.asarray(
                sparse.csr_array((values, stored.indices, stored.indptr), stored.shape) @ multipliers
            )

        ones = np.ones(stored.nnz)
        has_zeros = sums(ones, 1.0 * (weights > 0)) < np.count_nonzero(weights)
        zeros = np.maximum(1.0 - sums(ones), 0.0) * has_zeros
        origin = stored @ weights
        shifted = stored.data - origin.repeat(counts)
        offset = sums(shifted) - zeros * origin
        variance = sums(shifted**2) + zeros * origin**2 - offset**2
        return ColumnStatistics(origin + offset, np.maximum(variance, 0.0), stored @ (weights * response))

    def columns(self, indices: Indices, rows: Selector, roots: Vector, scaling: Scaling) -> Columns:
        values = self.transposed[indices]
        values = values if isinstance(rows, slice) else values[:, rows]
        centre, multiplier, counts = (
            scaling.centre[indices],
            scaling.multiplier[indices],
            np.diff(values.indptr),
        )
        if (is_whole := self._is_whole[indices]).any():
            values.data -= (centre * is_whole).repeat(counts)
        values.data *= multiplier.repeat(counts) * roots[values.indices]
        return Columns(values, centre * ~is_whole * multiplier, roots)

    def correlate(self, residuals: Matrix, scaling: Scaling, slack: float = 0.0) -> Matrix:
        products = (self.transposed @ residuals.T).T - np.outer(residuals.sum(axis=1), scaling.centre)
        return np.asarray(products * scaling.multiplier)
