"""What a fitted `OLS` tells: statistics, tests, intervals and diagnostics (ESL 3.8 to 3.15)."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector, column_squares
from betahat.core.errors import InputError, check_choice, listing, unknown
from betahat.core.threads import use_threads
from betahat.core.wording import number, p_value
from betahat.data.new_rows import row_labels
from betahat.data.pairing import check_rows
from betahat.data.table import in_memory, unmasked
from betahat.inference.diagnostics import influence
from betahat.inference.estimates import TABLE_COLUMNS, Estimates
from betahat.inference.least_squares import SumsOfSquares
from betahat.inference.significance import Test, critical_value
from betahat.methods.base import estimator
from betahat.methods.inferential import Inferential
from betahat.methods.regression.smoothing import LinearSmoother
from betahat.sample.rows import Block

if TYPE_CHECKING:
    from betahat.methods.regression.ols import LeastSquaresFit


def _one_or_all(values: Vector) -> Any:
    return values if len(values) > 1 else float(values[0])


def _statistic(values: Callable[[SumsOfSquares, bool], Vector], doc: str) -> Any:
    """From the sums of squares, and whether there is an intercept."""
    return property(lambda self: _one_or_all(values(self._result.squares, self._has_intercept)), doc=doc)


@estimator
class LeastSquaresResults(LinearSmoother, Inferential):
    weight_type: str = "precision"

    sigma_ = _statistic(lambda s, _: np.sqrt(s.variance), "The estimate of the errors' standard deviation.")
    rss_ = _statistic(lambda s, _: s.residual, "The residual sum of squares.")
    tss_ = _statistic(lambda s, _: s.total, "The total sum of squares: about zero, without an intercept.")
    ess_ = _statistic(lambda s, _: s.total - s.residual, "The explained sum of squares.")
    r_squared_ = _statistic(lambda s, _: s.r_squared, "The share of `tss_` that is explained.")
    adjusted_r_squared_ = _statistic(SumsOfSquares.adjusted_r_squared, "R-squared from unbiased variances.")
    log_likelihood_ = _statistic(lambda s, _: s.log_likelihood, "The Gaussian log-likelihood.")
    aic_ = _statistic(lambda s, _: s.information("aic"), "AIC, counting sigma as a parameter, as R does.")
    bic_ = _statistic(lambda s, _: s.information("bic"), "BIC, counting sigma as a parameter, as R does.")

    @property
    def _result(self) -> "LeastSquaresFit":
        return self._fitted.details  # type: ignore[no-any-return]

    @property
    def coef_(self) -> Matrix:
        """One coefficient for each encoded column; with several responses, a row of them for each."""
        return self._line.coef if len(self._line.coef) > 1 else np.asarray(self._line.coef[0])

    @property
    def intercept_(self) -> Any:
        """The intercept, which is 0 in a model without one."""
        return _one_or_all(self._line.intercept)

    @property
    def rank_(self) -> int:
        """The number of coefficients that were estimated, the intercept included."""
        return self._result.squares.rank

    @property
    def df_resid_(self) -> float:
        """The rows, or the total of frequency weights, less the rank."""
        return self._result.squares.df_resid

    @property
    def covariance_(self) -> Any:
        """The covariance matrix of the coefficients (ESL 3.8). With several responses, theirs are stacked."""
        return self._by_response(self._covariance)

    def _response_place(self, response: Any) -> int:
        names = self._fitted.schema.response_names
        if response is None and len(names) > 1:
            raise InputError(
                f"The model has several responses. Pass response= one of {listing(names)}, or fit it alone."
            )
        if response is None or (isinstance(response, int | np.integer) and 0 <= response < len(names)):
            return int(response or 0)
        if response not in names:
            raise unknown("response", response, names)
        return names.index(response)

    def _by_response(self, table: Callable[[int], Any]) -> Any:
        names = self._fitted.schema.response_names
        tables = [table(k) for k in range(len(names))]
        return tables[0] if len(tables) == 1 else pd.concat(tables, keys=names, names=["response"])

    def _parameter_values(self, k: int) -> Vector:
        return np.append(self._line.intercept[k], self._line.coef[k])

    def _estimates(self, response: Any = None) -> Estimates:
        k, result, basis = self._response_place(response), self._result, self._basis()
        values = self._parameter_values(k)[None]
        root = basis.transform * np.sqrt(result.squares.variance[k])
        testable = np.full(values.shape, not result.is_perfect[k])
        classical = Estimates(values, basis, root, result.df, testable, self._confounded)
        return classical if result.roots is None else classical.robust(basis.transform @ result.roots[k])

    def _index(self) -> Any:
        return pd.Index(["Intercept"] * self._has_intercept + self.columns_, name="term")

    def variance_interval(self, level: float = 0.95) -> Any:
        """The chi-square interval for sigma^2 (ESL 3.11), as (lower, upper)."""
        self._basis()
        return self._result.squares.variance_interval(level).squeeze()

    def f_test(self, response: Any = None) -> Test:
        """The overall test that every coefficient but the intercept is zero."""
        k, result, name = self._response_place(response), self._result, "All terms"
        if result.roots is not None or result.is_perfect[k] or result.basis is None:
            return self._test_of_terms(name, range(len(self._fitted.schema.encoder.terms)), response=k)
        squares = result.squares
        explained = (squares.total[k] - squares.residual[k]) / squares.variance[k]
        return Test.of_squares(name, explained, squares.rank - self._has_intercept, result.df)

    def coef_table(self, level: float = 0.95) -> Any:
        """Estimates, standard errors, t tests and intervals: by term, and first by response if several."""

        def table(k: int) -> Any:
            if self._result.basis is not None:
                return self._table(level, k)
            values = self._parameter_values(k)[1 - self._has_intercept :]
            return pd.DataFrame({"estimate": values}, self._index()).reindex(columns=TABLE_COLUMNS)

        return self._by_response(table)

    def predict(self, X: Any) -> Matrix:
        """One prediction for each row and response: NaN for a row with a gap, unless the model fills gaps."""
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

        `sample_weight` is the precision of the new responses, 1 by default: a number, one for each row, or
        a column's name. Limits are NaN where the training data do not determine the mean.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        k, estimates, line = self._response_place(response), self._estimates(response), self._line

        def fit_and_variance(rows: Any) -> Matrix:
            variance = column_squares(estimates.spread_at(rows)[:, 0].T)
            return np.column_stack([line.predict(rows)[:, k], variance])

        fit, variance = self._map_rows(X, fit_and_variance).T
        if kind == "prediction":
            variance = variance + self._result.squares.variance[k] / _precisions(X, sample_weight, len(fit))
        margin = critical_value(level, estimates.df) * np.sqrt(variance)
        return pd.DataFrame({"fit": fit, "lower": fit - margin, "upper": fit + margin}, index=row_labels(X))

    def _training_block(self, X: Any, y: Any, weights: Any, needs_response: bool = True) -> Block:
        if self._result.is_generalized:
            raise InputError(
                "Leverage and smoother weights assume independent errors, and this fit had error_covariance."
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
        table = self.coef_table()
        return table[["estimate"]] if self._result.basis is None else table

    def _facts(self) -> list[str]:
        result, schema = self._result, self._fitted.schema
        names = [] if result.basis is None else schema.response_names
        facts = [
            f"{name}: " * (len(names) > 1) + fact for k, name in enumerate(names) for fact in self._quality(k)
        ]
        return facts + self._assumptions(self.weight_type, "a known error covariance" * result.is_generalized)

    def _quality(self, k: int) -> Iterator[str]:
        squares, test = self._result.squares, self.f_test(k)
        sigma = number(np.sqrt(squares.variance[k]))
        yield f"Residual standard error: {sigma} on {number(squares.df_resid)} degrees of freedom"
        if squares.total[k] > 0 and test.df:
            name = "R-squared" if self._has_intercept else "R-squared (uncentred)"
            adjusted = squares.adjusted_r_squared(self._has_intercept)[k]
            yield f"{name}: {number(squares.r_squared[k])}, adjusted: {number(adjusted)}"
        if not np.isnan(test.p_value):
            freedom = f"{number(test.df)} and {number(test.df_resid)} degrees of freedom"
            name = "Wald F" if self._is_robust else "F"
            yield f"{name}: {number(test.statistic)} on {freedom}, p-value: {p_value(test.p_value)}"
        if not self._result.is_perfect[k]:
            yield from self._without_variance(self._estimates(k))
            aic, bic = (number(squares.information(rule)[k], 6) for rule in ("aic", "bic"))
            yield f"Log-likelihood: {number(squares.log_likelihood[k], 6)}, AIC: {aic}, BIC: {bic}"


def _precisions(X: Any, weights: Any, n_rows: int) -> Vector:
    if isinstance(weights, str):
        X = in_memory(X)
        if weights not in (columns := list(getattr(X, "columns", ()))):
            raise unknown("column", weights, columns)
        weights = X[weights]
    check_rows(X=X, sample_weight=weights)
    weights = np.asarray(1.0 if weights is None else unmasked(weights), dtype=np.float64)
    if weights.shape not in ((), (n_rows,)) or (weights <= 0).any():
        raise InputError(f"sample_weight must be a positive number, or one for each of the {n_rows:,} rows.")
    return np.asarray(weights)
