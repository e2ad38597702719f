"""What the methods for classes share."""

from collections.abc import Sized
from typing import ClassVar

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Matrix, Vector
from betahat.core.errors import listing
from betahat.core.path import LogitPath
from betahat.data.dataset import class_labels
from betahat.data.table import Given
from betahat.inference.estimates import index_of
from betahat.methods.base import Method, parameters
from betahat.methods.fit import Fit


class ClassificationFit(Fit):
    @property
    def classes(self) -> Vector:
        """The classes, sorted."""
        return np.asarray(class_labels(self.schema))

    def predict_log_proba(self, X: Given) -> Matrix:
        """The logarithm of `predict_proba`, which stays finite where that rounds to zero."""
        return self.ask(X)[:, 0]

    def predict_proba(self, X: Given) -> Matrix:
        """One column for each of `classes_`. NaN for a row with a gap, unless the model fills gaps."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Given) -> Vector:
        """The likeliest class of each row. None for a row with a gap, unless the model fills gaps."""
        places = self.ask(X, "likeliest")
        if places.dtype.kind != "f":
            return np.asarray(self.classes[places])
        missing = np.isnan(places)
        labels = self.classes.astype(object)[np.where(missing, 0, places).astype(np.intp)]
        labels[missing] = None
        return np.asarray(labels)

    def facts(self) -> list[str]:
        schema = self.schema
        names, are_numbers = schema.class_names, not isinstance(schema.classes[0], str)
        if len(names) == 2:
            subject = f"Classification: modelling the probability of {names[1]!r}, against {names[0]!r}"
            return [subject, *super().facts()]
        taken = f", one for each of the numbers {listing(schema.sorted_class_names)}" * are_numbers
        return [f"Classification into {len(names)} classes{taken}", *super().facts()]


class LogOddsFit(ClassificationFit):
    """Its log odds are linear in the columns."""

    chosen: LogitPath

    @property
    def coef(self) -> Matrix:
        """One row for the log odds of the second of two `classes_`; otherwise one row for each of them."""
        return np.atleast_2d(self.chosen.coef[0])

    @property
    def intercept(self) -> Vector:
        """One for each row of `coef_`."""
        return np.atleast_1d(self.chosen.intercept[0])

    @property
    def coefficients(self) -> Vector | None:
        return self.log_odds_functions[0] if len(self.coef) == 1 else None

    @property
    def used_columns(self) -> Mask:
        return np.asarray(self.coef.any(axis=0))

    def decision_function(self, X: Given) -> Matrix:
        """`X @ coef_.T + intercept_` and any offset, as one column for two classes."""
        return self.ask(X, "scores")[:, 0]

    @property
    def log_odds_functions(self) -> Matrix:
        """The intercept and coefficients of each class against the reference."""
        lines, order = self._functions, self.schema.class_order
        lines = np.concatenate([0 * lines, lines]) if len(lines) == 1 else lines
        return np.asarray(lines[order[1:]] - lines[order[0]])

    @property
    def _functions(self) -> Matrix:
        return np.concatenate([self.intercept[:, None], self.coef], axis=1)

    def _odds_of(self) -> str:
        names = self.schema.class_names
        return f"{names[1] if len(names) == 2 else 'class'} against {names[0]}"

    def coef_table(self) -> "pd.DataFrame":
        """The estimates by term: for two classes, against the reference; for more, first by class."""
        if len(self.coef) == 1:
            table = pd.DataFrame({"estimate": self.log_odds_functions[0]}, index=self._parameter_index())
            return table.rename_axis(columns=self._odds_of())
        return pd.DataFrame({"estimate": self._functions.ravel()}, index=self._parameter_index(self.classes))

    def _parameter_index(self, classes: Sized = (), intercept: bool = True) -> "pd.Index":
        terms = ["Intercept"] * intercept + self.columns
        if len(classes) < 2:
            return index_of(terms, "term")
        return pd.MultiIndex.from_product([classes, terms], names=["class", "term"])

    @property
    def _compared_classes(self) -> Vector:
        return np.asarray(self.classes[self.schema.class_order[1:]])

    def summary_table(self) -> "pd.DataFrame":
        if len(self.coef) == 1:
            table = self.coef_table()
        else:
            names = self.schema.sorted_class_names
            table = pd.DataFrame(self._functions.T, index=self._parameter_index(), columns=names)
        return table[table.any(axis=1)] if len(table) > 30 else table


@parameters
class ClassifierMethod(Method):
    classifies = True
    record: ClassVar[type[Fit]] = LogOddsFit
