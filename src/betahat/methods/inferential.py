"""The tables, tests and regions that `OLS` and `Logistic` share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Mask, Matrix, Vector, dense
from betahat.core.errors import InputError, check_choice, counted, listing, unknown, warn
from betahat.core.wording import number
from betahat.data.dataset import Dataset, Specification
from betahat.data.pairing import by_name, is_labelled, names_of
from betahat.inference import diagnostics, sandwich
from betahat.inference.aliasing import Aliasing
from betahat.inference.estimates import Basis, Ellipsoid, Estimates
from betahat.inference.hypotheses import Hypothesis, read_hypothesis
from betahat.inference.significance import Test
from betahat.methods.base import Estimator, estimator
from betahat.sample.problem import Problem
from betahat.sample.routes import Sample
from betahat.sample.rows import Block, Layout
from betahat.tuning.search import Tuning


def aliasing_of(basis: Basis, deviations: Vector, layout: Layout) -> Aliasing:
    return Aliasing(
        basis.aliased,
        basis.aliases,
        deviations[: layout.n_columns],
        layout.term_of_column,
        layout.members(),
    )


def _confounding_note(aliasing: Aliasing, layout: Layout) -> str:
    terms, reasons = np.unique(layout.term_of_column[aliasing.confounded]).tolist(), []
    if not terms:
        return ""
    for term in terms[:6]:
        extent = "is determined" if term in aliasing.determined_terms else "is in part determined"
        sources = listing((layout.term_names[other] for other in aliasing.sources(term)), 4)
        reasons.append(f"{layout.term_names[term]} {extent} by {sources}")
    more = f"; and {len(terms) - 6:,} more" * (len(terms) > 6)
    return (
        f" No test of {listing(layout.names[j] for j in aliasing.confounded)}, whose estimates are "
        f"arbitrary: {'; '.join(reasons)}{more}."
    )


def note_aliases(problem: Problem, basis: Basis, layout: Layout, note: Callable[[str], None]) -> None:
    """Say which columns cannot be estimated, and why."""
    triangle, reasons = problem.qr, []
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
        others = _confounding_note(aliasing_of(basis, problem.scaling.deviation, layout), layout)
        note(f"{count} aliased, with coefficient 0: {'; '.join(reasons)}{more}.{others}")


@estimator
class Inferential(Estimator):
    covariance: str | None = None

    _usually: ClassVar[str] = "drop"  # since filling biases tests

    def _wanted(self) -> Specification:
        if self.covariance is not None:
            check_choice("covariance", self.covariance, sandwich.KINDS)
        return super()._wanted()

    @property
    def covariance_type_(self) -> str:
        """The kind of covariance behind its standard errors and tests."""
        return str(self._fitted.details.covariance)

    @property
    def _is_robust(self) -> bool:
        return self.covariance_type_ != "classical"

    @property
    def _aliasing(self) -> Aliasing:
        details = self._fitted.details
        return aliasing_of(self._basis(), details.moments[1], self._fitted.schema.encoder)

    @property
    def _confounded(self) -> Indices | None:
        return self._aliasing.confounded if len(self._fitted.details.aliased) else None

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
        return names_of(self._index())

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
        rows = hypothesis.index if isinstance(hypothesis, pd.DataFrame) else ()
        values = by_name(values, names_of(rows), "values")
        names = self._names()
        if isinstance(hypothesis, list | tuple):
            hypothesis = [by_name(row, names, "the hypothesis", absent=0.0) for row in hypothesis]
        read = read_hypothesis(by_name(hypothesis, names, "the hypothesis", absent=0.0), values, names)
        if isinstance(hypothesis, pd.DataFrame) and is_labelled(hypothesis.index):
            read = replace(read, labels=names_of(hypothesis.index))
        read = read.independent() if joint else read
        matrix = np.zeros((len(read.matrix), estimates.values.size))
        matrix[:, self._shown(estimates)] = read.matrix
        labels = list(map(repr, read.labels if labels is None else labels))
        estimates.check_estimable(matrix, labels, f"the aliased {listing(self.aliased_)}")
        return Hypothesis(matrix, read.targets, read.labels)

    def test(self, hypothesis: Any, values: Any = None, *, response: Any = None) -> Test:
        """The joint Wald test of linear restrictions: for least squares, the F test (ESL 3.13).

        `hypothesis` is text, such as "age = 0, 2*lcp - svi = 1", or a matrix with a column for each row of
        `coef_table()`, whose product with the coefficients equals `values`. A frame, series or dict is
        matched by name, with 0 for the rest. It must be estimable.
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
        found = self._aliasing.restrictions(np.isin(of_column, terms), np.isin(of_column, absent))
        tested, given = (
            np.kron(np.eye(len(estimates.values)), np.pad(rows, [(0, 0), (1, 0)])) for rows in found
        )
        return estimates.wald(name, tested, np.zeros(len(tested)), given)

    def vif(self) -> Any:
        """Each term's variance inflation factor, generalised for terms of several columns.

        `scaled` is its root per degree of freedom, which is how much wider collinearity makes an interval.
        """
        encoder = self._fitted.schema.encoder
        table = diagnostics.variance_inflation(self._basis(), encoder.term_of_column, encoder.term_names)
        table.loc[table.index[self._aliasing.determined_terms], ["vif", "scaled"]] = np.inf
        return table

    @property
    def condition_number_(self) -> float:
        """Of the centred and scaled columns, aliased ones aside."""
        return diagnostics.condition_number(self._basis())

    def _store(self, dataset: Dataset, sample: Sample, tuning: Tuning, metric: str) -> None:
        if dataset.rows.n_groups and self.covariance != "cluster" and not tuning.scores:
            warn(
                f"The standard errors take the {dataset.rows.n_groups:,} groups as clusters."
                if self.covariance is None
                else "The groups change nothing here. To allow for them, set covariance to 'cluster'."
            )
        super()._store(dataset, sample, tuning, metric)
        if dataset.schema.encoder.filled:
            self._fit.notes.append("Filling biases the estimates and tests. For inference, drop or impute.")

    def _training_block(self, X: Any, y: Any, weights: Any, needs_response: bool = True) -> Block:
        """Known by the spread of each column about its centre, and by its correlation with the response."""
        block = super()._training_block(X, y, weights, needs_response)
        values = np.hstack([dense(block.X), block.y]) if needs_response else dense(block.X)
        centre, deviation, correlation = self._fitted.details.moments[:, : values.shape[1]]
        values, shares, first = values - centre, block.row_weights / block.row_weights.sum(), block.X.shape[1]
        slack = 1e-6 * deviation + 1e-14 * np.abs(centre)
        differs = np.abs(np.sqrt(shares @ values**2) - deviation) > slack
        if needs_response and not differs.any() and slack[first] < 1e-3 * deviation[first]:
            found = (shares * values[:, first] / deviation[first]) @ values
            differs = (
                np.abs(found - correlation * deviation) > slack + slack[first] / deviation[first] * deviation
            )
        if differs.any():
            name = [*self.columns_, *self._fitted.schema.response_names][differs.argmax()]
            raise InputError(
                f"This needs the data that the model was fitted to, and {name!r}, the response or the "
                "weights differ."
            )
        return block

    def _assumptions(self, weights: str, *others: str) -> list[str]:
        """The summary's lines on what its tests rest on."""
        kind = self.covariance_type_
        robust = f"{kind.upper()} standard errors"
        if kind == "cluster":
            df = self._fitted.details.df
            robust = f"standard errors robust to {number(df + 1)} clusters (t tests, {number(df)} df)"
        assumed = [robust] * self._is_robust + [f"{weights} weights"] * bool(self._fitted.schema.weights)
        assumed += filter(None, others)
        return [f"With {' and '.join(assumed)}"] * bool(assumed)

    def _without_variance(self, estimates: Estimates, otherwise: Mask | bool = True) -> list[str]:
        """The summary's line on the coefficients that a robust covariance cannot test."""
        lost = (otherwise & ~estimates.testable).ravel()[self._shown(estimates)]
        names = listing(np.array(self._names())[lost])
        return [f"No test of {names}: the robust variance is zero, for want of residuals"] * bool(names)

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
