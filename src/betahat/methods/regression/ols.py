"""Least squares with full inference (ESL 3.2): the fit. What follows from it is in `ols_results`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isclose
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from betahat.core.arrays import EPSILON, Indices, Mask, Matrix, Vector, column_squares
from betahat.core.errors import InputError, check_choice, counted
from betahat.core.path import Grid, LinearPath, Path
from betahat.core.threads import use_threads
from betahat.data.dataset import Dataset, Specification, with_dataset
from betahat.data.pairing import names_of, square_by_name
from betahat.inference import sandwich
from betahat.inference.estimates import Basis, mean_errors
from betahat.inference.least_squares import SumsOfSquares, whitened_summary
from betahat.methods.base import estimator
from betahat.methods.inferential import note_aliases
from betahat.methods.regression.ols_results import LeastSquaresResults
from betahat.sample.problem import Problem, Scaling, SummaryProblem
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Block, Rows
from betahat.solvers.spectral.refinement import refine
from betahat.solvers.spectral.smoother import Smoother
from betahat.tuning.search import Tuning

# Where more passes cost next to nothing, they are made as soon as cross-products would lose two digits.
SMALL_WORK, SMALL_INFLATION = 2e6, 1e2
# At any size, coefficients are refined once they would lose four.
REFINED_INFLATION = 1e4


@dataclass(frozen=True)
class LeastSquaresFit:
    """All that inference needs of the rows."""

    squares: SumsOfSquares
    aliased: Indices
    basis: Basis | None  # None where no degree of freedom is left
    roots: list[Matrix] | None  # of each response's covariance, in that basis; None for the classical one
    df: float  # for tests
    is_perfect: Mask
    moments: Matrix  # each column's and response's centre, deviation and correlation with y: see `anova`
    is_generalized: bool
    covariance: str


@estimator
class OLS(LeastSquaresResults):
    """Least squares, to every digit that the data allow.

    With several responses, `coef_` has a row for each, and each statistic is an array.

    Parameters
    ----------
    covariance : "classical", "hc0", "hc1", "hc2", "hc3" or "cluster", optional
        By default "cluster" if `fit` is given `groups`, "hc1" for sampling weights, and otherwise
        "classical".
    weight_type : "precision", "frequency" or "sampling"
        Whether inference reads a weight as the inverse of a row's variance, as R does; as a count of rows; or
        as the inverse of the chance that the row was sampled.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = OLS("progression ~ bmi + bp + C(sex)").fit(load_example("diabetes"))
    >>> model.coef_table()[["estimate", "std_error"]].round(2).loc["bmi"].tolist()
    [8.51, 0.7]
    >>> model.test("bmi = 8").p_value > 0.05
    True
    """

    _title: ClassVar[str] = "Least squares"
    _several_responses: ClassVar[bool] = True

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        error_covariance: Any = None,
    ) -> Self:
        """Fit the model. The arguments are those of every estimator, and one more.

        `error_covariance`, rows x rows and known up to a factor, gives generalised least squares.
        """
        if error_covariance is not None and (
            sample_weight is not None or groups is not None or self.covariance not in (None, "classical")
        ):
            raise InputError(
                "error_covariance describes the errors, so it takes no weights, groups or robust covariance."
            )
        if isinstance(error_covariance, pd.DataFrame):
            error_covariance = _by_rows(error_covariance, X, y)

        def fit_to(dataset: Dataset) -> None:
            sample = Sample(dataset.rows)
            if error_covariance is not None:
                self._whiten(dataset, sample.whole, np.asarray(error_covariance, dtype=np.float64))
            self._store(dataset, sample, Tuning(self._method(), path=self._path(sample.whole, {})), "")
            dataset.warn_of_dropped_rows()

        with use_threads(self.n_jobs):
            with_dataset(X, y, sample_weight, groups, self._wanted(), fit_to)
        return self

    def _wanted(self) -> Specification:
        check_choice("weight_type", self.weight_type, ("precision", "frequency", "sampling"))
        return super()._wanted()

    def _whiten(self, dataset: Dataset, part: Part, covariance: Matrix) -> None:
        block, kept = dataset.rows.whole, dataset.kept
        size = len(block) if kept is None else len(kept)
        if covariance.shape != (size, size):
            raise InputError(f"error_covariance must be {size} by {size}, one row for each row of the data.")
        plain = super()._problem(part)  # which refuses bad values
        summary, part.state["log precision"] = whitened_summary(
            block, covariance if kept is None else covariance[np.ix_(kept, kept)]
        )
        part.state["least squares", self.fit_intercept] = SummaryProblem(
            summary, plain.n_columns, plain.intercept, True
        )

    def _problem(self, part: Part) -> Problem:
        plain = super()._problem

        def choose() -> Problem:
            problem = plain(part)
            small = part.subset is None and problem.n_rows * (1 + problem.n_columns) ** 2 <= SMALL_WORK
            from_products = isinstance(problem, SummaryProblem) and not problem.precise
            if small and from_products and getattr(problem, "inflation", 1.0) > SMALL_INFLATION:
                return part.precise_problem(problem.intercept, True)
            return problem

        return part.kept(("least squares", self.fit_intercept), choose)

    def _path(self, part: Part, grid: Grid) -> Path:
        """One point for each response."""
        problem = self._problem(part)
        path = problem.path({}, problem.qr.solve() * _varies(problem)[:, None])
        rss = problem.qr.remainder * problem.weight
        has_residuals = problem.qr.rank + problem.intercept < problem.n_rows
        is_final = part.subset is None and "log precision" not in part.state
        is_rough = getattr(problem, "precise", True) or getattr(problem, "inflation", 1.0) > REFINED_INFLATION
        if is_final and has_residuals and is_rough:
            for k in _varies(problem).nonzero()[0].tolist():
                refined = refine(part.rows, problem, k, path.coef[k], path.intercept[k])
                path.coef[k], path.intercept[k], rss[k] = refined.coef, refined.intercept, refined.rss
        part.state["rss", self.fit_intercept] = rss
        return path

    def _df(self, part: Part, path: Path) -> Vector:
        return np.array([float(self._problem(part).qr.rank)])

    def _smoother(self, part: Part, grid: Grid) -> Smoother:
        problem = self._problem(part)
        components = Basis.of(problem).transform[1:, problem.intercept :].T * np.sqrt(problem.weight)
        shares = np.ones((1, len(components)))
        return Smoother(problem.scaling.centre, components, shares, problem.intercept, problem.weight)

    def _details(
        self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]
    ) -> LeastSquaresFit:
        assert isinstance(chosen, LinearPath)
        problem, rows, squares = self._problem(part), dataset.rows, self._sums_of_squares(dataset, part)
        scaling, aliased = problem.scaling, problem.qr.aliased
        moments = np.empty((3, problem.n_columns + len(problem.variances)))
        columns, responses = moments[:, : problem.n_columns], moments[:, problem.n_columns :]
        columns[0], columns[1] = scaling.centre, scaling.deviation
        responses[0], responses[1], responses[2] = problem.y_centre, np.sqrt(problem.variances), np.nan
        columns[2] = problem.correlation / (responses[1, 0] or np.nan)
        sizes, response_sizes = np.abs(columns[0]) + columns[1], np.abs(responses[0]) + responses[1]
        rounding = 4 * EPSILON * (response_sizes + np.abs(chosen.coef) @ sizes)
        is_perfect = np.sqrt(squares.residual / problem.weight) <= rounding
        basis, roots, df = None, None, squares.df_resid
        kind = sandwich.chosen_kind(
            self.covariance, rows, rows.is_weighted and self.weight_type == "sampling"
        )
        if df <= 0:
            note(self._saturation(problem, squares))
        else:
            basis = Basis.of(problem)
            note_aliases(problem, basis, rows.layout, note)
            for k in is_perfect.nonzero()[0]:
                owner = f" for {dataset.schema.response_names[k]}" * (len(is_perfect) > 1)
                cause = "The fit is perfect" if squares.total[k] else "The response is constant"
                note(f"{cause}, so there are no tests{owner}: the residuals are only rounding error.")
            if kind != "classical":
                roots = [
                    self._robust_root(rows, problem, basis, coef, k, squares.n, kind, note)
                    for k, coef in enumerate(chosen.coef)
                ]
                df = sandwich.degrees_of_freedom(kind, rows, df)
        is_generalized = "log precision" in part.state
        return LeastSquaresFit(squares, aliased, basis, roots, df, is_perfect, moments, is_generalized, kind)

    def _sums_of_squares(self, dataset: Dataset, part: Part) -> SumsOfSquares:
        problem = self._problem(part)
        n: float = problem.n_rows
        log_precision = part.state.get("log precision", 0.0)
        if dataset.schema.weights is not None and self.weight_type == "frequency":
            whole = round(problem.weight)
            n = whole if isclose(problem.weight, whole, rel_tol=1e-13) else problem.weight
        elif dataset.schema.weights is not None:
            log_precision = dataset.rows.weight_total(np.log)
        total = problem.variances * _varies(problem) * problem.weight
        rank, rss = problem.qr.rank, part.state["rss", self.fit_intercept]
        residual = np.minimum(rss, total) if rank else total
        return SumsOfSquares(total, residual, n, rank + problem.intercept, log_precision)

    @staticmethod
    def _saturation(problem: Problem, squares: SumsOfSquares) -> str:
        if squares.rank < problem.n_rows:
            return (
                f"The frequency weights total {squares.n:g}, which is too few rows for inference on "
                f"{counted(squares.rank, 'coefficient')}. Use counts, or weight_type='precision'."
            )
        aliased = len(problem.qr.aliased)
        return (
            f"With {counted(problem.n_columns, 'column')} and {counted(problem.n_rows, 'row')}, least "
            "squares fits the noise exactly and allows no inference"
            + f"; {counted(aliased, 'column')} aliased" * bool(aliased)
            + ". Use more rows, or Ridge or Lasso."
        )

    def _robust_root(
        self,
        rows: Rows,
        problem: Problem,
        basis: Basis,
        coef: Vector,
        k: int,
        n: float,
        kind: str,
        note: Callable[[str], None],
    ) -> Matrix:
        errors, response_errors = np.split(mean_errors(problem), [problem.n_columns])
        centre, line = problem.y_centre[k], np.append(response_errors[k] - errors @ coef, coef)
        needs_leverage = kind in ("hc2", "hc3")

        def scores(block: Block) -> sandwich.Scores:
            centred = basis.centred(block.X)
            coordinates = (basis.transform.T @ centred.T).T
            leverage = column_squares(coordinates.T) if needs_leverage else None
            coordinates *= (block.y[:, k] - centre - centred @ line)[:, None]
            return sandwich.Scores(coordinates, leverage)

        frequencies = self.weight_type == "frequency"
        return sandwich.sandwich_root(rows, scores, kind, frequencies, n, True, note)


def _varies(problem: Problem) -> Mask:
    """The responses that are not constant, by the rule for columns."""
    return np.asarray(Scaling.of(problem.y_centre, problem.variances, False).multiplier > 0)


def _by_rows(covariance: "pd.DataFrame", *data: object) -> object:
    """In the order of the rows, where those have labels."""
    index = next((each.index for each in data if isinstance(each, pd.Series | pd.DataFrame)), None)
    index = covariance.index if index is None else index
    if covariance.index.equals(index) and covariance.columns.equals(index):
        return covariance
    return square_by_name(covariance, names_of(index), "error_covariance")
