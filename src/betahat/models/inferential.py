"""The tables, tests and regions that `OLS` and `Logistic` share."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Matrix, dense
from betahat.core.errors import InputError, check_choice, counted, listing, unknown, warn
from betahat.core.problem import Problem
from betahat.core.rows import Layout
from betahat.data.dataset import Dataset
from betahat.inference import diagnostics
from betahat.inference.estimates import Ellipsoid, Estimates
from betahat.inference.hypotheses import Hypothesis, read_hypothesis
from betahat.inference.significance import Test
from betahat.models.base import Estimator, estimator
from betahat.tuning.sample import Sample
from betahat.tuning.search import Tuning


def note_aliases(problem: Problem, layout: Layout, note: Callable[[str], None]) -> None:
    """Say which columns cannot be estimated, and why."""
    triangle, reasons = problem.triangle, []
    for column in triangle.aliased[:6]:
        shares = np.abs(triangle.inverse @ triangle.columns[:, column])
        sources = listing((layout.names[j] for j in triangle.kept[shares > 1e-8]), 4)
        alone = "is constant" if problem.scaling.centre[column] else "is always zero"
        reasons.append(f"{layout.names[column]} " + (f"is a combination of {sources}" if sources else alone))
    if reasons:
        more = (
            f"; and {len(triangle.aliased) - len(reasons):,} more"
            if len(triangle.aliased) > len(reasons)
            else ""
        )
        count = counted(len(triangle.aliased), "column")
        note(f"{count} aliased, with coefficient 0: {'; '.join(reasons)}{more}.")


@estimator
class Inferential(Estimator):
    covariance: str = "classical"

    _usually: ClassVar[str] = "drop"  # since filling biases tests

    def _estimates(self, response: Any = None) -> Estimates:
        """Raises where the fit allows no inference."""
        raise NotImplementedError

    def _index(self) -> Any:
        """The labels of the parameters that `_estimates` has, without an intercept that the model lacks."""
        raise NotImplementedError

    def _shown(self, estimates: Estimates) -> Indices:
        """Their places among the parameters."""
        return (
            np.arange(estimates.values.size)
            .reshape(estimates.values.shape)[:, 1 - self._has_intercept :]
            .ravel()
        )

    @property
    def _has_intercept(self) -> bool:
        return bool(self._fitted.schema.encoder.intercept and self.fit_intercept)

    def _names(self) -> list[str]:
        return [":".join(map(str, key)) if isinstance(key, tuple) else key for key in self._index()]

    def _table(self, level: float, response: Any = None) -> Any:
        estimates = self._estimates(response)
        table = estimates.table(level)
        table = table if self._has_intercept else table.iloc[self._shown(estimates)]
        table.index = self._index()
        return table

    @property
    def aliased_(self) -> list[str]:
        """The columns that add nothing to those before them. Their coefficients are 0."""
        return [self._fitted.schema.encoder.names[j] for j in self._fitted.details.aliased]

    @property
    def covariance_(self) -> Any:
        """The covariance matrix of the coefficients, of the kind that `covariance` names (ESL 3.8)."""
        return self._covariance()

    def _covariance(self, response: Any = None) -> Any:
        estimates = self._estimates(response)
        root = estimates.own_spread()[self._shown(estimates)]
        return pd.DataFrame(root @ root.T, index=self._index(), columns=self._index())

    def _hypothesis(
        self,
        estimates: Estimates,
        hypothesis: Any,
        values: Any,
        joint: bool,
        labels: Sequence[str] | None = None,
    ) -> Hypothesis:
        read = read_hypothesis(hypothesis, values, self._names())
        read = read.independent() if joint else read
        matrix = np.zeros((len(read.matrix), estimates.values.size))
        matrix[:, self._shown(estimates)] = read.matrix
        labels = list(map(repr, read.labels if labels is None else labels))
        estimates.check_estimable(matrix, labels, f"the aliased {listing(self.aliased_)}")
        return Hypothesis(matrix, read.targets, read.labels)

    def test(self, hypothesis: Any, values: Any = None, *, response: Any = None) -> Test:
        """The joint Wald test of linear restrictions: for least squares, the F test (ESL 3.13).

        `hypothesis` is text, such as "age = 0, 2*lcp - svi = 1", or a matrix with a column for each row of
        `coef_table()`, whose product with the coefficients equals `values`. It must be estimable.
        """
        estimates = self._estimates(response)
        read = self._hypothesis(estimates, hypothesis, values, joint=True)
        return estimates.wald(listing(dict.fromkeys(read.labels)), read.matrix, read.targets)

    def contrast(
        self, contrasts: Any, values: Any = None, *, level: float = 0.95, response: Any = None
    ) -> Any:
        """The estimate, test and interval of each linear combination, such as "g[T.b] - g[T.c]"."""
        estimates = self._estimates(response)
        read = self._hypothesis(estimates, contrasts, values, joint=False)
        return estimates.table(level, read.matrix, read.targets).set_axis(
            pd.Index(read.labels, name="contrast")
        )

    def confidence_region(
        self, terms: Sequence[str] | None = None, level: float = 0.95, *, response: Any = None
    ) -> Ellipsoid:
        """The joint confidence ellipsoid of some coefficients, by default all of them (ESL 3.15)."""
        estimates, names = self._estimates(response), self._names()
        chosen = names if terms is None else [terms] if isinstance(terms, str) else list(dict.fromkeys(terms))
        for name in set(chosen) - set(names):
            raise unknown("coefficient", name, names)
        picks = np.eye(len(names))[[names.index(name) for name in chosen]]
        matrix = self._hypothesis(estimates, picks, None, joint=False, labels=chosen).matrix
        return estimates.region(chosen, matrix, level)

    def _term_tests(self, kind: str, response: Any = None) -> list[Test]:
        """A Wald test of each term: after those before it, or after all but those that contain it."""
        check_choice("kind", kind, ("sequential", "marginal"))
        encoder = self._fitted.schema.encoder
        members, tests = encoder.members(), []
        for term, name in enumerate(encoder.term_names):
            later = range(term + 1, len(members))
            absent = (
                later
                if kind == "sequential"
                else [i for i, other in enumerate(members) if other > members[term]]
            )
            tests.append(self._test_of_terms(name, [term], list(absent), response))
        return tests

    def _test_of_terms(
        self, name: str, terms: Sequence[int], absent: Sequence[int] = (), response: Any = None
    ) -> Test:
        estimates, of_column = self._estimates(response), self._fitted.schema.encoder.term_of_column

        def picks(chosen: Sequence[int]) -> Matrix:
            inside = np.zeros(estimates.values.shape, dtype=bool)
            inside[:, 1:] = np.isin(of_column, chosen)
            inside[:, 1 + estimates.basis.aliased] = False
            return np.asarray(
                inside.ravel().nonzero()[0][:, None] == np.arange(inside.size), dtype=np.float64
            )

        tested = picks(terms)
        return estimates.wald(name, tested, np.zeros(len(tested)), picks(absent))

    def vif(self) -> Any:
        """Each term's variance inflation factor, generalised for terms of several columns.

        `scaled` is its root per degree of freedom, which is how much wider collinearity makes an interval.
        """
        encoder = self._fitted.schema.encoder
        return diagnostics.variance_inflation(self._basis(), encoder.term_of_column, encoder.term_names)

    @property
    def condition_number_(self) -> float:
        """Of the centred and scaled columns, aliased ones aside."""
        return diagnostics.condition_number(self._basis())

    def _store(self, dataset: Dataset, sample: Sample, tuning: Tuning, metric: str) -> None:
        if dataset.rows.n_groups and self.covariance != "cluster" and not tuning.scores:
            warn(
                "The groups change nothing here. For standard errors that allow for them, set covariance to "
                "'cluster'."
            )
        super()._store(dataset, sample, tuning, metric)
        if dataset.schema.encoder.filled:
            self._fit.notes.append("Filling biases the estimates and tests. For inference, drop or impute.")

    def _basis(self) -> Any:
        if self._fitted.details.basis is None:
            raise InputError("There are as many coefficients as rows, so the fit allows no inference.")
        return self._fitted.details.basis

    def _map_rows(self, X: Any, function: Callable[[Any], Matrix]) -> Matrix:
        """Warns of rows whose prediction would change with the arbitrary choice of aliased columns."""
        basis = self._fitted.details.basis
        if basis is None or not len(basis.aliased):
            return super()._map_rows(X, function)
        shapes = []

        def flagged(rows: Any) -> Matrix:
            values = function(rows)
            shapes.append(values.shape[1:])
            return np.column_stack(
                [values.reshape(len(values), -1), basis.estimable(dense(rows), np.ones(len(values)))]
            )

        flagged(np.zeros((1, len(basis.centre))))
        values = super()._map_rows(X, flagged)
        if len(undetermined := (values[:, -1] == 0).nonzero()[0]):
            warn(
                f"The training data do not determine the prediction for {counted(len(undetermined), 'row')}, "
                f"the first at position {undetermined[0]}: it rests on the aliased {listing(self.aliased_)} "
                "counting as 0."
            )
        return values[:, :-1].reshape(len(values), *shapes[0])
