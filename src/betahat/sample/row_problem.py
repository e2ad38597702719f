"""The least-squares problem on the rows themselves, for wide or sparse data whose moments are too large."""

import numpy as np

from betahat.core import qr
from betahat.core.arrays import ALL, Indices, Matrix, Selector, Vector, column_squares, slices
from betahat.core.errors import InputError
from betahat.core.lazy import lazy
from betahat.core.qr import QR
from betahat.core.spectrum import SMALLEST_SHARE, Spectrum
from betahat.core.threads import parallel_map, thread_shares
from betahat.sample.columns import Columns
from betahat.sample.design import Design
from betahat.sample.problem import Problem, Root, Scaling

LARGEST_DECOMPOSITION = 10_000
LARGEST_DENSE_COPY = 2**28  # values, of a sparse matrix


class RowProblem(Problem):
    """`weights` has one value for each row of the design: zero for those outside the training set."""

    def __init__(
        self, design: Design, responses: Matrix, weights: Vector, intercept: bool, standardize: bool
    ) -> None:
        self.design, self.intercept = design, intercept
        self.n_rows, self.weight = int(np.count_nonzero(weights)), float(weights.sum())
        self.rows: Selector = ALL if self.n_rows == len(weights) else weights.nonzero()[0]
        shares = weights / self.weight
        self.roots = np.sqrt(shares[self.rows])
        origin = responses[shares.argmax()]
        offset = shares @ (responses - origin)
        centred, self.y_centre = responses - origin - offset, (origin + offset) * intercept
        stats = design.statistics(shares, centred[:, 0])
        if intercept:
            self.scaling, covariance = Scaling.of(stats.mean, stats.variance, standardize), stats.covariance
        else:
            self.scaling = Scaling.of(0 * stats.mean, stats.variance + stats.mean**2, standardize)
            covariance, centred = stats.covariance + stats.mean * (origin + offset)[0], responses
        self._responses = self.roots[:, None] * centred[self.rows]
        self.variances = column_squares(self._responses)
        self.correlation = covariance * self.scaling.multiplier

    @property
    def response(self) -> Vector:
        return np.asarray(self._responses[:, 0])

    def columns(self, indices: Indices) -> Columns:
        return self.design.columns(indices, self.rows, self.roots, self.scaling)

    def correlate(self, residuals: Matrix, slack: float = 0.0) -> Matrix:
        weighted = np.zeros((len(residuals), self.design.X.shape[0]))
        weighted[:, self.rows] = residuals * self.roots
        longest = np.sqrt(np.einsum("ij,ij->i", residuals, residuals).max(initial=0.0))
        return self.design.correlate(weighted, self.scaling, slack / longest if longest else 0.0)

    def _runs_of_columns(self) -> list[Indices]:
        return [np.arange(run.start, run.stop) for run in slices(self.n_columns, 1024)]

    def root(self) -> Root:
        if self.n_rows > self.n_columns:
            return super().root()
        return Root(self._dense(), self.response, 0.0, self.scaling.noise)

    def _dense(self) -> Matrix:
        if not isinstance(self.design.X, np.ndarray) and self.n_rows * self.n_columns > LARGEST_DENSE_COPY:
            raise InputError(
                f"This method would need a dense copy of {self.n_rows:,} rows by {self.n_columns:,} columns. "
                "Lasso, ElasticNet and Ridge keep the matrix sparse."
            )
        values = np.empty((self.n_columns, self.n_rows))
        for run in self._runs_of_columns():
            values[run] = self.columns(run).to_dense()
        return values.T

    def _qr(self) -> QR:
        return qr.from_rows(self._dense(), self._responses, self.scaling.noise)

    @lazy
    def row_products(self) -> Matrix:
        """The Gram matrix of the rows (the dual form)."""
        if not isinstance(self.design.X, np.ndarray):
            return self.columns(np.arange(self.n_columns)).row_products(np.ones(self.n_columns))
        runs = self._runs_of_columns()

        def add_up(share: slice) -> Matrix:
            total = np.zeros((self.n_rows, self.n_rows))
            for run in runs[share]:
                values = self.columns(run).values
                total += values.T @ values
            return total

        return np.asarray(sum(parallel_map(add_up, thread_shares(len(runs)))))

    def _quick_spectrum(self) -> Spectrum | None:
        if min(self.n_rows, self.n_columns) > LARGEST_DECOMPOSITION:
            raise InputError(
                f"Principal components need at most {LARGEST_DECOMPOSITION:,} rows or as few columns, and "
                "there "
                f"are {self.n_rows:,} by {self.n_columns:,}. Lasso and ElasticNet have no such limit."
            )
        if self.n_rows <= self.n_columns:
            pairs = self._eigenpairs(self.row_products, self.n_rows - self.intercept)
            if pairs is None:
                return None
            variances, left = pairs
            scaled = left / np.sqrt(variances)
            return Spectrum(
                variances, self.response @ left, lambda weights: self.correlate(weights @ scaled.T)
            )
        every = self.columns(np.arange(self.n_columns))
        pairs = self._eigenpairs(every.products(every), int(np.count_nonzero(self.diagonal)))
        return None if pairs is None else Spectrum.of_eigenpairs(*pairs, self.correlation)

    def _eigenpairs(self, products: Matrix, most: int) -> tuple[Vector, Matrix] | None:
        """None where rounding blurs a component that may be real, and a dense copy can settle it."""
        values, vectors = np.linalg.eigh(products)
        values, vectors = values[::-1][:most], vectors[:, ::-1][:, :most]
        largest, varying = values.max(initial=0.0), self.diagonal[self.diagonal > 0]
        rank = np.count_nonzero(values > 1e-13 * largest)
        blurred = rank and values[rank - 1] <= SMALLEST_SHARE * largest
        hidden = rank < len(values) and varying.min(initial=np.inf) <= SMALLEST_SHARE * largest
        if (blurred or hidden) and self.n_rows * self.n_columns * rank < 1e10:
            return None
        return values[:rank], np.ascontiguousarray(vectors[:, :rank])
