"""What a fitted `OLS` tells: statistics, tests, intervals and diagnostics (ESL 3.8 to 3.15)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Matrix, Predictors, Vector, column_squares
from betahat.core.errors import InputError, check_choice, listing, unknown
from betahat.core.threads import use_threads
from betahat.core.wording import number, p_value
from betahat.data.new_rows import row_labels
from betahat.data.pairing import check_rows
from betahat.data.table import Given, in_memory, unmasked
from betahat.inference.absorbed import Absorption
from betahat.inference.diagnostics import influence
from betahat.inference.estimates import Estimates, index_of
from betahat.inference.least_squares import SumsOfSquares
from betahat.inference.significance import Test, critical_value
from betahat.methods.inferential import InferenceFit, InferenceStatistics, criteria_line, table_of_tests
from betahat.methods.regression.base import one_or_all
from betahat.methods.regression.smoothing import SmootherFit
from betahat.sample.rows import Block


@dataclass(frozen=True)
class LeastSquaresStatistics(InferenceStatistics):
    squares: SumsOfSquares
    roots: list[Matrix] | None  # of each response's covariance, in the basis; None for the classical one
    is_perfect: Mask
    is_generalized: bool = False
    absorption: Absorption | None = None


def _statistic(values: Callable[[SumsOfSquares, bool], Vector], doc: str) -> property:
    """From the sums of squares, and whether the model holds a constant."""
    return property(lambda self: one_or_all(values(self.statistics.squares, self.has_constant)), doc=doc)


class LeastSquaresFit(SmootherFit, InferenceFit):
    statistics: LeastSquaresStatistics

    statistics_kind = "least_squares"

    sigma = _statistic(lambda s, _: np.sqrt(s.variance), "The estimate of the errors' standard deviation.")
    rss = _statistic(lambda s, _: s.residual, "The residual sum of squares.")
    tss = _statistic(lambda s, _: s.total, "The total sum of squares: about zero, without an intercept.")
    ess = _statistic(lambda s, _: s.total - s.residual, "The explained sum of squares.")
    r_squared = _statistic(lambda s, _: s.r_squared, "The share of `tss_` that is explained.")
    adjusted_r_squared = _statistic(SumsOfSquares.adjusted_r_squared, "R-squared from unbiased variances.")
    log_likelihood = _statistic(lambda s, _: s.log_likelihood, "The Gaussian log-likelihood.")
    aic = _statistic(lambda s, _: s.information("aic"), "AIC, counting sigma as a parameter, as R does.")
    bic = _statistic(lambda s, _: s.information("bic"), "BIC, counting sigma as a parameter, as R does.")

    @property
    def has_constant(self) -> bool:
        return self.has_intercept

    @property
    def absorbed_effects(self) -> dict[str, "pd.Series"]:
        """For each absorbed factor, its effects by level. The first factor's hold the constant."""
        return {}

    @property
    def within_r_squared(self) -> float | Vector:
        """The share that the columns explain of what the absorbed factors leave."""
        return self.r_squared  # type: ignore[no-any-return]

    @property
    def n_singletons(self) -> int:
        """How many rows were left out because absorbed effects fit them exactly."""
        return 0

    @property
    def rank(self) -> int:
        """The number of coefficients that were estimated, with the intercept or the absorbed effects."""
        return self.statistics.squares.rank

    @property
    def df_resid(self) -> float:
        """The rows, or the total of frequency weights, less the rank."""
        return self.statistics.squares.df_resid

    @property
    def covariance(self) -> "pd.DataFrame":
        """The covariance matrix of the coefficients (ESL 3.8). With several responses, theirs are stacked."""
        return self._by_response(self._covariance)

    def response_place(self, response: Given) -> int:
        names = self.schema.response_names
        if response is None and len(names) > 1:
            raise InputError(
                f"The model has several responses. Pass response= one of {listing(names)}, or fit it alone."
            )
        if response is None or (isinstance(response, int | np.integer) and 0 <= response < len(names)):
            return int(response or 0)
        if response not in names:
            raise unknown("response", response, names)
        return names.index(response)

    def _by_response(self, table: Callable[[int], "pd.DataFrame"]) -> "pd.DataFrame":
        names = self.schema.response_names
        tables = [table(k) for k in range(len(names))]
        return tables[0] if len(tables) == 1 else pd.concat(tables, keys=names, names=["response"])

    def _values(self, response: Given = None) -> Matrix:
        k = self.response_place(response)
        return np.append(self.chosen.intercept[k], self.chosen.coef[k])[None]

    def _estimates(self, response: Given = None) -> Estimates:
        k, result, transform = self.response_place(response), self.statistics, self.basis().transform
        testable = np.full((1, len(transform)), not result.is_perfect[k])
        root = transform * np.sqrt(result.squares.variance[k])
        classical = self._with_root(self._values(k), root, testable)
        return classical if result.roots is None else classical.robust(transform @ result.roots[k])

    def _index(self) -> "pd.Index":
        return index_of(["Intercept"] * self.has_intercept + self.columns, "term")

    def variance_interval(self, level: float = 0.95) -> Matrix:
        """The chi-square interval for sigma^2 (ESL 3.11), as (lower, upper)."""
        self.basis()
        return self.statistics.squares.variance_interval(level).squeeze()

    def f_test(self, response: Given = None) -> Test:
        """The overall test that every coefficient but the intercept is zero."""
        k, result, name = self.response_place(response), self.statistics, "All terms"
        if result.roots is not None or result.is_perfect[k] or result.basis is None:
            return self.test_of_terms(name, range(len(self.schema.encoder.terms)), response=k)
        squares = result.squares
        explained = (squares.total[k] - squares.residual[k]) / squares.variance[k]
        return Test.of_squares(name, explained, squares.rank - self.has_intercept, result.df)

    def coef_table(self, level: float = 0.95) -> "pd.DataFrame":
        """Estimates, standard errors, t tests and intervals: by term, and first by response if several."""
        return self._by_response(lambda k: self._table(level, k))

    def predict_interval(
        self,
        X: Given,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        sample_weight: Given = None,
        response: Given = None,
    ) -> "pd.DataFrame":
        """`fit`, `lower` and `upper`: for the mean ("confidence") or for a new response ("prediction").

        `sample_weight` is the precision of the new responses, 1 by default: a number, one for each row, or
        a column's name. Limits are NaN where the training data do not determine the mean.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        k, estimates, line = self.response_place(response), self._estimates(response), self.chosen

        def fit_and_variance(rows: Predictors, offsets: Vector | None = None) -> Matrix:
            variance = column_squares(estimates.spread_at(rows)[:, 0].T)
            return np.column_stack([line.offset_by(offsets).predict(rows)[:, k], variance])

        fit, variance = self.map_rows(X, fit_and_variance).T
        if kind == "prediction":
            variance += self.statistics.squares.variance[k] / _precisions(X, sample_weight, len(fit))
        margin = critical_value(level, estimates.df) * np.sqrt(variance)
        return pd.DataFrame({"fit": fit, "lower": fit - margin, "upper": fit + margin}, index=row_labels(X))

    def training_block(self, X: Given, y: Given, weights: Given, needs_response: bool = True) -> Block:
        if self.statistics.is_generalized:
            raise InputError(
                "Leverage and smoother weights assume independent errors, and this fit had error_covariance."
            )
        return super().training_block(X, y, weights, needs_response)

    def diagnostics(
        self, X: Given, y: Given = None, sample_weight: Given = None, *, response: Given = None
    ) -> "pd.DataFrame":
        """For each training row: its fit, residual, leverage, studentized residual, Cook's distance and more.

        Pass the data that were given to `fit`.
        """
        with use_threads(self.method.n_jobs):
            return self.diagnose(self.training_block(X, y, sample_weight), self.response_place(response))

    def diagnose(self, block: Block, k: int = 0) -> "pd.DataFrame":
        squares, basis = self.statistics.squares, self.basis()
        weights = np.ones(len(block)) if self._weight_type == "frequency" else block.row_weights
        fitted = self.predicted(block)[:, k]
        residual, leverage = block.y[:, k] - fitted, weights * column_squares(basis.coordinates(block.X).T)
        rss = np.nan if self.statistics.is_perfect[k] else squares.residual[k]
        measures = influence(residual, weights, leverage, squares.rank, rss, squares.df_resid)
        return pd.DataFrame({"fitted": fitted, "residual": residual, **measures}, index=block.labels)

    @property
    def weighting(self) -> Vector:
        return np.array([self.statistics.squares.n, self.statistics.squares.log_precision])

    def nested_test(self, smaller: InferenceFit, df: int) -> Test:
        assert isinstance(smaller, LeastSquaresFit)
        variance = np.nan if self.statistics.is_perfect[0] else self.sigma**2
        squares = max(smaller.rss - self.rss, 0.0) / variance
        return Test.of_squares("Nested models", squares, df, self.df_resid)

    def anova(self, kind: str, data: Given) -> "pd.DataFrame":
        if self.is_robust:
            return self.wald_table(kind)
        table, variance = table_of_tests(self.term_tests(kind), "F tests"), self.sigma**2
        table.insert(1, "sum_sq", table["statistic"] * table["df"] * variance)
        table.insert(2, "mean_sq", table["statistic"] * variance)
        residuals = {"df": self.df_resid, "sum_sq": self.rss, "mean_sq": variance}
        last = pd.DataFrame(residuals, index=pd.Index(["Residuals"], name="term"))
        return pd.concat([table, last]).rename_axis(columns=table.columns.name)

    @property
    def _weight_type(self) -> str:
        return str(getattr(self.method, "weight_type", ""))

    def summary_table(self) -> "pd.DataFrame":
        table = self.coef_table()
        return table[["estimate"]] if self.statistics.basis is None else table

    def facts(self) -> list[str]:
        names = [] if self.statistics.basis is None else self.schema.response_names
        owners = [f"{name}: " * (len(names) > 1) for name in names]
        facts = [owner + fact for k, owner in enumerate(owners) for fact in self._quality(k)]
        known = "a known error covariance" * self.statistics.is_generalized
        return facts + self._assumptions(self._weight_type, known)

    def _r_squared_line(self, k: int) -> Iterator[str]:
        squares = self.statistics.squares
        if squares.total[k] > 0 and squares.rank > self.has_intercept:
            name = "R-squared" if self.has_intercept else "R-squared (uncentred)"
            adjusted = squares.adjusted_r_squared(self.has_intercept)[k]
            yield f"{name}: {number(squares.r_squared[k])}, adjusted: {number(adjusted)}"

    def _quality(self, k: int) -> Iterator[str]:
        squares, test = self.statistics.squares, self.f_test(k)
        sigma = number(np.sqrt(squares.variance[k]))
        yield f"Residual standard error: {sigma} on {number(squares.df_resid)} degrees of freedom"
        yield from self._r_squared_line(k)
        if not np.isnan(test.p_value):
            freedom = f"{number(test.df)} and {number(test.df_resid)} degrees of freedom"
            name = "Wald F" if self.is_robust else "F"
            yield f"{name}: {number(test.statistic)} on {freedom}, p-value: {p_value(test.p_value)}"
        if not self.statistics.is_perfect[k]:
            yield from self._without_variance(self._estimates(k))
            aic, bic = (squares.information(rule)[k] for rule in ("aic", "bic"))
            yield criteria_line(squares.log_likelihood[k], aic, bic)


def _precisions(X: Given, weights: Given, n_rows: int) -> Vector:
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
