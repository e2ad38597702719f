"""The bases of the estimators for classes."""

from collections.abc import Sized
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import listing
from betahat.core.path import LogitPath
from betahat.data.dataset import class_labels
from betahat.data.table import level_name
from betahat.methods.base import Estimator, estimator


@estimator
class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    _classifies: ClassVar[bool] = True

    @property
    def classes_(self) -> Vector:
        """The classes, sorted."""
        return np.asarray(class_labels(self._fitted.schema))

    def predict_log_proba(self, X: Any) -> Matrix:
        """The logarithm of `predict_proba`, which stays finite where that rounds to zero."""
        chosen = self._fitted.chosen
        return self._map_rows(X, lambda rows: chosen.predict(rows)[:, 0])

    def predict_proba(self, X: Any) -> Matrix:
        """One column for each of `classes_`. NaN for a row with a gap, unless the model fills gaps."""
        return np.exp(self.predict_log_proba(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of correct predictions, over the rows that have one. It takes what `fit` takes."""
        truth, predicted, weights = self._scored(X, y, sample_weight, self._fitted.chosen.likeliest)
        return float(np.average(predicted == truth[:, 0], weights=weights))

    def predict(self, X: Any) -> Vector:
        """The likeliest class of each row. None for a row with a gap, unless the model fills gaps."""
        chosen = self._fitted.chosen
        places = self._map_rows(X, chosen.likeliest)
        if places.dtype.kind != "f":
            return np.asarray(self.classes_[places])
        missing = np.isnan(places)
        labels = self.classes_.astype(object)[np.where(missing, 0, places).astype(np.intp)]
        labels[missing] = None
        return np.asarray(labels)

    def _facts(self) -> list[str]:
        schema = self._fitted.schema
        names, are_numbers = schema.class_names, not isinstance(schema.classes[0], str)
        if len(names) == 2:
            return [
                f"Classification: modelling the probability of {names[1]!r}, against {names[0]!r}",
                *super()._facts(),
            ]
        taken = f", one for each of the numbers {listing(map(level_name, schema.classes))}" * are_numbers
        return [f"Classification into {len(names)} classes{taken}", *super()._facts()]


@estimator
class LinearClassifier(Classifier):
    """Its log odds are linear in the columns."""

    @property
    def _line(self) -> LogitPath:
        chosen = self._fitted.chosen
        assert isinstance(chosen, LogitPath)
        return chosen

    @property
    def coef_(self) -> Matrix:
        """One row for the log odds of the second of two `classes_`; otherwise one row for each of them."""
        return np.atleast_2d(self._line.coef[0])

    @property
    def intercept_(self) -> Vector:
        """One for each row of `coef_`."""
        return np.atleast_1d(self._line.intercept[0])

    def decision_function(self, X: Any) -> Matrix:
        """`X @ coef_.T + intercept_`, as one column for two classes."""
        line = self._line
        return self._map_rows(X, lambda rows: line.scores(rows)[:, 0])

    @property
    def _log_odds(self) -> Matrix:
        """The intercept and coefficients of each class against the reference."""
        lines = np.column_stack([self.intercept_, self.coef_])
        lines = (np.vstack([0 * lines, lines]) if len(lines) == 1 else lines)[self._fitted.schema.class_order]
        return np.asarray(lines[1:] - lines[0])

    def _odds_of(self) -> str:
        names = self._fitted.schema.class_names
        return f"{names[1] if len(names) == 2 else 'class'} against {names[0]}"

    def coef_table(self) -> Any:
        """The estimates by term: for two classes, against the reference; for more, first by class."""
        if len(self.coef_) == 1:
            table = pd.DataFrame({"estimate": self._log_odds[0]}, index=self._parameter_index())
            return table.rename_axis(columns=self._odds_of())
        values = np.column_stack([self.intercept_, self.coef_])
        return pd.DataFrame({"estimate": values.ravel()}, index=self._parameter_index(self.classes_))

    def _parameter_index(self, classes: Sized = (), intercept: bool = True) -> Any:
        terms = ["Intercept"] * intercept + self.columns_
        if len(classes) < 2:
            return pd.Index(terms, name="term")
        return pd.MultiIndex.from_product([classes, terms], names=["class", "term"])

    @property
    def _compared_classes(self) -> Vector:
        return np.asarray(self.classes_[self._fitted.schema.class_order[1:]])

    def _summary_table(self) -> Any:
        if len(self.coef_) == 1:
            table = self.coef_table()
        else:
            values, names = (
                np.column_stack([self.intercept_, self.coef_]).T,
                map(level_name, self._fitted.schema.classes),
            )
            table = pd.DataFrame(values, index=self._parameter_index(), columns=list(names))
        return table[table.any(axis=1)] if len(table) > 30 else table
