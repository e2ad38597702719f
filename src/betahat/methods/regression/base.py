"""The bases of the estimators for a numeric response."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import InputError, unknown
from betahat.core.path import Grid, LinearPath, Path
from betahat.data.pairing import is_labelled
from betahat.methods.base import Estimator, Tuned, estimator
from betahat.sample.folds import Subset
from betahat.sample.problem import Problem
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Layout
from betahat.tuning import criteria
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import SQUARED_ERROR
from betahat.tuning.scoring import Request, score_now


@estimator
class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R-squared on the scale of the predictions, over the usable rows. It takes what `fit` takes."""
        from sklearn.metrics import r2_score

        truth, predicted, weights = self._scored(X, y, sample_weight, self._fitted.chosen.predict)
        return float(r2_score(truth, predicted, sample_weight=weights))

    def predict(self, X: Any) -> Vector:
        """One prediction for each row: NaN for a row with a gap, unless the model fills gaps."""
        chosen = self._fitted.chosen
        return self._map_rows(X, lambda rows: chosen.predict(rows)[:, 0])


@estimator
class LinearRegressor(Regressor):
    fit_intercept: bool = True

    _screens: ClassVar[bool] = False

    def _problem(self, part: Part) -> Problem:
        intercept = self.fit_intercept and part.rows.layout.intercept
        return part.problem(bool(intercept), bool(getattr(self, "standardize", True)), self._screens)

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self._problem(sample.whole)

    @property
    def _line(self) -> LinearPath:
        chosen = self._fitted.chosen
        assert isinstance(chosen, LinearPath)
        return chosen

    @property
    def coef_(self) -> Matrix:
        """One coefficient for each encoded column, in the units of the data."""
        return np.asarray(self._line.coef[0])

    @property
    def intercept_(self) -> Any:
        """The prediction where every encoded column is zero."""
        return float(self._line.intercept[0])

    def coef_table(self) -> Any:
        """The estimates by name. Shrunk or selected coefficients have no valid ordinary standard errors."""
        names = pd.Index(["Intercept", *self.columns_], name="term")
        return pd.DataFrame({"estimate": np.append(self.intercept_, self.coef_)}, index=names)

    def _summary_table(self) -> Any:
        table = self.coef_table()
        return table[table["estimate"] != 0] if len(table) > 30 else table


@estimator
class TunedRegressor(Tuned, LinearRegressor):
    standardize: bool = True

    _rules: ClassVar[tuple[str, ...]] = ("cv", "cv1se", "gcv", "cp", "aic", "bic")

    def _criterion(self, part: Part, path: Path) -> Curve:
        problem = self._problem(part)
        score = score_now(Request(path, part.subset, [SQUARED_ERROR]), part)
        assert score is not None
        mean_square, df, n = score.means[0], self._df(part, path) + problem.intercept, part.size
        if n <= 1 + df.min() or np.isnan(df).any():
            raise InputError(
                f"tune={self.tune!r} needs known degrees of freedom, and more rows than them. Use tune='cv'."
            )
        if self.tune == "gcv":
            error = criteria.generalized_cv(mean_square, df, n)
        elif self.tune == "cp":
            error = criteria.mallows_cp(mean_square, df, n, self._noise(problem, n))
        else:
            if self._is_automatic():
                self._noise(problem, n)
            likelihood = criteria.gaussian_log_likelihood(
                np.maximum(mean_square, 1e-26 * problem.variance), n
            )
            error = criteria.information(self.tune, likelihood, df + 1, n)
        return Curve(error, np.full(len(error), np.nan))

    def _noise(self, problem: Problem, n: float) -> float:
        """The error variance, from the model with every column."""
        wide = problem.n_columns > 2 * problem.n_rows
        df_resid = 0 if wide else n - problem.qr.rank - problem.intercept
        if df_resid <= 0:
            raise InputError(
                f"tune={self.tune!r} needs more rows than columns: with {problem.n_columns:,} columns and "
                f"{problem.n_rows:,} rows, it would favour a model that fits the noise exactly. Use "
                "tune='cv'."
            )
        return float(problem.qr.remainder[0] * n / df_resid)


def per_column(name: str, given: Any, layout: Layout, default: float) -> Vector:
    """A value for each encoded column, from a scalar, a sequence, or a mapping by column or by term."""
    values = np.full(layout.n_columns, default)
    if isinstance(given, pd.Series) and is_labelled(given.index):
        given = given.to_dict()
    try:
        if isinstance(given, Mapping):
            places: dict[str, Any] = {
                term: layout.term_of_column == i for i, term in enumerate(layout.term_names) if term in given
            }
            places |= {column: place for place, column in enumerate(layout.names)}
            for key, value in given.items():
                if key not in places:
                    raise unknown(f"column, as {name} has it,", key, layout.names)
                values[places[key]] = value
        elif given is not None:
            values[:] = given
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        values[:] = np.nan
    if np.isnan(values).any():
        raise InputError(
            f"{name} needs a number for each of the {layout.n_columns:,} columns, or a dict by name."
        )
    return values
