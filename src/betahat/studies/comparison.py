"""The result of `compare`."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from betahat.core.arrays import Vector
from betahat.core.errors import counted
from betahat.core.lazy import lazy
from betahat.data.table import level_name
from betahat.report import verdict as words
from betahat.sample.folds import Round
from betahat.sample.routes import Sample
from betahat.studies.held_out import HeldOutClasses
from betahat.tuning.metrics import Metric

# A simpler model is recommended only if its estimated error is within this share of the least.
MARGIN, BASELINE_MARGIN = 0.01, 0.02


@dataclass(frozen=True)
class Evidence:
    """What the report draws on besides the ranking. The samples refer to the user's data and are no copy."""

    samples: dict[str, Sample]  # by method
    rounds: list[Round]
    metric: Metric
    deviations: Vector  # of the columns, by which coefficients are put on one scale
    classes: HeldOutClasses | None  # for the best method
    n_folds: int
    repeats: int
    n_test_rows: int
    n_jobs: int | None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no rows."""
        rest = (self.deviations, self.classes, self.n_folds, self.repeats, self.n_test_rows, self.n_jobs)
        return Evidence, ({}, [], self.metric, *rest)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Methods ranked by nested cross-validation on the same folds. Print it for the verdict and tables.

    Attributes
    ----------
    table : DataFrame
        One row a method, the best first and `baseline` among them: `error`, `std_error`, `df`, `tied` and
        `tuning`; for classes `error_rate`, and `auc` for two; given test rows, `test_error`.
    models : dict
        Each method, tuned and fitted on all the rows.
    fold_errors : DataFrame
        The error of each method (columns) on each held-out fold.
    left_out : dict
        The reason for each method that was not run.
    notes : list of str
        What was filled, pooled, dropped or assumed. Each was also given as a warning.
    """

    table: Any
    models: dict[str, Any]
    fold_errors: Any
    left_out: dict[str, str]
    notes: list[str]
    evidence: Evidence = field(compare=False)

    @property
    def best(self) -> str:
        """The method with the least error."""
        return str(self.table.index[0])

    @lazy
    def simplest(self) -> str:
        """Of the methods tied with the best and within 1% of its error, the one with the least `df`."""
        errors, tied = self.table["error"], self.table["tied"]
        excess = errors - errors.iloc[0]
        if tied["baseline"] and excess["baseline"] <= BASELINE_MARGIN * errors.iloc[0]:
            return "baseline"
        close = (tied & (excess <= MARGIN * errors.iloc[0] + 1e-24 * errors.max())) | (
            errors.index == self.best
        )
        return str(self.table["df"][close].fillna(np.inf).round(6).idxmin())

    @property
    def _fit(self) -> Any:
        return self.models["baseline"]._fitted

    @property
    def task(self) -> str:
        """ "regression" or "classification"."""
        return "classification" if self._fit.schema.classes else "regression"

    @property
    def metric(self) -> str:
        """What `error` measures."""
        return self.evidence.metric.name

    @property
    def response(self) -> str:
        return str(self._fit.schema.response_names[0])

    @property
    def n_rows(self) -> int:
        return int(self._fit.n_rows)

    @property
    def n_dropped(self) -> int:
        """How many rows were dropped for missing values."""
        return int(self._fit.n_dropped)

    @property
    def filled(self) -> dict[str, int]:
        """How many missing values were filled, by column."""
        return dict(self.models["baseline"].filled_)

    @property
    def pooled(self) -> dict[str, list[Any]]:
        """The rare levels that were pooled, by factor."""
        return dict(self.models["baseline"].pooled_)

    @lazy
    def coefficients(self) -> Any:
        """The linear models side by side, by term. For two classes, the log odds against the reference."""
        schema = self._fit.schema
        sign = -1.0 if schema.class_order == [1, 0] else 1.0
        lines = {
            name: sign * np.append(model.intercept_, model.coef_) + 0.0
            for name in self.table.index.drop("baseline")
            if hasattr(model := self.models[name], "coef_") and np.size(model.intercept_) == 1
            if model.columns_ == schema.encoder.names
            if not schema.classes or type(model).__name__ != "IndicatorRegression"
        }
        return pd.DataFrame(
            lines, index=pd.Index(["Intercept", *self._fit.schema.encoder.names], name="term")
        )

    @property
    def coefficient_sizes(self) -> Vector:
        """Each term's standardised size in the two best linear models: a poor one's estimates can be wild."""
        sizes = self.coefficients.iloc[:, :2].abs().max(axis=1).to_numpy()
        return np.append(np.inf, sizes[1:] * self.evidence.deviations)

    @property
    def confusion(self) -> Any:
        """For classes, the best method's held-out predictions (columns) of each true class (rows)."""
        if self.evidence.classes is None:
            return None
        names = [level_name(level) for level in self._fit.schema.classes]
        return pd.DataFrame(
            self.evidence.classes.confusion, pd.Index(names, name="true"), pd.Index(names, name="predicted")
        )

    @property
    def heading(self) -> str:
        """What was compared, and how."""
        evidence, classes, fit = self.evidence, self._fit.schema.class_names, self._fit
        kind = (
            f" ({len(classes)} classes)"
            if len(classes) > 2
            else f" ({classes[1]} against {classes[0]})"
            if classes
            else ""
        )
        dropped = f" ({fit.n_dropped:,} more dropped for missing values)" if fit.n_dropped else ""
        repeats = f", repeated {evidence.repeats} times" if evidence.repeats > 1 else ""
        tested = f" Tested on {counted(evidence.n_test_rows, 'more row')}." if evidence.n_test_rows else ""
        return (
            f"{self.task.capitalize()} of {self.response}{kind} on "
            f"{counted(fit.schema.encoder.n_columns, 'column')} and "
            f"{counted(fit.n_rows, 'row')}{dropped}. Ranked by {evidence.metric.description} in nested "
            f"{evidence.n_folds}-fold cross-validation{repeats}.{tested}"
        )

    @lazy
    def verdict(self) -> str:
        """The best predictor and the simplest model tied with it, in plain words."""
        model, terms = self.models[self.simplest], None
        encoder = model._fitted.schema.encoder
        if hasattr(model, "coef_"):
            used = np.unique(encoder.term_of_column[np.atleast_2d(model.coef_).any(axis=0)])
            terms = [encoder.term_names[term] for term in used] if len(used) < len(encoder.terms) else None
        found = words.verdict(
            self.table,
            self.simplest,
            self.response,
            self.evidence.metric.description,
            terms,
            hasattr(model, "coef_"),
        )
        return " ".join([found, *words.repairs(self.filled, self.pooled)])

    def __repr__(self) -> str:
        return words.as_text(
            self.heading,
            self.verdict,
            self.table,
            self.coefficients,
            self.coefficient_sizes,
            self.confusion,
            self.left_out,
        )

    def plot(self, kind: str = "ranking", *, ax: Any = None) -> Any:
        """Draw the comparison, and return the Matplotlib axes."""
        from betahat.report.comparison_page import plot

        return plot(self, kind, ax=ax)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one page that needs no network. Given a path, it is also written there."""
        from betahat.report.comparison_page import to_html

        return to_html(self, path)
