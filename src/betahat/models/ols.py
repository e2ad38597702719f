"""Least squares with full inference (ESL 3.2)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from betahat.core.arrays import EPSILON, Indices, Mask, Matrix, Vector, column_squares
from betahat.core.errors import InputError, check_choice, listing, unknown
from betahat.core.path import Grid, LinearPath, Path
from betahat.core.problem import Problem, SummaryProblem
from betahat.core.rows import Block, Rows
from betahat.core.threads import use_threads
from betahat.data.dataset import Dataset
from betahat.data.new_rows import row_labels
from betahat.inference import sandwich
from betahat.inference.diagnostics import influence
from betahat.inference.estimates import Basis, Estimates
from betahat.inference.least_squares import SumsOfSquares, whitened_summary
from betahat.inference.significance import Test, critical_value
from betahat.models.base import estimator
from betahat.models.inferential import Inferential, note_aliases
from betahat.models.smoothing import LinearSmoother
from betahat.report.text import number, p_value
from betahat.solvers.smoother import Smoother
from betahat.tuning.criteria import information
from betahat.tuning.sample import Part, Sample
from betahat.tuning.search import Tuning

# Where more passes cost next to nothing, they are made as soon as cross-products would lose two digits.
SMALL_WORK, SMALL_INFLATION = 2e6, 1e2


@dataclass(frozen=True)
class LeastSquaresFit:
    squares: SumsOfSquares
    aliased: Indices
    basis: Basis | None  # None where no degree of freedom is left
    roots: list[Matrix] | None  # of each response's covariance, in that basis; None for the classical one
    df: float  # for tests
    is_perfect: Mask
    moments: Matrix  # the mean and variance of each column and response, by which fits are told apart
    is_generalized: bool


def _per_response(values: Callable[["OLS"], Vector], doc: str) -> Any:
    return property(lambda self: found if len(found := values(self)) > 1 else float(found[0]), doc=doc)


@estimator
class OLS(LinearSmoother, Inferential):
    """Least squares, to every digit that the data allow.

    With several responses, `coef_` has a row for each, and each statistic is an array.

    Parameters
    ----------
    covariance : "classical", "hc0", "hc1", "hc2", "hc3" or "cluster"
        For "cluster", pass the clusters to `fit` as `groups`.
    weight_type : "precision" or "frequency"
        Whether inference reads a weight as the inverse of a row's variance, as R does, or as a count of rows.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = OLS("progression ~ bmi + bp + C(sex)").fit(load_example("diabetes"))
    >>> model.coef_table()[["estimate", "std_error"]].round(2).loc["bmi"].tolist()
    [8.52, 0.7]
    >>> model.test("bmi = 8").p_value > 0.05
    True
    """

    weight_type: str = "precision"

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
        check_choice("covariance", self.covariance, sandwich.KINDS)
        check_choice("weight_type", self.weight_type, ("precision", "frequency"))
        if error_covariance is not None and (sample_weight is not None or self.covariance != "classical"):
            raise InputError(
                "error_covariance describes the errors fully, so it takes no weights and no robust covariance."
            )
        with use_threads(self.n_jobs):
            dataset = self._dataset(X, y, sample_weight, groups)
            sample = Sample(dataset.rows)
            if error_covariance is not None:
                self._whiten(dataset, sample.whole, np.asarray(error_covariance, dtype=np.float64))
            self._store(dataset, sample, Tuning(self._method(), path=self._path(sample.whole, {})), "")
            dataset.warn_of_dropped_rows()
        return self

    def _whiten(self, dataset: Dataset, part: Part, covariance: Matrix) -> None:
        block, kept = dataset.rows.whole, dataset.kept
        size = len(block) if kept is None else len(kept)
        if covariance.shape != (size, size):
            raise InputError(f"error_covariance must be {size} by {size}, one row for each row of the data.")
        plain = super()._problem(part)
        summary, part.state["log precision"] = whitened_summary(
            block, covariance if kept is None else covariance[np.ix_(kept, kept)]
        )
        part.state["least squares", id(self)] = SummaryProblem(
            summary, plain.n_columns, plain.intercept, True
        )

    def _problem(self, part: Part) -> Problem:
        def choose() -> Problem:
            problem = LinearSmoother._problem(self, part)
            small = part.subset is None and problem.n_rows * (1 + problem.n_columns) ** 2 <= SMALL_WORK
            if (
                small
                and isinstance(problem, SummaryProblem)
                and not problem.precise
                and problem.inflation > SMALL_INFLATION
            ):
                return part.precise_problem(problem.intercept, True)
            return problem

        return part.kept(("least squares", id(self)), choose)

    def _path(self, part: Part, grid: Grid) -> Path:
        """One point for each response."""
        problem = self._problem(part)
        path = problem.path({}, problem.triangle.solve())
        rss = problem.triangle.remainder * problem.weight
        wants_refining = (
            getattr(problem, "precise", True) and problem.triangle.rank + problem.intercept < problem.n_rows
        )
        if part.subset is None and wants_refining and "log precision" not in part.state:
            from betahat.solvers.refinement import refine

            for k, (coef, intercept) in enumerate(zip(path.coef, path.intercept, strict=True)):
                refined = refine(part.rows, problem, k, coef, intercept)
                path.coef[k], path.intercept[k], rss[k] = refined.coef, refined.intercept, refined.rss
        part.state["rss", id(self)] = rss
        return path

    def _df(self, part: Part, path: Path) -> Vector:
        return np.array([float(self._problem(part).triangle.rank)])

    def _smoother(self, part: Part, grid: Grid) -> Smoother:
        problem = self._problem(part)
        components = Basis.of(problem).transform[1:, problem.intercept :].T * np.sqrt(problem.weight)
        return Smoother(
            problem.scaling.centre,
            components,
            np.ones((1, len(components))),
            problem.intercept,
            problem.weight,
        )

    def _details(
        self, dataset: Dataset, part: Part, chosen: Path, note: Callable[[str], None]
    ) -> LeastSquaresFit:
        assert isinstance(chosen, LinearPath)
        problem, rows, frequencies = self._problem(part), dataset.rows, self.weight_type == "frequency"
        scaling, rank = problem.scaling, problem.triangle.rank + problem.intercept
        log_precision = part.state.get("log precision", 0.0)
        if dataset.schema.weights is not None and not frequencies:
            log_precision = _log_weights(rows)
        n = problem.weight if frequencies and dataset.schema.weights else problem.n_rows
        squares = SumsOfSquares(
            problem.variances * problem.weight, part.state["rss", id(self)], n, rank, log_precision
        )
        sizes = (
            np.abs(problem.y_centre)
            + np.sqrt(problem.variances)
            + np.abs(chosen.coef) @ (np.abs(scaling.centre) + scaling.deviation)
        )
        is_perfect = np.sqrt(squares.residual / problem.weight) <= 4 * EPSILON * sizes
        basis, roots, df = None, None, squares.df_resid
        if df <= 0:
            note(
                f"With {problem.n_columns:,} columns and {problem.n_rows:,} rows, least squares fits the noise "
                f"exactly and allows no inference; {len(problem.triangle.aliased):,} columns are aliased. Use Ridge or Lasso."
            )
        else:
            basis = Basis.of(problem)
            note_aliases(problem, rows.layout, note)
            if is_perfect.any():
                cause = "The response is constant" if not problem.variances.all() else "The fit is perfect"
                note(f"{cause}, so there are no tests: the residuals are only rounding error.")
            if self.covariance != "classical":
                roots = [
                    self._robust_root(rows, problem, basis, chosen, k, n) for k in range(len(chosen.coef))
                ]
                df = rows.n_groups - 1 if self.covariance == "cluster" else df
        means, deviations = (
            (scaling.centre, problem.y_centre),
            (scaling.deviation, np.sqrt(problem.variances)),
        )
        moments = np.array([np.concatenate(means), np.concatenate(deviations)])
        return LeastSquaresFit(
            squares,
            problem.triangle.aliased,
            basis,
            roots,
            df,
            is_perfect,
            moments,
            "log precision" in part.state,
        )

    def _robust_root(
        self, rows: Rows, problem: Problem, basis: Basis, path: LinearPath, k: int, n: float
    ) -> Matrix:
        line, needs_leverage = np.append(problem.y_centre[k], path.coef[k]), self.covariance in ("hc2", "hc3")

        def scores(block: Block) -> sandwich.Scores:
            centred = basis.centred(block.X)
            coordinates = (basis.transform.T @ centred.T).T
            leverage = column_squares(coordinates.T) if needs_leverage else None
            coordinates *= (block.y[:, k] - centred @ line)[:, None]
            return sandwich.Scores(coordinates, leverage)

        return sandwich.sandwich_root(rows, scores, self.covariance, self.weight_type == "frequency", n, True)

    @property
    def _result(self) -> LeastSquaresFit:
        return self._fitted.details  # type: ignore[no-any-return]

    def _response_place(self, response: Any) -> int:
        names = self._fitted.schema.response_names
        if response is None and len(names) > 1:
            raise InputError(
                f"The model has several responses. Pass response= one of {listing(names)}, or fit it alone."
            )
        if response is None or (isinstance(response, int) and 0 <= response < len(names)):
            return response or 0
        if response not in names:
            raise unknown("response", response, names)
        return names.index(response)

    def _estimates(self, response: Any = None) -> Estimates:
        k, result, basis = self._response_place(response), self._result, self._basis()
        root = (
            basis.transform * np.sqrt(result.squares.variance[k])
            if result.roots is None
            else basis.transform @ result.roots[k]
        )
        values = np.append(self._line.intercept[k], self._line.coef[k])[None]
        return Estimates(values, basis, root, result.df, np.full(values.shape, not result.is_perfect[k]))

    def _index(self) -> Any:
        return pd.Index(["Intercept"] * self._has_intercept + self.columns_, name="term")

    @property
    def coef_(self) -> Matrix:
        """One coefficient for each encoded column; with several responses, a row of them for each."""
        return self._line.coef if len(self._line.coef) > 1 else np.asarray(self._line.coef[0])

    intercept_ = _per_response(lambda self: self._line.intercept, "The intercept.")
    sigma_ = _per_response(
        lambda self: np.sqrt(self._result.squares.variance), "The estimate of the errors' standard deviation."
    )
    rss_ = _per_response(lambda self: self._result.squares.residual, "The residual sum of squares.")
    tss_ = _per_response(
        lambda self: self._result.squares.total, "The total sum of squares: about zero, without an intercept."
    )
    ess_ = _per_response(
        lambda self: self._result.squares.total - self._result.squares.residual,
        "The explained sum of squares.",
    )
    r_squared_ = _per_response(
        lambda self: self._result.squares.r_squared, "The share of `tss_` that is explained."
    )
    adjusted_r_squared_ = _per_response(
        lambda self: self._adjusted_r_squared(), "R-squared from unbiased variances."
    )
    log_likelihood_ = _per_response(
        lambda self: self._result.squares.log_likelihood, "The Gaussian log-likelihood."
    )
    aic_ = _per_response(
        lambda self: self._information("aic"), "AIC, counting sigma as a parameter, as R does."
    )
    bic_ = _per_response(
        lambda self: self._information("bic"), "BIC, counting sigma as a parameter, as R does."
    )

    def _adjusted_r_squared(self) -> Vector:
        squares = self._result.squares
        factor = (squares.n - self._has_intercept) / squares.df_resid if squares.df_resid > 0 else np.nan
        return 1 - (1 - squares.r_squared) * factor

    def _information(self, rule: str) -> Vector:
        squares = self._result.squares
        return information(rule, squares.log_likelihood, np.array(squares.rank + 1), squares.n)

    @property
    def rank_(self) -> int:
        """The number of coefficients that were estimated, the intercept included."""
        return self._result.squares.rank

    @property
    def df_resid_(self) -> float:
        return self._result.squares.df_resid

    def variance_interval(self, level: float = 0.95) -> Any:
        """The chi-square interval for sigma^2 (ESL 3.11), as (lower, upper)."""
        self._basis()
        return self._result.squares.variance_interval(level).squeeze()

    def f_test(self, response: Any = None) -> Test:
        """The overall test that every coefficient but the intercept is zero."""
        k, result, name = self._response_place(response), self._result, "All terms"
        if result.roots is not None or result.is_perfect[k] or result.basis is None:
            return self._test_of_terms(name, range(len(self._fitted.schema.encoder.terms)), response=k)
        explained = max(result.squares.total[k] - result.squares.residual[k], 0.0)
        return Test.of_squares(
            name, explained / result.squares.variance[k], self.rank_ - self._has_intercept, result.df
        )

    def coef_table(self, level: float = 0.95) -> Any:
        """Estimates, standard errors, t tests and intervals, by term; first by response, if there are several."""
        names, tables = self._fitted.schema.response_names, []
        for k in range(len(self._line.coef)):
            if self._result.basis is None:
                values = np.append(self._line.intercept[k], self._line.coef[k])[1 - self._has_intercept :]
                empty = dict.fromkeys(["std_error", "statistic", "p_value", "conf_low", "conf_high"], np.nan)
                tables.append(pd.DataFrame({"estimate": values, **empty}, index=self._index()))
            else:
                tables.append(self._table(level, k))
        return tables[0] if len(tables) == 1 else pd.concat(tables, keys=names, names=["response"])

    def predict(self, X: Any) -> Matrix:
        """One prediction for each row and response: NaN for a table's row that has a missing value."""
        values = self._map_rows(X, self._line.predict)
        return values if values.shape[1] > 1 else values[:, 0]

    def predict_interval(
        self,
        X: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        sample_weight: Any = None,
        response: Any = None,
    ) -> Any:
        """`fit`, `lower` and `upper`: for the mean ("confidence") or for a new response ("prediction").

        `sample_weight` is the precision of the new responses, 1 by default. Limits are NaN where the
        training data do not determine the mean.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        k, estimates, line = self._response_place(response), self._estimates(response), self._line

        def fit_and_variance(rows: Any) -> Matrix:
            return np.column_stack(
                [line.predict(rows)[:, k], column_squares(estimates.spread_at(rows)[:, 0].T)]
            )

        fit, variance = self._map_rows(X, fit_and_variance).T
        if kind == "prediction":
            precision = (
                1.0
                if sample_weight is None
                else np.asarray(X[sample_weight] if isinstance(sample_weight, str) else sample_weight)
            )
            variance = variance + self._result.squares.variance[k] / precision
        margin = critical_value(level, estimates.df) * np.sqrt(variance)
        return pd.DataFrame({"fit": fit, "lower": fit - margin, "upper": fit + margin}, index=row_labels(X))

    def _training_block(self, X: Any, y: Any, weights: Any, needs_response: bool = True) -> Block:
        if self._result.is_generalized:
            raise InputError(
                "Leverage and smoother weights assume independent errors, and this fit had an error_covariance."
            )
        return super()._training_block(X, y, weights, needs_response)

    def diagnostics(self, X: Any, y: Any = None, sample_weight: Any = None, *, response: Any = None) -> Any:
        """For each training row: its fit, residual, leverage, studentized residual, Cook's distance and more.

        Pass the data that were given to `fit`.
        """
        with use_threads(self.n_jobs):
            return self._diagnose(self._training_block(X, y, sample_weight), self._response_place(response))

    def _diagnose(self, block: Block, k: int = 0) -> Any:
        squares, basis = self._result.squares, self._basis()
        weights = np.ones(len(block)) if self.weight_type == "frequency" else block.row_weights
        fitted = self._line.predict(block.X)[:, k]
        residual, leverage = block.y[:, k] - fitted, weights * column_squares(basis.coordinates(block.X).T)
        rss = np.nan if self._result.is_perfect[k] else squares.residual[k]
        measures = influence(residual, weights, leverage, squares.rank, rss, squares.df_resid)
        return pd.DataFrame({"fitted": fitted, "residual": residual, **measures}, index=block.labels)

    def _summary_table(self) -> Any:
        return self.coef_table()

    def _facts(self) -> list[str]:
        result, names, facts = self._result, self._fitted.schema.response_names, []
        squares = result.squares
        for k in range(len(names) * (result.basis is not None)):
            test, owner = self.f_test(k), f"{names[k]}: " * (len(names) > 1)
            facts.append(
                f"{owner}Residual standard error: {number(np.sqrt(squares.variance[k]))} on {number(squares.df_resid)} degrees of freedom"
            )
            if squares.total[k] > 0:
                facts.append(
                    f"{owner}R-squared{'' if self._has_intercept else ' (uncentred)'}: {number(squares.r_squared[k])}, "
                    f"adjusted: {number(self._adjusted_r_squared()[k])}"
                )
            if not np.isnan(test.p_value):
                facts.append(
                    f"{owner}F: {number(test.statistic)} on {test.df} and {number(test.df_resid)} degrees of freedom, p-value: {p_value(test.p_value)}"
                )
            if not result.is_perfect[k]:
                aic, bic = (number(self._information(rule)[k], 6) for rule in ("aic", "bic"))
                facts.append(
                    f"{owner}Log-likelihood: {number(squares.log_likelihood[k], 6)}, AIC: {aic}, BIC: {bic}"
                )
        assumed = [f"{self.covariance} standard errors"] * (result.roots is not None)
        assumed += [f"{self.weight_type} weights"] * (self._fitted.schema.weights is not None)
        assumed += ["a known error covariance"] * result.is_generalized
        return facts + [f"With {' and '.join(assumed)}"] * bool(assumed)


def _log_weights(rows: Rows) -> float:
    everything = getattr(rows, "everything", None)
    return float(
        np.log(everything.weights).sum()
        if everything
        else rows.total(lambda block: np.log(block.row_weights).sum())
    )
