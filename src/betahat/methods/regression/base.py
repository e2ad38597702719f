"""What the methods for a numeric response share."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Matrix, Vector
from betahat.core.errors import InputError, unknown
from betahat.core.path import Grid, LinearPath, Path
from betahat.data.pairing import is_labelled
from betahat.data.table import Given
from betahat.methods.base import Method, TunedMethod, parameters
from betahat.methods.fit import Fit
from betahat.sample.folds import Subset
from betahat.sample.problem import Problem
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Layout
from betahat.tuning import criteria
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import SQUARED_ERROR
from betahat.tuning.scoring import training_score


class RegressionFit(Fit):
    def predict(self, X: Given) -> Matrix:
        """One prediction for each row and response: NaN for a row with a gap, unless the model fills gaps."""
        values = self.ask(X)
        return values if values.shape[1] > 1 else values[:, 0]


class LinearFit(RegressionFit):
    method: "LinearMethod"
    chosen: LinearPath

    @property
    def coef(self) -> Matrix:
        """One coefficient for each encoded column, in the data's units: a row for each response."""
        return self.chosen.coef if len(self.chosen.coef) > 1 else np.asarray(self.chosen.coef[0])

    @property
    def intercept(self) -> float | Vector:
        """The linear function's value where every encoded column is zero."""
        return one_or_all(self.chosen.intercept)

    @property
    def coefficients(self) -> Vector | None:
        return np.append(self.intercept, self.coef)

    @property
    def used_columns(self) -> Mask:
        return np.asarray(self.chosen.coef.any(axis=0))

    def coef_table(self) -> "pd.DataFrame":
        """The estimates by name. Shrunk or selected coefficients have no valid ordinary standard errors."""
        names = pd.Index(["Intercept", *self.columns], name="term")
        return pd.DataFrame({"estimate": np.append(self.intercept, self.coef)}, index=names)

    def summary_table(self) -> "pd.DataFrame":
        table = self.coef_table()
        return table[table["estimate"] != 0] if len(table) > 30 else table


def one_or_all(values: Vector) -> float | Vector:
    return values if len(values) > 1 else float(values[0])


@parameters
class LinearMethod(Method):
    fit_intercept: bool = True

    record: ClassVar[type[Fit]] = LinearFit
    takes_offset = True
    screens: ClassVar[bool] = False  # whether its solver needs only some of the columns

    def problem(self, part: Part) -> Problem:
        intercept = self.fit_intercept and part.rows.layout.intercept
        return part.problem(bool(intercept), bool(getattr(self, "standardize", True)), self.screens)

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self.problem(sample.whole)


@parameters
class TunedLinearMethod(TunedMethod, LinearMethod):
    standardize: bool = True

    rules: ClassVar[tuple[str, ...]] = ("cv", "cv1se", "gcv", "cp", "aic", "bic")

    def criterion(self, part: Part, path: Path) -> Curve:
        problem = self.problem(part)
        mean_square, n = training_score(path, part, SQUARED_ERROR).means[0], part.size
        df = self.degrees_of_freedom(part, path) + problem.intercept
        if n <= 1 + df.min() or np.isnan(df).any():
            raise InputError(
                f"tune={self.tune!r} needs known degrees of freedom, and more rows than them. Use tune='cv'."
            )
        if self.tune == "gcv":
            error = criteria.generalized_cv(mean_square, df, n)
        elif self.tune == "cp":
            error = criteria.mallows_cp(mean_square, df, n, self._noise(problem, n))
        else:
            if self.is_automatic():
                self._noise(problem, n)
            floored = np.maximum(mean_square, 1e-26 * problem.variance)
            error = criteria.information(self.tune, criteria.gaussian_log_likelihood(floored, n), df + 1, n)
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


def per_column(name: str, given: Given, layout: Layout, default: float) -> Vector:
    """A value for each encoded column, from a scalar, a sequence, or a mapping by column or by term."""
    values = np.full(layout.n_columns, default)
    if isinstance(given, pd.Series) and is_labelled(given.index):
        given = given.to_dict()
    try:
        if isinstance(given, Mapping):
            places: dict[str, Mask | int] = {
                term: layout.term_of_column == i for i, term in enumerate(layout.term_names) if term in given
            }
            places |= {column: place for place, column in enumerate(layout.names)}
            for key, value in given.items():
                if key not in places:
                    raise unknown(f"column, as {name} has it,", key, layout.names)
                values[places[key]] = value
        elif given is not None:
            values[:] = given
    except InputError:
        raise
    except (TypeError, ValueError):
        values[:] = np.nan
    if np.isnan(values).any():
        raise InputError(
            f"{name} needs a number for each of the {layout.n_columns:,} columns, or a dict by name."
        )
    return values
