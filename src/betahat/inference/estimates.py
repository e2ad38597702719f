"""Coefficients with their covariance, and every Wald test and interval that follows (ESL 3.12 to 3.15).

Least squares and logistic regression share this. The covariance is kept as a square root, and for
centred columns, so that neither collinearity nor a large mean cancels any digits of a standard error.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isinf

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special
from scipy.linalg import solve_triangular

from betahat.core.arrays import (
    Indices,
    Mask,
    Matrix,
    Predictors,
    Vector,
    column_squares,
    dense,
    ratio,
    slices,
)
from betahat.core.coded import Coded
from betahat.core.errors import InputError, listing
from betahat.inference.significance import Test, check_level, critical_value
from betahat.sample.problem import Problem, SummaryProblem
from betahat.sample.rows import BLOCK_VALUES

TABLE_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def index_of(names: Iterable[str], title: str) -> pd.Index:
    """A copy of a remembered index, since pandas takes longer to index text than a small fit to solve."""
    return pd.Index(_remembered_index(tuple(names)), name=title, copy=True)


@lru_cache(maxsize=8)
def _remembered_index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(names))


def upper_factor(matrix: Matrix) -> Matrix:
    """R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def mean_errors(problem: Problem) -> Vector:
    """What rounding took from the mean of each column and response. It shows in timestamps."""
    if not isinstance(problem, SummaryProblem):
        return np.zeros(problem.n_columns + len(problem.y_centre))
    summary = problem.summary
    return np.asarray((summary.origin - summary.mean) + summary.offset)


def column_moments(problem: Problem) -> Matrix:
    """The centre and deviation of each column and response; and of a column, its correlation with y."""
    width = problem.n_columns
    moments = np.full((3, width + len(problem.variances)), np.nan)
    moments[:2, :width] = problem.scaling.centre, problem.scaling.deviation
    moments[:2, width:] = problem.y_centre, np.sqrt(problem.variances)
    moments[2, :width] = problem.correlation / (moments[1, width] or np.nan)
    return moments


def _whitener(spread: Matrix) -> Matrix | None:
    """The triangular root of a covariance, from any root. None if the covariance is singular."""
    if len(spread) > spread.shape[1] or not np.isfinite(spread).all():
        return None
    upper = upper_factor(spread.T)
    return upper if (np.abs(upper.diagonal()) > 1e-12 * np.sqrt(column_squares(upper))).all() else None


