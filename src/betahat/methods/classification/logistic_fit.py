"""What a fitted logistic regression tells: tests, odds ratios, intervals and diagnostics (ESL 4.4)."""

from dataclasses import replace
from math import inf, isinf

import numpy as np
import pandas as pd
from scipy import special

from betahat.core.arrays import Matrix, Predictors, Vector, column_squares, ratio
from betahat.core.errors import InputError
from betahat.core.threads import use_threads
from betahat.core.wording import number, p_value
from betahat.data.encoding.encoder import positional
from betahat.data.new_rows import row_labels
from betahat.data.table import Given
from betahat.families.binomial import family_of_classes
from betahat.inference.estimates import Estimates
from betahat.inference.significance import Test, critical_value
from betahat.methods.classification.base import LogOddsFit
from betahat.methods.classification.likelihood import LikelihoodStatistics, fit_parts
from betahat.methods.inferential import InferenceFit, criteria_line, table_of_tests
from betahat.sample.routes import Sample
from betahat.sample.rows import Block, MemoryRows
from betahat.solvers.glm.separation import FLAT
from betahat.tuning.criteria import information


class LogisticRegressionFit(InferenceFit, LogOddsFit):
    statistics: LikelihoodStatistics

    statistics_kind = "likelihood"

    @property
    def _is_firths(self) -> bool:
        return bool(getattr(self.method, "firth", False))

    def _values(self, response: Given = None) -> Matrix:
        if response is not None:
            raise InputError(
                "Logistic has one response. With several classes, name a coefficient as class:term."
            )
        return self.log_odds_functions

    def _classical(self, response: Given = None) -> Estimates:
        result = self.statistics
        root = result.root if result.information_root is None else result.information_root
        return self._with_root(self._values(response), root, result.finite)

    def _estimates(self, response: Given = None) -> Estimates:
        result, classical = self.statistics, self._classical(response)
        return classical if result.information_root is None else classical.robust(result.root)

    def _index(self) -> "pd.Index":
        return self._parameter_index(self._compared_classes, self.has_intercept)

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood; under separation, its limit."""
        return self.statistics.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with no columns."""
        return self.statistics.null_deviance

    @property
    def log_likelihood(self) -> float:
        """Without Firth's penalty."""
        return -self.deviance / 2

    @property
    def aic(self) -> float:
        return self._information("aic")

    @property
    def bic(self) -> float:
        """With the total of frequency weights as the number of rows."""
        return self._information("bic")

    def _information(self, rule: str) -> float:
        return float(information(rule, np.array(self.log_likelihood), np.array(self.rank), self.statistics.n))

    @property
    def rank(self) -> int:
        """The number of coefficients that were estimated, across the classes and with their intercepts."""
        return self.statistics.rank * len(self.statistics.finite)

    @property
    def df_resid(self) -> float:
        """Each row, or unit of frequency weight, has one degree of freedom for each class but the first."""
        return float(self.statistics.n * len(self.statistics.finite) - self.rank)

    @property
    def separated(self) -> list[str]:
        """The columns with a coefficient that separation leaves without a finite estimate."""
        names = self.columns
        return [names[j] for j in np.flatnonzero(~self.statistics.finite[:, 1:].all(axis=0))]

    @property
    def covariance(self) -> "pd.DataFrame":
        """The covariance matrix of the coefficients, of the kind that `covariance` names."""
        finite = self._shown(self.statistics.finite)
        return super().covariance.where(np.outer(finite, finite))

    def coef_table(self, level: float = 0.95) -> "pd.DataFrame":
        """Log odds against the reference, with Wald tests and intervals; by class, if there are many."""
        table, finite = self._table(level, subject=self._odds_of()), self._shown(self.statistics.finite)
        return table if finite.all() else table.assign(std_error=table["std_error"].where(finite))

    def odds_ratios(self, level: float = 0.95) -> "pd.DataFrame":
        """`odds_ratio`, `conf_low` and `conf_high`: the factor on the odds for each unit of a column."""
        table = self.coef_table(level).rename(columns={"estimate": "odds_ratio"})
        with np.errstate(over="ignore"):
            return np.exp(table[["odds_ratio", "conf_low", "conf_high"]]).rename_axis(columns=self._odds_of())

    def likelihood_ratio_test(self) -> Test:
        """The overall test that every coefficient but the intercepts is zero. Firth's is penalised.

        With a robust covariance the ratio is not chi-square, so the test is Wald's, and its name says so.
        """
        if self.is_robust:
            return self.test_of_terms("All terms (Wald)", range(len(self.schema.encoder.terms)))
        df = self.rank - self.has_intercept * len(self.statistics.finite)
        return Test.of_squares("All terms", self.statistics.likelihood_ratio, df)

    def predict_interval(self, X: Given, *, level: float = 0.95) -> "pd.DataFrame":
        """`fit`, `lower` and `upper` for the probability of the class that is not the reference, or of each.

        The intervals are Wald's for the log odds of a class against all the others. Limits are NaN where
        aliasing or separation leaves those undetermined.
        """
        estimates, line, result = self._estimates(), self.chosen, self.statistics
        escapes = replace(estimates, root=result.escapes)
        critical, order = critical_value(level, result.df), self.schema.class_order
        n_classes = len(order)

        def limits(rows: Predictors) -> Matrix:
            logs, spread = line.predict(rows)[:, 0, order], estimates.spread_at(rows)
            drift = escapes.spread_at(rows) if result.escapes.size else None
            found = []
            for k in [1] if n_classes == 2 else np.argsort(order):
                others = np.where(np.arange(n_classes) == k, -inf, logs)
                rest = special.logsumexp(others, axis=1)
                slopes = ((np.arange(n_classes) == k) - np.exp(others - rest[:, None]))[:, 1:]
                margin = critical * _lengths(slopes, spread)
                if drift is not None:
                    sizes = np.linalg.norm(estimates.basis.coordinates(rows), axis=1)
                    margin[_lengths(slopes, drift) > FLAT * sizes] = np.nan
                elif not result.finite.all():
                    margin[:] = np.nan
                lower, upper = (special.expit(logs[:, k] - rest + side * margin) for side in (-1, 1))
                found += [np.exp(logs[:, k]), lower, upper]
            return np.column_stack(found)

        columns = pd.Index(["fit", "lower", "upper"])
        if n_classes > 2:
            columns = pd.MultiIndex.from_product([self.classes, columns], names=["class", None])
        return pd.DataFrame(self.map_rows(X, limits), index=row_labels(X), columns=columns)

    def diagnostics(self, X: Given, y: Given = None, sample_weight: Given = None) -> "pd.DataFrame":
        """For each training row: its fit, its residuals of several kinds, its leverage and Cook's distance.

        Pass the data that were given to `fit`. As in R, a weighted row is taken with all its repeats.
        With more than two classes, `fitted` is the own class's probability, and residuals have no sign.
        """
        with use_threads(self.method.n_jobs):
            return self.diagnose(self.training_block(X, y, sample_weight))

    def diagnose(self, block: Block, k: int = 0) -> "pd.DataFrame":
        """Pregibon's (1981) measures, in the form of Lesaffre and Albert (1989) for several classes."""
        weights, n_functions = block.row_weights, len(self.statistics.finite)
        order = self.schema.class_order
        classes, scores = np.argsort(order)[block.classes], self.chosen.predict(block.X)[:, 0, order].T
        family = family_of_classes(len(order))
        fitted = family.evaluate(np.ascontiguousarray(scores[1:] - scores[0]), family.targets(classes))
        spread = self._classical().spread_at(block.X)
        covariance = weights[:, None, None] * spread @ spread.transpose(0, 2, 1)
        shares, residuals = fitted.means.T[:, :, None], fitted.residuals.T[:, :, None]
        hat = shares * (np.eye(n_functions) - shares.transpose(0, 2, 1)) @ covariance
        left = np.eye(n_functions) - hat
        free = np.linalg.det(left) > 1e-10
        deleted = np.linalg.solve(np.where(free[:, None, None], left, np.eye(n_functions)), residuals)
        cooks = weights * (deleted * (covariance @ deleted)).sum(axis=(1, 2)) / max(self.rank, 1)
        sign = 2.0 * classes - 1 if n_functions == 1 else 1.0
        with np.errstate(over="ignore"):
            pearson = sign * np.sqrt(weights * np.expm1(fitted.losses))
        table = {
            "fitted": fitted.means[0] if n_functions == 1 else np.exp(-fitted.losses),
            "residual": sign * -np.expm1(-fitted.losses),
            "pearson": pearson,
            "deviance": sign * np.sqrt(2 * weights * fitted.losses),
            "leverage": np.trace(hat, axis1=1, axis2=2),
            "cooks_distance": np.where(free, cooks, np.nan),
        }
        if n_functions == 1:
            odds = ratio(table["leverage"], free * left[:, 0, 0], np.nan)
            table["standardized"] = table["deviance"] * np.sqrt(1 + odds)
            table["studentized"] = sign * np.hypot(table["deviance"], np.sqrt(odds) * pearson)
        return pd.DataFrame(table, index=block.labels)

    @property
    def weighting(self) -> Vector:
        return np.array([self.statistics.class_weights.sum()])

    def check_likelihood(self) -> None:
        if self._is_firths or self.is_robust:
            raise InputError(
                "Likelihood ratios between fits need firth=False and the classical covariance. "
                "Use the larger model's test method, or anova(model), for Wald tests."
            )

    def nested_test(self, smaller: InferenceFit, df: int) -> Test:
        assert isinstance(smaller, LogisticRegressionFit)
        self.check_likelihood()
        smaller.check_likelihood()
        gain = max(smaller.deviance - self.deviance, 0.0)
        return Test.of_squares("Nested models (likelihood ratio)", gain, df)

    def anova(self, kind: str, data: Given) -> "pd.DataFrame":
        """Given the training data, likelihood ratios from refits."""
        if data is None:
            return self.wald_table(kind)
        self.check_likelihood()
        X, y, weights = (*(data if isinstance(data, tuple) else [data]), None, None)[:3]
        block, encoder = self.training_block(X, y, weights), self.schema.encoder
        members, n_classes = encoder.members(), len(self.classes)
        known: dict[frozenset[int], tuple[float, int]] = {}

        def refitted(terms: frozenset[int]) -> tuple[float, int]:
            if terms not in known:
                X = block.X[:, np.isin(encoder.term_of_column, list(terms))]
                rows = MemoryRows(positional(X.shape[1]), Block(X, block.y, block.weights), n_classes)
                with use_threads(self.method.n_jobs):
                    (found,) = fit_parts([Sample(rows).whole], self.has_intercept, False)
                known[terms] = 2 * found.loss, (n_classes - 1) * found.likelihood.frame.rank
            return known[terms]

        if not np.isclose(refitted(frozenset(range(len(members))))[0], self.deviance, rtol=1e-7):
            raise InputError("These data give another deviance. Pass those that the model was fitted to.")
        tests, deviances = [], []
        for term, name in enumerate(encoder.term_names):
            beside = (i for i, other in enumerate(members) if not other >= members[term])
            given = frozenset(range(term) if kind == "sequential" else beside)
            (before, fewer), (after, more) = refitted(given), refitted(given | {term})
            tests.append(Test.of_squares(name, max(before - after, 0.0), more - fewer))
            deviances.append(after)
        return table_of_tests(tests, "Likelihood-ratio tests").assign(deviance=deviances)

    def summary_table(self) -> "pd.DataFrame":
        return self.coef_table()

    def facts(self) -> list[str]:
        names, result, facts = self.schema.class_names, self.statistics, super().facts()[:1]
        is_sampled = result.weight_type == "sampling" and self.schema.weights is not None
        facts += [f"Modelling the log odds of each class against {names[0]!r}"] * (len(names) > 2)
        if not is_sampled:
            facts.append(
                f"Deviance: {number(self.deviance, 6)} on {number(self.df_resid, 10)} degrees of freedom, "
                f"null deviance: {number(self.null_deviance, 6)}"
            )
        if not self.is_robust or result.basis is not None:
            facts += self._overall()
        if not is_sampled:
            facts.append(criteria_line(self.log_likelihood, self.aic, self.bic))
        if result.information_root is not None:
            facts += self._without_variance(self._estimates(), result.finite)
        return facts + self._assumptions(result.weight_type, "Firth's penalty" * self._is_firths)

    def _overall(self) -> list[str]:
        test = self.likelihood_ratio_test()
        name, freedom = "Penalised likelihood ratio" if self._is_firths else "Likelihood ratio", f"{test.df}"
        if self.is_robust:
            name = "Wald chi-square" if isinf(test.df_resid) else "Wald F"
            freedom += "" if isinf(test.df_resid) else f" and {number(test.df_resid)}"
        line = f"{name}: {number(test.statistic)} on {freedom} degrees of freedom"
        return [] if np.isnan(test.p_value) else [f"{line}, p-value: {p_value(test.p_value)}"]


def _lengths(slopes: Matrix, spread: Matrix) -> Vector:
    """For each row, the length of a combination of its functions' spreads."""
    return np.sqrt(column_squares(np.einsum("ik,ikj->ji", slopes, spread)))
