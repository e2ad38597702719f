"""The least-squares problem as every solver sees it, whatever holds the data.

Columns are centred and scaled, and the weights sum to one, so that the loss is half the mean squared
error: (variance - 2 correlation'b + b' gram b) / 2.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from betahat.core import spectrum as spectra
from betahat.core.arrays import EPSILON, Indices, Mask, Matrix, Vector, column_squares
from betahat.core.lazy import lazy
from betahat.core.moments import QRFactor, Summary
from betahat.core.path import Grid, LinearPath
from betahat.core.qr import QR, from_gram, from_rows
from betahat.core.spectrum import Spectrum
from betahat.sample.columns import Columns

FEW_COLUMNS = 1000  # a factorisation of so many takes a small part of a second


@dataclass(frozen=True)
class Scaling:
    """How columns are standardised: (x - centre) * multiplier. A constant column has multiplier zero."""

    centre: Vector
    deviation: Vector  # root mean square about the centre, in the units of the data
    multiplier: Vector

    @classmethod
    def of(cls, centre: Vector, variance: Vector, standardize: bool) -> "Scaling":
        deviation = np.sqrt(variance)
        varies = deviation > 2 * EPSILON * np.abs(centre)  # 0.1 + 0.2 beside 0.3 is a constant
        return cls(centre, deviation, varies / (deviation + ~varies) if standardize else varies * 1.0)

    @property
    def noise(self) -> Vector:
        """A bound on the rounding error of each standardised column, from storing and factorising it.

        It is a small part of any column that is not constant, so that every solver can use such a column.
        """
        error = EPSILON * (16 * np.abs(self.centre) + 512 * self.deviation)
        return np.asarray(np.minimum(error, self.deviation / 8) * self.multiplier)


@dataclass(frozen=True)
class Root:
    """Any matrix and response with the problem's cross-products; `remainder` is the rest of the variance."""

    columns: Matrix
    response: Vector
    remainder: float
    noise: Vector


class Problem(ABC):
    """Columns on request, their correlations with any residual, and two factorisations."""

    n_rows: int
    weight: float
    intercept: bool
    scaling: Scaling
    y_centre: Vector
    variances: Vector  # of each response
    correlation: Vector
    precise: bool | None = None  # whether QR factors back it, or moments; None for the rows
    inflation = 1.0  # of rounding, by factorising moments
    gram: Matrix | None = None  # where the whole of it is at hand, so that screening columns gains nothing

    @property
    def n_columns(self) -> int:
        return len(self.scaling.centre)

    @property
    def variance(self) -> float:
        return float(self.variances.sum())

    @property
    def n_observations(self) -> int:
        """The row count that sizes automatic grids: the same for integer weights as for repeated rows."""
        return max(self.n_rows, round(self.weight))

    @lazy
    def diagonal(self) -> Vector:
        return np.asarray((self.scaling.deviation * self.scaling.multiplier) ** 2)

    @property
    def has_least_squares(self) -> bool:
        """Whether a path should end at the unpenalised fit: unless it is costly, or interpolates."""
        if self.n_columns > FEW_COLUMNS:
            return False
        qr = self.qr
        surplus = qr.rank < np.count_nonzero(self.diagonal)
        return not (surplus and qr.remainder[0] <= 1e-20 * self.variance)

    @property
    @abstractmethod
    def response(self) -> Vector:
        """The response, in the same coordinates as `columns`."""

    @abstractmethod
    def columns(self, indices: Indices) -> Columns: ...

    def gram_of(self, indices: Indices) -> Matrix:
        """The cross-products of some columns."""
        if self.gram is not None:
            return np.asarray(self.gram[np.ix_(indices, indices)])
        columns = self.columns(indices)
        return columns.products(columns)

    @abstractmethod
    def correlate(self, residuals: Matrix, slack: float = 0.0) -> Matrix:
        """The product of each row of residuals with every column, to within `slack` of the exact one."""

    @abstractmethod
    def _qr(self) -> QR: ...

    @abstractmethod
    def _quick_spectrum(self) -> Spectrum | None:
        """The spectrum from cross-products, where they hold enough digits."""

    @lazy
    def qr(self) -> QR:
        return self._qr()

    @lazy
    def spectrum(self) -> Spectrum:
        return self._quick_spectrum() or spectra.from_qr(self.qr)

    def orthonormal_transform(self, mean: Vector) -> Matrix:
        """From [1, x] to uncorrelated coordinates of mean square one, for kept columns with this mean."""
        qr, first = self.qr, int(self.intercept)
        transform = np.zeros((1 + qr.rank, first + qr.rank))
        transform[1:, first:] = qr.inverse * self.scaling.multiplier[qr.kept, None]
        transform[0] = -mean @ transform[1:]
        transform[0, :first] = 1.0
        return transform

    def root(self) -> Root:
        qr = self.qr
        response = np.ascontiguousarray(qr.responses[:, 0])
        return Root(qr.columns, response, float(qr.remainder[0]), self.scaling.noise)

    def path(self, grid: Grid, coef: Matrix, shortfall: str = "") -> LinearPath:
        """Standardised coefficients, which are overwritten, as a path in the units of the data."""
        coef *= self.scaling.multiplier
        return LinearPath(
            grid, coef, self.y_centre - coef @ self.scaling.centre, shortfall=shortfall, precise=self.precise
        )


