"""The tables, tests and regions that `OLS`, `Logistic` and `GLM` share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Mask, Matrix, Predictors, Vector, dense
from betahat.core.errors import InputError, check_choice, counted, listing, unknown, warn
from betahat.core.wording import number
from betahat.data.new_rows import OfRows
from betahat.data.pairing import by_name, is_labelled, names_of
from betahat.data.table import Given
from betahat.inference import diagnostics, sandwich
from betahat.inference.aliasing import Aliasing
from betahat.inference.estimates import TABLE_COLUMNS, Basis, Ellipsoid, Estimates, index_of
from betahat.inference.hypotheses import Hypothesis, read_hypothesis
from betahat.inference.significance import Test
from betahat.methods.base import Final, Method, parameters
from betahat.methods.fit import Fit
from betahat.sample.rows import Block


@dataclass(frozen=True, kw_only=True)
class InferenceStatistics:
    """What each keeps of the rows."""

    aliased: Indices
    basis: Basis | None  # None where there are too few rows for inference
    moments: Matrix  # as `column_moments` gives them, by which the training data are known again
    covariance: str
    df: float  # for tests
    two_way: tuple[int, ...] = ()  # the number of clusters in each way, where there are two


@parameters
class InferentialMethod(Method):
    covariance: str | None = None

    usually = "drop"  # since filling biases tests
    clusters = True

    def check(self) -> None:
        super().check()
        if self.covariance is not None:
            check_choice("covariance", self.covariance, sandwich.KINDS)

    def mention_groups(self, final: Final) -> None:
        """Where they made no folds, and no covariance was named for them."""
        if final.part.rows.n_groups and self.covariance != "cluster" and not final.had_folds:
            counts = " by ".join(f"{count:,}" for count in sandwich.cluster_counts(final.part.rows))
            warn(
                f"The standard errors take the {counts} groups as clusters."
                if self.covariance is None
                else "The groups change nothing here. To allow for them, set covariance to 'cluster'."
            )


class InferenceFit(Fit, ABC):
    statistics: InferenceStatistics

    @property
    @abstractmethod
    def rank(self) -> int: ...

    @property
    @abstractmethod
    def weighting(self) -> Vector:
        """Totals that two fits share if they have the same rows and weights."""

    @abstractmethod
    def coef_table(self, level: float = 0.95) -> "pd.DataFrame": ...

    @abstractmethod
    def diagnose(self, block: Block, k: int = 0) -> "pd.DataFrame":
        """The diagnostics of some training rows, for the k-th response."""

    @abstractmethod
    def nested_test(self, smaller: "InferenceFit", df: int) -> Test:
        """Against a fit of its own kind that it contains, with the classical covariance."""

    @abstractmethod
    def anova(self, kind: str, data: Given) -> "pd.DataFrame":
        """A test of each term."""

    @property
    def remarks(self) -> list[str]:
        caveat = "Filling biases the estimates and tests. For inference, drop or impute."
        return super().remarks + [caveat] * bool(self.schema.encoder.filled)

    @property
    def covariance_type(self) -> str:
        """The kind of covariance behind its standard errors and tests."""
        return self.statistics.covariance

    @property
    def is_robust(self) -> bool:
        return self.covariance_type != "classical"

    @property
    def assumes_no_model(self) -> bool:
        """Whether it is robust by request, or for its groups or weights, as a larger model would be too."""
        return self.is_robust

    def check_comparable(self, other: "InferenceFit") -> None:
        """Refuse to test against a fit of another kind."""
        if type(self) is not type(other):
            raise InputError("anova compares two fits of OLS, of Logistic or of GLM, not one of each.")

    @property
    def _aliasing(self) -> Aliasing:
        return Aliasing(self.basis(), self.statistics.moments[1], self.schema.encoder)

    @abstractmethod
    def _values(self, response: Given = None) -> Matrix:
        """The intercept and coefficients of each linear function."""

    @abstractmethod
    def _estimates(self, response: Given = None) -> Estimates:
        """Raises where the fit allows no inference."""

    def _with_root(self, values: Matrix, root: Matrix, testable: Mask) -> Estimates:
        confounded = self._aliasing.confounded if len(self.statistics.aliased) else None
        return Estimates(values, self.basis(), root, self.statistics.df, testable, confounded)

    @abstractmethod
    def _index(self) -> "pd.Index":
        """The labels of the parameters that `_estimates` has, without an intercept that the model lacks."""

    def _shown(self, values: Matrix) -> Vector:
        """Of a value for each function and parameter, those that `_index` labels."""
        return values[:, 1 - self.has_intercept :].ravel()

    def _places(self, estimates: Estimates) -> Indices:
        return self._shown(np.arange(estimates.values.size).reshape(estimates.values.shape))

    @property
    def has_intercept(self) -> bool:
        return self.schema.encoder.intercept and bool(getattr(self.method, "fit_intercept", True))

    def _names(self) -> list[str]:
        return names_of(self._index())

    def _table(self, level: float, response: Given = None, subject: str | None = None) -> "pd.DataFrame":
        if self.statistics.basis is None:
            table = pd.DataFrame({"estimate": self._shown(self._values(response))}, self._index())
            return table.reindex(columns=TABLE_COLUMNS).rename_axis(columns=subject)
        estimates = self._estimates(response)
        values, title = estimates.table(level), f"{subject}, " * bool(subject) + estimates.single_tests
        columns = index_of(TABLE_COLUMNS, title)
        return pd.DataFrame(values[self._places(estimates)], self._index(), columns, copy=False)

    @property
    def aliased(self) -> list[str]:
        """The columns that add nothing to those before them. Their coefficients are 0."""
        return [self.schema.encoder.names[j] for j in self.statistics.aliased]

    @property
    def covariance(self) -> "pd.DataFrame":
        """The covariance matrix of the coefficients, of the kind that `covariance` names (ESL 3.8)."""
        return self._covariance()

    def _covariance(self, response: Given = None) -> "pd.DataFrame":
        estimates = self._estimates(response)
        root = estimates.own_spread()[self._places(estimates)]
        return pd.DataFrame(root @ root.T, index=self._index(), columns=self._index())

    def _hypothesis(self, estimates: Estimates, hypothesis: Given, values: Given, joint: bool) -> Hypothesis:
        rows = hypothesis.index if isinstance(hypothesis, pd.DataFrame) else ()
        values = by_name(values, names_of(rows), "values")
        names = self._names()
        if isinstance(hypothesis, list | tuple):
            hypothesis = [by_name(row, names, "the hypothesis", absent=0.0) for row in hypothesis]
        read = read_hypothesis(by_name(hypothesis, names, "the hypothesis", absent=0.0), values, names)
        if isinstance(hypothesis, pd.DataFrame) and is_labelled(hypothesis.index):
            read = replace(read, labels=names_of(hypothesis.index))
        return self._estimable(estimates, read.independent() if joint else read)

    def _estimable(self, estimates: Estimates, read: Hypothesis) -> Hypothesis:
        """The same about all the parameters. It is refused unless the data determine it."""
        matrix = np.zeros((len(read.matrix), estimates.values.size))
        matrix[:, self._places(estimates)] = read.matrix
        if not (estimable := estimates.estimable(matrix)).all():
            raise InputError(
                f"{read.labels[estimable.argmin()]!r} is not estimable: the data cannot separate it from the "
                f"aliased {listing(self.aliased)}. Drop a redundant column, or test a combination that the "
                "data determine."
            )
        return replace(read, matrix=matrix)

    def test(self, hypothesis: Given, values: Given = None, *, response: Given = None) -> Test:
        """The joint Wald test of linear restrictions: for least squares, the F test (ESL 3.13).

        `hypothesis` is text, such as "age = 0, 2*lcp - svi = 1", or a matrix with a column for each row of
        `coef_table()`, whose product with the coefficients equals `values`. A frame, series or dict is
        matched by name, with 0 for the rest. It must be estimable.
        """
        estimates = self._estimates(response)
        read = self._hypothesis(estimates, hypothesis, values, joint=True)
        return estimates.wald(listing(dict.fromkeys(read.labels)), read.matrix, read.targets)

    def contrast(
        self, contrasts: Given, values: Given = None, *, level: float = 0.95, response: Given = None
    ) -> "pd.DataFrame":
        """The estimate, test and interval of each linear combination, such as "g[T.b] - g[T.c]"."""
        estimates = self._estimates(response)
        read = self._hypothesis(estimates, contrasts, values, joint=False)
        index, columns = index_of(read.labels, "contrast"), index_of(TABLE_COLUMNS, estimates.single_tests)
        return pd.DataFrame(estimates.table(level, read.matrix, read.targets), index, columns)

    def confidence_region(
        self, terms: Sequence[str] | None = None, level: float = 0.95, *, response: Given = None
    ) -> Ellipsoid:
        """The joint confidence ellipsoid of some coefficients, by default all of them (ESL 3.15)."""
        estimates, names = self._estimates(response), self._names()
        chosen = names if terms is None else [terms] if isinstance(terms, str) else list(dict.fromkeys(terms))
        for name in set(chosen) - set(names):
            raise unknown("coefficient", name, names)
        picks = np.eye(len(names))[[names.index(name) for name in chosen]]
        read = replace(read_hypothesis(picks, None, names), labels=chosen)
        return estimates.region(chosen, self._estimable(estimates, read).matrix, level)

    def term_tests(self, kind: str, response: Given = None) -> list[Test]:
        """A Wald test of each term: after those before it, or after all but those that contain it."""
        check_choice("kind", kind, ("sequential", "marginal"))
        encoder = self.schema.encoder
        members, tests = encoder.members(), []
        for term, name in enumerate(encoder.term_names):
            containing = [i for i, other in enumerate(members) if other > members[term]]
            absent = range(term + 1, len(members)) if kind == "sequential" else containing
            tests.append(self.test_of_terms(name, [term], absent, response))
        return tests

    def test_of_terms(
        self, name: str, terms: Sequence[int], absent: Sequence[int] = (), response: Given = None
    ) -> Test:
        estimates, of_column = self._estimates(response), self.schema.encoder.term_of_column
        found = self._aliasing.restrictions(np.isin(of_column, terms), np.isin(of_column, absent))
        tested, given = (
            np.kron(np.eye(len(estimates.values)), np.pad(rows, [(0, 0), (1, 0)])) for rows in found
        )
        return estimates.wald(name, tested, np.zeros(len(tested)), given)

    def vif(self) -> "pd.DataFrame":
        """Each term's variance inflation factor, generalised for terms of several columns.

        `scaled` is its root per degree of freedom, which is how much wider collinearity makes an interval.
        """
        encoder = self.schema.encoder
        table = diagnostics.variance_inflation(self.basis(), encoder.term_of_column, encoder.term_names)
        table.loc[table.index[self._aliasing.determined_terms], ["vif", "scaled"]] = np.inf
        return table

    @property
    def condition_number(self) -> float:
        """Of the centred and scaled columns, aliased ones aside."""
        return diagnostics.condition_number(self.basis())

    def training_block(self, X: Given, y: Given, weights: Given, needs_response: bool = True) -> Block:
        """Known by the spread of each column about its centre, and by its correlation with the response."""
        block = super().training_block(X, y, weights, needs_response)
        values = np.hstack([dense(block.X), block.net]) if needs_response else dense(block.X)
        centre, deviation, correlation = self.statistics.moments[:, : values.shape[1]]
        values, shares, first = values - centre, block.row_weights / block.row_weights.sum(), block.X.shape[1]
        slack = 1e-6 * deviation + 1e-14 * np.abs(centre)
        differs = np.abs(np.sqrt(shares @ values**2) - deviation) > slack
        if needs_response and not differs.any() and slack[first] < 1e-3 * deviation[first]:
            found = (shares * values[:, first] / deviation[first]) @ values
            slack += slack[first] / deviation[first] * deviation
            differs = np.abs(found - correlation * deviation) > slack
        if differs.any():
            name = [*self.columns, *self.schema.response_names][differs.argmax()]
            raise InputError(
                f"This needs the data that the model was fitted to, and {name!r}, the response or the "
                "weights differ."
            )
        return block

    def _assumptions(self, weights: str, other: str) -> list[str]:
        """The summary's lines on what its tests rest on."""
        kind = self.covariance_type
        robust = f"{kind.upper()} standard errors"
        if kind == "cluster":
            df = self.statistics.df
            counts = " by ".join(map(number, self.statistics.two_way or [df + 1]))
            robust = f"standard errors robust to {counts} clusters (t tests, {number(df)} df)"
        assumed = [robust] * self.is_robust + [f"{weights} weights"] * bool(self.schema.weights)
        assumed += [other] * bool(other)
        return [f"With {' and '.join(assumed)}"] * bool(assumed)

    def _without_variance(self, estimates: Estimates, otherwise: Mask | bool = True) -> list[str]:
        """The summary's line on the coefficients that a robust covariance cannot test."""
        lost = self._shown(otherwise & ~estimates.testable)
        names = listing(np.array(self._names())[lost])
        return [f"No test of {names}: the robust variance is zero, for want of residuals"] * bool(names)

    def basis(self) -> Basis:
        if self.statistics.basis is None:
            raise InputError("There are as many coefficients as rows, so the fit allows no inference.")
        return self.statistics.basis

    def map_rows(self, X: Given, function: OfRows, predicts: bool = False) -> Matrix:
        """Warns of rows whose prediction would change with the arbitrary choice of aliased columns."""
        basis = self.statistics.basis
        if basis is None or not len(basis.aliased):
            return super().map_rows(X, function, predicts)
        shapes = []

        def flagged(rows: Predictors, *offsets: Vector) -> Matrix:
            values = function(rows, *offsets)
            shapes.append(values.shape[1:])
            estimable = basis.estimable_at(rows)
            return np.column_stack([values.reshape(len(values), -1), estimable])

        flagged(np.zeros((1, len(basis.centre))))
        values = super().map_rows(X, flagged, predicts)
        self.warn_of_aliases(values[:, -1] == 0)
        return values[:, :-1].reshape(len(values), *shapes[0])

    def warn_of_aliases(self, is_undetermined: Mask) -> None:
        if len(undetermined := is_undetermined.nonzero()[0]):
            warn(
                f"The training data do not determine the prediction for {counted(len(undetermined), 'row')}, "
                f"the first at position {undetermined[0]}: it rests on the aliased {listing(self.aliased)} "
                "counting as 0."
            )

    def wald_table(self, kind: str) -> "pd.DataFrame":
        law = "chi-square" if np.isinf(self.statistics.df) else "F"
        return table_of_tests(self.term_tests(kind), f"Wald {law} tests")


def criteria_line(log_likelihood: float, aic: float, bic: float) -> str:
    return f"Log-likelihood: {number(log_likelihood, 6)}, AIC: {number(aic, 6)}, BIC: {number(bic, 6)}"


def table_of_tests(tests: Sequence[Test], title: str) -> "pd.DataFrame":
    columns = {name: [getattr(test, name) for test in tests] for name in ("df", "statistic", "p_value")}
    index = pd.Index([test.name for test in tests], name="term")
    return pd.DataFrame(columns, index=index).rename_axis(columns=title)