@dataclass(frozen=True)
class Basis:
    """Coordinates in which the intercept and the kept columns are orthonormal, under the weights."""

    centre: Vector
    transform: Matrix  # (1 + columns) x rank: from [1, x - centre] to the coordinates
    aliased: Indices
    aliases: Matrix  # columns x aliased: the combinations of centred columns that vanish

    @classmethod
    def of(cls, problem: Problem) -> "Basis":
        qr, multiplier = problem.qr, problem.scaling.multiplier
        of_kept = problem.orthonormal_transform(mean_errors(problem)[qr.kept])
        transform = np.zeros((1 + problem.n_columns, of_kept.shape[1]))
        transform[0], transform[1 + qr.kept] = of_kept[0], of_kept[1:]
        transform /= np.sqrt(problem.weight)
        aliases = np.zeros((problem.n_columns, 0))
        if qr.rank < problem.n_columns:
            aliases = qr.null_space()
            aliases *= (np.abs(aliases) > 1e-9) * np.where(multiplier > 0, multiplier, 1.0)[:, None]
        return cls(problem.scaling.centre, transform, qr.aliased, aliases)

    def centred(self, X: Predictors) -> Matrix:
        """[1, x - centre] for each row."""
        X = dense(X)
        rows = np.empty((len(X), 1 + len(self.centre)), order="F" if X.strides[0] < X.strides[1] else "C")
        rows[:, 0] = 1.0
        np.subtract(X, self.centre, out=rows[:, 1:])
        return rows

    def uncentred(self, root: Matrix) -> Matrix:
        """A root of the covariance of linear functions, with each intercept moved from the centre to 0."""
        moved = root.reshape(len(root) // (1 + len(self.centre)), 1 + len(self.centre), root.shape[1]).copy()
        moved[:, 0] -= self.centre @ moved[:, 1:]
        return moved.reshape(root.shape)

    def coordinates(self, X: Predictors) -> Matrix:
        return self.centred(X) @ self.transform

    def estimable_at(self, X: "Predictors | Coded") -> Mask:
        """Whether the data determine the mean of each row."""
        if not isinstance(X, Coded):
            return self.estimable(dense(X), np.ones(X.shape[0]))
        involved = np.flatnonzero(self.aliases.any(axis=1))
        few, own = (
            X.only(involved),
            replace(self, centre=self.centre[involved], aliases=self.aliases[involved]),
        )
        pieces = slices(X.shape[0], max(256, BLOCK_VALUES // (len(involved) + 1)))
        return np.concatenate([own.estimable_at(few[piece].toarray()) for piece in pieces])

    def estimable(self, combinations: Matrix, constants: Vector) -> Mask:
        """Whether the data determine each combination of the columns' coefficients and the intercept."""
        shift = np.outer(constants, self.centre)
        sizes = 1e-7 * np.abs(combinations - shift) + 1e-13 * np.abs(shift)
        leaks = np.abs((combinations - shift) @ self.aliases)
        return np.asarray((leaks <= sizes @ np.abs(self.aliases)).all(axis=1))


@dataclass(frozen=True)
class Ellipsoid:
    """A joint confidence region (ESL 3.15): (b - centre)' covariance^-1 (b - centre) <= radius^2."""

    terms: list[str]
    centre: Vector
    root: Matrix  # upper triangular; root.T @ root is the covariance
    radius: float

    @property
    def covariance(self) -> Matrix:
        """That of the coefficients in `terms`."""
        return np.asarray(self.root.T @ self.root)

    def contains(self, point: ArrayLike | Mapping[str, float] | pd.Series) -> bool:
        """Whether the region has this point: a value for each of `terms`, in order or by name."""
        if isinstance(point, Mapping | pd.Series):
            point = [point.get(term, np.nan) for term in self.terms]
        point = np.asarray(point, dtype=np.float64)
        if point.shape != self.centre.shape or not np.isfinite(point).all():
            raise InputError(f"The point needs a number for each of {listing(self.terms)}.")
        return bool(np.linalg.norm(solve_triangular(self.root, point - self.centre, trans=1)) <= self.radius)

    def boundary(self, n_points: int = 200) -> Matrix:
        """Points around the ellipse of two coefficients."""
        if len(self.terms) != 2:
            raise InputError(
                f"Only a region of two terms has a boundary to draw, and this has {len(self.terms)}."
            )
        angles = np.linspace(0, 2 * np.pi, n_points)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.asarray(self.centre + self.radius * circle @ self.root)


@dataclass(frozen=True)
class Estimates:
    """One or more linear functions, each with an intercept first. Parameters are numbered across them."""

    values: Matrix  # functions x (1 + columns)
    basis: Basis
    root: Matrix  # parameters x any; root @ root.T is the covariance, with intercepts taken at the centre
    df: float  # of the estimated scale; infinite where the scale is known
    testable: Mask  # like `values`: False where a test would mean nothing
    confounded: Indices | None = None  # columns with no test alone, though they may have one together

    @property
    def single_tests(self) -> str:
        return "Wald z tests" if isinf(self.df) else "t tests"

    def robust(self, root: Matrix) -> "Estimates":
        """With a sandwich covariance. A variance that it makes zero, to rounding, supports no test."""
        robust = replace(self, root=root)
        vanishes = column_squares(robust.own_spread().T) < 1e-14 * column_squares(self.own_spread().T)
        return replace(robust, testable=self.testable & ~vanishes.reshape(self.values.shape))

    def spread(self, combinations: Matrix) -> Matrix:
        """A root of the covariance of some combinations of the parameters."""
        shaped = combinations.reshape(len(combinations), *self.values.shape).copy()
        shaped[..., 1:] -= shaped[..., :1] * self.basis.centre
        return np.asarray(shaped.reshape(combinations.shape) @ self.root)

    def own_spread(self) -> Matrix:
        """The same for the parameters themselves."""
        root = self.basis.uncentred(self.root) if self.root.size else np.zeros((len(self.root), 1))
        root = root.reshape(*self.values.shape, -1)
        root[:, 1 + self.basis.aliased] = np.nan
        return root.reshape(len(self.root), -1)

    def table(
        self, level: float, combinations: Matrix | None = None, targets: Vector | float = 0.0
    ) -> Matrix:
        """`TABLE_COLUMNS` for the parameters, or for combinations of them."""
        if combinations is None:
            estimate, spread, testable = self.values.ravel(), self.own_spread(), self.testable.ravel()
            if self.confounded is not None:
                spread.reshape(*self.values.shape, -1)[:, 1 + self.confounded] = np.nan
        else:
            estimate, spread = combinations @ self.values.ravel(), self.spread(combinations)
            testable = ~self._touches_untestable(combinations)
        std_error = np.sqrt(column_squares(spread.T))
        statistic = np.where(testable, ratio(estimate - targets, std_error, np.nan), np.nan)
        lower = -np.abs(statistic)
        tail = special.ndtr(lower) if isinf(self.df) else special.stdtr(self.df, lower)
        margin = np.where(testable, critical_value(level, self.df) * std_error, np.nan)
        return np.array([estimate, std_error, statistic, 2 * tail, estimate - margin, estimate + margin]).T

    def _touches_untestable(self, combinations: Matrix) -> Mask:
        untestable = ~self.testable
        untestable[:, 1 + self.basis.aliased] = False
        return np.asarray((combinations[:, untestable.ravel()] != 0).any(axis=1))

    def estimable(self, combinations: Matrix) -> Mask:
        shaped = combinations.reshape(-1, self.values.shape[1])
        by_function = self.basis.estimable(shaped[:, 1:], shaped[:, 0])
        return np.asarray(by_function.reshape(len(combinations), -1).all(axis=1))

    def wald(self, name: str, combinations: Matrix, targets: Vector, given: Matrix | None = None) -> Test:
        """Test independent restrictions, with those in `given` taken to hold already."""
        every = combinations if given is None else np.vstack([given, combinations])
        distance, first = every @ self.values.ravel(), len(every) - len(combinations)
        distance[first:] -= targets
        upper, squares = _whitener(self.spread(every)), np.nan
        if upper is not None and not self._touches_untestable(every).any():
            whitened = solve_triangular(upper, distance, trans=1)[first:]
            squares = whitened @ whitened
        return Test.of_squares(name, squares, len(combinations), self.df)

    def region(self, terms: list[str], combinations: Matrix, level: float) -> Ellipsoid:
        check_level(level)
        upper, count = _whitener(self.spread(combinations)), len(terms)
        if upper is None or self._touches_untestable(combinations).any():
            raise InputError(
                f"There is no confidence region for {listing(terms)}, since their covariance cannot be "
                "estimated in full. Choose fewer terms; summary() notes any fault of the fit."
            )
        df = self.df
        square = special.chdtri(count, 1 - level) if isinf(df) else count * special.fdtri(count, df, level)
        return Ellipsoid(terms, combinations @ self.values.ravel(), upper, float(np.sqrt(square)))

    def spread_at(self, X: Predictors) -> Matrix:
        """Rows x functions x any: a root of the covariance of the functions' values. NaN if not estimable."""
        centred = self.basis.centred(X)
        spread = np.stack([centred @ root for root in self.root.reshape(*self.values.shape, -1)], axis=1)
        if len(self.basis.aliased):
            spread[~self.basis.estimable(dense(X), centred[:, 0])] = np.nan
        return spread