class SummaryProblem(Problem):
    """The problem of a summary. Its cost does not depend on the number of rows."""

    def __init__(self, summary: Summary, n_columns: int, intercept: bool, standardize: bool) -> None:
        self.summary = summary = summary if intercept else summary.uncentred()
        self.precise = isinstance(summary, QRFactor)
        self.n_rows, self.weight, self.intercept = summary.n_rows, summary.weight, intercept
        mean, variances = summary.mean, summary.squares() / summary.weight
        self.scaling = Scaling.of(mean[:n_columns], variances[:n_columns], standardize)
        self.y_centre, self.variances = mean[n_columns:], variances[n_columns:]
        multipliers = np.ones(len(mean))
        multipliers[:n_columns] = self.scaling.multiplier
        multipliers /= np.sqrt(summary.weight)
        self._scaled = summary.spread * multipliers
        if self.precise:
            self.products = self._scaled.T @ self._scaled
        else:
            self.products = np.multiply(self._scaled, multipliers[:, None], out=self._scaled)
        self.correlation, self.gram = (
            self.products[n_columns, :n_columns],
            self.products[:n_columns, :n_columns],
        )

    def factorise(self, aliased: Mask | None = None) -> float:
        """Factorise the cross-products, known aliases aside, and say how much rounding is magnified.

        That is the largest variance inflation factor in [X y], so it covers both collinearity and the
        cancellation in the residual of a near-perfect fit.
        """
        usable = self.scaling.multiplier > 0
        qr = from_gram(self.products, self.n_columns, usable if aliased is None else usable & ~aliased)
        if qr is None or ((qr.remainder == 0) & (self.variances > 0)).any():
            return np.inf
        self.__dict__["qr"] = qr
        inflation = column_squares(qr.inverse.T) * self.diagonal[qr.kept]
        cancellation = self.variances / (qr.remainder + (self.variances == 0))
        self.inflation = float(max(inflation.max(initial=1.0), cancellation.max(initial=1.0)))
        return self.inflation

    @property
    def response(self) -> Vector:
        return self.qr.responses[:, 0]

    def columns(self, indices: Indices) -> Columns:
        return Columns.plain(self.qr.columns.T[indices])

    def correlate(self, residuals: Matrix, slack: float = 0.0) -> Matrix:
        return np.asarray(residuals @ self.qr.columns)

    def _qr(self) -> QR:
        columns, responses = np.hsplit(self._scaled, [self.n_columns])
        return from_rows(columns, responses, self.scaling.noise)

    def _quick_spectrum(self) -> Spectrum | None:
        assert self.gram is not None
        return None if self.precise else spectra.from_gram(self.gram, self.correlation, self.qr.rank)
