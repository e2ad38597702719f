"""What a fitted logistic regression tells beyond any likelihood fit: intervals and residuals for classes."""

from math import inf

import numpy as np
import pandas as pd
from scipy import special

from betahat.core.arrays import Matrix, Predictors, Vector
from betahat.core.errors import InputError
from betahat.data.new_rows import row_labels
from betahat.data.table import Given
from betahat.families.binomial import family_of_classes
from betahat.methods.classification.base import LogOddsFit
from betahat.methods.glm.likelihood_fit import LikelihoodFit
from betahat.sample.rows import Block


class LogisticRegressionFit(LikelihoodFit, LogOddsFit):
    def _values(self, response: Given = None) -> Matrix:
        if response is not None:
            raise InputError(
                "Logistic has one response. With several classes, name a coefficient as class:term."
            )
        return self.log_odds_functions

    def _index(self) -> "pd.Index":
        return self._parameter_index(self._compared_classes, self.has_intercept)

    @property
    def table_subject(self) -> str:
        return self._odds_of()

    @property
    def log_likelihood(self) -> float:
        """Without Firth's penalty."""
        return -self.deviance / 2

    def predict_interval(self, X: Given, *, level: float = 0.95) -> "pd.DataFrame":
        """`fit`, `lower` and `upper` for the probability of the class that is not the reference, or of each.

        The intervals are Wald's for the log odds of a class against all the others. Limits are NaN where
        aliasing or separation leaves those undetermined.
        """
        line, order = self.chosen, self.schema.class_order
        n_classes = len(order)
        shown = [1] if n_classes == 2 else np.argsort(order).tolist()

        def limits(rows: Predictors, offsets: Vector | None = None) -> Matrix:
            logs, odds, slopes = line.offset_by(offsets).predict(rows)[:, 0, order], [], []
            for k in shown:
                others = np.where(np.arange(n_classes) == k, -inf, logs)
                rest = special.logsumexp(others, axis=1)
                odds.append(logs[:, k] - rest)
                slopes.append(((np.arange(n_classes) == k) - np.exp(others - rest[:, None]))[:, 1:])
            found = []
            for k, own, margin in zip(shown, odds, self.margins(rows, slopes, level), strict=True):
                found += [np.exp(logs[:, k]), special.expit(own - margin), special.expit(own + margin)]
            return np.column_stack(found)

        self.basis()
        columns = pd.Index(["fit", "lower", "upper"])
        if n_classes > 2:
            columns = pd.MultiIndex.from_product([self.classes, columns], names=["class", None])
        return pd.DataFrame(self.map_rows(X, limits), index=row_labels(X), columns=columns)

    def diagnose(self, block: Block, k: int = 0) -> "pd.DataFrame":
        order = self.schema.class_order
        classes, scores = np.argsort(order)[block.classes], self.predicted(block)[:, 0, order].T
        family = family_of_classes(len(order))
        fitted = family.evaluate(np.ascontiguousarray(scores[1:] - scores[0]), family.targets(classes))
        sign = 2.0 * classes - 1 if len(order) == 2 else 1.0
        with np.errstate(over="ignore"):
            pearson = sign * np.sqrt(np.expm1(fitted.losses))
        table = {
            "fitted": fitted.state[0] if len(order) == 2 else np.exp(-fitted.losses),
            "residual": sign * -np.expm1(-fitted.losses),
        }
        return pd.DataFrame(
            table | self.influence(block, fitted, fitted.hessian(), pearson), index=block.labels
        )

    def facts(self) -> list[str]:
        names = self.schema.class_names
        against = [f"Modelling the log odds of each class against {names[0]!r}"] * (len(names) > 2)
        return [*super().facts()[:1], *against, *self.likelihood_facts()]
