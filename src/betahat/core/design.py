"""The matrix of predictors, dense or sparse, for problems that are solved on the rows.

Every training set shares one design and gives the rows outside it zero weight, so nothing is copied.
"""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Matrix, Selector, Vector, slices
from betahat.core.columns import Columns
from betahat.core.problem import Scaling
from betahat.core.threads import parallel_map, workers

TILE_VALUES = 2**16


@dataclass(frozen=True)
class ColumnStatistics:
    """Weighted means, variances, and covariances with a centred response."""

    mean: Vector
    variance: Vector
    covariance: Vector


class Design(ABC):
    def __init__(self, X: Any) -> None:
        self.X = X

    @abstractmethod
    def statistics(self, weights: Vector, response: Vector) -> ColumnStatistics:
        """For weights that sum to one."""

    @abstractmethod
    def columns(self, indices: Indices, rows: Selector, roots: Vector, scaling: Scaling) -> Columns:
        """Some standardised columns on some rows, each row times the root of its weight."""

    def correlate(self, residuals: Matrix, scaling: Scaling, slack: float = 0.0) -> Matrix:
        """Products of weighted residuals with the standardised columns.

        Each may be wrong by `slack`, if the residuals have unit weighted length.
        """
        products = self._products(residuals) - np.outer(residuals.sum(axis=1), scaling.centre)
        return np.asarray(products * scaling.multiplier)

    @abstractmethod
    def _products(self, residuals: Matrix) -> Matrix: ...


def design_of(X: Any) -> Design:
    return SparseDesign(X) if sparse.issparse(X) else DenseDesign(X)


class DenseDesign(Design):
    """Screens columns on a float32 copy, which is half the memory to read."""

    def __init__(self, X: Matrix) -> None:
        super().__init__(X)
        self._lock = threading.Lock()
        self._rough: _RoughCopy | None = None

    def _tiles(self, function: Any, values: int = TILE_VALUES) -> list[Any]:
        """Apply a function to runs of columns that fit in the cache."""
        n_rows, n_columns = self.X.shape
        shares = slices(n_columns, -(-n_columns // workers()))
        width = max(64, values // n_rows)
        results = parallel_map(
            lambda share: [function(tile) for tile in slices(share.stop - share.start, width, share.start)],
            shares,
            cost=self.X.size / len(shares),
        )
        return [result for share in results for result in share]

    def statistics(self, weights: Vector, response: Vector) -> ColumnStatistics:
        origin = self.X[weights.argmax()].astype(np.float64)
        multipliers = np.array([weights, weights * response])

        def sums(tile: slice) -> Matrix:
            with np.errstate(invalid="ignore", over="ignore"):
                shifted = self.X[:, tile] - origin[tile]
                return np.vstack([multipliers @ shifted, weights @ np.square(shifted, out=shifted)])

        offset, covariance, squares = np.hstack(self._tiles(sums))
        return ColumnStatistics(origin + offset, np.maximum(squares - offset**2, 0.0), covariance)

    def columns(self, indices: Indices, rows: Selector, roots: Vector, scaling: Scaling) -> Columns:
        values = np.ascontiguousarray(self.X.T[indices][:, rows], dtype=np.float64)
        values -= scaling.centre[indices, None]
        values *= scaling.multiplier[indices, None]
        values *= roots
        return Columns.plain(values)

    def correlate(self, residuals: Matrix, scaling: Scaling, slack: float = 0.0) -> Matrix:
        if slack and self.X.size > 2**17:
            with self._lock:
                self._rough = self._rough or _RoughCopy(self, scaling)
            if self._rough.error(scaling) <= slack:
                return self._rough.correlate(residuals, scaling)
        return super().correlate(residuals, scaling)

    def _products(self, residuals: Matrix) -> Matrix:
        return np.hstack(self._tiles(lambda tile: residuals @ self.X[:, tile], 16 * TILE_VALUES))


class _RoughCopy:
    """The columns in float32, standardised for whichever training set asked first."""

    def __init__(self, design: DenseDesign, scaling: Scaling) -> None:
        self.design, self.centre = design, scaling.centre
        self.scale = np.where(scaling.deviation > 0, scaling.deviation, np.abs(scaling.centre) + 1.0)
        self.values = np.empty_like(design.X, dtype=np.float32)

        def fill(tile: slice) -> None:
            shifted = design.X[:, tile] - self.centre[tile]
            with np.errstate(over="ignore"):
                np.multiply(shifted, 1 / self.scale[tile], out=self.values[:, tile], casting="same_kind")

        design._tiles(fill)

    def error(self, scaling: Scaling) -> float:
        """A generous bound: rounding errors add up as the root of their number."""
        lengths = np.hypot(scaling.deviation, scaling.centre - self.centre)
        relative = (lengths / self.scale)[scaling.multiplier > 0]
        if relative.max(initial=1) > 1e20 or relative.min(initial=1) < 1e-20:
            return np.inf
        return float(2.0**-23 * (8 + np.sqrt(len(self.values))) * (lengths * scaling.multiplier).max())

    def correlate(self, residuals: Matrix, scaling: Scaling) -> Matrix:
        size = np.abs(residuals).max() or 1.0
        rough = (residuals / size).astype(np.float32)
        result = np.empty((len(residuals), len(self.centre)))
        multiplier = size * self.scale * scaling.multiplier

        def fill(tile: slice) -> None:
            np.multiply(rough @ self.values[:, tile], multiplier[tile], out=result[:, tile])

        self.design._tiles(fill, 16 * TILE_VALUES)
        sums = residuals.sum(axis=1)
        if np.abs(sums).max() > 1e-9 * size:
            result += np.outer(sums, (self.centre - scaling.centre) * scaling.multiplier)
        return result


class SparseDesign(Design):
    """Holds the transpose, so that a column is a run of stored values."""

    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.transposed = sparse.csr_array(X.T.astype(np.float64))
        self.transposed.sum_duplicates()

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
        multiplier = scaling.multiplier[indices]
        values.data *= multiplier.repeat(np.diff(values.indptr)) * roots[values.indices]
        return Columns(values, scaling.centre[indices] * multiplier, roots)

    def _products(self, residuals: Matrix) -> Matrix:
        return np.asarray(self.transposed @ residuals.T).T
